"""Every legal change of a plan's or a step's status."""

from pilotd.changes.refusals import change_actions
from pilotd_protocol import Changes, Failure, Plan, Run
from pilotd_protocol import PlanStatus as P
from pilotd_protocol import StepStatus as S

PLAN_TRANSITIONS: dict[P, set[P]] = {
    P.DRAFTING: {P.PROPOSED, P.WAITING_USER, P.FAILED, P.CANCELLED},
    P.PROPOSED: {P.PROPOSED, P.DRAFTING, P.RUNNING, P.REJECTED, P.FAILED, P.CANCELLED},
    P.RUNNING: {P.WAITING_USER, P.PROPOSED, P.DRAFTING, P.COMPLETED, P.FAILED, P.CANCELLED},
    P.WAITING_USER: {P.RUNNING, P.PROPOSED, P.DRAFTING, P.FAILED, P.CANCELLED},
    P.COMPLETED: set(),
    P.FAILED: set(),
    P.REJECTED: set(),
    P.CANCELLED: set(),
}

_PLAN_ACTIONS: dict[P, list[str]] = {
    P.DRAFTING: ["cancel"],
    P.PROPOSED: ["approve", "edit", "revise", "reject", "cancel"],
    P.RUNNING: ["cancel"],
    P.WAITING_USER: ["resolve", "edit", "revise", "cancel"],
}

STEP_TRANSITIONS: dict[S, set[S]] = {
    S.PENDING: {S.RUNNING, S.BLOCKED, S.FAILED, S.CANCELLED},
    S.RUNNING: {S.COMPLETED, S.FAILED, S.CANCELLED},
    S.FAILED: {S.PENDING},
    S.CANCELLED: {S.PENDING},
    S.BLOCKED: {S.PENDING},
    S.COMPLETED: set(),
}


def actions_of(plan: Plan) -> list[str]:
    actions = [*_PLAN_ACTIONS.get(plan.status, []), *change_actions(plan)]
    if "apply" in actions and plan.copy and plan.copy.repository:
        actions.append("deliver")
    if plan.final and plan.changes not in (Changes.DISCARDED, Changes.CONTINUED):
        actions.append("follow_up")
    return actions


def has_ended(work: Plan | Run) -> bool:
    """Whether its outcome is known, which for a plan includes that of its delivery."""
    return work.final and not (isinstance(work, Plan) and work.delivering)


def failure_of(work: Plan | Run) -> Failure | None:
    delivery = work.delivery if isinstance(work, Plan) else None
    return (delivery and delivery.error) or work.error


def has_failed(work: Plan | Run) -> bool:
    undelivered = isinstance(work, Plan) and work.delivery and work.delivery.error
    return work.status == "failed" or bool(undelivered)
