"""A plan's changes: made in its copy, shown as a diff, then applied or discarded."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.plans import warnings
from pilotd.plans.record import PlanRecord
from pilotd.storable import storable
from pilotd.store.journal import Journal
from pilotd.text import plain_line
from pilotd.workspaces import refreshing
from pilotd.workspaces.access import CopyAccess
from pilotd.workspaces.applying import Overlap, Side, apply_to_folder
from pilotd.workspaces.branching import apply_as_branch
from pilotd.workspaces.copies import Copies, explaining
from pilotd.workspaces.files import remove_tree
from pilotd.workspaces.leftovers import Leftovers
from pilotd.workspaces.patches import being_read, read_piece
from pilotd.workspaces.plan_copy import THE_PLAN, USERS_FOLDER, PlanCopy
from pilotd.workspaces.source import require_folder
from pilotd.workspaces.together import both
from pilotd.workspaces.tracking import is_disk_full
from pilotd_protocol import (
    Changes,
    Checkpoint,
    Copy,
    ErrorKind,
    FailureKind,
    Plan,
    PlanDiff,
    PlanDiffRequest,
    PlanStatus,
    RpcError,
    Step,
)

_NAMES_SHOWN, _OVERLAPS_SHOWN, _OVERLAPS_GIVEN = 20, 5, 50


class PlanChanges:
    """Whoever uses the copy holds `lock`."""

    def __init__(self, record: PlanRecord, copies: Copies, journal: Journal) -> None:
        self.lock = anyio.Lock(fast_acquire=True)
        self._refreshing = anyio.Lock(fast_acquire=True)
        # Since the last checkpoint.
        self._leftovers_noted = False
        self._record = record
        self._plan = record.plan
        self._copies = copies
        self._journal = journal

    @cached_property
    def _files(self) -> PlanCopy:
        return self._copies.of(self._plan)

    @property
    def _copy(self) -> Copy:
        assert self._plan.copy is not None
        return self._plan.copy

    def access(self) -> CopyAccess | None:
        return self._files.access(self._copy.at_project_path) if self._plan.copy else None

    async def begin_work(self) -> None:
        """Call it before a run's first process."""
        if self._plan.copy:
            with suppress(OSError):
                await self._copies.mark_used(self._plan.id)

    async def checkpoint(self, *, of_setup: bool, may_be_last: bool) -> Checkpoint:
        """Take a snapshot, once a run's processes have ended. Raises RunFailed."""
        async with self.lock:
            plan, base = self._plan, self._copy.base
            try:
                with explaining("Cannot read the copy"):
                    before, after = await self._files.checkpoint(base)
                    if of_setup and not any(step.attempts for step in plan.steps):
                        await anyio.to_thread.run_sync(self._files.note_setup)
            except RpcError as error:
                # The copy may hold changes, so it must be kept.
                self._record.log.warning("plan.checkpoint_failed", error=str(error))
                self._record.set_changes(Changes.PENDING)
                raise _checkpoint_failure(error) from None
            self._leftovers_noted = may_be_last
            if may_be_last:
                await self._note_leftovers()
            self._record.set_changes(Changes.NONE if after == base else Changes.PENDING)
            return Checkpoint(before, after)

    async def files_changed_by(self, checkpoint: Checkpoint) -> list[str]:
        """Relative to the workspace. None are named if they cannot be told."""
        if checkpoint.before == checkpoint.after:
            return []
        try:
            with explaining("Cannot read the diff"):
                changes = await self._files.snapshots.changes(checkpoint.before, checkpoint.after)
        except RpcError:
            return []
        top = f"/{self._copy.prefix}"
        return [storable(os.path.relpath(f"/{change.path}", top)) for change in changes]

    async def newer_files(self) -> list[str]:
        """What the user has changed since the copy was made, as far as that can be told."""
        files = self._files
        try:
            inventory = await self._copies.inventory(files.source, files.layout.selection)
            return await anyio.to_thread.run_sync(refreshing.changed_since, files, inventory)
        except (RpcError, OSError):
            return []

    async def refresh(self, require_still_wanted: Callable[[], object]) -> None:
        files, copy = self._files, self._copy
        async with self._refreshing, self.lock:
            require_still_wanted()
            inventory = await self._copies.inventory(files.source, files.layout.selection)
            with explaining("Cannot refresh the copy"):
                try:
                    done = await refreshing.refresh(files, inventory, copy.base)
                except Overlap as overlap:
                    advice = "Retry without refresh, or set your changes to them aside."
                    raise self._conflict(overlap, advice) from None
                copy.commit, copy.base = await files.source.head(files.git), done.base
                told = warnings.about_refresh(
                    files.layout, copy.prefix, git_is_older=done.git_is_older
                )
                warnings.update(self._plan, told | warnings.about_copy(inventory, copy.prefix))
                self._record.save()
                _, after = await files.checkpoint(done.base)
            self._record.set_changes(Changes.NONE if after == done.base else Changes.PENDING)

    async def refreshed(self) -> None:
        """Wait out a refresh, during which no run may start."""
        async with self._refreshing:
            pass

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
            with explaining("Cannot read the diff"):
                before, diff.snapshot = await self._compared(step, params)
                piece = await read_piece(
                    self._files.snapshots, plan.copy.prefix, before, diff.snapshot, params.offset
                )
        if step is None and not params.offset and "apply" in plan.actions:
            known = (warnings.Topic.NOT_IN_DIFF, warnings.Topic.COMMITS)
            diff.warnings = [text for text in plan.warnings if text.startswith(known)]
            diff.warnings += warnings.texts(await self._about_branch())
        diff.files, diff.total_files = piece.files, piece.total_files
        diff.patch, diff.next_offset = piece.text, piece.next_offset
        return diff

    async def apply(self, branch: str | None, snapshot: str | None) -> None:
        """The caller then calls `tidy`."""
        plan = self._plan
        async with self.lock:
            require(plan, "apply")
            copy, files = self._copy, self._files
            require_folder(files.source.workspace)
            if branch is not None and copy.repository is None:
                message = "branch: the folder is not in a repository."
                raise RpcError(ErrorKind.INVALID_PARAMS, message)
            with explaining("Cannot apply"):
                result = await files.take(copy.base)
                if snapshot not in (None, result):
                    raise _stale(plan, result, "The copy has changed since that diff was read.")
                deliver = self._to_folder if branch is None else partial(self._to_branch, branch)
                await both(partial(deliver, result), self._note_leftovers)
            copy.applied, copy.branch = result, branch
            self._record.set_changes(Changes.APPLIED)

    async def discard(self) -> None:
        """Of an applied plan, only what was kept of its copy goes."""
        plan = self._plan
        async with self.lock:
            require(plan, "discard")
            await anyio.to_thread.run_sync(remove_tree, self._staging)
            self._copy.kept = False
            warnings.update(plan, warnings.about_leftovers(Leftovers(), plan.id, "", ""))
            if plan.changes is Changes.APPLIED:
                self._record.save()
            else:
                self._record.set_changes(Changes.DISCARDED)

    async def tidy(self, *, just_ended: bool = False) -> None:
        """Remove what is no longer needed, once the reason is on disk."""
        await self._journal.committed()
        async with self.lock:
            plan = self._plan
            try:
                if plan.copy and plan.final and plan.changes is Changes.NONE:
                    await self._look_again()
                if plan.copy is None or plan.changes is Changes.DISCARDED:
                    await self._copies.remove(plan.id)
                elif plan.final and plan.changes is not Changes.PENDING:
                    await self._close()
                    self._record.log.info("plan.tidied", kept=self._copy.kept)
                else:
                    await anyio.to_thread.run_sync(self._files.snapshots.remove_drafts)
                    # Any other plan may have waited, and its copy been edited meanwhile.
                    noted = self._leftovers_noted and plan.status is PlanStatus.COMPLETED
                    if just_ended and not noted:
                        await self._take()
                        await self._note_leftovers()
            except (RpcError, OSError) as error:
                self._record.log.warning("plan.tidying_failed", error=str(error))
            except Exception:
                # Nobody awaits this task, so the fault would end the daemon.
                self._record.log.exception("plan.tidying_failed")

    @property
    def _staging(self) -> Path:
        """It lies beside the files, since a rename is atomic only within one file system."""
        return Path(self._plan.workspace, f".pilotd-{self._plan.id}")

    async def _compared(self, step: Step | None, params: PlanDiffRequest) -> tuple[str, str]:
        copy, asked, snapshots = self._copy, params.snapshot, self._files.snapshots
        if step and step.checkpoint:
            before, after = step.checkpoint.before, step.checkpoint.after
        elif copy.applied:
            before, after = copy.base, copy.applied
        elif asked is not None:
            if not (re.fullmatch("[0-9a-f]{40,64}", asked) and await snapshots.exists(asked)):
                raise RpcError(ErrorKind.NOT_FOUND, f'The plan has no snapshot "{asked[:100]}".')
            return copy.base, asked
        else:
            # A client that names no snapshot goes on with the diff that was last begun.
            begun = being_read(snapshots, copy.base) if params.offset else None
            return copy.base, begun or await self._take()
        if asked not in (None, after):
            raise _stale(self._plan, after, "That is no longer the snapshot of this diff.")
        return before, after

    async def _take(self) -> str:
        """A person can edit the copy between runs, and no checkpoint follows that."""
        snapshot = await self._files.take(self._copy.base)
        if snapshot != self._copy.base and self._plan.status is not PlanStatus.RUNNING:
            self._record.set_changes(Changes.PENDING)
        return snapshot

    async def _look_again(self) -> None:
        """Before a copy that seems unchanged is deleted."""
        try:
            if not self._files.is_closed:
                await self._take()
        except (RpcError, OSError):
            # It may hold changes, so it must be kept.
            self._record.set_changes(Changes.PENDING)
            raise

    async def _to_folder(self, result: str) -> None:
        files, copy = self._files, self._copy
        sides = Side(files.tree, THE_PLAN), Side(files.source.root, USERS_FOLDER)
        try:
            await apply_to_folder(files.snapshots, copy.base, result, *sides, self._staging)
        except Overlap as overlap:
            other = "apply as a branch" if copy.repository else f"merge by hand from {copy.folder}"
            raise self._conflict(overlap, f"Set yours aside and apply again, or {other}.") from None
        warnings.update(self._plan, await self._about_branch())

    async def _to_branch(self, branch: str, result: str) -> None:
        files, copy = self._files, self._copy
        await apply_as_branch(
            files.git.within(files.source.root),
            files.snapshots,
            copy.base,
            result,
            parent=copy.commit,
            branch=branch,
            message=_commit_message(self._plan),
        )
        await anyio.to_thread.run_sync(remove_tree, self._staging)

    async def _about_branch(self) -> warnings.Warnings:
        files = self._files
        return warnings.about_branch(
            files.layout.checked_out, await files.source.checked_out(files.git)
        )

    async def _note_leftovers(self) -> None:
        plan, copy, files = self._plan, self._copy, self._files
        try:
            found = await files.leftovers(copy.base)
        except (RpcError, OSError) as error:
            self._record.log.warning("plan.leftovers_unknown", error=str(error))
            found, kept = Leftovers(), True
        else:
            kept = found.worth_keeping
        told = warnings.about_leftovers(found, plan.id, str(files.tree), copy.prefix)
        if warnings.update(plan, told) or kept != copy.kept:
            copy.kept = kept
            self._record.save()

    async def _close(self) -> None:
        plan, copy, files = self._plan, self._copy, self._files
        if plan.changes is Changes.NONE and not files.is_closed:
            await self._note_leftovers()
            await self._journal.committed()
        if copy.applied is None and not copy.kept:
            # Closed first, or after a crash the half that is left would look like a step's work.
            await files.close(Leftovers(), ())
            await self._copies.remove(plan.id)
            return
        diffs = {(copy.base, copy.applied)} if copy.applied else set()
        checkpoints = (step.checkpoint for step in plan.steps if copy.applied)
        diffs |= {(one.before, one.after) for one in checkpoints if one}
        await files.close(await files.leftovers(copy.base) if copy.kept else Leftovers(), diffs)

    def _conflict(self, overlap: Overlap, advice: str) -> RpcError:
        found = {
            storable(path.removeprefix(self._copy.prefix)): storable(how)
            for path, how in sorted(overlap.files.items())
        }
        names = list(found)
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        shown = "".join(f"\n\n{name}:\n{found[name]}" for name in names[:_OVERLAPS_SHOWN])
        return RpcError(
            ErrorKind.CONFLICT,
            f"Your changes overlap the plan's in {', '.join(names[:_NAMES_SHOWN])}{more}. "
            f"Nothing was changed. {advice}{shown}",
            paths=names[:1000],
            overlaps={name: found[name] for name in names[:_OVERLAPS_GIVEN]},
        )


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


def _stale(plan: Plan, snapshot: str, what: str) -> RpcError:
    message = f"{what} Read the diff again."
    return RpcError(ErrorKind.STALE_REVISION, message, revision=plan.revision, snapshot=snapshot)


def _checkpoint_failure(error: RpcError) -> RunFailed:
    message = f"What this changed could not be recorded. {error}"
    if is_disk_full(error):
        hint = "The disk is full. Free some space and retry, or cancel the plan and discard it."
        return RunFailed(FailureKind.DISK_FULL, message, hint)
    return RunFailed(FailureKind.CHECKPOINT_FAILED, message, "Mend the cause, and retry.")


def _commit_message(plan: Plan) -> str:
    steps = "\n".join(f"- {plain_line(step.title)} ({step.status})" for step in plan.steps[:100])
    return f"{plain_line(plan.title)}\n\n{steps}\n"
