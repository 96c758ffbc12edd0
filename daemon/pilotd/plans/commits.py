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
    # Such an entry makes no commit. It says that an earlier plan left the branch in this state.
    on_branch: str | None = None


class Taken(Struct, frozen=True):
    """Two snapshots of an earlier plan's copy: as it was, and where the follow-up began."""

    last: str
    wanted: str


class Lineage(Struct, kw_only=True):
    """What a follow-up's copy has from those of the plans before it."""

    commits: list[Commit] = []
    # By the id of each such plan.
    taken: dict[str, Taken] = {}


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


def delivered_state(changes: PlanChanges) -> Commit | None:
    done = changes.work.delivery
    if done and done.commit and done.snapshot:
        return Commit("", changes.copy.base, done.snapshot, on_branch=done.branch)
    return None


async def not_yet_on(branch: str, changes: PlanChanges) -> tuple[str, list[Commit]]:
    """The snapshot that an earlier plan delivered to the branch, and the commits since."""
    commits = all_commits(changes)
    for number, commit in reversed(list(enumerate(commits))):
        if commit.on_branch == branch:
            return await on_current_base(changes, commit.base, commit.snapshot), commits[number:]
    return changes.copy.base, commits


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
    made = (commit for commit in commits if commit.on_branch is None)
    for commit in [*made, Commit(_THE_REST, changes.copy.base, result)]:
        if (snapshot := await on_current_base(changes, commit.base, commit.snapshot)) != last:
            states.append((commit.message, last := snapshot))
    return states


def _message(plan: Plan, step: Step) -> str:
    parts = plain_line(step.title), plain(step.summary or "").strip(), f"Plan: {plan.id}"
    return "\n\n".join(filter(None, parts)) + "\n"
