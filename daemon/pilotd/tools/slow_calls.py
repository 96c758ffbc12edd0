"""Calls that outlast an agent's limit on one call, which the model continues by repeating them."""

from dataclasses import dataclass, field
from typing import Any

import anyio
import anyio.abc
import msgspec

from pilotd.tools.tool import Outcome, Tool

_STILL_WAITING = (
    "This is still waiting for the user. To go on waiting, call the tool again with exactly the "
    "same arguments. That neither asks nor does anything twice."
)


@dataclass
class _Call:
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)
    outcome: Outcome = field(default_factory=lambda: Outcome("The call was cancelled.", True))


class SlowCalls:
    """Those of one agent process."""

    def __init__(self, tasks: anyio.abc.TaskGroup, seconds: float) -> None:
        self._tasks = tasks
        self._seconds = seconds
        # The calls that go on while no request waits for them, by tool and arguments.
        self._unattended: dict[tuple[str, bytes], list[_Call]] = {}

    async def call(self, tool: Tool, arguments: dict[str, Any]) -> Outcome:
        key = tool.name, msgspec.json.encode(arguments, order="sorted")
        if alike := self._unattended.get(key):
            call = alike.pop(0)
        else:
            call = _Call()
            self._tasks.start_soon(self._carry_out, call, tool, arguments)
        try:
            with anyio.move_on_after(self._seconds):
                await call.ended.wait()
                return call.outcome
        except anyio.get_cancelled_exc_class():
            call.scope.cancel()
            raise
        self._unattended.setdefault(key, []).append(call)
        return Outcome(_STILL_WAITING)

    async def _carry_out(self, call: _Call, tool: Tool, arguments: dict[str, Any]) -> None:
        try:
            with call.scope:
                call.outcome = await tool.outcome(arguments)
        finally:
            call.ended.set()
