"""A process on a node, as `placement.interface.Process`."""

import json
import signal
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
import anyio.abc
import anyio.lowlevel

from pilotd.errors import RunFailed
from pilotd.hosts import Address
from pilotd.logs import log
from pilotd.pools.worker import Worker
from pilotd.processes.launch import Launch, NotStarted
from pilotd.processes.launcher import DRAIN_SECONDS, not_started
from pilotd.processes.private_network import Exits
from pilotd.worker import descriptors
from pilotd.worker.calls import TOOLS
from pilotd.worker.link import Channel


class _Output(anyio.abc.ByteReceiveStream):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._rest = b""

    async def receive(self, max_bytes: int = 65536) -> bytes:
        await anyio.lowlevel.checkpoint()
        if not (data := self._rest or await self._channel.receive()):
            raise anyio.EndOfStream
        self._rest = data[max_bytes:]
        return data[:max_bytes]

    async def aclose(self) -> None:
        self._channel.close()


class _Input(anyio.abc.ByteSendStream):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def send(self, item: bytes) -> None:
        try:
            await self._channel.send(item)
        except BrokenPipeError:
            raise anyio.BrokenResourceError from None

    async def aclose(self) -> None:
        self._channel.end()


class NodeProcess:
    """A cut link only makes its methods wait. Once the worker is lost, it counts as killed."""

    def __init__(self, worker: Worker, *, talks: bool) -> None:
        self._worker = worker
        self.number = number = next(worker.numbers)
        self._channels = main, errors = worker.link.channel(number), worker.link.channel(number + 1)
        self.stdout: anyio.abc.ByteReceiveStream = _Output(main)
        self.stdin: anyio.abc.ByteSendStream | None = _Input(main) if talks else None
        self.stderr: anyio.abc.ByteReceiveStream | None = _Output(errors) if talks else None
        self.search_path = ""
        self.exit_code: int | None = None
        self._listeners: list[str] = []
        self._ended = False

    async def start(self, launch: Launch, exits: Exits | None) -> None:
        """Raises RunFailed."""
        addresses = [*exits.targets] if exits else []
        if exits:
            self._serve(exits)
            launch = replace(launch, env={**launch.env, **exits.variables})
        if (confinement := launch.confinement) and confinement.containment:
            containment = replace(confinement.containment, gate_for=None)
            launch = replace(launch, confinement=replace(confinement, containment=containment))
        try:
            # Or a cancel could leave a process that nobody knows of.
            with anyio.CancelScope(shield=True):
                self.search_path = await self._worker.call("start", self.number, launch, addresses)
        except (NotStarted, OSError) as error:
            await self.stop()
            why = error if isinstance(error, NotStarted) else NotStarted(str(error), launch.hint)
            label = f'On "{self._worker.node_name}", {launch.label[0].lower()}{launch.label[1:]}'
            raise not_started(replace(launch, label=label), why) from None

    async def wait(self) -> int:
        if self.exit_code is None:
            try:
                self.exit_code = int(await self._worker.call("wait", self.number))
            except (RunFailed, OSError):
                self.exit_code = -signal.SIGKILL
        return self.exit_code

    async def stop_after_exit(self, reading: anyio.CancelScope) -> None:
        await self.wait()
        await self._end()
        # Unlike a local pipe, what the link holds may be held up. So the worker ends the streams.
        self._worker.ask("drain", self.number, DRAIN_SECONDS)

    async def stop(self, grace: float = 0) -> None:
        with anyio.CancelScope(shield=True):
            if grace and self.stdin and self.exit_code is None:
                await self.stdin.aclose()
                with anyio.move_on_after(grace):
                    await self.wait()
            await self._end()
            for channel in self._channels:
                channel.close()
            self._worker.ask("forget", self.number)

    async def _end(self) -> None:
        with anyio.CancelScope(shield=True), suppress(RunFailed):
            self._ended = self._ended or await self._worker.call("end", self.number)
            if not self._ended:
                log.error("process.survived", node=self._worker.node_name)
        while self._listeners:
            del self._worker.listeners[self._listeners.pop()]

    def _serve(self, exits: Exits) -> None:
        worker, proxy = self._worker, exits.proxy()
        tools = Address("127.0.0.1", worker.node.tools_port)
        for index, target in enumerate(exits.targets.values()):
            self._listeners.append(name := json.dumps([self.number, index]))
            to_tools = worker.listeners.get(json.dumps(TOOLS)) if target == tools else None
            worker.listeners[name] = to_tools or partial(
                _pass_to, partial(proxy.serve, fixed=target)
            )


async def _pass_to(
    serve: Callable[[socket.socket], Coroutine[Any, Any, None]], channel: Channel
) -> None:
    try:
        ours, theirs = socket.socketpair()
    except OSError:
        return channel.close()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(serve, theirs)
        await descriptors.join(ours, channel)
