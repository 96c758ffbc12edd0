"""A plan in memory. It gives events to the scheduler, and carries out the actions."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Literal, assert_never

import anyio
import anyio.abc
import msgspec

from pilotd.backends.catalog import Catalog
from pilotd.backends.slots import seconds_to_sleep
from pilotd.errors import RunFailed, internal_failure
from pilotd.plans import events, graph
from pilotd.plans.budget import overrun
from pilotd.plans.changes import PlanChanges
from pilotd.plans.checkpoints import Checkpoints
from pilotd.plans.fallbacks import Fallbacks
from pilotd.plans.record import PlanRecord
from pilotd.plans.reviewing import Reviewer
from pilotd.plans.run_specs import spec_of
from pilotd.plans.scheduler import schedule
from pilotd.plans.spending import Spending
from pilotd.plans.state import Attempt, Phase, Result
from pilotd.plans.step_merges import StepMerges
from pilotd.plans.step_work import summary_of
from pilotd.plans.supervising import StepSupervisor
from pilotd.processes.view import View
from pilotd.runs.executor import Executor
from pilotd.runs.record import RunListener
from pilotd.runs.registry import Runs
from pilotd.runs.spec import RunSpec
from pilotd_protocol import Failure, FailureKind, RpcError, Run, Step, StepStatus
from pilotd_protocol.base import now

# After this long at one event, the plan lets other work through before it goes on.
_SECONDS_BEFORE_YIELDING = 0.02


class LivePlan:
    """`handle` never awaits, so a run's end and its step's are one transaction."""

    def __init__(
        self,
        record: PlanRecord,
        changes: PlanChanges,
        runs: Runs,
        catalog: Catalog,
        tasks: anyio.abc.TaskGroup,
        on_status: Callable[["LivePlan"], None],
    ) -> None:
        """`on_status` is called when the plan has a new status, before that is saved."""
        self.record = record
        self.state = record.state
        self.plan = record.plan
        self.changes = changes
        self._runs = runs
        self._catalog = catalog
        self._tasks = tasks
        self._on_status = on_status
        per_step = self.plan.isolation == "per_step"
        self._merges = StepMerges(changes, record.journal) if per_step else None
        self._checkpoints = Checkpoints(self.state, changes, self._merges)
        self._fallbacks = Fallbacks(self.plan, catalog, runs)
        out_of_time = partial(self.handle, events.OutOfTime())
        self._spending = Spending(self.plan, tasks, record.save_spent, out_of_time)

    def handle(self, *given: events.Event) -> None:
        """Apply events, and then advance. A fault in that fails the plan."""
        try:
            for event in given:
                self._apply(event)
            pause_at = anyio.current_time() + _SECONDS_BEFORE_YIELDING
            while self._apply(events.Advance(self._runs.stopping)):
                if anyio.current_time() > pause_at:
                    self._tasks.start_soon(self._advance_later)
                    return
        except Exception:
            self.record.log.exception("plan.scheduling_failed")
            if self.state.fault is None:
                self.handle(events.Fault(internal_failure("the plan").failure))

    async def recover(self, runs: list[Run], ended_by: Literal["crash", "stop"]) -> None:
        """Go on with the open attempts that can, and end the others. `runs` are theirs."""
        ended, self.plan.pending = [], []
        for attempt, run in zip(list(self.state.open.values()), runs, strict=True):
            listener = self._listener(self._step_of(attempt), run.iterations)
            try:
                spec = self._spec(attempt)
            except RpcError:
                spec = None
            if not run.final and (executor := await self._runs.take_over(run, spec, listener)):
                listener(run)
                self._tasks.start_soon(self._carry_out, attempt, executor, name=run.id)
                continue
            if run.usage.lower_bound:
                self.plan.spent = msgspec.structs.replace(self.plan.spent, lower_bound=True)
                self.record.save_spent()
            step, had_no_worker = self._step_of(attempt), run.placement and not run.placement.node
            began = bool(run.turns) if step and graph.needs_agent(step) else not had_no_worker
            result = replace(_result_of(run), began=began, interrupted_by=ended_by)
            # A run that was resumed only for its closing turn spends no round, so could loop.
            # On a pool, the edits that its conversation tells of went with its worker.
            can_resume = run.max_iterations != 0 and run.placement is None
            result = replace(result, resumable=result.resumable and can_resume)
            ended.append(replace(attempt, result=result))
        # Clients may have been told that it waits for something.
        self.record.save()
        cancel = [events.Cancel("the plan's cancel")] if self.plan.cancelling else []
        self.handle(*cancel, *map(events.Ended, await self._checkpoints.after_restart(ended)))

    def release_steps_that_wait_for(self, backend: str) -> None:
        steps = self.state.graph.steps
        if ids := [id_ for id_ in self.state.delayed if self._fallbacks.uses(steps[id_], backend)]:
            self.handle(events.LimitLifted(ids))

    def take_queued_steps_from(self, backend: str, limit: Failure) -> None:
        """End those that have a fallback to go to, as if they had met the limit themselves."""
        for attempt in self.state.open.values():
            step, executor = self._step_of(attempt), self._runs.live.get(attempt.run_id or "")
            run = executor and executor.record.run
            queued = run and run.backend == backend and not run.turns and not run.pending
            if step and executor and queued and self._fallbacks.at_start(step, executor.spec):
                executor.record.stop(
                    RunFailed(limit.kind, limit.message, limit.hint, limit.retry_at)
                )

    async def _advance_later(self) -> None:
        # Answering a client takes several rounds of the event loop.
        await anyio.sleep(_SECONDS_BEFORE_YIELDING / 4)
        self.handle()

    async def _advance_at(self, time: datetime) -> None:
        while now() < time and not self.plan.final:
            with anyio.move_on_after(seconds_to_sleep(time)):
                await self.record.ended.wait()
        self.handle()

    def _apply(self, event: events.Event) -> bool:
        """Carry out an event's actions and their answers, then save. Returns if there were any."""
        waiting, acted = deque([event]), False
        saves: set[events.SavePlan] = set()
        with self.record.bounded_log():
            while waiting:
                for action in schedule(self.state, waiting.popleft(), now()):
                    acted = True
                    match action:
                        case events.Start():
                            waiting.append(self._start(action.attempt))
                        case events.Stop():
                            self._runs.stop(action.run_id, action.reason)
                        case events.Wake():
                            self._tasks.start_soon(self._advance_at, action.at)
                        case events.SaveStep():
                            self.record.save_step(action.step)
                        case events.SavePlan():
                            saves.add(action)
                        case events.LogDecision():
                            self.record.log_decision(action.decision)
                        case _:
                            assert_never(action)
        if new_status := any(save.new_status for save in saves):
            self._on_status(self)
        if saves:
            self.record.save(new_status=new_status)
        return acted

    def _start(self, attempt: Attempt) -> events.Started | events.Ended:
        try:
            spec, step = self._spec(attempt), self._step_of(attempt)
            if fallback := step and self._fallbacks.at_start(step, spec):
                spec = replace(spec, profile=fallback)
            executor = self._runs.create(spec, self._listener(step, 0))
        except RpcError as error:
            # Since the approval, the profile has been changed or the copy damaged.
            failure = Failure(FailureKind.START_FAILED, error.message, "Mend that, and retry.")
            result = Result(status=StepStatus.FAILED, error=failure)
            return events.Ended(replace(attempt, result=result))
        run = executor.record.run
        if run.contained and self.plan.copy and not self.plan.contained:
            # As by a fallback. A later command could run what it writes.
            self.plan.contained = True
            self.record.save()
        # Noted here too, so that a fault before `Started` is applied still stops the run.
        attempt = self.state.open[attempt.key] = replace(attempt, run_id=run.id)
        self._tasks.start_soon(self._carry_out, attempt, executor, name=run.id)
        return events.Started(attempt, run.profile, fell_back=bool(fallback))

    async def _carry_out(self, attempt: Attempt, executor: Executor) -> None:
        async def take_checkpoint(failure: Failure | None) -> Failure | None:
            nonlocal attempt
            attempt, failure = await self._checkpoints.after(attempt, failure)
            if merges and failure is None:
                _point_at(self.changes.copy.folder, executor.record.run)
            return failure

        step = self._step_of(attempt)
        merges = self._merges if step else None
        await self.changes.begin_work()
        result = _result_of(await self._runs.carry_out(executor, take_checkpoint))
        if step:
            result = self._fallbacks.after(step, executor.spec, result)
        self.handle(events.Ended(replace(attempt, result=result)))
        if step and merges:
            merges.end_turn(step.id)
            if result.status is StepStatus.COMPLETED:
                merges.merged.append(step.id)
            # While the last steps run, no room is needed, and deleting would slow their merges.
            is_last = not any(s.status is StepStatus.PENDING for s in reversed(self.plan.steps))
            if not (is_last and any(map(self._step_of, self.state.open.values()))):
                await merges.remove_merged_copies()

    def _step_of(self, attempt: Attempt) -> Step | None:
        return self.state.step_of(attempt) if attempt.phase is Phase.STEP else None

    def _spec(self, attempt: Attempt) -> RunSpec:
        plan, step, copy = self.plan, self._step_of(attempt), self.changes.access()
        if self._merges and attempt.step_id:
            own = self._merges.copy_of(attempt.step_id)
            # The planner judges a failure in the step's copy, if that was made.
            if step or own.exists:
                copy = own.files.access(self.changes.copy.at_project_path)
        spec = spec_of(attempt, self.state, self._catalog, copy)
        if step and (self._merges or plan.overlaps or graph.reviewer(plan, step)):
            listener = self._listener(None, 0)
            reviewer = Reviewer(self.record, self._runs, self._catalog, self._tasks, listener)
            supervisor = StepSupervisor(step, spec, self.changes, self._merges, reviewer)
            spec = replace(spec, supervisor=supervisor)
        return spec

    def _listener(self, step: Step | None, counted: int) -> RunListener:
        """Copies a run's progress to the plan. Its step has `counted` of its iterations already."""
        earlier = step.iterations - counted if step else 0

        def run_changed(run: Run) -> None:
            self.record.mirror_pending(run)
            if self._spending.observe(run):
                self.record.save_spent()
            if reason := overrun(self.plan):
                for run_id in (run.id, *(other.run_id for other in self.state.open.values())):
                    self._runs.stop_at_next_round(run_id or "", reason)
            if step is not None:
                self.record.count_iterations(step, earlier + run.iterations)

        return run_changed


def _point_at(folder: str, run: Run) -> None:
    """A merged step's own copy is about to go, and its files are in the plan's."""
    moved = View(folder, run.workspace).as_seen
    artifacts = [msgspec.structs.replace(one, path=moved(one.path)) for one in run.artifacts]
    run.workspace, run.artifacts = folder, artifacts


def _result_of(run: Run) -> Result:
    if not run.final:
        # Recording its end has failed, which the log shows.
        return Result(status=StepStatus.FAILED, error=internal_failure().failure)
    status = StepStatus(run.status.value)
    return Result(
        status=status,
        error=run.error,
        summary=summary_of(run),
        answer=run.result,
        resumable=bool(run.resumable and run.session_id and run.turns),
    )
