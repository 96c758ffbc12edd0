"""An agent's process, from its start to its end."""

import math
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus

from pilotd.backends.acp.containment import hidden_links, with_agents_needs
from pilotd.backends.acp.enclosing_calls import EnclosingCalls
from pilotd.backends.acp.inbound import Inbound
from pilotd.backends.acp.pipes import EXIT_GRACE, Pipes
from pilotd.backends.acp.session import AcpSession
from pilotd.backends.acp.settings_links import SETTINGS_LINKS
from pilotd.backends.acp.sign_in import AgentSignIns
from pilotd.backends.dialog import Dialog
from pilotd.backends.interface import Session, SessionListener, SessionSpec
from pilotd.backends.keys import Keys
from pilotd.backends.presets.preset import Dialect, Preset
from pilotd.backends.presets.providers import NAMES_AN_ADDRESS
from pilotd.backends.presets.session_setup import FILES, SessionFacts, SessionSetup
from pilotd.config import AgentConfig
from pilotd.errors import RunFailed
from pilotd.processes.environment import loopback_unproxied, only
from pilotd.processes.launch import Confinement, Launch
from pilotd.processes.launcher import Launcher
from pilotd.processes.view import View
from pilotd.tools.loans import MAX_CALL_SECONDS
from pilotd.tools.slow_calls import SlowCalls
from pilotd.tools.tool import Tool, ToolEndpoint
from pilotd_protocol import FailureKind

_COMMON_ASKING_MODES = ("default", "ask", "plan", "read-only", "architect")
# The daemon's answer must come before the agent's own limit ends the call.
_CALL_MARGIN = 30
# A longer timer overflows in JavaScript, and fires at once.
_MAX_TIMER_SECONDS = (2**31 - 1) // 1000


class AcpDriver:
    def __init__(
        self, name: str, config: AgentConfig, preset: Preset | None, launcher: Launcher, keys: Keys
    ) -> None:
        self._name = name
        self._config = config
        self._preset = preset
        self._dialect = preset or Dialect()
        self._command = config.command or (preset.command if preset else ())
        self.program = self._command[0] if self._command else None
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
        containment = spec.confinement.containment if spec.confinement else None
        if spec.confinement is None or containment is None:
            return await self._serve(spec, listener, task_status)
        preset, facts = self._preset, self._facts(spec)
        here = not spec.placement.is_remote
        with SETTINGS_LINKS.kept(preset.settings_paths(facts.env) if preset and here else ()):
            run = anyio.to_thread.run_sync
            containment = await run(with_agents_needs, spec, self._config, preset, facts)
            for warning in await run(hidden_links, facts, containment):
                listener.notice(warning)
            spec = replace(spec, confinement=replace(spec.confinement, containment=containment))
            await self._serve(spec, listener, task_status)

    async def _serve(
        self, spec: SessionSpec, listener: SessionListener, task_status: TaskStatus[Session]
    ) -> None:
        setup = await self._set_up(spec)
        # A conversation that goes on has had them.
        for warning in setup.warnings if spec.session_id is None else ():
            listener.notice(warning)
        if self._dialect.enclosing_tools:
            listener = EnclosingCalls(listener, self._dialect.enclosing_tools)
        process = await spec.placement.start(self._launch(spec, setup))
        try:
            async with anyio.create_task_group() as tasks:
                if spec.tools:
                    self._adapt(spec.tools, tasks)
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
        setup = await self._set_up(spec)
        await self._sign_ins.carry_out(dialog, partial(self._launch, spec, setup), spec.limits)

    async def _set_up(self, spec: SessionSpec) -> SessionSetup:
        if self._preset is None:
            return SessionSetup()
        facts = self._facts(spec)
        return await anyio.to_thread.run_sync(self._preset.set_up, facts, abandon_on_cancel=True)

    def _facts(self, spec: SessionSpec) -> SessionFacts:
        # A lent tool first waits for its approval, and then runs.
        seconds = math.ceil(spec.limits.permission_timeout) + MAX_CALL_SECONDS + _CALL_MARGIN
        env = self._environment(spec)
        return SessionFacts(
            workspace=spec.workspace,
            original=spec.avoided,
            env=env,
            files=PurePath(spec.placement.path_of(str(FILES))),
            state=self._preset.state_paths(env)[0] if self._preset else "",
            paths=spec.placement.paths(spec.confinement.view if spec.confinement else View()),
            tools=spec.tools,
            call_seconds=min(seconds, _MAX_TIMER_SECONDS),
        )

    def _environment(self, spec: SessionSpec) -> dict[str, str]:
        return {**spec.placement.environment, **self._daemons_keys(), **self._config.env}

    def _daemons_keys(self) -> dict[str, str]:
        """Of the daemon's environment, only these go to a pool's node.

        A gateway's address goes with its key, which would otherwise be sent to the usual provider.
        """
        own = only(self._preset.variables, os.environ) if self._preset else {}
        names = [*self._sign_ins.variables, *filter(NAMES_AN_ADDRESS.search, own)]
        return {name: os.environ[name] for name in names if name in os.environ}

    def _adapt(self, tools: ToolEndpoint, tasks: TaskGroup) -> None:
        if preset := self._preset:
            limit = preset.call_limit
            caller = SlowCalls(tasks, limit - _CALL_MARGIN).call if limit else Tool.outcome
            tools.adapt(preset.tool_names, caller)

    def _launch(self, spec: SessionSpec, setup: SessionSetup) -> Launch:
        preset = self._preset
        hint = f"Set backends.{self._name}.command in the config"
        if preset:
            hint += f", or install it with `{preset.install}`"
        env = preset.environment(self._config.env) if preset else self._config.env
        # A proxy could not reach the daemon's tools, and would see their token.
        whole = self._environment(spec)
        env = {**self._daemons_keys(), **env, **setup.env, **loopback_unproxied(whole)}
        hint += ". Under systemd, add its folder to the PATH with `pilotctl service install`"
        return Launch(
            run_id=spec.run_id,
            role="agent",
            label=f'The backend "{self._name}"',
            hint=f"{hint}.",
            argv=[*self._command, *setup.arguments],
            folder=spec.workspace,
            env=env | self._keys.variables,
            confinement=spec.confinement and self._with_state(spec.confinement, whole),
            python=spec.python,
            avoided=spec.avoided,
            conversational=True,
        )

    def _with_state(self, confinement: Confinement, env: Mapping[str, str]) -> Confinement:
        """An agent needs its own files, and the network for its model."""
        preset = self._preset
        state = (*self._config.state, *(preset.state_paths(env) if preset else ()))
        return replace(
            confinement,
            state=state,
            rewritten=tuple(p for p in state if preset and os.path.basename(p) in preset.rewritten),
            network=True,
            not_root=bool(preset and preset.nests_sandbox),
        )
