"""The changes that the scheduler makes to a plan, each with the actions that it needs. Pure."""

from collections.abc import Iterable
from copy import copy
from datetime import datetime

from pilotd.errors import RunFailed
from pilotd.plans.events import Action, LogDecision, SavePlan, SaveStep, Start, Stop, Wake
from pilotd.plans.state import Attempt, Phase, PlanState
from pilotd.plans.transitions import PLAN_TRANSITIONS, STEP_TRANSITIONS
from pilotd.plans.triage import account_of
from pilotd_protocol import Decision, Failure, PlanStatus, Step, StepStatus

REASON_CHARS = 4000


class PlanUpdate:
    """All that one event changes. `actions` grows as it does."""

    def __init__(self, state: PlanState, now: datetime) -> None:
        self.state = state
        self.plan = state.plan
        self.now = now
        self.actions: list[Action] = []

    def save(self) -> None:
        self.actions.append(SavePlan())

    def move(self, status: PlanStatus, error: Failure | None) -> None:
        plan = self.plan
        # A new plan is `drafting` until it takes its first status.
        is_new = plan.status is PlanStatus.DRAFTING and plan.planner_run_id is None
        if not is_new and status not in PLAN_TRANSITIONS[plan.status]:
            raise AssertionError(f"a plan cannot go from {plan.status} to {status}")
        plan.status, plan.error, plan.final = status, error, not PLAN_TRANSITIONS[status]
        if plan.final:
            for step in plan.steps:
                if step.status in (StepStatus.PENDING, StepStatus.RUNNING):
                    self.move_step(step, StepStatus.CANCELLED)
            plan.finished_at, plan.cancelling = self.now, False
        self.actions.append(SavePlan(new_status=True))

    def move_step(self, step: Step, status: StepStatus) -> None:
        """Change the step's other fields first."""
        if status not in STEP_TRANSITIONS[step.status]:
            raise AssertionError(f"a step cannot go from {step.status} to {status}")
        step.status = status
        step.can_continue &= status is StepStatus.FAILED
        if status is not StepStatus.PENDING:
            step.retry_at = None
            self.state.delayed.pop(step.id, None)
        self.state.graph.moved(step)
        self.actions.append(SaveStep(copy(step)))

    def block_after(self, broken: Step) -> None:
        """Block the pending steps that depend on a broken one, at any distance."""
        waiting = [broken]
        while waiting:
            for step in self.state.graph.dependants(waiting.pop()):
                if step.status is StepStatus.PENDING:
                    self.move_step(step, StepStatus.BLOCKED)
                    waiting.append(step)

    def retry(self, step: Step, guidance: str | None) -> None:
        """Make a broken step pending again. Call `unblock` after the last."""
        step.guidance = _with_account(step, guidance)
        step.summary = step.error = None
        self.move_step(step, StepStatus.PENDING)

    def resume(self, step: Step, guidance: str | None) -> None:
        """Like `retry`, in the conversation of the attempt that failed."""
        step.continues = step.run_id
        self.retry(step, guidance)

    def resume_after_restart(self, step: Step, guidance: str | None) -> None:
        """Like `resume`, as part of the same attempt."""
        step.continues, step.cut_off, step.attempts = step.run_id, True, step.attempts - 1
        step.guidance = "\n".join(filter(None, (step.guidance, guidance))) or None
        step.summary = step.error = None
        self.move_step(step, StepStatus.PENDING)

    def retry_later(self, step: Step, at: datetime) -> None:
        """Make a failed step pending from a time on. It keeps its error until it starts."""
        step.retry_at = self.state.delayed[step.id] = at
        step.guidance = _with_account(step, step.guidance)
        self.move_step(step, StepStatus.PENDING)

    def release_delayed(self) -> bool:
        """Make the steps whose time has come ready, if any, and ask to be woken for the next."""
        state = self.state
        for id_ in (due := [id_ for id_, at in state.delayed.items() if at <= self.now]):
            step = state.graph.steps[id_]
            step.retry_at = None
            del state.delayed[id_]
            state.graph.moved(step)
            self.actions.append(SaveStep(copy(step)))
        if state.delayed and (first := min(state.delayed.values())) != state.wakes_at:
            state.wakes_at = first
            self.actions.append(Wake(first))
        return bool(due)

    def unblock(self) -> None:
        blocked = self.state.graph.after(self.state.broken_steps())
        for step in self.plan.steps:
            if step.status is StepStatus.BLOCKED and step.id not in blocked:
                self.move_step(step, StepStatus.PENDING)

    def decide(self, steps: Iterable[Step | None], action: str, reason: str, by: str) -> None:
        """Record what follows failures. None stands for the planner or the setup."""
        for step in steps:
            self.add_decision(step, action, reason, by)
        self.save()

    def add_decision(self, step: Step | None, action: str, reason: str, by: str) -> None:
        """Like `decide`, for one step and without saving the plan."""
        decision = Decision(
            step_id=step.id if step else None,
            attempt=step.attempts if step else self.state.planner_attempts,
            action=action,
            reason=reason[:REASON_CHARS],
            by=by,
            time=self.now,
        )
        self.state.add_decision(decision)
        self.actions.append(LogDecision(decision))

    def start(self, phase: Phase, step_id: str | None = None) -> None:
        delay = self.state.delays.pop(step_id if phase is Phase.STEP else None, 0)
        attempt = Attempt(phase, step_id, delay)
        self.state.open[attempt.key] = attempt
        self.actions.append(Start(attempt))

    def stop_all(self, reason: RunFailed) -> None:
        self.actions += [Stop(a.run_id, reason) for a in self.state.open.values() if a.run_id]


def _with_account(step: Step, guidance: str | None) -> str | None:
    """What the next attempt is told of the one that failed, and then the guidance."""
    earlier = account_of(step)
    if earlier and guidance and guidance.startswith(earlier):
        return guidance
    return "\n".join(filter(None, (earlier, guidance))) or None
