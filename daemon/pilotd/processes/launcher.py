"""The one place where processes start on this machine."""

import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio
import anyio.abc
import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.logs import log
from pilotd.processes.cgroups import Cgroups
from pilotd.processes.descendants import ProcessTree, marker, start_time
from pilotd.processes.environment import NO_KEYBOARD, USUAL_VARIABLES, only, without_paths_into
from pilotd.processes.launch import Launch
from pilotd.processes.listeners import Listeners
from pilotd.processes.private_network import PrivateNetwork
from pilotd.processes.sandbox import Sandbox
from pilotd.store.journal import Journal
from pilotd.store.queries import Queries
from pilotd_protocol import FailureKind
from pilotd_protocol.durations import duration_text

_DRAIN_SECONDS = 5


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
        reading.deadline = anyio.current_time() + _DRAIN_SECONDS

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
        confinement, network = launch.confinement, None
        if confinement and confinement.containment and confinement.network:
            env = {name: value for name, value in {**os.environ, **launch.env}.items() if value}
            network = PrivateNetwork(confinement.containment, env)
        try:
            spawned = await self._spawn(replace(launch, env={**launch.env, mark: "1"}), network)
            self._journal.process(launch.run_id, launch.role, spawned.pid, start_time(spawned.pid))
            ended = partial(self._journal.process_ended, launch.run_id, launch.role)
            path = launch.env.get("PATH") or os.environ.get("PATH", os.defpath)
            tree = ProcessTree(f"{mark}=", {spawned.pid})
            process = LocalProcess(spawned, tree, path, ended, network)
            if network is not None:
                await self._connect(process, network, launch)
        finally:
            if network is not None:
                network.release()
        return process

    async def _connect(
        self, process: LocalProcess, network: PrivateNetwork, launch: Launch
    ) -> None:
        try:
            await network.open(self._listeners)
        except OSError as error:
            # If bubblewrap has failed, its own output says why.
            with anyio.move_on_after(1, shield=True):
                await process.wait()
                return
            await process.stop()
            cause = f"its network could not be set up ({error})"
            raise _not_started(launch, cause, "Check that user namespaces are allowed.") from None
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

        async with await self._spawn(replace(launch, conversational=True)) as process:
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
        self, launch: Launch, network: PrivateNetwork | None = None
    ) -> anyio.abc.Process:
        env = _environment(launch) | (network.variables() if network else {})
        if not os.path.isdir(launch.folder):
            raise _not_started(launch, f"the workspace {launch.folder} is gone", "Restore it.")
        path = env.get("PATH", os.defpath)
        name = os.path.expanduser(launch.argv[0])
        # Relative to the daemon, never to the workspace, whose files an agent can write.
        program = shutil.which(name, path=path)
        # An agent may be installed in the folder that is avoided.
        program = program or (shutil.which(name) if launch.avoided else None)
        if program is None:
            where = "is not an executable file" if os.sep in name else f"is not on PATH ({path})"
            raise _not_started(launch, f'"{name}" {where}', launch.hint)
        if launch.python is not None:
            env |= {"VIRTUAL_ENV": launch.python, "PATH": f"{launch.python}/bin{os.pathsep}{path}"}
        try:
            argv = [os.path.abspath(program), *launch.argv[1:]]
            if launch.confinement is not None:
                argv = await anyio.to_thread.run_sync(
                    self.sandbox.wrap, argv, launch.folder, env, launch.confinement
                )
                argv[1:1] = network.options if network else []
                argv[1:1] = (w for pair in launch.variables.items() for w in ("--setenv", *pair))
            else:
                env |= launch.variables
            if launch.tty is not None:
                # The first terminal that a session's leader opens becomes the one that controls it.
                argv = ["/bin/sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', launch.tty, *argv]
            with anyio.CancelScope(shield=True):
                process = await anyio.open_process(
                    self.cgroups.wrap(launch.run_id, argv),
                    cwd=launch.folder,
                    env=env,
                    start_new_session=True,
                    pass_fds=network.descriptors if network else (),
                    stdin=subprocess.PIPE if launch.conversational else subprocess.DEVNULL,
                    stderr=subprocess.PIPE if launch.conversational else subprocess.STDOUT,
                )
        except FileNotFoundError:
            cause = f'the interpreter on the first line of "{program}" does not exist'
            raise _not_started(launch, cause, launch.hint) from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise _not_started(launch, f'"{program}": {cause}', launch.hint) from None
        return process

    async def end_leftovers(self) -> None:
        """End what was running when the last daemon died."""

        async def end(run_id: str, roots: list[tuple[int, float]]) -> None:
            if await _end(ProcessTree.left_by(run_id, roots)):
                self._journal.process_ended(run_id)

        async with anyio.create_task_group() as tasks:
            for run_id, roots in (await self._queries.processes()).items():
                tasks.start_soon(end, run_id, roots)


def _environment(launch: Launch) -> dict[str, str]:
    own = without_paths_into(launch.avoided, os.environ) if launch.avoided else dict(os.environ)
    if containment := launch.confinement and launch.confinement.containment:
        own = {**containment.env, **only((*USUAL_VARIABLES, *containment.passed), own)}
    given = {**own, **({} if launch.tty else NO_KEYBOARD), **launch.env, "PWD": launch.folder}
    return {k: v for k, v in given.items() if v is not None and not k.startswith("PILOTD_")}


async def _end(tree: ProcessTree) -> bool:
    if survivors := await anyio.to_thread.run_sync(tree.end):
        log.error("process.survived", pids=survivors)
    return not survivors


def _not_started(launch: Launch, cause: str, hint: str) -> RunFailed:
    return RunFailed(FailureKind.START_FAILED, f"{launch.label} did not start: {cause}.", hint)
