"""Starts a plan's runs, and moves the plan on when they end.

Nothing here awaits, so a run's end, its step's and the start of the next are one transaction.
"""

from collections.abc import Sequence
from functools import partial

import msgspec

from pilotd.backends.catalog import Catalog
from pilotd.plans import graph, planner
from pilotd.plans.attempt import attempt, summary_of
from pilotd.plans.record import PlanRecord
from pilotd.runs.service import Runs
from pilotd_protocol import (
    Failure,
    FailureKind,
    PlanStatus,
    RpcError,
    Run,
    RunKind,
    RunStatus,
    Step,
    StepSpec,
    StepStatus,
)

_STEP_STATUS = {
    RunStatus.COMPLETED: StepStatus.COMPLETED,
    RunStatus.FAILED: StepStatus.FAILED,
    RunStatus.CANCELLED: StepStatus.CANCELLED,
}


class Scheduler:
    def __init__(self, record: PlanRecord, runs: Runs, catalog: Catalog) -> None:
        self.record = record
        self.plan = record.plan
        self._runs = runs
        self._catalog = catalog

    def draft(self, profile: str | None, feedback: str | None = None) -> None:
        plan = self.plan
        setup = self._catalog.setup(profile)
        run = self._runs.start(
            RunKind.PLANNER,
            partial(planner.draft, plan),
            title=f"Plan: {plan.title}",
            workspace=plan.workspace,
            setup=setup,
            max_iterations=setup.limits.max_iterations,
            plan_id=plan.id,
            observer=self.planner_changed,
        )
        plan.profile, plan.planner_run_id = setup.name, run.id
        self.record.move(PlanStatus.DRAFTING, feedback=feedback, error=None)

    def propose(self, specs: Sequence[StepSpec]) -> None:
        plan = self.plan
        steps = graph.revise(plan.id, plan.steps, specs)
        self.record.move(PlanStatus.PROPOSED, steps=steps, revision=plan.revision + 1, error=None)

    def advance(self) -> None:
        """The only place where a step starts."""
        plan = self.plan
        if plan.status is not PlanStatus.RUNNING or not self.record.approved:
            return
        running = sum(step.status is StepStatus.RUNNING for step in plan.steps)
        for step in [] if plan.cancelling else graph.ready_steps(plan.steps):
            if running == plan.max_parallel:
                break
            running += self._start(step)
        if not running:
            self._conclude()

    def cancel(self, by: str) -> None:
        plan = self.plan
        active = [step.run_id for step in plan.steps if step.status is StepStatus.RUNNING]
        if plan.status is PlanStatus.DRAFTING:
            active.append(plan.planner_run_id)
        if not active:
            self.record.move(PlanStatus.CANCELLED)
            return
        plan.cancelling = True
        self.record.save()
        for run_id in filter(None, active):
            self._runs.stop(run_id, by)

    def abort(self) -> None:
        names = ", ".join(step.id for step in self.record.broken_steps()[:20])
        error = Failure(
            FailureKind.STEP_FAILED, f"These steps did not complete: {names}.", "See their errors."
        )
        self.record.move(PlanStatus.FAILED, error=error if names else self.plan.error)

    def planner_changed(self, run: Run) -> None:
        self.record.mirror_pending(run)
        if not run.final:
            return
        if self.plan.cancelling:
            self.record.move(PlanStatus.CANCELLED)
        elif run.error is None:
            self.propose(msgspec.convert(run.result, planner.Proposal).steps)
        else:
            self.record.move(self._status_without_draft(run.error), error=run.error)

    def step_changed(self, step: Step, used_before: int, run: Run) -> None:
        self.record.mirror_pending(run)
        self.record.count_iterations(step, used_before + run.iterations)
        if run.final:
            self.end_step(step, run)
            self.advance()

    def end_step(self, step: Step, run: Run) -> None:
        status = _STEP_STATUS[run.status]
        self.record.move_step(step, status, summary=summary_of(run), error=run.error)
        if status is not StepStatus.COMPLETED and not self.plan.cancelling:
            self.record.update_blocked()

    def _start(self, step: Step) -> bool:
        plan = self.plan
        shell = step.command is not None
        profile = step.profile or plan.profile
        try:
            setup = None if shell and profile is None else self._catalog.setup(profile)
        except RpcError as error:
            # The profile was there at approval, and has gone since.
            failure = Failure(FailureKind.START_FAILED, error.message, "Restore it and retry.")
            self.record.move_step(step, StepStatus.FAILED, error=failure)
            self.record.update_blocked()
            return False
        cap = min(plan.max_iterations, self._catalog.limits.max_iterations)
        run = self._runs.start(
            RunKind.STEP,
            partial(attempt, plan, step),
            title=step.title,
            workspace=plan.workspace,
            setup=setup,
            shell=shell,
            max_iterations=None if shell else cap - step.iterations,
            plan_id=plan.id,
            step_id=step.id,
            observer=partial(self.step_changed, step, step.iterations),
        )
        self.record.move_step(step, StepStatus.RUNNING, run_id=run.id, attempts=step.attempts + 1)
        return True

    def _conclude(self) -> None:
        broken = self.record.broken_steps()
        by_person = any(step.status is StepStatus.CANCELLED for step in broken)
        if all(step.status is StepStatus.COMPLETED for step in self.plan.steps):
            self.record.move(PlanStatus.COMPLETED)
        elif self.plan.cancelling:
            self.record.move(PlanStatus.CANCELLED)
        elif self.plan.on_failure == "fail" and not by_person:
            self.abort()
        else:
            self.record.move(PlanStatus.WAITING_USER)

    def _status_without_draft(self, error: Failure) -> PlanStatus:
        """A failed revision loses nothing: the plan goes back to where it was."""
        if self.plan.steps:
            return PlanStatus.WAITING_USER if self.record.approved else PlanStatus.PROPOSED
        stopped = error.kind in (FailureKind.CANCELLED, FailureKind.INTERRUPTED)
        return PlanStatus.WAITING_USER if stopped else PlanStatus.FAILED
