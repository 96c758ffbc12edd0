"""One client's connection."""

from contextlib import suppress
from typing import Any

import anyio
import anyio.lowlevel
import msgspec
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from pilotd.api.call import Call, Reads, Services, Viewer
from pilotd.api.callbacks import Callbacks
from pilotd.api.dispatch import Dispatcher, error_reply, parse_frame
from pilotd.api.subscriptions import Subscriptions
from pilotd.api.tokens import Principal
from pilotd.logs import log
from pilotd_protocol import ErrorKind, RpcError

# Seconds until a client that reads nothing is cut off. No keepalive or close ends a blocked send.
SEND_TIMEOUT = 120


class Connection:
    def __init__(
        self,
        socket: ServerConnection,
        principal: Principal,
        services: Services,
        dispatcher: Dispatcher,
    ) -> None:
        self._socket = socket
        self._principal = principal
        self._services = services
        self._dispatcher = dispatcher
        self._tasks = anyio.create_task_group()
        self._limits = services.catalog.limits
        self._subscriptions = Subscriptions(
            services.store.log, self._send, self._tasks, self._limits.max_subscriptions
        )
        self._until_revoked = anyio.CancelScope()
        self._until_stalled = anyio.CancelScope()
        self._send_began = 0.0
        self._callbacks = Callbacks(self._send)
        self._reads = Reads()
        self._viewer = Viewer()
        self._in_flight = 0
        self._sending = anyio.Lock(fast_acquire=True)

    async def serve(self) -> None:
        async with self._tasks:
            self._tasks.start_soon(self._close_if_revoked)
            self._tasks.start_soon(self._abort_if_stalled)
            with suppress(ConnectionClosed):
                while True:
                    await self._accept(await self._socket.recv(decode=False))
                    await anyio.lowlevel.checkpoint()
            self._until_revoked.cancel()
            self._until_stalled.cancel()
            self._callbacks.close()
            self._services.loans.end_with(self._callbacks.request)
            self._reads.abandon()
            self._subscriptions.close_all()
        if self._viewer.has_own_marks:
            self._services.store.views.forget(self._viewer.own)

    async def _close_if_revoked(self) -> None:
        with self._until_revoked:
            await self._principal.revoked.wait()
            self._subscriptions.close_all()
            self._reads.abandon()
            # Long enough for the reply to a call by which the token revoked itself.
            await self._services.store.journal.committed()
            await anyio.sleep(0.1)
            with anyio.move_on_after(1):
                await self._socket.close(CloseCode.POLICY_VIOLATION, "The token is revoked.")
            self._socket.transport.abort()

    async def _abort_if_stalled(self) -> None:
        """Cut off a client that reads nothing. A timer for each frame would double its cost."""
        with self._until_stalled:
            waited = 0.0
            while waited < SEND_TIMEOUT:
                await anyio.sleep(SEND_TIMEOUT - waited)
                waited = anyio.current_time() - self._send_began if self._sending.locked() else 0
            log.warning("client.stalled", principal=self._principal.name)
            self._socket.transport.abort()

    async def _accept(self, frame: bytes) -> None:
        # A client that does not read its replies is not read from either.
        if self._sending.locked():
            async with self._sending:
                pass
        message = None
        try:
            message = parse_frame(frame)
            if self._callbacks.take_reply(message):
                return
            count = len(message) if isinstance(message, list) else 1
            if self._in_flight + count > (most := self._limits.max_calls_in_flight):
                limit = f"A connection may have {most} calls in flight."
                raise RpcError(ErrorKind.OVERLOADED, limit)
        except RpcError as error:
            if not isinstance(message, dict) or "id" in message:
                await self._send(msgspec.json.encode(error_reply(message, error)))
            return
        self._in_flight += count
        self._tasks.start_soon(self._answer, message, count)

    async def _answer(self, message: Any, count: int) -> None:
        call = Call(
            self._services,
            self._principal,
            self._subscriptions,
            self._reads,
            self._viewer,
            self._callbacks,
        )
        if reply := await self._dispatcher.answer(call, message):
            await self._send(reply)
        self._in_flight -= count
        for action in call.after_reply:
            action()

    async def _send(self, frame: bytes) -> None:
        async with self._sending:
            self._send_began = anyio.current_time()
            with suppress(ConnectionClosed):
                await self._socket.send(frame, text=True)
