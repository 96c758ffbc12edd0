"""An agent's process, from its start to its end."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace

import anyio
from anyio.abc import ByteReceiveStream, TaskStatus

from pilotd.backends.acp.inbound import Inbound
from pilotd.backends.acp.peer import Peer
from pilotd.backends.acp.session import AcpSession
from pilotd.backends.interface import Host, Job, Session
from pilotd.backends.presets.preset import Dialect, Preset
from pilotd.config import BackendConfig
from pilotd.errors import RunFailed, internal_failure
from pilotd.logs import log
from pilotd.workspaces.launcher import Child, Launch, Launcher, describe_exit
from pilotd.workspaces.sandbox import Confinement
from pilotd_protocol import FailureKind

# Time to save its session and leave, once its stdin closes.
EXIT_GRACE = 2.0
_STDERR_BYTES = 2000
_COMMON_ASKING_MODES = ("default", "ask", "plan", "read-only", "architect")


class AcpDriver:
    def __init__(
        self, name: str, config: BackendConfig, preset: Preset | None, launcher: Launcher
    ) -> None:
        self._name = name
        self._config = config
        self._preset = preset
        self._dialect = preset or Dialect()
        self._launcher = launcher
        self._command = config.command or (preset.command if preset else ())
        self.round_sign = self._dialect.round_sign

    def installed(self) -> bool:
        program = os.path.expanduser(self._command[0])
        return shutil.which(program, path=self._config.env.get("PATH")) is not None

    def keeps_asking(self, mode: str) -> bool:
        known = self._dialect.asking_modes or _COMMON_ASKING_MODES
        return mode in known or mode in self._config.asking_modes

    async def serve(self, job: Job, host: Host, *, task_status: TaskStatus[Session]) -> None:
        child = await self._launcher.start(self._launch(job))
        try:
            async with anyio.create_task_group() as tasks:
                inbound = Inbound(job, host, self._dialect, tasks)
                tasks.start_soon(_Pipes(self._name, child, inbound.peer, host).pump)
                task_status.started(
                    AcpSession(job, host, self._dialect, inbound, self.keeps_asking)
                )
                try:
                    await anyio.sleep_forever()
                finally:
                    closed = "The agent was disconnected.", "Connect it again."
                    inbound.peer.fail(RunFailed(FailureKind.AGENT_EXITED, *closed))
        finally:
            await child.close(EXIT_GRACE)

    def _launch(self, job: Job) -> Launch:
        preset = self._preset
        hint = f"Set backends.{self._name}.command in the config"
        if preset:
            hint += f", or install it with `{preset.install}`"
        return Launch(
            run_id=job.run_id,
            role="agent",
            label=f'The backend "{self._name}"',
            hint=f"{hint}.",
            argv=[*self._command, *(preset.arguments if preset else ())],
            folder=job.workspace,
            env=preset.environment(self._config.env) if preset else self._config.env,
            confinement=job.confinement and self._with_state(job.confinement),
            python=job.python,
            conversational=True,
        )

    def _with_state(self, confinement: Confinement) -> Confinement:
        """An agent needs its own files, and the network for its model."""
        preset = self._preset
        state = [os.path.expanduser(path) for path in self._config.state]
        state += preset.state_paths(self._config.env) if preset else []
        for folder in (path for path in state if path.endswith("/")):
            with suppress(OSError):
                os.makedirs(folder, mode=0o700, exist_ok=True)
        return replace(
            confinement,
            writable=(*confinement.writable, *state),
            network=True,
            not_root=bool(preset and preset.nests_sandbox),
        )


class _Pipes:
    """Whatever comes over the pipes can fail this session, and nothing else."""

    def __init__(self, name: str, child: Child, peer: Peer, host: Host) -> None:
        self._name = name
        self._child = child
        self._peer = peer
        self._host = host
        self._stderr = b""
        self._stderr_ended = anyio.Event()

    async def pump(self) -> None:
        process = self._child.process
        assert process.stdin and process.stdout and process.stderr
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._peer.write, process.stdin)
            tasks.start_soon(self._keep_stderr, process.stderr)
            try:
                with anyio.CancelScope() as reading:
                    tasks.start_soon(self._child.end_after_exit, reading)
                    await self._peer.read(process.stdout)
                self._peer.fail(await self._exit_reason())
            except RunFailed as failure:
                self._peer.fail(failure)
            except Exception:
                log.exception("agent.reader_failed", backend=self._name)
                self._peer.fail(internal_failure())
            self._host.lost()

    async def _keep_stderr(self, stream: ByteReceiveStream) -> None:
        async for data in stream:
            self._host.log(data)
            self._stderr = (self._stderr + data)[-_STDERR_BYTES:]
            await self._host.room()
        self._stderr_ended.set()

    async def _exit_reason(self) -> RunFailed:
        with anyio.move_on_after(1):
            await self._child.process.wait()
            await self._stderr_ended.wait()
        code = self._child.process.returncode
        what = "closed its output" if code is None else describe_exit(code)
        last_words = self._stderr.decode(errors="replace").strip()
        hint = "Read the run's log, or run the backend's command by hand."
        if code == 127:
            hint = f"A program that it needs is not on PATH ({os.environ.get('PATH', '')})."
        if "Read-only file system" in last_words or "EROFS" in last_words:
            hint = f"It is in the sandbox. List its own folders in backends.{self._name}.state."
        return RunFailed(
            FailureKind.AGENT_EXITED,
            f'The agent "{self._name}" {what}' + (f": {last_words}" if last_words else "."),
            hint,
        )
