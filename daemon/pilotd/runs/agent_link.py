"""A run's hold on its backend: a slot while it works, and a process while it is connected."""

from contextlib import suppress
from dataclasses import replace

import anyio
import anyio.abc

from pilotd.backends.catalog import ResolvedProfile
from pilotd.backends.entry import BackendEntry
from pilotd.backends.interface import (
    SETTINGS,
    Greeting,
    Session,
    SessionListener,
    SessionSpec,
    Settings,
)
from pilotd.errors import RunFailed
from pilotd.runs.host import RunHost
from pilotd.runs.record import overdue
from pilotd_protocol import AuthKind, FailureKind, RunStatus


class AgentProcess:
    """A session, kept by a task of its own so that it can outlast a turn."""

    def __init__(self, backend: BackendEntry, tasks: anyio.abc.TaskGroup) -> None:
        self._backend = backend
        self._tasks = tasks
        self._scope = anyio.CancelScope()
        self._gone: anyio.Event | None = None

    async def open(
        self, job: SessionSpec, host: SessionListener, settings: Settings
    ) -> tuple[Session, Greeting]:
        try:
            with anyio.move_on_after(job.limits.startup_timeout):
                session: Session = await self._tasks.start(self._keep, job, host)
                return session, await session.begin(settings)
            raise RunFailed(
                FailureKind.STARTUP_TIMEOUT,
                f"The agent did not open a session within {job.limits.startup_timeout:g} s.",
                "Check that the backend's command starts an ACP agent, or raise startup_timeout.",
            )
        except BaseException as error:
            if isinstance(error, RunFailed) and job.session_id is None:
                self._backend.failed(error.failure)
            await self.close()
            raise

    async def close(self) -> None:
        self._scope.cancel()
        if self._gone is not None:
            with anyio.CancelScope(shield=True):
                await self._gone.wait()

    async def _keep(
        self, job: SessionSpec, host: SessionListener, *, task_status: anyio.abc.TaskStatus[Session]
    ) -> None:
        self._gone = anyio.Event()
        try:
            with self._scope:
                await self._backend.agent.serve(job, host, task_status=task_status)
        finally:
            self._gone.set()


class AgentLink:
    def __init__(self, host: RunHost, setup: ResolvedProfile, tasks: anyio.abc.TaskGroup) -> None:
        self.session: Session | None = None
        # The list of skills that goes with the first prompt.
        self.introduction: str | None = None
        # Why the agent wants a sign-in, if it does.
        self.refusal: RunFailed | None = None
        self._sign_ins = 0
        self._host = host
        self._record = host.record
        self._setup = setup
        self._tasks = tasks
        self._process: AgentProcess | None = None
        self._has_slot = False
        self._busy = anyio.Lock(fast_acquire=True)

    @property
    def ready(self) -> bool:
        return self._has_slot and self.session is not None and not self.session.broken

    @property
    def usable(self) -> bool:
        """A session that broke since the last turn counts, so that its reason ends the run."""
        return self.session is not None and self.refusal is None

    async def connect(self, topic: str) -> None:
        """Take a slot, and start or restart the agent if need be. `topic` is the next prompt."""
        while True:
            if self.refusal is not None:
                await self._await_sign_in()
            await self.take_slot()
            if not self._record.run.turns:
                self.introduction = await self._host.equipment.introduction(topic)
            if self.session is not None and self.session.broken:
                await self.close()
            try:
                async with self._busy:
                    if self.session is None:
                        await self._open()
                return
            except RunFailed as error:
                if error.failure.kind is not FailureKind.AUTH_REQUIRED:
                    raise
                self.refusal = error

    async def take_slot(self) -> None:
        if not self._has_slot:
            await self._setup.backend.slots.acquire_on_behalf_of(self)
            self._has_slot = True
            if self._record.held_back:
                await anyio.sleep_forever()

    def take_slot_if_free(self) -> None:
        """For work that is under way regardless."""
        with suppress(anyio.WouldBlock):
            if not self._has_slot:
                self._setup.backend.slots.acquire_on_behalf_of_nowait(self)
                self._has_slot = True

    async def configure(self, settings: Settings) -> bool:
        """Returns False if there is no agent to tell now."""
        async with self._busy:
            if self.session is None or self.session.broken:
                return False
            with anyio.fail_after(self._record.limits.startup_timeout):
                await self.session.configure(settings)
            return True

    def release_slot(self) -> None:
        if self._has_slot:
            self._has_slot = False
            self._setup.backend.slots.release_on_behalf_of(self)

    async def close(self) -> None:
        process, self._process, self.session = self._process, None, None
        if process is not None:
            await process.close()
            self._record.update(connected=False)

    async def _await_sign_in(self) -> None:
        record, backend = self._record, self._setup.backend
        refusal, self.refusal = self.refusal, None
        assert refusal is not None
        # Only a new process gets a new key. One whose conversation would be lost with it is kept.
        if record.run.resumable or not record.run.turns:
            await self.close()
        if backend.sign_ins.value == self._sign_ins:
            self.release_slot()
            backend.failed(refusal.failure)
            methods = backend.agent.auth_methods()
            if self.session is not None:
                methods = [method for method in methods if method.kind is not AuthKind.SECRET]
            pending = record.await_sign_in(str(refusal), methods)
            with anyio.move_on_after(record.limits.auth_timeout) as waiting:
                await backend.sign_ins.passed(self._sign_ins)
            if waiting.cancelled_caught:
                raise overdue(pending)
        self._sign_ins = backend.sign_ins.value
        record.move(RunStatus.QUEUED, pending=[])

    async def _open(self) -> None:
        run, setup = self._record.run, self._setup
        self._sign_ins = setup.backend.sign_ins.value
        # Agents save a session only once it has had a prompt.
        earlier = run.session_id if run.turns else None
        job = self._host.job(command=False)
        job = replace(job, mcp_servers=setup.mcp_servers, session_id=earlier, usage=run.usage)
        process = AgentProcess(setup.backend, self._tasks)
        settings = {name: getattr(run, name) for name in SETTINGS}
        # The agent may have put itself in a mode that nobody could have chosen.
        if self._host.autonomy != "auto" and not setup.backend.agent.keeps_asking(run.mode or ""):
            settings["mode"] = None
        session, greeting = await process.open(job, self._host, settings)
        self._process, self.session = process, session
        setup.backend.started(greeting, run.choices)
        self._record.update(
            agent=" ".join(filter(None, (greeting.name, greeting.version))) or None,
            session_id=greeting.session_id,
            resumable=greeting.resumable,
            connected=True,
        )
