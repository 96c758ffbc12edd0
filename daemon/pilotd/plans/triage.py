"""`on_failure = "auto"`: what follows a failed step, by rule or by the planner's judgement."""

from functools import partial
from typing import Any, Literal

import msgspec

from pilotd.plans import graph, planner
from pilotd.runs.answers import Contract
from pilotd.runs.spec import Task
from pilotd_protocol import FailureKind, Plan, Step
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
        FailureKind.WORKER_LOST,
        FailureKind.UNREACHABLE,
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
        FailureKind.REVIEW_FAILED,
        FailureKind.INTERNAL,
    }
)
_OWN_COPY = (
    "You are in that step's own copy. Its changes are not merged: only an agent's step with the "
    "same id starts from them."
)


class Verdict(msgspec.Struct):
    action: Literal["retry", "adapt", "escalate"]
    reason: str
    guidance: str | None = None
    # With `adapt`.
    proposal: planner.Proposal | None = None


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
    actions = {
        "retry": f"a fresh agent tries again, with your guidance and {left} rounds of tool calls.",
        "adapt": "you give a new list of all the steps still to do, for a person to approve.",
        "escalate": "a person decides."
        + (" They can give the same agent more rounds." if step.can_continue else ""),
    }
    if obstacle:
        del actions["retry"]
    parts = [
        f"A step of your plan has failed. Decide what follows. {planner.powers(plan)}",
        f"Goal:\n{plan.goal or plan.title}",
        *([f"The notes that every step gets:\n{plan.notes}"] if plan.notes else []),
        planner.steps_so_far(plan),
        f'The step "{step.id}" failed ({step.error.kind}). {account_of(step)}',
        *([_OWN_COPY] if plan.isolation == "per_step" else []),
        f"{obstacle or ''} You can choose from these:".lstrip()
        + "".join(f"\n- {name}: {effect}" for name, effect in actions.items()),
    ]
    names = " or ".join(f'"{name}"' for name in actions)
    guidance = "" if obstacle else ', "guidance": <for retry: what to do differently>'
    form = (
        "End your answer with one JSON object of this form:\n"
        f'{{"action": <{names}>, "reason": <why>{guidance}}}\n'
        f"For adapt, add these keys: {planner.PROPOSAL_KEYS}\n"
        f"Each step is {planner.STEP_FORM}"
    )
    return Task("\n\n".join(parts), Contract(form, partial(_parse, plan, obstacle)))


def account_of(step: Step) -> str:
    """What the next attempt, or the planner, is told of a step's failed attempt."""
    parts = [f"It ended thus: {step.error.message}"] if step.error else []
    if step.summary and step.summary not in "".join(parts):
        parts.append(
            f"{'Its handover' if graph.needs_agent(step) else 'Its output'}: {step.summary}"
        )
    if step.changed_files:
        parts.append(f"Files changed so far: {', '.join(step.changed_files)}")
    return "\n".join(parts)


def _parse(plan: Plan, obstacle: str | None, value: Any) -> Verdict:
    own = ("action", "reason", "guidance")
    verdict = convert({key: value[key] for key in own if key in value}, Verdict)
    if verdict.action == "retry" and obstacle:
        raise BadInput(f"{obstacle} Choose adapt or escalate.")
    if verdict.action == "adapt":
        return Verdict("adapt", verdict.reason, proposal=planner.parse(plan, value, own))
    return verdict
