"""Keeps many streaming workers from filling the event loop.

A read costs about the same whatever it brings. So past a rate for all links together, each waits
its turn, and brings more at once.
"""

from collections.abc import Awaitable, Callable

import anyio

_READS_A_SECOND = 1000
# Of reads that were not used, and so can be made at once.
_BURST_SECONDS = 0.1
# Well inside the shortest silence for which a connection is given up.
_LONGEST_WAIT = 1
# For so long after the daemon has sent something, it expects an answer.
_URGENT_SECONDS = 1


class Turns:
    def __init__(self) -> None:
        self._next = 0.0

    def take(self) -> float:
        """Returns the seconds to wait."""
        now = anyio.current_time()
        turn = min(max(self._next, now - _BURST_SECONDS), now + _LONGEST_WAIT)
        self._next = turn + 1 / _READS_A_SECOND
        return turn - now


class PacedReader:
    """For one link."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._urgent_until = 0.0
        self._waiting: anyio.CancelScope | None = None

    def hurry(self) -> None:
        self._urgent_until = anyio.current_time() + _URGENT_SECONDS
        if self._waiting is not None:
            self._waiting.cancel()

    async def read(self, receive: Callable[[], Awaitable[bytes]]) -> bytes:
        if anyio.current_time() > self._urgent_until and (seconds := self._turns.take()) > 0:
            with anyio.CancelScope() as self._waiting:
                await anyio.sleep(seconds)
            self._waiting = None
        return await receive()
