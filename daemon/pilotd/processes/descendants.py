"""Finding and ending every process that a run started, wherever it has moved to."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

TERM_GRACE = 1.0
_KILL_PATIENCE = 5.0
_POLL = 0.01
# Start times are computed from the boot time, which moves when the clock is set.
_START_TOLERANCE = 2.0


def marker(run_id: str, role: str) -> str:
    """The name of an environment variable that a process and its descendants carry."""
    return f"PILOT_{run_id.upper()}_{role.upper()}"


def start_time(pid: int) -> float:
    try:
        return psutil.Process(pid).create_time()
    except psutil.Error:
        return time.time()


@dataclass
class ProcessTree:
    """Processes are ours if they carry the marker, share a session we began, or descend from one.

    Every method blocks, so call them in a thread.
    """

    marker_prefix: str
    sessions: set[int]
    members: set[psutil.Process] = field(default_factory=set)

    @classmethod
    def left_by(cls, run_id: str, roots: list[tuple[int, float]]) -> "ProcessTree":
        """After a restart a recorded pid may be a stranger's, so its start time must match."""
        sessions = set()
        for pid, started in roots:
            with suppress(psutil.Error):
                if abs(psutil.Process(pid).create_time() - started) < _START_TOLERANCE:
                    sessions.add(pid)
        return cls(marker(run_id, ""), sessions)

    def find(self) -> set[psutil.Process]:
        """Members are remembered, since a child is harder to trace once its parent has gone."""
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                # Session 0 holds the kernel's threads, which are most of a quiet machine's pids.
                session = os.getsid(pid) if pid != os.getpid() else 0
                if session and (session in self.sessions or self._marked(pid)):
                    self.members.add(psutil.Process(pid))
        self.members = set(filter(_alive, self.members))
        for member in list(self.members):
            with suppress(psutil.Error):
                self.members.update(filter(_alive, member.children(recursive=True)))
        return self.members

    def end(self) -> list[int]:
        """SIGTERM, then SIGKILL. Returns the pids that the kernel would not let go."""
        if not self.find():
            return []
        self._signal(signal.SIGTERM)
        deadline = time.monotonic() + TERM_GRACE
        while any(map(_alive, self.members)) and time.monotonic() < deadline:
            time.sleep(_POLL)
        deadline = time.monotonic() + _KILL_PATIENCE
        while self.find() and time.monotonic() < deadline:
            self._signal(signal.SIGKILL)
            time.sleep(_POLL)
        return [member.pid for member in self.members]

    def _marked(self, pid: int) -> bool:
        try:
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
                return f"\0{self.marker_prefix}".encode() in b"\0" + file.readall()
        except FileNotFoundError:
            # No /proc here. psutil can read it anywhere, at ten times the cost.
            return any(key.startswith(self.marker_prefix) for key in psutil.Process(pid).environ())

    def _signal(self, number: int) -> None:
        for member in self.members:
            with suppress(psutil.Error):
                member.send_signal(number)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
