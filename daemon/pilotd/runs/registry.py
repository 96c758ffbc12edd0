"""The live runs: each is created or taken over, executed, and finished here."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio.abc
import anyio.lowlevel
import anyio.to_thread
import msgspec

from pilotd.errors import RunFailed, internal_failure
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.executor import Executor
from pilotd.runs.executors import EXECUTORS, executor_for
from pilotd.runs.log_file import LogFile
from pilotd.runs.record import RunListener, RunRecord
from pilotd.runs.spec import RunSpec
from pilotd.runs.transcript import Transcript
from pilotd.store.queries import every
from pilotd_protocol import Failure, FailureKind, ItemKind, RpcError, Run

INTERRUPTED = Failure(
    FailureKind.INTERRUPTED,
    "The daemon stopped while this was running.",
    "Part of the work may have been done. Check the workspace before you run it again.",
)

# Runs after a run's processes have ended. It gets the run's failure, and returns the one to record.
BeforeEnd = Callable[[Failure | None], Awaitable[Failure | None]]


class Runs:
    """Whoever creates or takes over a run calls `carry_out` for it, in a task of its own."""

    def __init__(self, uses: RunDependencies) -> None:
        self.live: dict[str, Executor] = {}
        self.stopping = False
        # Runs wait for it, so that the jobs which are at work get their slots back first.
        self.recovered = anyio.Event()
        self._uses = uses

    def check(self, spec: RunSpec) -> None:
        """As `check_profile`, and it also reads the work's skill. Blocks."""
        self.check_profile(spec)
        executor_for(spec).check_skill(self._uses, spec)

    def check_profile(self, spec: RunSpec) -> None:
        """Raise RpcError or BadInput if the profile cannot do such work."""
        executor_for(spec).check(self._uses, spec)

    async def check_inputs(self, spec: RunSpec) -> None:
        """Like `check`, and also read the inputs of a run that is to start later."""
        await anyio.to_thread.run_sync(self.check, spec)
        await executor_for(spec).check_inputs(self._uses, spec)

    def create(self, spec: RunSpec, listener: RunListener) -> Executor:
        """Record a plan's run. Bad inputs will fail it."""
        self.begin(executor := self._make(spec, listener))
        return executor

    async def prepare_standalone(self, spec: RunSpec) -> Executor:
        """Raises for bad inputs. Nothing is recorded until `begin`."""
        await anyio.to_thread.run_sync(self.check, spec)
        executor = self._make(spec, None)
        await executor.prepare()
        return executor

    def begin(self, executor: Executor) -> None:
        self._keep(executor).begin()

    def record_of(self, run: Run) -> RunRecord:
        """For a run that has no executor."""
        return RunRecord(self._uses, run, self._uses.catalog.limits)

    async def take_over(
        self, run: Run, spec: RunSpec | None, listener: RunListener | None = None
    ) -> Executor | None:
        """Go on with a run that the last daemon left, or else fail it as interrupted.

        `spec` is None if its profile is gone.
        """
        uses = self._uses
        transcript = Transcript(uses.journal, run)
        for state in ("pending", "in_progress"):
            for item in await every(uses.queries.transcript, run_id=run.id, status=state):
                item.status = "expired" if item.kind is ItemKind.PERMISSION else "unfinished"
                transcript.save(item)
        if run.turn_unfinished:
            # Agents report a turn's tokens at its end.
            run.usage = msgspec.structs.replace(run.usage, lower_bound=True)
        kind = spec and executor_for(spec)
        # Its profile may have been changed since, to one that needs another executor.
        changed = any([await other.abandon(uses, run) for other in EXECUTORS if other is not kind])
        if spec and kind:
            with suppress(RpcError):
                if not changed and (executor := await kind.recover(uses, spec, run, listener)):
                    return self._keep(executor)
            await kind.abandon(uses, run)
        self._finish(self.record_of(run), INTERRUPTED)
        return None

    async def carry_out(self, executor: Executor, before_end: BeforeEnd | None = None) -> Run:
        """Execute a run and record its end. The caller's next changes share that transaction."""
        record = executor.record
        if not self.recovered.is_set():
            await self.recovered.wait()
        try:
            failure = await executor.execute()
            if failure is not None:
                # A daemon that stops closes its agents, which is not their failure.
                await anyio.lowlevel.checkpoint_if_cancelled()
            if before_end is not None:
                failure = await before_end(failure)
            executor.conclude(failure)
        except Exception:
            # A fault here ends this run, and never the daemon.
            record.log.exception("run.backend_failed")
            failure = internal_failure().failure
            with suppress(Exception):
                executor.conclude(failure)
        del self.live[record.run.id]
        try:
            self._finish(record, failure)
        except Exception:
            record.log.exception("run.finish_failed")
        return record.run

    async def wind_down(self) -> None:
        """Start nothing more, and return once no agent or command here is at work."""
        self.stopping = True
        for executor in self.live.values():
            executor.record.held_back = True
        while working := [one.record for one in self.live.values() if one.delays_shutdown]:
            await working[0].changed.wait()

    def end_workers_of(self, plan_id: str) -> None:
        self._uses.pools.end_workers_of(plan_id)

    def stop(self, run_id: str, reason: RunFailed) -> None:
        if executor := self.live.get(run_id):
            executor.record.stop(reason)

    def stop_at_next_round(self, run_id: str, reason: RunFailed) -> None:
        if executor := self.live.get(run_id):
            executor.record.exhausted = reason

    async def finished(self, run_id: str) -> Run:
        """A run that is not live."""
        await self._uses.journal.committed()
        return await self._uses.queries.run(run_id)

    def log_of(self, run_id: str) -> LogFile:
        return LogFile(self._uses.state.logs, run_id)

    def _make(self, spec: RunSpec, listener: RunListener | None) -> Executor:
        kind = executor_for(spec)
        return kind(self._uses, spec, kind.new_run(self._uses, spec), listener)

    def _keep(self, executor: Executor) -> Executor:
        executor.record.held_back = self.stopping
        self.live[executor.spec.id] = executor
        return executor

    def _finish(self, record: RunRecord, failure: Failure | None) -> None:
        self._uses.broker.grants.end_with(record.run.id)
        record.finish(failure)
