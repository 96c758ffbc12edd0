"""Gets listeners inside a sandbox from `listen_inside.py`, which runs while they are in demand."""

import socket
import sys
from collections.abc import Sequence
from pathlib import Path

import anyio
import anyio.abc

from pilotd.hosts import Address

_PROGRAM = Path(__file__).with_name("listen_inside.py")
_IDLE_SECONDS = 60
_FAILED = b"\xff"


class Listeners:
    def __init__(self, tasks: anyio.abc.TaskGroup) -> None:
        self._tasks = tasks
        self._turn = anyio.Lock(fast_acquire=True)
        self._channel: socket.socket | None = None
        self._lifetime = anyio.CancelScope()

    async def inside(self, pid: int, addresses: Sequence[Address]) -> dict[Address, socket.socket]:
        """Listen in the network namespace of a process. Raises OSError."""
        async with self._turn:
            if self._channel is None or self._lifetime.cancel_called:
                self._channel = await self._start()
            self._lifetime.deadline = anyio.current_time() + _IDLE_SECONDS
            try:
                words = (f"{address.host}:{address.port}" for address in addresses)
                self._channel.send(" ".join((str(pid), *words)).encode())
                await anyio.wait_readable(self._channel)
                reply, descriptors, _, _ = socket.recv_fds(self._channel, 1000, len(addresses))
            except BaseException:
                # A late reply would be taken for the next request's.
                self._lifetime.cancel()
                raise
        if not descriptors:
            self._lifetime.cancel()
            raise OSError(reply.removeprefix(_FAILED).decode(errors="replace") or "no reply")
        found = {
            addresses[n]: socket.socket(fileno=fd) for n, fd in zip(reply, descriptors, strict=True)
        }
        for listener in found.values():
            listener.set_inheritable(False)
        return found

    async def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-I", "-S", str(_PROGRAM)]
            process = await anyio.open_process(
                command, stdin=theirs.fileno(), stdout=None, stderr=None, start_new_session=True
            )
        self._lifetime = anyio.CancelScope()
        self._tasks.start_soon(_keep, process, ours, self._lifetime)
        return ours


async def _keep(
    process: anyio.abc.Process, channel: socket.socket, lifetime: anyio.CancelScope
) -> None:
    async with process:
        with channel, lifetime:
            await process.wait()
        lifetime.cancel()
