"""Confining a process with bubblewrap. docs/security.md says what that stops, and what not."""

import json
import os
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from pilotd.processes import caches
from pilotd.processes.contained_mounts import ContainedMounts
from pilotd.processes.launch import Confinement, NotStarted
from pilotd.processes.mounts import SCRATCH, Mounts

OPENING_SECONDS = 20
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


class Bubblewrap:
    def __init__(self, hidden: Sequence[Path], caches: Path) -> None:
        self._hidden = hidden
        self._caches = caches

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


class HeldCommand:
    """Has bubblewrap hold its command until the block ends, so that its network can be set up."""

    def __init__(self) -> None:
        # bubblewrap names its process on the first, and holds the command until the second ends.
        self._named, self._naming = socket.socketpair()
        self._held, self._holding = socket.socketpair()
        self.descriptors = naming, held = self._naming.fileno(), self._held.fileno()
        self.options = ["--info-fd", str(naming), "--block-fd", str(held)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for end in (self._named, self._naming, self._held, self._holding):
            end.close()

    def pid(self) -> int:
        """Of the process inside. Call it once bubblewrap has started. Blocks. Raises OSError."""
        self._naming.close()
        self._named.settimeout(OPENING_SECONDS)
        info = b""
        while b"}" not in info:
            if not (more := self._named.recv(4096)):
                raise OSError("bubblewrap did not start")
            info += more
        return int(json.loads(info)["child-pid"])


def no_network(error: Exception) -> NotStarted:
    cause = f"its network could not be set up ({error})"
    return NotStarted(cause, "Check that user namespaces are allowed.")


def remedy(problem: str) -> str:
    if any(sign in problem for sign in _APPARMOR_SIGNS):
        return _APPARMOR_REMEDY
    return "Install bubblewrap, and allow user namespaces."


def problem() -> str | None:
    """Why it cannot be used on this machine, by a trial. Blocks."""
    if (program := shutil.which("bwrap")) is None:
        return "bubblewrap (bwrap) is not on PATH"
    try:
        done = subprocess.run(
            [program, *_BASE, *_ROOT, "/bin/sh", "-c", ":"], capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not run: {error}"
    cause = done.stderr.decode(errors="replace").strip()[:300]
    return f"bubblewrap does not work here: {cause}" if done.returncode else None
