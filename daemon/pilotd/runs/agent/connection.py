"""A run's connection to its agent: a slot while it works, and a process while it is connected."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext

import anyio
import anyio.abc

from pilotd.backends.agent_process import AgentProcess
from pilotd.backends.catalog import ResolvedProfile
from pilotd.backends.entry import TOOLS_NOT_LISTED
from pilotd.backends.interface import Session, SessionListener, SessionSpec, Settings, settings_in
from pilotd.errors import RunFailed
from pilotd.runs.agent.builtin_tools import BuiltinTools
from pilotd.runs.agent.lent_tools import LentTools
from pilotd.runs.record import RunRecord, overdue
from pilotd.runs.slot import Slot
from pilotd.runs.workplace import Workplace
from pilotd.tools.tool import Tool, ToolEndpoint
from pilotd_protocol import AGENT_STARTING, AuthKind, Failure, FailureKind, ItemKind, Run, RunStatus


class AgentConnection:
    def __init__(
        self,
        record: RunRecord,
        profile: ResolvedProfile,
        workplace: Workplace,
        listener: SessionListener,
        builtin_tools: BuiltinTools,
        lent_tools: LentTools,
        retell: Callable[[], Awaitable[str]],
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self.slot = Slot(profile.backend, record)
        self.session: Session | None = None
        # The list of skills that goes with the first prompt.
        self.introduction: str | None = None
        # What goes before the next prompt, such as a conversation that the agent cannot resume.
        self.history: str | None = None
        # Why the agent wants a sign-in, if it does.
        self.refusal: RunFailed | None = None
        self._sign_ins = 0
        # The runs whose conversation this one goes on with, the latest first.
        self._earlier: list[Run] = []
        # For the current process. None until that is known.
        self._tools_listed: bool | None = None
        self._begins_anew = self._may_begin_anew = False
        self._record = record
        self._profile = profile
        self._backend = profile.backend
        self._workplace = workplace
        self._listener = listener
        self._builtin_tools = builtin_tools
        self._lent_tools = lent_tools
        self._retell = retell
        self._tasks = tasks
        self._process: AgentProcess | None = None
        self._endpoint: ToolEndpoint | None = None
        self._busy = anyio.Lock(fast_acquire=True)

    @property
    def ready(self) -> bool:
        return self.slot.held and self.session is not None and not self.session.broken

    @property
    def usable(self) -> bool:
        """Whether to send a prompt. A broken session counts, so that its reason ends the run."""
        return self.session is not None and self.refusal is None

    def continue_from(self, earlier: list[Run], *, may_begin_anew: bool = False) -> None:
        self._may_begin_anew = may_begin_anew
        if (backend := earlier[0].backend) != self._backend.name:
            if may_begin_anew:
                return
            message = f'The conversation was with "{backend}", which the profile no longer uses.'
            raise RunFailed(FailureKind.RESUME_FAILED, message, "Retry the step instead.")
        self._earlier = earlier

    def begin_anew(self) -> None:
        """Give the next process a new conversation."""
        self._begins_anew, self._earlier = True, []

    async def connect(self, topic: str) -> None:
        """Take a slot, and start or restart the agent if need be. `topic` is the next prompt."""
        while True:
            if self.refusal is not None:
                await self._await_sign_in()
            # In this order, so that a run with a slot never waits for a worker.
            await self._workplace.enter()
            await self.slot.take()
            if not self._record.run.turns or self._begins_anew:
                self.introduction = await self._builtin_tools.introduction(topic)
            if self.session is not None and self.session.broken:
                await self.close()
            try:
                async with self._busy:
                    if self.session is None:
                        self._record.explain_wait(AGENT_STARTING)
                        await self._open()
                return
            except RunFailed as error:
                lost = error.failure.kind is FailureKind.RESUME_FAILED and not self._begins_anew
                if lost and self._earlier and self._may_begin_anew and not self._record.run.turns:
                    self._record.transcript.add(ItemKind.STATUS, f"{error} It begins anew.")
                    self.begin_anew()
                elif lost and self._workplace.on_pool:
                    # An agent keeps its conversations on its node, and a pod's go with it.
                    notice = f"{error} It begins anew, and is told what was said."
                    self._record.transcript.add(ItemKind.STATUS, notice)
                    await self._record.committed()
                    self.history = f"{await self._retell()} {self.history or ''}".rstrip()
                    self.begin_anew()
                elif error.failure.kind is FailureKind.AUTH_REQUIRED:
                    self.refusal = error
                else:
                    raise

    async def configure(self, settings: Settings) -> bool:
        """Send settings to the agent. Returns False if none is running."""
        async with self._busy:
            if self.session is None or self.session.broken:
                return False
            with anyio.fail_after(self._record.limits.startup_timeout):
                await self.session.configure(settings)
            return True

    def provider_failed(self, failure: Failure) -> None:
        self._backend.slots.note_failure(failure)

    def note_whether_tools_were_listed(self) -> None:
        """After a process's first whole turn, say so if the agent never asked for its tools."""
        if self._tools_listed is None and self._builtin_tools.tools():
            self._tools_listed = False
            self._record.transcript.add(ItemKind.STATUS, TOOLS_NOT_LISTED, status="warning")
        self._backend.lists_tools = self._tools_listed

    async def close(self) -> None:
        process, self._process, self.session = self._process, None, None
        if process is not None:
            await process.close()
            self._record.update(connected=False)

    def release(self) -> None:
        """Give up the slot and the tools, once the run's processes have ended."""
        self.slot.release()
        if self._endpoint is not None:
            self._endpoint.close()

    async def _await_sign_in(self) -> None:
        record, backend = self._record, self._backend
        refusal, self.refusal = self.refusal, None
        assert refusal is not None
        # Only a new process gets a new key. One whose conversation would be lost with it is kept.
        if record.run.resumable or not record.run.turns:
            await self.close()
        if (on_pool := self._workplace.on_pool) and not record.run.turns:
            on_pool.pause()
        if self._workplace.network is not None:
            self._workplace.network.withdraw_all("waiting_auth")
        if backend.sign_ins.value == self._sign_ins:
            self.slot.release()
            backend.failed(refusal.failure)
            methods = backend.require_agent().auth_methods()
            if self.session is not None:
                methods = [method for method in methods if method.kind is not AuthKind.SECRET]
            message = str(refusal)
            if on_pool:
                methods = [method for method in methods if method.kind is AuthKind.SECRET]
                message += " Only a key reaches a pool. Or sign in on the node, and run it again."
            pending = record.await_sign_in(message, methods)
            with anyio.move_on_after(record.limits.auth_timeout) as waiting:
                await backend.sign_ins.passed(self._sign_ins)
            if waiting.cancelled_caught:
                raise overdue(pending)
        self._sign_ins = backend.sign_ins.value
        record.move(RunStatus.QUEUED, pending=[])

    def _list_tools(self) -> list[Tool]:
        self._tools_listed = True
        return [*self._builtin_tools.tools(), *self._lent_tools.tools()]

    async def _open(self) -> None:
        run, place = self._record.run, self._workplace
        self._sign_ins = self._backend.sign_ins.value
        confinement = await place.for_agent()
        if self._endpoint is not None and place.on_pool:
            # A chat may be on another worker by now.
            self._endpoint.close()
            self._endpoint = None
        self._endpoint = self._endpoint or await place.placement.expose_tools(self._list_tools)
        self._tools_listed = None
        # Agents save a session only once it has had a prompt.
        resumed = run if run.turns and not self._begins_anew else next(iter(self._earlier), None)
        spec = SessionSpec(
            place.placement,
            run.id,
            place.folder,
            self._record.limits,
            confinement,
            mcp_servers=self._profile.mcp_servers,
            tools=self._endpoint,
            python=place.python,
            avoided=place.avoided,
            restarts=run.session_id is not None,
            session_id=resumed.session_id if resumed else None,
            usage=run.usage,
            counted_elsewhere=[earlier.usage for earlier in self._earlier],
        )
        settings = settings_in(run)
        # The agent may have put itself in a mode that nobody could have chosen.
        asks = self._backend.require_agent().keeps_asking(run.mode or "")
        if place.autonomy != "auto" and not asks:
            settings["mode"] = None
        process = AgentProcess(self._backend, self._tasks)
        with place.network.starting_agent() if place.network else nullcontext():
            session, greeting = await process.open(spec, self._listener, settings)
        self._process, self.session, self._begins_anew = process, session, False
        self._record.update(
            agent=" ".join(filter(None, (greeting.name, greeting.version))) or None,
            session_id=greeting.session_id,
            resumable=greeting.resumable,
            connected=True,
        )
