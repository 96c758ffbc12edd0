"""A cgroup for each run that has a limit on memory or processes, below the daemon's own."""

import os
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd_protocol import FailureKind

REMEDY = (
    "Run pilotd from a unit that `pilotctl service install` writes, or start it with "
    "`systemd-run --user -p Delegate=yes`."
)
_ROOT = Path("/sys/fs/cgroup")
_CONTROLLERS = {"memory", "pids"}
_REMOVAL_TRIES = 50


@dataclass(frozen=True)
class RunCgroup:
    folder: Path
    memory: int | None
    processes: int | None

    def limit_passed(self) -> RunFailed | None:
        # Not `oom_kill`, which also counts kills because the whole machine is out of memory.
        if self.memory and self._count("memory.events", "oom"):
            message = f"The run needed more than its memory limit of {self.memory >> 20} MiB."
            hint = "Make it use less, or raise memory_limit in the config."
            return RunFailed(FailureKind.MEMORY_LIMIT, message, hint)
        if self.processes and self._count("pids.events", "max"):
            message = f"The run needed more than its limit of {self.processes} processes."
            hint = "Threads count too. Make it start fewer, or raise process_limit in the config."
            return RunFailed(FailureKind.PROCESS_LIMIT, message, hint)
        return None

    def create(self) -> None:
        """Blocks."""
        self.folder.mkdir(exist_ok=True)
        if self.processes:
            (self.folder / "pids.max").write_text(str(self.processes))
        if self.memory:
            (self.folder / "memory.max").write_text(str(self.memory))
            (self.folder / "memory.oom.group").write_text("1")
            # Or it would fill the swap instead. A kernel without swap lacks the file.
            if (swap := self.folder / "memory.swap.max").exists():
                swap.write_text("0")

    def remove(self) -> None:
        """With any process that is still in it. Blocks."""
        for _ in range(_REMOVAL_TRIES):
            with suppress(OSError):
                return self.folder.rmdir()
            with suppress(OSError):
                (self.folder / "cgroup.kill").write_text("1")
            time.sleep(0.02)

    def _count(self, file: str, event: str) -> int:
        words = (self.folder / file).read_text().split()
        return int(words[words.index(event) + 1])


class Cgroups:
    """Make it before any process is started, since it moves the daemon to a cgroup of its own."""

    def __init__(self) -> None:
        # Why limits cannot hold, if they cannot.
        self.problem: str | None = None
        self._runs: dict[str, RunCgroup] = {}
        try:
            self._folder = _take_over()
        except (OSError, subprocess.SubprocessError) as error:
            self.problem = getattr(error, "strerror", None) or str(error)

    @asynccontextmanager
    async def limiting(
        self, run_id: str, memory: int | None, processes: int | None
    ) -> AsyncIterator[RunCgroup | None]:
        if self.problem or not (memory or processes):
            yield None
            return
        group = self._runs[run_id] = RunCgroup(self._folder / run_id, memory, processes)
        try:
            await anyio.to_thread.run_sync(group.create)
            yield group
        finally:
            del self._runs[run_id]
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(group.remove)

    def wrap(self, run_id: str, argv: list[str]) -> list[str]:
        """The process enters its run's cgroup itself, before it can start another."""
        if (group := self._runs.get(run_id)) is None:
            return argv
        return ["/bin/sh", "-c", 'echo 0 >"$0" && exec "$@"', f"{group.folder}/cgroup.procs", *argv]


def _take_over() -> Path:
    if not (_ROOT / "cgroup.controllers").exists():
        raise OSError("the machine does not use version 2 of cgroups")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    folder, pid = _ROOT / own, str(os.getpid())
    is_alone = (folder / "cgroup.procs").read_text().split() == [pid]
    if not (is_alone and os.access(folder, os.W_OK) and _is_delegated(folder)):
        raise OSError("no cgroup is delegated to the daemon")
    if missing := _CONTROLLERS - set((folder / "cgroup.controllers").read_text().split()):
        raise OSError(f"the daemon's cgroup lacks the controller {' and '.join(sorted(missing))}")
    # A cgroup can hand its controllers down only if it holds no process itself.
    (folder / "daemon").mkdir(exist_ok=True)
    (folder / "daemon/cgroup.procs").write_text(pid)
    (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in _CONTROLLERS))
    return folder


def _is_delegated(folder: Path) -> bool:
    """A user can write to the cgroup of any of their units, but that would break its reload."""
    if folder.suffix not in (".service", ".scope"):
        return True
    manager = ["--user"] if any(part.startswith("user@") for part in folder.parent.parts) else []
    command = ["systemctl", *manager, "show", "--property=Delegate", "--value", folder.name]
    return subprocess.run(command, capture_output=True, timeout=30).stdout.strip() == b"yes"
