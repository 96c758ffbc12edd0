"""Every legal change of a plan's or a step's status."""

from pilotd_protocol import Changes, Plan
from pilotd_protocol import PlanStatus as P
from pilotd_protocol import StepStatus as S

PLAN_TRANSITIONS: dict[P, set[P]] = {
    P.DRAFTING: {P.PROPOSED, P.WAITING_USER, P.FAILED, P.CANCELLED},
    P.PROPOSED: {P.PROPOSED, P.DRAFTING, P.RUNNING, P.REJECTED, P.FAILED, P.CANCELLED},
    P.RUNNING: {P.WAITING_USER, P.PROPOSED, P.COMPLETED, P.FAILED, P.CANCELLED},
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
    actions = list(_PLAN_ACTIONS.get(plan.status, []))
    if plan.isolation == "copy" and plan.changes is not Changes.DISCARDED:
        actions.append("diff")
    if plan.final and plan.changes is Changes.PENDING:
        actions.append("apply")
    undecided = plan.changes in (Changes.NONE, Changes.PENDING)
    if plan.final and plan.copy and (undecided or plan.copy.kept):
        actions.append("discard")
    return actions
