"""The interface that every way of carrying out a run implements, and the life that they share."""

import errno
from abc import ABC, abstractmethod
from typing import Self

import anyio
import anyio.lowlevel
import anyio.to_thread

from pilotd.backends.dialog import Dialog
from pilotd.backends.interface import Settings
from pilotd.config import SHELL_BACKEND
from pilotd.errors import RunFailed, internal_failure
from pilotd.placement.interface import ResourceLimits
from pilotd.processes.view import View, is_within
from pilotd.runs.attachments import attach
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.record import RunListener, RunRecord
from pilotd.runs.shell import Shell
from pilotd.runs.spec import Objection, RunSpec, SkillCall
from pilotd.runs.workplace import Workplace
from pilotd_protocol import Failure, FailureKind, ItemKind, Run, RunReply, RunStatus
from pilotd_protocol.base import now
from pilotd_protocol.durations import duration_text

_RESOURCES_POLL = 0.5
_REFRESH_SECONDS = 5


class Executor(ABC):
    """Carries out one run.

    A subclass implements `accepts` and `run`. For each action that it lists in `actions`, it
    also implements the method of that name, which is called only while the action is listed.
    """

    def __init__(
        self, uses: RunDependencies, spec: RunSpec, run: Run, listener: RunListener | None
    ) -> None:
        self.spec = spec
        limits = spec.profile.limits if spec.profile else uses.catalog.limits
        self.record = RunRecord(
            uses, run, limits, self.actions, self._begin_stopping, listener, self._began_waiting
        )
        # Once it is set, the run is about to end and takes no more requests.
        self.closing = False
        self._uses = uses
        self._tasks = anyio.create_task_group()
        self._workplace = Workplace(uses, spec, self.record, self._tasks)
        self._shell = Shell(self.record, self._workplace, uses.broker)
        self._running = anyio.CancelScope()
        # What the supervisor says that an agent must know before it begins.
        self._briefing = ""

    @classmethod
    @abstractmethod
    def accepts(cls, spec: RunSpec) -> bool:
        """Whether this is the executor for such a run."""

    @classmethod
    def check(cls, uses: RunDependencies, spec: RunSpec) -> None:
        """Raise RpcError or BadInput if the profile cannot do such work. It reads no inputs."""
        return

    @classmethod
    def check_skill(cls, uses: RunDependencies, spec: RunSpec) -> None:
        """Raise RpcError if the work's skill cannot be read. Blocks."""
        return

    @classmethod
    async def check_inputs(cls, uses: RunDependencies, spec: RunSpec) -> None:
        """Raise RpcError or BadInput for inputs that cannot be used, and change nothing."""
        return

    @classmethod
    def new_run(cls, uses: RunDependencies, spec: RunSpec) -> Run:
        """The run as it begins."""
        folder, owner = uses.state.work / spec.id, spec.owner
        return Run(
            id=spec.id,
            kind=spec.kind,
            title=spec.title,
            profile=spec.profile.name if spec.profile else None,
            backend=SHELL_BACKEND,
            workspace=spec.workspace or str(folder / "files"),
            # One origin for all runs without a project, so that they share a cache and grants.
            origin=spec.project or str(folder.parent),
            plan_id=owner.plan_id,
            step_id=owner.step_id,
            schedule_id=owner.schedule_id,
            wait_limit=owner.wait_limit,
            skill=spec.work.skill if isinstance(spec.work, SkillCall) else None,
            max_iterations=spec.max_iterations,
            interactive=spec.interactive,
            continues=spec.continues,
            seconds=0,
            created_at=now(),
            updated_at=now(),
        )

    @classmethod
    async def recover(
        cls, uses: RunDependencies, spec: RunSpec, run: Run, listener: RunListener | None
    ) -> Self | None:
        """Take over a run that the last daemon left. None, or RpcError, if it cannot go on."""
        return None

    @classmethod
    async def abandon(cls, uses: RunDependencies, run: Run) -> bool:
        """Free what this kind holds for a run that cannot go on. Returns whether it held any."""
        return False

    async def prepare(self) -> None:
        """Stage a standalone run's inputs before it is recorded, so that bad ones are refused."""
        return

    async def attached(self, files: list[str]) -> list[str]:
        """The paths at which a chat in a copy can read files that a client has named."""
        place, copy = self._workplace, self.spec.copy
        if copy is None or not self.spec.standalone:
            return files
        covers_project = place.paths.view.seen and not place.on_pool
        to_copy = View() if covers_project else View(copy.tree, copy.project)
        inside = [to_copy.as_seen(path) for path in files if is_within(path, copy.project)]
        outside = [path for path in files if not is_within(path, copy.project)]
        if self.spec.contained:
            outside = await anyio.to_thread.run_sync(attach, place.attachments, outside)
        return [*inside, *outside]

    async def refresh_files(self) -> None:
        """For a client that is about to read them. Over a cut link, it gets the last that came."""
        if on_pool := self._workplace.on_pool:
            with anyio.move_on_after(_REFRESH_SECONDS):
                await on_pool.refresh()

    def begin(self) -> None:
        """Record the new run."""
        run = self.record.run
        self.record.save(new_status=True, synced=True)
        if self.spec.standalone:
            self.record.transcript.make_searchable("")
        self.record.log.info(
            "run.created", kind=run.kind, profile=run.profile, sandboxed=run.sandboxed
        )

    @abstractmethod
    async def run(self) -> None:
        """Do the work. Return to complete the run, or raise RunFailed."""

    async def execute(self) -> Failure | None:
        """Call `run` within the run's limits, then end its processes. Returns how it failed."""
        if (on_pool := self._workplace.on_pool) is None:
            rules = self._workplace.rules
            return await self._execute(rules.memory_bytes, rules.process_limit)
        failure = None
        try:
            failure = await self._execute(None, None)
            await on_pool.bring_home()
        except RunFailed as error:
            failure = failure or error.failure
        finally:
            on_pool.release(succeeded=failure is None)
        return failure

    async def _execute(self, memory: int | None, processes: int | None) -> Failure | None:
        failure = None
        limiting = self._uses.placement.limiting(self.spec.id, memory, processes)
        async with limiting as resources, self._tasks:
            self._tasks.start_soon(self._watch_clock)
            if resources:
                self._tasks.start_soon(self._watch_resources, resources)
            try:
                with self._running:
                    await anyio.lowlevel.checkpoint_if_cancelled()
                    if delay := self.spec.delay:
                        notice = f"Waiting {duration_text(delay)} for the provider."
                        self.record.transcript.add(ItemKind.STATUS, notice)
                        self.record.explain_wait(
                            f"The provider to recover, for {duration_text(delay)}."
                        )
                        await anyio.sleep(delay)
                    # A job that was taken over is at work already.
                    if self.spec.supervisor and self.record.run.status is RunStatus.QUEUED:
                        self._briefing = await self.spec.supervisor.prepare()
                    await self.run()
            except RunFailed as error:
                failure = error
            except Exception as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    hint = "Free some space, and run it again."
                    failure = RunFailed(FailureKind.DISK_FULL, "The disk is full.", hint)
                else:
                    self.record.log.exception("run.script_failed")
                    failure = internal_failure()
            failure = self.record.stopping or (resources and resources.limit_passed()) or failure
            self.closing = True
            if network := self._workplace.network:
                network.close()
                failure = failure and network.with_refusals(failure)
            self._tasks.cancel_scope.cancel()
        return failure.failure if failure else None

    def conclude(self, failure: Failure | None) -> None:
        """Act on the run's outcome, in the transaction that ends it."""
        return

    @property
    def delays_shutdown(self) -> bool:
        """Whether a daemon that is stopping should give it time to finish."""
        return True

    def actions(self) -> set[str]:
        """The `run.*` methods that it allows now, besides `cancel`."""
        return set()

    def reply(self, reply: RunReply) -> None:
        raise NotImplementedError

    async def configure(self, settings: Settings) -> None:
        raise NotImplementedError

    async def interrupt(self) -> None:
        raise NotImplementedError

    async def finish(self) -> None:
        raise NotImplementedError

    def connect(self) -> None:
        raise NotImplementedError

    def withdraw(self, text: str | None) -> None:
        raise NotImplementedError

    def withdraw_replies(self) -> None:
        """Drop the replies that have not been sent. It is called just before `disconnect`."""
        return

    async def disconnect(self, by: str) -> None:
        raise NotImplementedError

    async def sign_in(self, dialog: Dialog) -> None:
        """Carry out a sign-in that the run waits for. Returns on success, or raises RunFailed."""
        profile = self.spec.required_profile
        await profile.backend.sign_in(dialog, self._uses.catalog.limits, profile.rules)

    async def _objection(self) -> Objection | None:
        """Put work that has passed its check to the supervisor."""
        if (supervisor := self.spec.supervisor) is None:
            return None
        await self._workplace.bring_home()
        return await supervisor.objection(self._wait_for_another_run)

    async def _require_acceptance(self) -> None:
        """For work that cannot be mended: it must pass its check and its supervisor."""
        check = await self._shell.failed_check(self.spec.check)
        objection = None if check else await self._objection()
        if (
            failure := check.failure(FailureKind.CHECK_FAILED)
            if check
            else objection and objection.failure
        ):
            raise failure

    def _wait_for_another_run(self, what: str) -> None:
        if network := self._workplace.network:
            network.withdraw_all("turn_ended")
        self.record.move(RunStatus.QUEUED)
        self.record.explain_wait(what)

    async def _watch_clock(self) -> None:
        self.record.stop(await self.record.overrun())

    async def _watch_resources(self, resources: ResourceLimits) -> None:
        while not (failure := resources.limit_passed()):
            await anyio.sleep(_RESOURCES_POLL)
        self.record.stop(failure)

    def _began_waiting(self) -> None:
        """Called when the run begins to wait for a person in mid-turn."""
        return

    def _begin_stopping(self) -> None:
        """Called once, when the run is cancelled or passes a limit."""
        self._running.cancel()
