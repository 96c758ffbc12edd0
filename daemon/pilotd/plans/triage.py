"""`on_failure = "auto"`: what follows a failed step, by rule or by the planner's judgement."""

from functools import partial
from typing import Any, Literal

import msgspec

from pilotd.plans import graph, planner
from pilotd.runs.answers import Contract
from pilotd.runs.spec import Task
from pilotd_protocol import FailureKind, Plan, Step, StepSpec
from pilotd_protocol.decoding import BadInput, convert

MAX_ATTEMPTS = 3
# Attempts that a wait or a fallback follows are not among those, and have this bound of their own.
MAX_EXCUSED = 20
PASSING_FAULTS = frozenset(
    {
        FailureKind.AGENT_EXITED,
        FailureKind.STALLED,
        FailureKind.STARTUP_TIMEOUT,
        FailureKind.PROVIDER_ERROR,
        FailureKind.PROVIDER_OVERLOADED,
        FailureKind.RATE_LIMITED,
        FailureKind.INTERRUPTED,
    }
)
# No change of steps can mend these.
_FOR_A_PERSON = frozenset(
    {
        FailureKind.CANCELLED,
        FailureKind.BUDGET_EXCEEDED,
        FailureKind.AUTH_REQUIRED,
        FailureKind.NO_CREDIT,
        FailureKind.USAGE_LIMIT,
        FailureKind.START_FAILED,
        FailureKind.SANDBOX_UNAVAILABLE,
        FailureKind.PROTOCOL_ERROR,
        FailureKind.DISK_FULL,
        FailureKind.CHECKPOINT_FAILED,
        FailureKind.INTERNAL,
    }
)


class Verdict(msgspec.Struct):
    action: Literal["retry", "adapt", "escalate"]
    reason: str
    guidance: str | None = None
    steps: list[StepSpec] = []


def no_retry_because(step: Step, cap: int, excused: int) -> str | None:
    if not graph.needs_agent(step):
        return "A command is never run again unasked."
    if step.attempts - excused >= MAX_ATTEMPTS:
        return f"The step has had {step.attempts} attempts."
    return "The step has no iterations left." if step.iterations >= cap else None


def by_rule(plan: Plan, step: Step, obstacle: str | None) -> Verdict | None:
    """What follows a failed step, or None if the planner must judge it.

    `obstacle` is why it cannot be retried, if it cannot.
    """
    assert step.error is not None
    kind = step.error.kind
    if kind in PASSING_FAULTS:
        if obstacle is None:
            return Verdict("retry", f"The fault ({kind}) may pass.")
        return Verdict("escalate", obstacle)
    if kind in _FOR_A_PERSON:
        return Verdict("escalate", f"Only a person can mend this ({kind}).")
    if plan.planner_run_id is None:
        return Verdict("escalate", "The plan has no planner to consult.")
    return None


def task(plan: Plan, step: Step, cap: int, obstacle: str | None) -> Task:
    """The planner's task after a failure, whose answer is a Verdict."""
    assert step.error is not None
    left = cap - step.iterations
    retry = (
        f"- retry: a fresh agent tries again, with your guidance and {left} rounds of tool calls."
    )
    parts = [
        "A step of your plan has failed. Decide what follows. You may read the files in the "
        "working folder; you cannot change anything.",
        f"Goal:\n{plan.goal or plan.title}",
        planner.steps_so_far(plan),
        f'The step "{step.id}" failed ({step.error.kind}):\n{step.error.message}',
        (f"It cannot be retried. {obstacle}" if obstacle else retry)
        + "\n- adapt: you give a new list of all the steps still to do, for a person to approve."
        + "\n- escalate: a person decides.",
    ]
    form = (
        "End your answer with one JSON object of this form:\n"
        '{"action": <"retry", "adapt" or "escalate">, "reason": <why>, '
        '"guidance": <for retry: what to do differently>, "steps": <for adapt: the new steps>}\n'
        f"Each step is {planner.STEP_FORM}"
    )
    return Task("\n\n".join(parts), Contract(form, partial(_parse, plan, obstacle)))


def _parse(plan: Plan, obstacle: str | None, value: Any) -> Verdict:
    verdict = convert({**value, "steps": []}, Verdict)
    if verdict.action == "retry" and obstacle:
        raise BadInput(f"{obstacle} Choose adapt or escalate.")
    if verdict.action == "adapt":
        verdict.steps = planner.parse(plan, value).steps
    return verdict
