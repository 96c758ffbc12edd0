"""One WebSocket connection, from its handshake to its loss."""

import itertools
import os
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol, Self

import anyio
import anyio.abc
import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from pilotd_client.errors import ConnectionFailed, Unauthorized
from pilotd_protocol import ErrorKind, RpcError, ToolCall


class LinkLost(Exception):
    """The connection ended before the reply came."""


class Receiver(Protocol):
    def deliver(self, method: str, params: msgspec.Raw) -> None: ...

    def detach(self) -> None: ...


class _Error(msgspec.Struct):
    message: str
    data: dict[str, Any] = {}


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: msgspec.Raw = msgspec.Raw(b"{}")
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: _Error | None = None


class _Addressed(msgspec.Struct):
    subscription_id: str | None = None


class _Call:
    def __init__(self, on_result: Callable[[msgspec.Raw], None] | None) -> None:
        self.on_result = on_result
        self.done = anyio.Event()
        self.reply: _Message | None = None


class Link:
    def __init__(self, socket: ClientConnection) -> None:
        self.alive = True
        self.max_request_bytes: int | None = None
        self.receivers: dict[str, Receiver] = {}
        # By host, name and workspace.
        self.tools: dict[tuple[str, str, str | None], Callable[[ToolCall], Awaitable[object]]] = {}
        self.lost = anyio.Event()
        self._socket = socket
        self._ids = itertools.count(1)
        self._calls: dict[int | str | None, _Call] = {}

    @classmethod
    async def dial(
        cls, url: str, token: str, trust: ssl.SSLContext | None, *, remote: bool
    ) -> Self:
        if not (token.isascii() and token.isprintable()):
            raise Unauthorized("The token holds characters that no token has.")
        try:
            socket = await connect(
                url,
                additional_headers={"Authorization": f"Bearer {token}"},
                compression=None,
                # The daemon bounds its frames, by limits that its operator may raise.
                max_size=None,
                # A proxy from the environment would be handed the token in the clear.
                proxy=True if trust and remote else None,
                ssl=trust,
                close_timeout=1,
            )
        except InvalidStatus as error:
            if error.response.status_code in (401, 403):
                raise Unauthorized(f"The daemon at {url} refused the token.") from None
            if b'"overloaded"' in (body := bytes(error.response.body)):
                message = msgspec.json.decode(body)["error"]["message"]
                raise RpcError(ErrorKind.OVERLOADED, message) from None
            raise ConnectionFailed(f"{url} is not a pilotd daemon: {error}.") from None
        except ssl.SSLCertVerificationError as error:
            hint = "Set PILOTD_CA_FILE to its issuer's certificate."
            raise Unauthorized(f"{url} is not trusted: {error.verify_message}. {hint}") from None
        except (OSError, ValueError, WebSocketException) as error:
            raise ConnectionFailed(f"Cannot reach the daemon at {url}: {error}.") from None
        return cls(socket)

    async def request(
        self, method: str, params: object, on_result: Callable[[msgspec.Raw], None] | None = None
    ) -> msgspec.Raw:
        """`on_result` runs before any later frame is read."""
        number = next(self._ids)
        frame = self._encode(id=number, method=method, params=params)
        call = self._calls[number] = _Call(on_result)
        try:
            with suppress(ConnectionClosed):
                await self._socket.send(frame, text=True)
            if self.alive:
                await call.done.wait()
        finally:
            del self._calls[number]
        if call.reply is None:
            raise LinkLost
        if error := call.reply.error:
            raise RpcError(
                ErrorKind(error.data.pop("kind", "internal")), error.message, **error.data
            )
        return call.reply.result

    async def notify(self, method: str, params: object) -> None:
        with suppress(ConnectionClosed):
            await self._socket.send(self._encode(method=method, params=params), text=True)

    async def read(self, tasks: anyio.abc.TaskGroup) -> None:
        try:
            with suppress(ConnectionClosed, msgspec.DecodeError):
                while True:
                    frame = await self._socket.recv(decode=False)
                    message = msgspec.json.decode(frame, type=_Message)
                    if message.method is not None and message.id is not None:
                        tasks.start_soon(self._answer, message)
                    else:
                        self._route(message)
        finally:
            self.alive = False
            self.lost.set()
            for call in self._calls.values():
                call.done.set()
            for receiver in list(self.receivers.values()):
                receiver.detach()
            with anyio.move_on_after(2, shield=True):
                await self._socket.close()

    async def _answer(self, request: _Message) -> None:
        """Whatever goes wrong in a lent tool is the agent's to hear, and not this client's."""
        try:
            if request.method != "tool.call":
                raise LookupError(f"No method {request.method}.")
            call = msgspec.json.decode(request.params, type=ToolCall)
            result = await self.tools[call.host, call.name, call.workspace](call)
            frame = self._encode(id=request.id, result=result)
        except Exception as error:
            text = (str(error) or type(error).__name__).encode(errors="replace").decode()
            frame = self._encode(id=request.id, error={"code": -32000, "message": text[:4000]})
        with suppress(ConnectionClosed):
            await self._socket.send(frame, text=True)

    def _encode(self, **message: object) -> bytes:
        try:
            frame = msgspec.json.encode({"jsonrpc": "2.0", **message}, enc_hook=os.path.abspath)
        except UnicodeError:
            raise RpcError(ErrorKind.INVALID_PARAMS, "A parameter is not UTF-8 text.") from None
        if self.max_request_bytes is not None and len(frame) > self.max_request_bytes:
            raise RpcError(
                ErrorKind.INVALID_PARAMS,
                f"The request is {len(frame)} bytes; the daemon takes {self.max_request_bytes}.",
            )
        return frame

    def _route(self, message: _Message) -> None:
        if message.method is not None:
            name = msgspec.json.decode(message.params, type=_Addressed).subscription_id
            if receiver := self.receivers.get(name or ""):
                receiver.deliver(message.method, message.params)
        elif call := self._calls.get(message.id):
            call.reply = message
            if call.on_result and message.error is None:
                call.on_result(message.result)
            call.done.set()
