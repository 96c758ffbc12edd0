"""Starts a plan's runs, and moves the plan on when they end.

Nothing here awaits, so a run's end, its step's and the start of the next are one transaction.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import anyio.abc
import msgspec

from pilotd.backends.catalog import Catalog, ResolvedProfile
from pilotd.errors import RunFailed
from pilotd.plans import graph, planner, triage
from pilotd.plans.attempt import attempt, prepare, summary_of
from pilotd.plans.changes import PlanChanges
from pilotd.plans.ending import RunEndings
from pilotd.plans.record import PlanRecord
from pilotd.plans.spending import Spending
from pilotd.runs.conversation import Conversation, Script
from pilotd.runs.remote.state import Attempt, JobState, Task
from pilotd.runs.service import Runs
from pilotd_protocol import (
    Failure,
    FailureKind,
    ItemKind,
    Plan,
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
    def __init__(
        self,
        record: PlanRecord,
        changes: PlanChanges,
        runs: Runs,
        catalog: Catalog,
        tasks: anyio.abc.TaskGroup,
        warn: Callable[[Plan], None],
    ) -> None:
        self.record = record
        self.plan = record.plan
        self.changes = changes
        self.spending = Spending(self.plan, tasks, record.save_spent, self._stop_over_budget)
        self._runs = runs
        self._warn = warn
        self._endings = RunEndings(record, changes)
        self._catalog = catalog
        # Seconds for the next run of a step, or of the planner (None), to wait before it starts.
        self._delays: dict[str | None, float] = {}
        self._cap = min(self.plan.max_iterations, catalog.limits.max_iterations)

    def draft(self, feedback: str | None = None) -> None:
        self._start_planner(partial(planner.draft, self.plan), f"Plan: {self.plan.title}")
        self.record.move(PlanStatus.DRAFTING, feedback=feedback, error=None)

    def propose(self, specs: Sequence[StepSpec]) -> None:
        plan = self.plan
        steps = graph.revise(plan.id, plan.steps, specs)
        if plan.setup_status in graph.BROKEN:
            plan.setup_status = StepStatus.PENDING
        plan.steps = steps
        self._warn(plan)
        self.record.move(PlanStatus.PROPOSED, steps=steps, revision=plan.revision + 1, error=None)

    def advance(self) -> None:
        """The only place where a step starts."""
        plan = self.plan
        while plan.status is PlanStatus.RUNNING and self.record.approved and not plan.deciding_on:
            frontier = self.record.frontier
            if self._runs.stopping and frontier.unfinished and not plan.cancelling:
                return
            if plan.setup_status not in (None, StepStatus.COMPLETED):
                self._set_up()
                return
            room = 0 if plan.cancelling else plan.max_parallel
            while len(frontier.running) < room and (step := frontier.take()):
                self._start(step)
            if frontier.running:
                return
            self._conclude()

    def resume(self, step: Step, run: Run) -> None:
        """Follow a step whose job went on while the daemon was down."""
        self._runs.resume(
            run.id,
            partial(attempt, self.plan, step, self._runs),
            partial(self._step_changed, step, step.iterations - run.iterations),
            partial(self._endings.of, step),
            self.changes.access(),
        )
        self._run_changed(run)
        if self.plan.cancelling:
            self._runs.cancel(run.id, "the plan's cancel")

    def retry(self, step: Step, guidance: str | None, **changes: Any) -> None:
        earlier = f"It ended thus: {step.error.message}" if step.error else None
        told = "\n".join(filter(None, (earlier, guidance))) or None
        self.record.move_step(
            step, StepStatus.PENDING, summary=None, error=None, guidance=told, **changes
        )
        self.record.update_blocked()

    def expire(self) -> None:
        """Nobody came by the deadline."""
        message = f"Nobody answered in time: {self.plan.pending[0].message}"
        hint = "Answer sooner, or raise the schedule's wait_limit."
        self.record.move(PlanStatus.FAILED, error=Failure(FailureKind.EXPIRED, message, hint))

    def cancel(self, by: str) -> None:
        if not (active := self._active_runs()):
            self.record.move(PlanStatus.CANCELLED)
            return
        self.plan.cancelling = True
        self.record.save()
        for run_id in active:
            self._runs.cancel(run_id, by)

    def abort(self) -> None:
        names = ", ".join(step.id for step in self.record.broken_steps()[:20])
        error = Failure(
            FailureKind.STEP_FAILED, f"These steps did not complete: {names}.", "See their errors."
        )
        self.record.move(PlanStatus.FAILED, error=error if names else self.plan.error)

    def planner_ended(self, run: Run) -> None:
        plan = self.plan
        judged = next((step for step in plan.steps if step.id == plan.deciding_on), None)
        plan.deciding_on = None
        if plan.cancelling:
            self.record.move(PlanStatus.CANCELLED)
        elif judged is not None:
            self._judged(judged, run)
            self.advance()
        elif run.error is None:
            self.propose(msgspec.convert(run.result, planner.Proposal).steps)
        else:
            self._draft_failed(run.error)

    def setup_ended(self, run: Run) -> None:
        status = _STEP_STATUS[run.status]
        if self.plan.cancelling:
            self.record.move(PlanStatus.CANCELLED, setup_status=status)
        elif run.error is not None:
            self._setup_failed(status, run.error)
        else:
            self.plan.setup_status = status
            self.record.save()

    def step_ended(self, step: Step, run: Run) -> None:
        status = _STEP_STATUS[run.status]
        self.record.move_step(step, status, summary=summary_of(run), error=run.error)
        if status is not StepStatus.COMPLETED and not self.plan.cancelling:
            self.record.update_blocked()

    def _active_runs(self) -> list[str]:
        plan = self.plan
        active = [step.run_id for step in plan.steps if step.status is StepStatus.RUNNING]
        if plan.status is PlanStatus.DRAFTING or plan.deciding_on:
            active.append(plan.planner_run_id)
        if plan.setup_status is StepStatus.RUNNING:
            active.append(plan.setup_run_id)
        return [run_id for run_id in active if run_id]

    def _place(self) -> dict[str, Any]:
        """Where the plan's runs work, as arguments of `Runs.start`."""
        plan, copy = self.plan, self.plan.copy
        place: dict[str, Any] = {"plan_id": plan.id, "origin": plan.workspace}
        place |= {"schedule_id": plan.schedule_id, "wait_limit": plan.wait_limit}
        workspace = copy.folder if copy else plan.workspace
        return {**place, "workspace": workspace, "copy": self.changes.access()}

    def _set_up(self) -> None:
        plan = self.plan
        if plan.setup_status is not StepStatus.PENDING or plan.setup is None:
            return
        try:
            setup = None if plan.profile is None else self._setup(plan.profile)
        except RunFailed as error:
            self._setup_failed(StepStatus.FAILED, error.failure)
            return
        run = self._runs.start(
            RunKind.SETUP,
            partial(prepare, plan.setup),
            setup,
            shell=True,
            observer=self._setup_changed,
            afterwards=partial(self._endings.of, None),
            title=f"Set up: {plan.title}",
            **self._place(),
        )
        plan.setup_status, plan.setup_run_id = StepStatus.RUNNING, run.id
        self.record.save()

    def _setup_changed(self, run: Run) -> None:
        self._run_changed(run)
        if run.final:
            self.setup_ended(run)
            self.advance()

    def _setup_failed(self, status: StepStatus, error: Failure) -> None:
        plan = self.plan
        gives_up = plan.on_failure == "fail" and status is StepStatus.FAILED
        next_status = PlanStatus.FAILED if gives_up else PlanStatus.WAITING_USER
        failure = Failure(error.kind, f"The setup did not complete. {error.message}", error.hint)
        self.record.move(next_status, setup_status=status, error=failure)

    def _start(self, step: Step) -> None:
        plan = self.plan
        shell = step.command is not None
        profile = step.profile or plan.profile
        try:
            if overrun := self.spending.overrun():
                raise overrun
            setup = None if shell and profile is None else self._setup(profile)
            job = self._job(step, setup) if setup and setup.backend.server and not shell else None
        except RunFailed as error:
            self.record.move_step(step, StepStatus.FAILED, error=error.failure)
            self.record.update_blocked()
            return
        run = self._runs.start(
            RunKind.STEP,
            partial(_after, self._delays.pop(step.id, 0), partial(attempt, plan, step, self._runs)),
            setup,
            shell=shell,
            job=job,
            observer=partial(self._step_changed, step, step.iterations),
            afterwards=partial(self._endings.of, step),
            title=step.title,
            max_iterations=None if shell else self._cap - step.iterations,
            step_id=step.id,
            skill=step.skill,
            **self._place(),
        )
        self.record.move_step(step, StepStatus.RUNNING, run_id=run.id, attempts=step.attempts + 1)

    def _job(self, step: Step, setup: ResolvedProfile) -> JobState:
        if step.skill is None:
            message = f'The backend "{setup.backend.name}" runs only skills.'
            raise RunFailed(FailureKind.START_FAILED, message, "Change the step's profile.")
        task = Task(
            skill=step.skill,
            input=step.input,
            parameters=step.parameters,
            project=self.plan.workspace,
            base=self._place()["workspace"],
        )
        return JobState(task=task, attempt=Attempt())

    def _setup(self, profile: str | None) -> ResolvedProfile:
        try:
            return self._catalog.profile(profile)
        except RpcError as error:
            # The profile was there at approval, and has gone since.
            raise RunFailed(FailureKind.START_FAILED, error.message, "Restore it.") from None

    def _start_planner(self, script: Script, title: str) -> None:
        """Raises RpcError if there is no profile for it."""
        plan = self.plan
        setup = self._catalog.profile(plan.profile)
        setup.backend.require_agent()
        run = self._runs.start(
            RunKind.PLANNER,
            partial(_after, self._delays.pop(None, 0), script),
            setup,
            observer=self._planner_changed,
            title=title,
            max_iterations=setup.limits.max_iterations,
            **self._place(),
        )
        plan.profile, plan.planner_run_id = setup.name, run.id

    def _run_changed(self, run: Run) -> None:
        self.record.mirror_pending(run)
        if self.spending.observe(run):
            self.record.save_spent()
        if overrun := self.spending.overrun():
            for run_id in self._active_runs():
                self._runs.exhaust(run_id, overrun)

    def _planner_changed(self, run: Run) -> None:
        self._run_changed(run)
        if run.final:
            self.planner_ended(run)

    def _step_changed(self, step: Step, used_before: int, run: Run) -> None:
        self._run_changed(run)
        self.record.count_iterations(step, used_before + run.iterations)
        if run.final:
            self.step_ended(step, run)
            self.advance()

    def _stop_over_budget(self) -> None:
        if overrun := self.spending.overrun():
            for run_id in self._active_runs():
                self._runs.stop(run_id, overrun)

    def _conclude(self) -> None:
        """Nothing is running. Either the plan's status changes, or one failure is dealt with."""
        plan, record = self.plan, self.record
        broken = record.broken_steps()
        undecided = next((step for step in broken if not record.is_escalated(step)), None)
        # Neither a cancel nor a stop of the daemon is the step's own failure.
        by_person = any(s.status is StepStatus.CANCELLED or record.is_escalated(s) for s in broken)
        if not record.frontier.unfinished:
            record.move(PlanStatus.COMPLETED)
        elif plan.cancelling:
            record.move(PlanStatus.CANCELLED)
        elif plan.on_failure == "fail" and not by_person:
            self.abort()
        elif plan.on_failure == "auto" and undecided:
            self._triage(undecided)
        else:
            record.move(PlanStatus.WAITING_USER)

    def _triage(self, step: Step) -> None:
        verdict = triage.by_rule(self.plan, step, self._cap)
        try:
            if verdict is None:
                script = partial(triage.consult, self.plan, step, self._cap)
                self._start_planner(script, f"After a failure: {step.title}")
                self.plan.deciding_on = step.id
                self.record.save()
                return
        except RpcError as error:
            verdict = triage.Verdict("escalate", error.message)
        self._carry_out(step, verdict, "daemon")

    def _judged(self, step: Step, run: Run) -> None:
        if run.error is None:
            self._carry_out(step, msgspec.convert(run.result, triage.Verdict), "planner")
        elif self._retries_planner(run.error):
            self.record.save()
        else:
            reason = f"The planner could not decide: {run.error.message}"
            self._carry_out(step, triage.Verdict("escalate", reason), "daemon")

    def _carry_out(self, step: Step, verdict: triage.Verdict, by: str) -> None:
        self.record.decide(step, verdict.action, verdict.reason, by)
        if verdict.action == "adapt":
            self.propose(verdict.steps)
            return
        if verdict.action == "retry":
            self._back_off(step.id, step.error, step.attempts)
            self.retry(step, verdict.guidance)
        self.record.save()

    def _retries_planner(self, error: Failure) -> bool:
        attempts = self.record.planner_attempts
        passing = self.plan.on_failure == "auto" and error.kind in triage.PASSING_FAULTS
        if not passing or attempts >= triage.MAX_ATTEMPTS:
            return False
        self.record.decide(None, "retry", f"The fault ({error.kind}) may pass.", "daemon")
        self._back_off(None, error, attempts)
        return True

    def _back_off(self, step_id: str | None, error: Failure | None, attempts: int) -> None:
        if error is not None and error.kind is FailureKind.PROVIDER_ERROR:
            self._delays[step_id] = self._catalog.limits.provider_retry_delay * 4 ** (attempts - 1)

    def _draft_failed(self, error: Failure) -> None:
        plan, record = self.plan, self.record
        if self._retries_planner(error):
            with suppress(RpcError):
                self._start_planner(partial(planner.draft, plan), f"Plan: {plan.title}")
                record.save()
                return
        # A failed revision loses nothing: the plan goes back to where it was.
        if plan.steps:
            status = PlanStatus.WAITING_USER if record.approved else PlanStatus.PROPOSED
        elif error.kind in (FailureKind.CANCELLED, FailureKind.INTERRUPTED):
            status = PlanStatus.WAITING_USER
        else:
            status = PlanStatus.FAILED
        record.move(status, error=error)


async def _after(delay: float, script: Script, conversation: Conversation) -> None:
    if delay:
        conversation.record.transcript.add(
            ItemKind.STATUS, f"Waiting {delay:g} s for the provider."
        )
        await anyio.sleep(delay)
    await script(conversation)
