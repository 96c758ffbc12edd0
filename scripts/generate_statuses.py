"""The manual's tables of statuses, from the transitions that the daemon enforces."""

import re
import sys
from collections.abc import Mapping, Set
from pathlib import Path
from typing import TypeVar

from pilotd.plans.transitions import PLAN_TRANSITIONS, STEP_TRANSITIONS
from pilotd.runs.transitions import RUN_TRANSITIONS
from pilotd_protocol import PlanStatus, RunStatus, StepStatus

Status = TypeVar("Status", bound=str)

_RUN_MEANINGS = {
    RunStatus.QUEUED: "It waits for a slot, or for its agent to start",
    RunStatus.RUNNING: "A turn or a command is under way",
    RunStatus.WAITING_PERMISSION: "A [permission request](permissions.md) needs a person",
    RunStatus.WAITING_USER: "A question is open, or a chat waits for a reply",
    RunStatus.WAITING_AUTH: "Its backend needs a [sign-in](sign-in.md)",
    RunStatus.DISCONNECTED: "It has no process, or its server is down",
    RunStatus.COMPLETED: "It did its work",
    RunStatus.FAILED: "It ended with an [error](#errors)",
    RunStatus.CANCELLED: "It was stopped on request",
}
_PLAN_MEANINGS = {
    PlanStatus.DRAFTING: "The planner is writing or revising the steps",
    PlanStatus.PROPOSED: "A revision waits for approval",
    PlanStatus.RUNNING: "It is approved, and its work is under way",
    PlanStatus.WAITING_USER: "Something failed, and a person must decide what follows",
    PlanStatus.COMPLETED: "Every step completed, and any `verify` passed",
    PlanStatus.FAILED: "It ended with an `error`",
    PlanStatus.REJECTED: "A person turned the proposal down",
    PlanStatus.CANCELLED: "A person stopped it",
}
_STEP_MEANINGS = {
    StepStatus.PENDING: "It waits for approval, for its dependencies or for its turn",
    StepStatus.RUNNING: "An attempt is under way",
    StepStatus.FAILED: "Its last attempt failed, or could not start",
    StepStatus.CANCELLED: "Its run was cancelled, or the plan ended first",
    StepStatus.BLOCKED: "A step that it depends on failed or was cancelled",
    StepStatus.COMPLETED: "It succeeded, and passed its check if it has one",
}


def status_pages(docs: Path) -> dict[Path, str]:
    """Each page that has such tables, with them brought up to date and its prose as it is."""
    runs, plans = docs / "runs.md", docs / "plans.md"
    plans_text = _with_table(plans.read_text(), "Plan", PLAN_TRANSITIONS, _PLAN_MEANINGS)
    return {
        runs: _with_table(runs.read_text(), "Run", RUN_TRANSITIONS, _RUN_MEANINGS),
        plans: _with_table(plans_text, "Step", STEP_TRANSITIONS, _STEP_MEANINGS),
    }


def _with_table(
    page: str, noun: str, transitions: Mapping[Status, Set[Status]], meanings: Mapping[Status, str]
) -> str:
    rows = [f"| {noun} status | Means | Can become |", "|---|---|---|"]
    for status, following in transitions.items():
        # A set has no order, so the names take that of the rows.
        names = ", ".join(f"`{other}`" for other in transitions if other in following)
        rows.append(f"| `{status}` | {meanings[status]} | {names or 'Nothing: it is final'} |")
    begin = f"<!-- {noun} statuses: written by `make generate` -->"
    end = f"<!-- End of {noun.lower()} statuses -->"
    found = re.search(f"{re.escape(begin)}.*?{re.escape(end)}", page, re.DOTALL)
    if found is None:
        sys.exit(f"The table of {noun.lower()} statuses has no place. Restore {begin} and {end}.")
    return page.replace(found[0], "\n".join([begin, "", *rows, "", end]))
