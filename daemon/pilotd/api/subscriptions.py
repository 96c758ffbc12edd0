"""A connection's subscriptions. Each reads the log from its own cursor, at its client's pace."""

from collections.abc import Awaitable, Callable

import anyio
import anyio.abc
import anyio.lowlevel
import msgspec

from pilotd.logs import log
from pilotd.store.journal import new_id
from pilotd.store.log import EventLog, Selection
from pilotd_protocol import ErrorKind, EventClosed, RpcError

_BEFORE = b'{"jsonrpc":"2.0","method":"event.batch","params":{"subscription_id":"%b","events":['
_AFTER = b'],"through_seq":%d}}'


class Subscriptions:
    def __init__(
        self,
        event_log: EventLog,
        send: Callable[[bytes], Awaitable[None]],
        tasks: anyio.abc.TaskGroup,
        most: int,
    ) -> None:
        self._most = most
        self._log = event_log
        self._send = send
        self._tasks = tasks
        self._open: dict[str, anyio.CancelScope] = {}

    def open(self, after: int, selection: Selection) -> tuple[str, Callable[[], None]]:
        """Add a subscription. Returns its id, and a function that starts delivery."""
        if len(self._open) >= self._most:
            raise RpcError(
                ErrorKind.OVERLOADED, f"A connection may hold {self._most} subscriptions."
            )
        name = new_id("sub")
        scope = self._open[name] = anyio.CancelScope()

        def start() -> None:
            self._tasks.start_soon(self._deliver, name, scope, after, selection, name=name)

        return name, start

    def close(self, name: str) -> None:
        if name not in self._open:
            raise RpcError(ErrorKind.NOT_FOUND, "This connection has no such subscription.")
        self._open.pop(name).cancel()

    def close_all(self) -> None:
        for name in list(self._open):
            self.close(name)

    async def _deliver(
        self, name: str, scope: anyio.CancelScope, cursor: int, selection: Selection
    ) -> None:
        try:
            with scope:
                while True:
                    if cursor < self._log.head:
                        # Let other tasks run: a send does not yield while the socket has room.
                        await anyio.lowlevel.checkpoint()
                    await self._log.wait_past(cursor)
                    events, cursor = await self._log.read(cursor, selection)
                    if events and not scope.cancel_called:
                        await self._send(_frame(name, events, cursor))
        except Exception:
            log.exception("subscription.failed")
            self._open.pop(name, None)
            closed = EventClosed(subscription_id=name, kind=ErrorKind.INTERNAL)
            notice = {"jsonrpc": "2.0", "method": "event.closed", "params": closed}
            await self._send(msgspec.json.encode(notice))


def _frame(name: str, events: list[bytes], through: int) -> bytes:
    """An `event.batch` frame. It is joined in one go, as every subscriber pays for each copy."""
    pieces = [b","] * (2 * len(events) + 1)
    pieces[0], pieces[1::2], pieces[-1] = _BEFORE % name.encode(), events, _AFTER % through
    return b"".join(pieces)
