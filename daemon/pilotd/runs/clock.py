"""The limits on a run's time. Time spent in the queue or waiting for a person is not counted."""

import math

import anyio

from pilotd.config import Limits
from pilotd.errors import RunFailed
from pilotd_protocol import FailureKind

_SHORTEST_SLEEP = 0.02


class Clock:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._worked = 0.0
        self._since: float | None = None
        self._last_sign = anyio.current_time()
        # Only an agent's silence counts: a command may be quiet for as long as it has.
        self.expects_signs = False

    def set_running(self, running: bool) -> None:
        now = anyio.current_time()
        self._worked = self._elapsed(now)
        self._since = now if running else None
        self._last_sign = now

    def restart(self) -> None:
        self._worked, self._since = 0, None

    def sign_of_life(self) -> None:
        self._last_sign = anyio.current_time()

    async def overrun(self) -> RunFailed:
        """Return when a limit is passed."""
        total, idle = self._limits.run_timeout, self._limits.idle_timeout
        while True:
            now = anyio.current_time()
            time_left = total - self._elapsed(now)
            listening = self.expects_signs and self._since is not None
            silence_left = self._last_sign + idle - now if listening else math.inf
            if time_left <= 0:
                return RunFailed(
                    FailureKind.TIME_LIMIT,
                    f"The run worked for its whole time limit of {total:g} s.",
                    "Split the work, or raise run_timeout in the config.",
                )
            if silence_left <= 0:
                return RunFailed(
                    FailureKind.STALLED,
                    f"The agent was silent for {idle:g} s.",
                    "Agents retry a failing provider silently, so check yours. "
                    "If long silences are normal, raise idle_timeout in the config.",
                )
            await anyio.sleep(max(_SHORTEST_SLEEP, min(time_left, silence_left, idle)))

    def _elapsed(self, now: float) -> float:
        return self._worked + (0 if self._since is None else now - self._since)
