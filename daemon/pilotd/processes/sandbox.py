"""Confining a process with bubblewrap. docs/security.md says what that stops, and what not."""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from pilotd.logs import log
from pilotd.processes import caches
from pilotd.processes.contained_mounts import ContainedMounts
from pilotd.processes.launch import Confinement
from pilotd.processes.mounts import SCRATCH, Mounts

_ENVIRONMENT = {"TMPDIR": SCRATCH, "XDG_RUNTIME_DIR": SCRATCH, **caches.ENVIRONMENT}
_BASE = (
    "--die-with-parent",
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--cap-drop",
    "ALL",
)
_ROOT = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
# What bubblewrap says when Ubuntu's AppArmor rule leaves its namespace without privileges.
_APPARMOR_SIGNS = ("uid map: Permission denied", "RTM_NEWADDR: Operation not permitted")
_APPARMOR_REMEDY = (
    "On Ubuntu 23.10 and later, AppArmor keeps bubblewrap from using user namespaces. Put "
    "`profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` after a line `abi <abi/4.0>,` "
    "in /etc/apparmor.d/bwrap and run `sudo systemctl reload apparmor`, or lift the rule for all "
    "programs with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
)
# A trial blocks the daemon, so a slow one that failed is not repeated at once.
_QUICK_TRIAL, _SLOW_TRIAL_PAUSE = 1.0, 60.0


class Sandbox:
    def __init__(self, hidden: Sequence[Path], caches: Path) -> None:
        self._hidden = hidden
        self._caches = caches
        self._working: str | None = None
        self._problem: str | None = None
        self._next_trial = 0.0

    def problem(self) -> str | None:
        """Why it cannot be used on this machine. It is tried again until it works."""
        program, began = shutil.which("bwrap"), time.monotonic()
        if (program and program == self._working) or began < self._next_trial:
            return self._problem
        problem = "bubblewrap (bwrap) is not on PATH" if program is None else _trial(program)
        if problem and time.monotonic() - began > _QUICK_TRIAL:
            self._next_trial = time.monotonic() + _SLOW_TRIAL_PAUSE
        if problem and problem != self._problem:
            log.warning("sandbox.unavailable", reason=problem, remedy=remedy(problem))
        elif self._problem and not problem:
            log.info("sandbox.available")
        self._working, self._problem = None if problem else program, problem
        return problem

    def wrap(
        self, argv: Sequence[str], folder: str, env: Mapping[str, str], confinement: Confinement
    ) -> list[str]:
        """The command that runs `argv` in `folder`, which is a path of the view. Blocks."""
        contained = confinement.containment is not None
        mounts = ContainedMounts if contained else Mounts
        command = [shutil.which("bwrap") or "bwrap", *_BASE, *_ROOT]
        command += mounts(argv, folder, env, confinement, self._hidden, self._caches).options()
        command += [word for pair in _ENVIRONMENT.items() for word in ("--setenv", *pair)]
        command += ["--unshare-net"] if contained or not confinement.network else []
        if confinement.not_root and os.getuid() == 0:
            command += ["--uid", "1000", "--gid", "1000"]
        return [*command, "--chdir", folder, "--", *argv]


def remedy(problem: str) -> str:
    if any(sign in problem for sign in _APPARMOR_SIGNS):
        return _APPARMOR_REMEDY
    return "Install bubblewrap, and allow user namespaces."


def _trial(program: str) -> str | None:
    try:
        done = subprocess.run(
            [program, *_BASE, *_ROOT, "/bin/sh", "-c", ":"], capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not run: {error}"
    cause = done.stderr.decode(errors="replace").strip()[:300]
    return f"bubblewrap does not work here: {cause}" if done.returncode else None
