"""Requests from the daemon to one client."""

import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import anyio.abc
import msgspec

from pilotd_protocol.decoding import BadInput

MAX_OPEN = 256


class _OpenCall:
    def __init__(self) -> None:
        self.answered = anyio.Event()
        self.reply: dict[str, Any] | None = None


class Callbacks:
    def __init__(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send
        self._numbers = itertools.count(1)
        self._open: dict[str, _OpenCall] = {}
        self.closed = False

    async def request(self, method: str, params: object) -> Any:
        """Call the client and return its result.

        Raises BadInput if it answers with an error, and ConnectionError if it has gone.
        """
        if self.closed:
            raise ConnectionError
        if len(self._open) >= MAX_OPEN:
            raise BadInput(f"it has {MAX_OPEN} calls to answer already.")
        name = f"call-{next(self._numbers)}"
        waiting = self._open[name] = _OpenCall()
        try:
            message = {"jsonrpc": "2.0", "id": name, "method": method, "params": params}
            await self._send(msgspec.json.encode(message))
            await waiting.answered.wait()
        finally:
            del self._open[name]
        if waiting.reply is None:
            raise ConnectionError
        if (error := waiting.reply.get("error")) is not None:
            raise BadInput(str(error.get("message") if isinstance(error, dict) else error)[:4000])
        return waiting.reply.get("result")

    def take_reply(self, message: Any) -> bool:
        """If a message is a reply, hand it to its call and return True. A late one is dropped."""
        if not isinstance(message, dict) or "method" in message:
            return False
        name = message.get("id")
        if not (isinstance(name, str) and name.startswith("call-")):
            return False
        if waiting := self._open.get(name):
            waiting.reply = waiting.reply or message
            waiting.answered.set()
        return True

    def close(self) -> None:
        self.closed = True
        for waiting in self._open.values():
            waiting.answered.set()
