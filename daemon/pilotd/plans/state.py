"""A plan as the scheduler sees it: the stored plan, and its open attempts. Pure."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from itertools import takewhile
from typing import Any, Literal

from pilotd.plans import graph, triage
from pilotd_protocol import Checkpoint, Decision, Failure, Plan, PlanStatus, Step, StepStatus

MAX_CHANGED_FILES = 50


class Phase(StrEnum):
    """What an attempt is for."""

    DRAFT = "draft"
    # The planner decides what follows a failed step.
    JUDGE = "judge"
    SETUP = "setup"
    STEP = "step"
    VERIFY = "verify"


@dataclass(frozen=True, kw_only=True)
class Result:
    status: StepStatus
    error: Failure | None = None
    summary: str | None = None
    # The run's structured answer.
    answer: Any = None
    # Whether a new process could go on with the agent's conversation.
    resumable: bool = False
    # Whether an agent got its prompt. It matters only after an interruption.
    began: bool = True
    # How the last daemon ended, if that is what ended the run.
    interrupted_by: Literal["crash", "stop"] | None = None
    # If its provider is out: the profile that can take over, and when the first limit resets.
    fallback: str | None = None
    retry_at: datetime | None = None


@dataclass(frozen=True)
class Attempt:
    """One run on a plan's behalf. The later fields are filled in as it goes."""

    phase: Phase
    # The step to carry out, or to judge.
    step_id: str | None = None
    # Seconds to wait before the work begins.
    delay: float = 0
    run_id: str | None = None
    # The snapshots of the copy before and after it.
    checkpoint: Checkpoint | None = None
    # Some of the files that differ between the two, if it failed.
    changed_files: tuple[str, ...] = ()
    result: Result | None = None

    @property
    def key(self) -> tuple[Phase, str | None]:
        return self.phase, self.step_id


class PlanState:
    """A restart rebuilds it from the plan, but for `delays`, `wakes_at` and `fault`."""

    def __init__(self, plan: Plan, max_iterations: int, retry_delay: float) -> None:
        self.plan = plan
        self.cap = min(plan.max_iterations, max_iterations)
        self.retry_delay = retry_delay
        self.graph = graph.StepGraph(plan.steps)
        self.open = {attempt.key: attempt for attempt in _stored_attempts(plan)}
        self.last_decisions: dict[str | None, Decision] = {}
        # How many of each step's attempts were followed by a wait or a fallback.
        self.excused: Counter[str | None] = Counter()
        for decision in plan.decisions:
            self._note(decision)
        # The steps that wait for a provider's limit to reset, and when the shell will next wake it.
        self.delayed = {step.id: step.retry_at for step in plan.steps if step.retry_at}
        self.wakes_at: datetime | None = None
        # For the next attempt at a step, or of the planner (None).
        self.delays: dict[str | None, float] = {}
        # A fault in the daemon, with which the plan fails once its runs have stopped.
        self.fault: Failure | None = None

    @property
    def approved(self) -> bool:
        return any(approval.revision == self.plan.revision for approval in self.plan.approvals)

    @property
    def is_done(self) -> bool:
        """Whether all its steps have completed, and `verify` has passed."""
        return not self.graph.unfinished and self.plan.verify_status in (None, StepStatus.COMPLETED)

    @property
    def command_is_broken(self) -> bool:
        """Whether its setup or its `verify` did not complete."""
        return self.plan.setup_status in graph.BROKEN or self.plan.verify_status in graph.BROKEN

    @property
    def planner_attempts(self) -> int:
        """The planner's attempts since a person, or the planner itself, last decided."""
        recent = takewhile(lambda d: d.by == "daemon", reversed(self.plan.decisions))
        return 1 + sum(decision.step_id is None for decision in recent)

    def step_of(self, attempt: Attempt) -> Step:
        assert attempt.step_id is not None
        return self.graph.steps[attempt.step_id]

    def broken_steps(self) -> list[Step]:
        return [step for step in self.plan.steps if step.status in graph.BROKEN]

    def is_escalated(self, step: Step) -> bool:
        last = self.last_decisions.get(step.id)
        return last is not None and (last.action, last.attempt) == ("escalate", step.attempts)

    def no_retry_because(self, step: Step) -> str | None:
        return triage.no_retry_because(step, self.cap, self.excused[step.id])

    def add_decision(self, decision: Decision) -> None:
        self.plan.decisions.append(decision)
        self._note(decision)

    def _note(self, decision: Decision) -> None:
        last = self.last_decisions.get(decision.step_id)
        self.last_decisions[decision.step_id] = decision
        # A fallback can also be chosen as an attempt starts, and then follows no failure.
        follows_failure = decision.attempt != (last.attempt if last else 0)
        self.excused[decision.step_id] += follows_failure and decision.action in (
            "wait",
            "fallback",
        )


def _stored_attempts(plan: Plan) -> list[Attempt]:
    running = (step for step in plan.steps if step.status is StepStatus.RUNNING)
    found = [Attempt(Phase.STEP, step.id, run_id=step.run_id) for step in running]
    if plan.setup_status is StepStatus.RUNNING:
        found.append(Attempt(Phase.SETUP, run_id=plan.setup_run_id))
    if plan.verify_status is StepStatus.RUNNING:
        found.append(Attempt(Phase.VERIFY, run_id=plan.verify_run_id))
    if plan.deciding_on:
        found.append(Attempt(Phase.JUDGE, plan.deciding_on, run_id=plan.planner_run_id))
    elif plan.status is PlanStatus.DRAFTING:
        found.append(Attempt(Phase.DRAFT, run_id=plan.planner_run_id))
    return [attempt for attempt in found if attempt.run_id]
