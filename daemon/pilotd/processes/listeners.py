"""Gets listeners inside a sandbox from `listen_inside.py`, which runs while they are in demand."""

import socket
import sys
from collections.abc import Sequence

import anyio
import anyio.abc

from pilotd.hosts import Address
from pilotd.processes import listen_request

_IDLE_SECONDS = 60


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
                self._channel.send(listen_request.request(pid, addresses))
                await anyio.wait_readable(self._channel)
                found = listen_request.answer(self._channel, addresses)
            except BaseException:
                # A late reply would be taken for the next request's.
                self._lifetime.cancel()
                raise
        return {addresses[number]: listener for number, listener in found.items()}

    async def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-I", "-S", listen_request.PROGRAM]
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
