"""The sandbox of the daemon's own machine, and whether it works."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from pilotd.logs import log
from pilotd.processes import bubblewrap
from pilotd.processes.bubblewrap import Bubblewrap, remedy

# A trial blocks the daemon, so a slow one that failed is not repeated at once.
_QUICK_TRIAL, _SLOW_TRIAL_PAUSE = 1.0, 60.0


class Sandbox(Bubblewrap):
    def __init__(self, hidden: Sequence[Path], caches: Path) -> None:
        super().__init__(hidden, caches)
        self._working: str | None = None
        self._problem: str | None = None
        self._next_trial = 0.0

    def problem(self) -> str | None:
        """Why it cannot be used on this machine. It is tried again until it works."""
        program, began = shutil.which("bwrap"), time.monotonic()
        if (program and program == self._working) or began < self._next_trial:
            return self._problem
        problem = bubblewrap.problem()
        if problem and time.monotonic() - began > _QUICK_TRIAL:
            self._next_trial = time.monotonic() + _SLOW_TRIAL_PAUSE
        if problem and problem != self._problem:
            log.warning("sandbox.unavailable", reason=problem, remedy=remedy(problem))
        elif self._problem and not problem:
            log.info("sandbox.available")
        self._working, self._problem = None if problem else program, problem
        return problem
