"""The processes of runs on a node, and the listeners through which they reach the daemon."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count

from pilotd.hosts import Address
from pilotd.processes import bubblewrap, listen_request
from pilotd.processes.command_line import CommandLine
from pilotd.processes.launch import Launch
from pilotd.worker import descendants, descriptors
from pilotd.worker.link import Kind, Link
from pilotd.worker.order import Folders, Order

_MAX_CHANNELS = 512


@dataclass
class _Process:
    popen: subprocess.Popen[bytes]
    marker: str
    tasks: list[asyncio.Task[None]] = field(default_factory=list)


class Processes:
    """The daemon gives each a number, which is that of its channel. The next one is for errors."""

    def __init__(self, order: Order, link: Link, tasks: asyncio.TaskGroup) -> None:
        folders = Folders.of(order)
        self._sandbox = bubblewrap.Bubblewrap([folders.top], folders.caches)
        self._order = order
        self._link = link
        self._tasks = tasks
        self._known: dict[int, _Process] = {}
        # The daemon's channels are below these.
        self._numbers = count(1 << 31)

    async def start(self, number: int, launch: Launch, exits: Sequence[Address]) -> str:
        """`exits` are where a contained process gets listeners. Returns its PATH."""
        main, errors = self._link.channel(number), self._link.channel(number + 1)
        marker = f"{self._order.marker}_{number}"
        try:
            line = CommandLine(launch, {self._order.marker: "1", marker: "1"})
            popen, listeners = await self._spawn(launch, line, exits)
        except BaseException:
            main.close()
            errors.close()
            raise
        process = self._known[number] = _Process(popen, marker)
        for pipe in filter(None, (popen.stdin, popen.stdout, popen.stderr)):
            os.set_blocking(pipe.fileno(), False)

        async def feed() -> None:
            assert popen.stdin is not None
            with popen.stdin:
                while data := await main.receive():
                    # What it has written is still to be read.
                    with suppress(OSError):
                        await descriptors.write(popen.stdin.fileno(), data)

        work = [feed()] if popen.stdin else []
        outputs = (popen.stdout, main), (popen.stderr, errors)
        work += [descriptors.to_channel(pipe.fileno(), to) for pipe, to in outputs if pipe]
        work += [self.accept(listener, [number, index]) for index, listener in listeners.items()]
        process.tasks += map(self._tasks.create_task, work)
        return line.env.get("PATH", os.defpath)

    async def wait(self, number: int) -> int:
        return await asyncio.to_thread(self._known[number].popen.wait)

    async def end(self, number: int) -> bool:
        """It and its descendants. Returns whether all have gone."""
        process = self._known.get(number)
        return not process or await asyncio.to_thread(
            descendants.end, process.marker, [process.popen.pid]
        )

    async def drain(self, number: int, seconds: float) -> None:
        """Soon end its output, which a descendant that was not traced may hold open."""
        channels = [*filter(None, map(self._link.channels.get, (number, number + 1)))]
        await asyncio.sleep(seconds)
        # A cut link or a slow reader may hold back what it wrote before it exited.
        while any(channel.is_held_up for channel in channels):
            await asyncio.sleep(seconds)
        for channel in channels:
            channel.end()

    async def forget(self, number: int) -> None:
        if process := self._known.pop(number, None):
            for task in process.tasks:
                task.cancel()
            await asyncio.wait(process.tasks)
            popen = process.popen
            for pipe in filter(None, (popen.stdin, popen.stdout, popen.stderr)):
                pipe.close()

    def end_all(self) -> None:
        """Blocks."""
        descendants.end(self._order.marker, [one.popen.pid for one in self._known.values()])

    async def accept(self, listener: socket.socket, name: object) -> None:
        """Give each connection a channel, and tell the daemon the listener's `name`."""
        listener.setblocking(False)
        with listener:
            async with asyncio.TaskGroup() as connections:
                while True:
                    await descriptors.readable(listener.fileno())
                    try:
                        if len(self._link.channels) >= _MAX_CHANNELS:
                            raise BlockingIOError
                        connection = listener.accept()[0]
                    except OSError:
                        await asyncio.sleep(0.1)
                        continue
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    channel = self._link.channel(number := next(self._numbers))
                    self._link.send(Kind.OPEN, number, json.dumps(name).encode())
                    connections.create_task(descriptors.join(connection, channel))

    async def _spawn(
        self, launch: Launch, line: CommandLine, exits: Sequence[Address]
    ) -> tuple[subprocess.Popen[bytes], dict[int, socket.socket]]:
        # In a pod there is no bubblewrap, and the pod's own network is the process's.
        sandbox = None if self._order.key else self._sandbox
        argv = await asyncio.to_thread(line.argv, sandbox)
        with ExitStack() as open_:
            held = open_.enter_context(bubblewrap.HeldCommand()) if exits and sandbox else None
            argv[1:1] = held.options if held else []
            listeners = {} if held else _listen_here(exits)
            with line.explaining():
                # In this thread, since bubblewrap ends with the thread that started it.
                popen = subprocess.Popen(
                    argv,
                    cwd=launch.folder,
                    env=line.env,
                    bufsize=0,
                    start_new_session=True,
                    pass_fds=held.descriptors if held else (),
                    stdin=subprocess.PIPE if launch.conversational else subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE if launch.conversational else subprocess.STDOUT,
                )
            try:
                return popen, await asyncio.to_thread(
                    _listen_inside, held, exits
                ) if held else listeners
            except (OSError, subprocess.SubprocessError) as error:
                # If bubblewrap has failed, its own output says why.
                with suppress(subprocess.TimeoutExpired):
                    await asyncio.to_thread(popen.wait, 1)
                    return popen, {}
                await asyncio.to_thread(descendants.end, f"{self._order.marker}_", [popen.pid])
                raise bubblewrap.no_network(error) from None


def _listen_here(exits: Sequence[Address]) -> dict[int, socket.socket]:
    listeners = {}
    for index, address in enumerate(exits):
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        # The pod's other processes may have the same ones, and the daemon's tools have theirs.
        with suppress(OSError):
            place = address.host, address.port
            listeners[index] = socket.create_server(place, family=family, reuse_port=True)
    return listeners


def _listen_inside(
    held: bubblewrap.HeldCommand, exits: Sequence[Address]
) -> dict[int, socket.socket]:
    """Blocks."""
    pid = held.pid()
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        helper = subprocess.Popen(
            [sys.executable, "-I", "-S", listen_request.PROGRAM], stdin=theirs.fileno()
        )
    with helper, ours:
        ours.settimeout(bubblewrap.OPENING_SECONDS)
        ours.send(listen_request.request(pid, exits))
        return listen_request.answer(ours, exits)
