"""An agent's process, from its start to its end."""

import os
import shutil
from dataclasses import replace
from functools import partial

import anyio
from anyio.abc import TaskStatus

from pilotd.backends.acp.inbound import Inbound
from pilotd.backends.acp.pipes import EXIT_GRACE, Pipes
from pilotd.backends.acp.session import AcpSession
from pilotd.backends.acp.sign_in import AgentSignIns
from pilotd.backends.dialog import Dialog
from pilotd.backends.interface import Session, SessionListener, SessionSpec
from pilotd.backends.keys import Keys
from pilotd.backends.presets.preset import Dialect, Preset
from pilotd.config import AgentConfig
from pilotd.errors import RunFailed
from pilotd.processes.launch import Confinement, Launch
from pilotd.processes.launcher import Launcher
from pilotd_protocol import FailureKind

_COMMON_ASKING_MODES = ("default", "ask", "plan", "read-only", "architect")


class AcpDriver:
    def __init__(
        self, name: str, config: AgentConfig, preset: Preset | None, launcher: Launcher, keys: Keys
    ) -> None:
        self._name = name
        self._config = config
        self._preset = preset
        self._dialect = preset or Dialect()
        self._command = config.command or (preset.command if preset else ())
        self._keys = keys
        self.round_sign = self._dialect.round_sign
        sign_ins = AgentSignIns(name, config, preset, launcher, keys)
        self.auth_methods, self._sign_ins = sign_ins.methods, sign_ins

    def installed(self) -> bool:
        program = os.path.expanduser(self._command[0])
        return shutil.which(program, path=self._config.env.get("PATH")) is not None

    def keeps_asking(self, mode: str) -> bool:
        known = self._dialect.asking_modes or _COMMON_ASKING_MODES
        return mode in known or mode in self._config.asking_modes

    async def serve(
        self, spec: SessionSpec, listener: SessionListener, *, task_status: TaskStatus[Session]
    ) -> None:
        process = await spec.placement.start(self._launch(spec))
        try:
            async with anyio.create_task_group() as tasks:
                inbound = Inbound(spec, listener, self._dialect, tasks)
                tasks.start_soon(Pipes(self._name, process, inbound.peer, listener).pump)
                greeted = self._sign_ins.learn
                task_status.started(
                    AcpSession(spec, listener, self._dialect, inbound, self.keeps_asking, greeted)
                )
                try:
                    await anyio.sleep_forever()
                finally:
                    closed = "The agent was disconnected.", "Connect it again."
                    inbound.peer.fail(RunFailed(FailureKind.AGENT_EXITED, *closed))
        finally:
            await process.stop(EXIT_GRACE)

    async def sign_in(self, dialog: Dialog, spec: SessionSpec) -> None:
        await self._sign_ins.carry_out(dialog, partial(self._launch, spec), spec.limits)

    def _launch(self, spec: SessionSpec) -> Launch:
        preset = self._preset
        hint = f"Set backends.{self._name}.command in the config"
        if preset:
            hint += f", or install it with `{preset.install}`"
        env = preset.environment(self._config.env) if preset else self._config.env
        hint += ". Under systemd, add its folder to the PATH with `pilotctl service install`"
        return Launch(
            run_id=spec.run_id,
            role="agent",
            label=f'The backend "{self._name}"',
            hint=f"{hint}.",
            argv=[*self._command, *(preset.arguments if preset else ())],
            folder=spec.workspace,
            env=env | self._keys.variables,
            confinement=spec.confinement and self._with_state(spec.confinement),
            python=spec.python,
            avoided=spec.avoided,
            conversational=True,
        )

    def _with_state(self, confinement: Confinement) -> Confinement:
        """An agent needs its own files, and the network for its model."""
        preset = self._preset
        state = (*self._config.state, *(preset.state_paths(self._config.env) if preset else ()))
        return replace(
            confinement,
            state=state,
            network=True,
            not_root=bool(preset and preset.nests_sandbox),
        )
