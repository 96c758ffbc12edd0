"""The one place where processes start on this machine."""

import os
import subprocess
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import anyio
import anyio.abc
import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.logs import log
from pilotd.processes.bubblewrap import HeldCommand, no_network
from pilotd.processes.cgroups import Cgroups
from pilotd.processes.command_line import CommandLine
from pilotd.processes.descendants import ProcessTree, marker, start_time
from pilotd.processes.launch import Launch, NotStarted
from pilotd.processes.listeners import Listeners
from pilotd.processes.private_network import Exits, PrivateNetwork
from pilotd.processes.sandbox import Sandbox
from pilotd.store.journal import Journal
from pilotd.store.queries import Queries
from pilotd_protocol import FailureKind
from pilotd_protocol.durations import duration_text

DRAIN_SECONDS = 5


class LocalProcess:
    """A process and all that it starts. `placement.interface.Process` describes the methods."""

    def __init__(
        self,
        process: anyio.abc.Process,
        tree: ProcessTree,
        search_path: str,
        on_ended: Callable[[], None],
        network: PrivateNetwork | None,
    ) -> None:
        assert process.stdout is not None
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr
        self.search_path = search_path
        self._on_ended = on_ended
        self._process = process
        self._tree = tree
        self._network = network
        self._ended = False

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    async def wait(self) -> int:
        return await self._process.wait()

    async def stop_after_exit(self, reading: anyio.CancelScope) -> None:
        await self.wait()
        # Descendants would keep its pipes open. One that we could not trace may still do so.
        await self._end()
        reading.deadline = anyio.current_time() + DRAIN_SECONDS

    async def stop(self, grace: float = 0) -> None:
        with anyio.CancelScope(shield=True):
            if grace and self.stdin and self.exit_code is None:
                await anyio.to_thread.run_sync(self._tree.find)
                with anyio.move_on_after(grace):
                    await self.stdin.aclose()
                    await self.wait()
            if await self._end():
                await self._process.aclose()
                self._on_ended()

    async def _end(self) -> bool:
        with anyio.CancelScope(shield=True):
            self._ended = self._ended or await _end(self._tree)
        if self._network is not None:
            self._network.close()
        return self._ended


class Launcher:
    def __init__(
        self, journal: Journal, queries: Queries, sandbox: Sandbox, tasks: anyio.abc.TaskGroup
    ) -> None:
        self._tasks = tasks
        self._listeners = Listeners(tasks)
        self.sandbox = sandbox
        self.cgroups = Cgroups()
        self._journal = journal
        self._queries = queries

    async def start(self, launch: Launch) -> LocalProcess:
        """The caller must `stop` the process."""
        # A run must be on disk before it has any effect, or a crash would repeat it unasked.
        await self._journal.committed()
        mark = marker(launch.run_id, launch.role)
        exits = Exits.of(launch, os.environ)
        network = PrivateNetwork(exits) if exits else None
        with HeldCommand() if exits else nullcontext() as held:
            spawned = await self._spawn(
                launch, {mark: "1", **(exits.variables if exits else {})}, held
            )
            self._journal.process(launch.run_id, launch.role, spawned.pid, start_time(spawned.pid))
            ended = partial(self._journal.process_ended, launch.run_id, launch.role)
            path = launch.env.get("PATH") or os.environ.get("PATH", os.defpath)
            tree = ProcessTree(f"{mark}=", {spawned.pid})
            process = LocalProcess(spawned, tree, path, ended, network)
            if network and held:
                await self._connect(process, network, held, launch)
        return process

    async def _connect(
        self, process: LocalProcess, network: PrivateNetwork, held: HeldCommand, launch: Launch
    ) -> None:
        try:
            await network.open(held, self._listeners)
        except OSError as error:
            # If bubblewrap has failed, its own output says why.
            with anyio.move_on_after(1, shield=True):
                await process.wait()
                return
            await process.stop()
            raise not_started(launch, no_network(error)) from None
        self._tasks.start_soon(network.serve, name=f"network of {launch.run_id}")

    async def capture(
        self, launch: Launch, stdin: bytes, timeout: float
    ) -> tuple[int, bytes, bytes]:
        """Run a short program of the daemon's own. Returns its status, output and errors."""
        outputs = [bytearray(), bytearray()]

        async def keep(stream: anyio.abc.ByteReceiveStream | None, output: bytearray) -> None:
            assert stream is not None
            async for data in stream:
                output += data

        async with await self._spawn(replace(launch, conversational=True), {}) as process:
            with anyio.move_on_after(timeout):
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(keep, process.stdout, outputs[0])
                    tasks.start_soon(keep, process.stderr, outputs[1])
                    assert process.stdin is not None
                    with suppress(anyio.BrokenResourceError, OSError):
                        await process.stdin.send(stdin)
                        await process.stdin.aclose()
                return await process.wait(), bytes(outputs[0]), bytes(outputs[1])
            process.kill()
        raise RunFailed(
            FailureKind.TIME_LIMIT,
            f"{launch.label} took over {duration_text(timeout)}.",
            launch.hint,
        )

    async def _spawn(
        self, launch: Launch, added: Mapping[str, str], held: HeldCommand | None = None
    ) -> anyio.abc.Process:
        try:
            line = CommandLine(launch, added)
            if launch.confinement is None:
                argv = line.argv(None)
            else:
                argv = await anyio.to_thread.run_sync(line.argv, self.sandbox)
            argv[1:1] = held.options if held else []
            if launch.tty is not None:
                # The first terminal that a session's leader opens becomes the one that controls it.
                argv = ["/bin/sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', launch.tty, *argv]
            with line.explaining(), anyio.CancelScope(shield=True):
                process = await anyio.open_process(
                    self.cgroups.wrap(launch.run_id, argv),
                    cwd=launch.folder,
                    env=line.env,
                    start_new_session=True,
                    pass_fds=held.descriptors if held else (),
                    stdin=subprocess.PIPE if launch.conversational else subprocess.DEVNULL,
                    stderr=subprocess.PIPE if launch.conversational else subprocess.STDOUT,
                )
        except NotStarted as error:
            raise not_started(launch, error) from None
        return process

    async def end_leftovers(self) -> None:
        """End what was running when the last daemon died."""

        async def end(run_id: str, roots: list[tuple[int, float]]) -> None:
            if await _end(ProcessTree.left_by(run_id, roots)):
                self._journal.process_ended(run_id)

        async with anyio.create_task_group() as tasks:
            for run_id, roots in (await self._queries.processes()).items():
                tasks.start_soon(end, run_id, roots)


async def _end(tree: ProcessTree) -> bool:
    if survivors := await anyio.to_thread.run_sync(tree.end):
        log.error("process.survived", pids=survivors)
    return not survivors


def not_started(launch: Launch, error: NotStarted) -> RunFailed:
    message = f"{launch.label} did not start: {error.cause}."
    return RunFailed(FailureKind.START_FAILED, message, error.hint)
