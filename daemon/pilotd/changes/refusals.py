"""Why something cannot be done with a plan, or with the changes in a copy. Pure."""

from collections.abc import Mapping

from pilotd.errors import RunFailed
from pilotd.storable import storable
from pilotd.workspaces.tracking import is_disk_full
from pilotd_protocol import Changes, ErrorKind, FailureKind, Plan, RpcError, Run

_NAMES_SHOWN, _OVERLAPS_SHOWN, _OVERLAPS_GIVEN = 20, 5, 50
_ABOUT_CHANGES = ("diff", "apply", "discard", "deliver")


def noun(work: Plan | Run) -> str:
    return "plan" if isinstance(work, Plan) else "run"


def change_actions(work: Plan | Run) -> list[str]:
    """Those of diff, apply and discard that it allows."""
    copy, changes = work.copy, work.changes
    moved = changes is Changes.CONTINUED and not (copy and copy.applied)
    is_open = work.final and not (isinstance(work, Plan) and work.delivering)
    undecided = changes in (Changes.NONE, Changes.PENDING)
    possible = {
        "diff": work.isolation != "none" and changes is not Changes.DISCARDED and not moved,
        "apply": is_open and changes is Changes.PENDING,
        "discard": is_open and copy and (undecided or copy.kept),
    }
    return [action for action, holds in possible.items() if holds]


def require(work: Plan | Run, action: str) -> None:
    if action in work.actions:
        return
    state = f"{work.status}"
    if isinstance(work, Plan) and work.delivering:
        state += " and being delivered"
    elif action in _ABOUT_CHANGES and work.isolation == "none":
        state += " and works in the folder itself"
    elif action in _ABOUT_CHANGES:
        later = work.copy and work.copy.applied_by
        state += f" with changes {work.changes}" + (f" by {later}" if later else "")
    raise RpcError(
        ErrorKind.INVALID_STATE,
        f"The {noun(work)} {work.id} is {state}, and does not allow {action.replace('_', '-')}.",
        status=work.status,
    )


def stale(work: Plan | Run, snapshot: str, what: str) -> RpcError:
    revision = {"revision": work.revision} if isinstance(work, Plan) else {}
    message = f"{what} Read the diff again."
    return RpcError(ErrorKind.STALE_REVISION, message, **revision, snapshot=snapshot)


def in_workspace(overlaps: Mapping[str, str], prefix: str) -> dict[str, str]:
    """With paths from the workspace, and fit to be stored."""
    return {storable(p.removeprefix(prefix)): storable(how) for p, how in sorted(overlaps.items())}


def overlap_names(overlaps: Mapping[str, str]) -> str:
    more = f" and {len(overlaps) - _NAMES_SHOWN} more" if len(overlaps) > _NAMES_SHOWN else ""
    return ", ".join(list(overlaps)[:_NAMES_SHOWN]) + more


def overlap_lines(overlaps: Mapping[str, str]) -> str:
    shown = list(overlaps.items())[:_OVERLAPS_SHOWN]
    return "".join(f"\n\n{name}:\n{how}" for name, how in shown if how)


def conflict(work: Plan | Run, overlaps: Mapping[str, str], advice: str) -> RpcError:
    return RpcError(
        ErrorKind.CONFLICT,
        f"Your changes overlap the {noun(work)}'s in {overlap_names(overlaps)}. "
        f"Nothing was changed. {advice}{overlap_lines(overlaps)}",
        paths=list(overlaps)[:1000],
        overlaps=dict(list(overlaps.items())[:_OVERLAPS_GIVEN]),
    )


def checkpoint_failure(
    error: RpcError, what: str = "What this changed could not be recorded"
) -> RunFailed:
    message = f"{what}. {error}"
    if is_disk_full(error):
        hint = "The disk is full. Free some space and retry, or cancel the plan and discard it."
        return RunFailed(FailureKind.DISK_FULL, message, hint)
    return RunFailed(FailureKind.CHECKPOINT_FAILED, message, "Mend the cause, and retry.")
