"""JSON-RPC with the editor, over the standard streams."""

import itertools
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
import anyio.abc
import msgspec

from pilotd_client.cli.terminal import read_input
from pilotd_client.errors import ConnectionFailed
from pilotd_protocol import ErrorKind, RpcError
from pilotd_protocol.decoding import BadInput, decode_json

Json = dict[str, Any]
Handler = Callable[[str, Json], Awaitable[Any]]

MAX_LINE_BYTES = 64 << 20
_CODES = {
    ErrorKind.METHOD_NOT_FOUND: -32601,
    ErrorKind.INVALID_PARAMS: -32602,
    ErrorKind.NOT_FOUND: -32002,
}


class Editor:
    def __init__(self, tasks: anyio.abc.TaskGroup) -> None:
        self._tasks = tasks
        self._ids = itertools.count(1)
        self._waiting: dict[object, Callable[[Json], None]] = {}

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    async def request(self, method: str, params: Json) -> Json:
        """An error gives an empty result. If the caller is cancelled, so is the request."""
        number, answered, reply = next(self._ids), anyio.Event(), Json()

        def take(message: Json) -> None:
            reply.update(result if isinstance(result := message.get("result"), dict) else {})
            answered.set()

        self._waiting[number] = take
        self._send(id=number, method=method, params=params)
        try:
            await answered.wait()
        finally:
            if self._waiting.pop(number, None):
                with suppress(OSError):
                    self.notify("$/cancel_request", {"requestId": number})
        return reply

    async def serve(self, handle: Handler) -> None:
        """Return when the editor closes the stream."""
        line = bytearray()
        while data := await read_input(1 << 16):
            *ends, rest = data.split(b"\n")
            for end in ends:
                if (whole := bytes(line + end)).strip():
                    self._receive(whole, handle)
                line.clear()
            line += rest
            if len(line) > MAX_LINE_BYTES:
                raise BadInput(f"The editor sent a message of over {MAX_LINE_BYTES} bytes.")

    def _receive(self, line: bytes, handle: Handler) -> None:
        try:
            message = decode_json(line)
        except BadInput as error:
            self._send(id=None, error={"code": -32700, "message": str(error)})
            return
        if not (isinstance(message, dict) and isinstance(message.get("id"), int | str | None)):
            self._send(id=None, error={"code": -32600, "message": "That is not a request."})
        elif "method" in message:
            self._tasks.start_soon(self._answer, message, handle)
        elif take := self._waiting.pop(message.get("id"), None):
            take(message)

    async def _answer(self, message: Json, handle: Handler) -> None:
        try:
            reply = {"result": await handle(str(message["method"]), message.get("params") or {})}
        except RpcError as error:
            reply = {"error": {**error.to_wire(), "code": _CODES.get(error.kind, -32603)}}
        except (BadInput, ConnectionFailed) as error:
            code = -32602 if isinstance(error, BadInput) else -32603
            reply = {"error": {"code": code, "message": str(error)}}
        if "id" in message:
            self._send(id=message["id"], **reply)

    def _send(self, **message: Any) -> None:
        sys.stdout.buffer.write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")
        sys.stdout.buffer.flush()
