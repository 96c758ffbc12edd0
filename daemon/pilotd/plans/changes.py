"""A plan's changes: made in its copy, shown as a diff, then applied or discarded."""

import codecs
import tempfile
from pathlib import Path

import anyio

from pilotd.plans.record import PlanRecord
from pilotd.store.journal import Journal
from pilotd.workspaces.applying import apply_to_folder, remove_staging
from pilotd.workspaces.branching import apply_as_branch
from pilotd.workspaces.copies import Copies
from pilotd_protocol import (
    Changes,
    Checkpoint,
    ErrorKind,
    Plan,
    PlanDiff,
    PlanDiffRequest,
    RpcError,
    Step,
)

PATCH_PIECE_BYTES = 512 * 1024
MAX_FILES_LISTED = 5000


class PlanChanges:
    """Whoever uses the copy's ledger holds `lock`."""

    def __init__(self, record: PlanRecord, copies: Copies, journal: Journal) -> None:
        self.lock = anyio.Lock(fast_acquire=True)
        self._record = record
        self._plan = record.plan
        self._copies = copies
        self._journal = journal

    async def checkpoint(self, step: Step | None) -> None:
        """Called once a run's processes have ended. The run's end then saves the step."""
        plan, copy = self._plan, self._plan.copy
        if copy is None:
            return
        async with self.lock:
            try:
                before, after = await self._copies.ledger(plan.id, copy).checkpoint()
            except (RpcError, OSError) as error:
                # Unknown is not none: the copy must be kept.
                self._record.log.warning("plan.checkpoint_failed", error=str(error))
                self._record.set_changes(Changes.PENDING)
                return
            if step is not None:
                step.checkpoint = Checkpoint(before, after)
            self._record.set_changes(Changes.NONE if after == copy.base else Changes.PENDING)

    async def diff(self, params: PlanDiffRequest) -> PlanDiff:
        plan = self._plan
        step = next((step for step in plan.steps if step.id == params.step_id), None)
        if params.step_id is not None and step is None:
            raise RpcError(ErrorKind.NOT_FOUND, f'The plan has no step "{params.step_id[:100]}".')
        diff = PlanDiff(plan_id=plan.id, step_id=params.step_id)
        async with self.lock:
            require(plan, "diff")
            if plan.copy is None or _is_spent(plan) or (step and not step.checkpoint):
                return diff
            ledger = self._copies.ledger(plan.id, plan.copy)
            if step and step.checkpoint:
                before, after = step.checkpoint.before, step.checkpoint.after
            else:
                before, after = plan.copy.base, plan.copy.applied or await ledger.glimpse()
            files = await ledger.summary(before, after)
            diff.files, diff.total_files = files[:MAX_FILES_LISTED], len(files)
            with tempfile.NamedTemporaryFile(dir=self._copies.git.folder / plan.id) as patch:
                await ledger.write_patch(before, after, Path(patch.name))
                patch.seek(params.offset)
                piece, more = patch.read(PATCH_PIECE_BYTES), bool(patch.read(1))
        diff.patch, used = codecs.utf_8_decode(piece, "replace", not more)
        diff.next_offset = params.offset + used if more else None
        return diff

    async def apply(self, branch: str | None) -> None:
        """The caller then calls `tidy`."""
        plan = self._plan
        async with self.lock:
            require(plan, "apply")
            copy = plan.copy
            assert copy is not None
            ledger = self._copies.ledger(plan.id, copy)
            result = await ledger.glimpse()
            changes = await ledger.changes(copy.base, result)
            if branch is None:
                await apply_to_folder(
                    ledger, changes, Path(copy.folder), Path(plan.workspace), plan.id
                )
            elif copy.repository is None:
                raise RpcError(
                    ErrorKind.INVALID_PARAMS, "branch: the folder is not in a repository."
                )
            else:
                await apply_as_branch(
                    self._copies.git.within(Path(copy.repository)),
                    ledger,
                    changes,
                    prefix=copy.prefix,
                    parent=copy.commit,
                    branch=branch,
                    message=_commit_message(plan),
                )
            remove_staging(Path(plan.workspace), plan.id)
            copy.applied, copy.branch = result, branch
            self._record.set_changes(Changes.APPLIED)

    async def discard(self) -> None:
        async with self.lock:
            require(self._plan, "discard")
            remove_staging(Path(self._plan.workspace), self._plan.id)
            self._record.set_changes(Changes.DISCARDED)

    async def tidy(self) -> None:
        """Remove what is no longer needed, once the reason is on disk."""
        await self._journal.committed()
        async with self.lock:
            plan = self._plan
            if plan.copy and plan.changes is Changes.NONE and self._copies.holds_commits(plan.id):
                return
            if plan.copy is None or _is_spent(plan) or plan.changes is Changes.APPLIED:
                await self._copies.remove(plan.id, keep_ledger=plan.changes is Changes.APPLIED)


def require(plan: Plan, action: str) -> None:
    if action not in plan.actions:
        state = f"{plan.status}"
        if action in ("diff", "apply", "discard"):
            copied = plan.isolation == "copy"
            state += (
                f" with changes {plan.changes}" if copied else " and works in the folder itself"
            )
        raise RpcError(
            ErrorKind.INVALID_STATE,
            f"The plan {plan.id} is {state}, and does not allow {action}.",
            status=plan.status,
        )


def _is_spent(plan: Plan) -> bool:
    return plan.final and plan.changes in (Changes.NONE, Changes.DISCARDED)


def _commit_message(plan: Plan) -> str:
    steps = "\n".join(f"- {step.title} ({step.status})" for step in plan.steps[:100])
    return f"{plan.title}\n\n{steps}\n"
