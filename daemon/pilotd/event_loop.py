"""An event loop whose clock stands still while the daemon does not run.

Every timeout goes by this clock. So after a suspend or a SIGSTOP none has run out, and what
agents wrote meanwhile is read before anyone is called silent.
"""

import asyncio
import time

import anyio

from pilotd.logs import log

_TICK = 0.25
_LONGEST_GAP = 2 * _TICK
_GAP_WORTH_A_LINE = 5


class PausingLoop(asyncio.SelectorEventLoop):
    """It takes a long gap between two readings for a pause, so `keep_ticking` must run in it."""

    def __init__(self) -> None:
        self._last_reading = time.monotonic()
        self._paused_for = 0.0
        super().__init__()

    def time(self) -> float:
        now = time.monotonic()
        gap, self._last_reading = now - self._last_reading, now
        if gap > _LONGEST_GAP:
            self._paused_for += gap - _TICK
            if gap > _GAP_WORTH_A_LINE:
                log.warning("daemon.paused", seconds=round(gap, 1))
        return now - self._paused_for


async def keep_ticking() -> None:
    while True:
        await anyio.sleep(_TICK)
