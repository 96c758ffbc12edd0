"""Ending all that a process on a node has started. Nodes run Linux, and have no psutil."""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_TERM_GRACE, _KILL_PATIENCE, _POLL = 1.0, 5.0, 0.01


def end(marker: str, sessions: Collection[int] = ()) -> bool:
    """End those with the variable `marker` or in `sessions`, and their children. Blocks.

    Returns whether all have gone.
    """
    members: set[tuple[int, bytes]] = set()
    _signal(members := _find(marker, sessions, members), signal.SIGTERM)
    began = time.monotonic()
    while members and time.monotonic() < began + _TERM_GRACE + _KILL_PATIENCE:
        time.sleep(_POLL)
        members = _find(marker, sessions, members)
        if time.monotonic() > began + _TERM_GRACE:
            _signal(members, signal.SIGKILL)
    return not members


def _find(
    marker: str, sessions: Collection[int], earlier: set[tuple[int, bytes]]
) -> set[tuple[int, bytes]]:
    """Each one's pid, and its start time, since a pid can be used again."""
    found, children = [], dict[int, list[tuple[int, bytes]]]()
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):
            # Session 0 holds the kernel's threads.
            if not (session := os.getsid(pid)) or pid == os.getpid():
                continue
            facts = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            if facts[0] == b"Z":
                continue
            children.setdefault(int(facts[1]), []).append(process := (pid, facts[19]))
            if session in sessions or process in earlier or _is_marked(pid, marker):
                found.append(process)
    for pid, _ in found:
        found += children.pop(pid, ())
    return set(found)


def _is_marked(pid: int, marker: str) -> bool:
    return f"\0{marker}=".encode() in b"\0" + Path(f"/proc/{pid}/environ").read_bytes()


def _signal(members: set[tuple[int, bytes]], number: int) -> None:
    for pid, _ in members:
        with suppress(OSError):
            os.kill(pid, number)
