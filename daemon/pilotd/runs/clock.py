"""The limits on a run's time. Time spent in the queue or waiting for a person is not counted."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

from pilotd.config import Limits
from pilotd.errors import RunFailed
from pilotd_protocol import FailureKind
from pilotd_protocol.durations import duration_text

_SHORTEST_SLEEP = 0.02
_NEVER_ENDS = "It may be in watch mode, or be a server, or wait for input."


class Clock:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._worked = 0.0
        self._since: float | None = None
        self._last_sign = anyio.current_time()
        # Only an agent's silence fails a run. A command's gets a notice.
        self.expects_signs = False
        self._command: str | None = None

    def set_running(self, running: bool) -> None:
        now = anyio.current_time()
        self._worked = self._elapsed(now)
        self._since = now if running else None
        self._last_sign = now

    def restart(self) -> None:
        self._worked, self._since = 0, None

    def sign_of_life(self) -> None:
        self._last_sign = anyio.current_time()

    @contextmanager
    def timing_command(self, name: str) -> Iterator[None]:
        self._command = name
        self.sign_of_life()
        try:
            yield
        finally:
            self._command = None

    async def overrun(self, notify: Callable[[str], None]) -> RunFailed:
        """Return when a limit is passed."""
        total, idle = self._limits.run_timeout, self._limits.idle_timeout
        noticed = None
        while True:
            now = anyio.current_time()
            time_left = total - self._elapsed(now)
            listening = self.expects_signs and self._since is not None
            silence_left = self._last_sign + idle - now if listening else math.inf
            quiet = now - self._last_sign if self._command else 0
            how_long = duration_text(round(quiet))
            silent = f"The {self._command} has printed nothing for {how_long}, and has not ended."
            if quiet >= idle and noticed != self._last_sign:
                noticed = self._last_sign
                notify(f"{silent} {_NEVER_ENDS}")
            if time_left <= 0:
                # The time limit may be the shorter of the two.
                stuck = quiet >= min(idle, total / 2)
                return RunFailed(
                    FailureKind.TIME_LIMIT,
                    f"The run worked for its whole time limit of {duration_text(total)}.",
                    f"{silent} {_NEVER_ENDS} Make it run once and exit."
                    if stuck
                    else "Split the work, or raise run_timeout in the config.",
                )
            if silence_left <= 0:
                return RunFailed(
                    FailureKind.STALLED,
                    f"The agent was silent for {duration_text(idle)}.",
                    "Agents retry a failing provider silently, so check yours. "
                    "If long silences are normal, raise idle_timeout in the config.",
                )
            await anyio.sleep(
                max(_SHORTEST_SLEEP, min(time_left, silence_left, idle - quiet % idle))
            )

    def _elapsed(self, now: float) -> float:
        return self._worked + (0 if self._since is None else now - self._since)
