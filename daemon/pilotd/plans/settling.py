"""The step that settles the overlaps with which a follow-up begins. Pure."""

from pilotd.plans.graph import StepGraph
from pilotd_protocol import Plan, Step, StepStatus

STEP_ID = "settle-overlaps"


def with_its_step(plan: Plan, steps: list[Step]) -> list[Step]:
    """Every other step comes after it, whatever a planner or an edit has made of the list."""
    if not plan.overlaps:
        return steps
    own = next((step for step in steps if step.id == STEP_ID), None) or new_step(plan.id)
    others = [step for step in steps if step is not own]
    if own.status is not StepStatus.COMPLETED:
        own.depends_on = []
        for step in (step for step in others if not step.depends_on):
            step.depends_on = [STEP_ID]
    return [own, *others]


def new_step(plan_id: str) -> Step:
    return Step(
        id=STEP_ID,
        plan_id=plan_id,
        title="Settle the overlaps",
        instruction="The earlier plan's changes overlap the user's newer ones. Keep both.",
    )


def is_due(graph: StepGraph, plan: Plan) -> bool:
    """It comes before the setup too, which could not read a file with markers."""
    step = graph.steps.get(STEP_ID)
    return bool(plan.overlaps and step and step.status is not StepStatus.COMPLETED)
