"""Asking `listen_inside.py` for listeners."""

import socket
from collections.abc import Sequence
from pathlib import Path

from pilotd.hosts import Address

PROGRAM = str(Path(__file__).with_name("listen_inside.py"))
_FAILED = b"\xff"


def request(pid: int, addresses: Sequence[Address]) -> bytes:
    return " ".join((str(pid), *(f"{one.host}:{one.port}" for one in addresses))).encode()


def answer(channel: socket.socket, addresses: Sequence[Address]) -> dict[int, socket.socket]:
    """Each listener, by the place of its address. Raises OSError."""
    reply, descriptors, _, _ = socket.recv_fds(channel, 1000, len(addresses))
    if not descriptors:
        raise OSError(reply.removeprefix(_FAILED).decode(errors="replace") or "no reply")
    found = {n: socket.socket(fileno=fd) for n, fd in zip(reply, descriptors, strict=True)}
    for listener in found.values():
        listener.set_inheritable(False)
    return found
