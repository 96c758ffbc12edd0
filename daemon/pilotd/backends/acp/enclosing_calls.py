"""Tool calls that can have a subagent's whole conversation inside them."""

from collections.abc import Collection
from typing import Any

from pilotd.backends.interface import SessionListener, ToolUpdate


class EnclosingCalls:
    """A listener that ends such a call as soon as another ends within it.

    Left open, it would make the subagent's rounds pass as parallel calls of one round.
    """

    def __init__(self, listener: SessionListener, tools: Collection[str]) -> None:
        self._listener = listener
        self._tools = tools
        self._open: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._listener, name)

    def tool(self, update: ToolUpdate) -> None:
        self._listener.tool(update)
        if update.status in ("completed", "failed"):
            for call_id in self._open - {update.id}:
                self._listener.tool(ToolUpdate(id=call_id, status="completed"))
            self._open.clear()
        elif update.announced and update.name in self._tools:
            self._open.add(update.id)
