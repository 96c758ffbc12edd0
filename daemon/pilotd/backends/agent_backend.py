"""A backend that is an agent, which the daemon starts and talks to over ACP."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from pilotd.backends.acp.driver import AcpDriver
from pilotd.backends.agent_process import AgentProcess
from pilotd.backends.dialog import Dialog
from pilotd.backends.entry import BackendEntry
from pilotd.backends.interface import Answer, Driver, SessionSpec
from pilotd.backends.jobs import JobServer
from pilotd.backends.keys import Keys
from pilotd.backends.presets import PRESETS
from pilotd.config import AgentConfig, BackendConfig, Limits, ProfileConfig
from pilotd.errors import RunFailed
from pilotd.placement.local import LocalPlacement
from pilotd.placement.sandbox_policy import SandboxPolicy
from pilotd.store.journal import new_id
from pilotd_protocol import AuthKind, AuthMethod, BackendState
from pilotd_protocol.decoding import BadInput


class AgentBackend(BackendEntry):
    """Probes and sign-ins belong to no run, and happen on the daemon's machine."""

    def __init__(
        self, name: str, config: AgentConfig, limits: Limits, keys: Keys, local: LocalPlacement
    ) -> None:
        self._local = local
        self._probing = anyio.Lock()
        super().__init__(name, config, limits, keys)

    def configure(self, config: BackendConfig, limits: Limits) -> None:
        assert isinstance(config, AgentConfig)
        super().configure(config, limits)
        self.known.preset = config.preset or (self.name if self.name in PRESETS else None)
        preset = PRESETS.get(self.known.preset or "")
        self._driver = AcpDriver(self.name, config, preset, self._local.launcher, self.keys)
        self.program = self._driver.program

    @property
    def installed(self) -> bool:
        return self._driver.installed()

    def require_agent(self) -> Driver:
        return self._driver

    def require_server(self) -> JobServer:
        raise BadInput(f'The backend "{self.name}" is not a Skill-Runner.')

    async def probe(self, limits: Limits, rules: ProfileConfig) -> None:
        async with self._probing, anyio.create_task_group() as tasks:
            process = AgentProcess(self, tasks)
            try:
                with self._in_empty_folder(limits, rules) as spec:
                    await process.open(spec, _RefusingListener(), {})
                    await process.close()
            except RunFailed as error:
                self.failed(error.failure)

    async def auth_methods(self, limits: Limits, rules: ProfileConfig) -> list[AuthMethod]:
        if self.known.state is BackendState.IDLE:
            await self.probe(limits, rules)
        return self._driver.auth_methods()

    def takes_secret_for(self, method: AuthMethod) -> bool:
        return method.kind is AuthKind.SECRET

    async def sign_in(self, dialog: Dialog, limits: Limits, rules: ProfileConfig) -> None:
        with self._in_empty_folder(limits, rules) as spec:
            await self._driver.sign_in(dialog, spec)

    @contextmanager
    def _in_empty_folder(self, limits: Limits, rules: ProfileConfig) -> Iterator[SessionSpec]:
        with tempfile.TemporaryDirectory(prefix="pilotd-", ignore_cleanup_errors=True) as folder:
            confinement = SandboxPolicy.of(rules, self._local).confinement("probe", (folder,))
            yield SessionSpec(self._local, new_id("probe"), folder, limits, confinement)


class _RefusingListener:
    """Ignores what an agent sends, and refuses all that it asks."""

    def _ignore(self, *_: object, **__: object) -> None:
        pass

    text = image = tool = round_mark = usage = todos = settings = commands = title = _ignore
    notice = log = alive = lost = withdraw = _ignore

    async def permission(self, *_: object, **__: object) -> "_RefusingListener":
        return self

    def question(self, *_: object, **__: object) -> "_RefusingListener":
        return self

    async def answer(self) -> Answer:
        return Answer("cancelled")

    async def wait_for_room(self) -> None:
        pass
