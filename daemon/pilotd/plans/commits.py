"""A plan's work as a list of commits: one for each completed step, in the order of completion."""

from msgspec import Struct

from pilotd.plans.changes import PlanChanges
from pilotd.text import plain, plain_line
from pilotd.workspaces import records
from pilotd.workspaces.inheriting import on_base
from pilotd_protocol import Plan, Step, StepStatus

_THE_REST = "Changes that no completed step made\n"


class Commit(Struct, frozen=True):
    message: str
    # The copy's base at the time, and its snapshot.
    base: str
    snapshot: str


class Lineage(Struct, kw_only=True):
    """What a follow-up's copy has from its parent's."""

    commits: list[Commit] = []
    # The parent's copy at that time.
    parents_snapshot: str | None = None


def completed_steps(plan: Plan, until: Step | None = None) -> list[Step]:
    steps = [step for step in plan.steps if step.status is StepStatus.COMPLETED]
    steps.sort(key=lambda step: step.completed_at or plan.created_at)
    return steps[: steps.index(until) + 1] if until else steps


def own_commits(changes: PlanChanges, until: Step | None = None) -> list[Commit]:
    plan = changes.work
    return [
        Commit(
            _message(plan, step), step.checkpoint.base or changes.copy.base, step.checkpoint.after
        )
        for step in completed_steps(plan, until)
        if step.checkpoint
    ]


def all_commits(changes: PlanChanges, until: Step | None = None) -> list[Commit]:
    return [*records.load(changes.files.home, Lineage).commits, *own_commits(changes, until)]


async def on_current_base(changes: PlanChanges, base: str | None, snapshot: str) -> str:
    """A snapshot as it would be, had the copy been refreshed before it was taken."""
    current = changes.copy.base
    return (
        snapshot
        if base in (None, current)
        else await on_base(changes.files, current, base or "", snapshot)
    )


async def states_of(
    changes: PlanChanges, commits: list[Commit], start: str, result: str
) -> list[tuple[str, str]]:
    """The message and the snapshot of each commit that it takes to get from `start` to `result`."""
    states, last = [], start
    for commit in [*commits, Commit(_THE_REST, changes.copy.base, result)]:
        if (snapshot := await on_current_base(changes, commit.base, commit.snapshot)) != last:
            states.append((commit.message, last := snapshot))
    return states


def _message(plan: Plan, step: Step) -> str:
    parts = plain_line(step.title), plain(step.summary or "").strip(), f"Plan: {plan.id}"
    return "\n\n".join(filter(None, parts)) + "\n"
