"""What a plan's changes have beyond a chat's: steps, a setup and refreshes."""

import os
from collections.abc import Callable
from contextlib import suppress

import anyio
import anyio.to_thread

from pilotd.changes import refusals, warnings
from pilotd.changes.copy_changes import CopyChanges
from pilotd.file_pieces import file_piece
from pilotd.plans import settling
from pilotd.plans.record import PlanRecord
from pilotd.storable import storable
from pilotd.store.journal import Journal
from pilotd.text import plain_line
from pilotd.workspaces import records, refreshing
from pilotd.workspaces.applying import Overlap
from pilotd.workspaces.copies import Copies, explaining
from pilotd.workspaces.inheriting import on_base
from pilotd.workspaces.leftovers import Leftovers
from pilotd.workspaces.step_copy import remove_step_copy, step_copies
from pilotd.workspaces.tracking import Tracked
from pilotd_protocol import (
    Changes,
    Checkpoint,
    ErrorKind,
    FilePiece,
    Plan,
    PlanDiff,
    PlanDiffRequest,
    PlanReadFile,
    RpcError,
    Step,
    StepStatus,
)

# An applied plan keeps what it takes to go back to this many of its steps.
_STEPS_TO_GO_BACK_TO = 200


class PlanChanges(CopyChanges[Plan]):
    def __init__(self, record: PlanRecord, copies: Copies, journal: Journal) -> None:
        super().__init__(record.plan, record.save, record.log, copies, journal)
        self._refreshing = anyio.Lock(fast_acquire=True)
        # The step that has been merged, and is about to complete.
        self.just_merged: str | None = None

    async def note_setup(self) -> None:
        """Raises RunFailed."""
        if not any(step.attempts for step in self.work.steps if step.id != settling.STEP_ID):
            async with self.lock:
                try:
                    with explaining("Cannot read the copy"):
                        await anyio.to_thread.run_sync(self.files.note_setup)
                except RpcError as error:
                    raise refusals.checkpoint_failure(error) from None

    async def files_changed_by(self, checkpoint: Checkpoint) -> list[str]:
        """Relative to the workspace. None are named if they cannot be told."""
        if checkpoint.before == checkpoint.after:
            return []
        try:
            with explaining("Cannot read the diff"):
                changes = await self.files.snapshots.changes(checkpoint.before, checkpoint.after)
        except RpcError:
            return []
        top = f"/{self.copy.prefix}"
        return [storable(os.path.relpath(f"/{change.path}", top)) for change in changes]

    async def newer_files(self) -> list[str]:
        """What the user has changed since the copy was made, as far as that can be told."""
        files = self.files
        try:
            inventory = await self._copies.inventory(files.source, files.layout.selection)
            return await anyio.to_thread.run_sync(refreshing.changed_since, files, inventory)
        except (RpcError, OSError):
            return []

    async def refresh(self, require_still_wanted: Callable[[], object]) -> None:
        files, copy = self.files, self.copy
        async with self._refreshing, self.lock:
            require_still_wanted()
            inventory = await self._copies.inventory(files.source, files.layout.selection)
            with explaining("Cannot refresh the copy"):
                try:
                    done = await refreshing.refresh(files, inventory, copy.base)
                except Overlap as overlap:
                    advice = "Retry without refresh, or set your changes to them aside."
                    found = refusals.in_workspace(overlap.files, copy.prefix)
                    raise refusals.conflict(self.work, found, advice) from None
                if copy.inherited:
                    copy.inherited = await on_base(files, done.base, copy.base, copy.inherited)
                copy.commit, copy.base = await files.source.head(files.git), done.base
                told = warnings.about_refresh(
                    files.layout, copy.prefix, git_is_older=done.git_is_older
                )
                warnings.update(self.work, told | warnings.about_copy(inventory, copy.prefix))
                self._save()
                _, after = await files.checkpoint(done.base)
            self.set_state(Changes.NONE if after == done.base else Changes.PENDING)

    async def refreshed(self) -> None:
        """Wait out a refresh, during which no run may start."""
        async with self._refreshing:
            pass

    async def recount(self) -> None:
        """After its base has moved, it may have no changes of its own."""
        async with self.lock:
            with suppress(RpcError, OSError):
                if await self._take() == self.copy.base and self.work.changes is Changes.PENDING:
                    self.set_state(Changes.NONE)

    async def diff(self, params: PlanDiffRequest) -> PlanDiff:
        step = None if params.step_id is None else self.step(params.step_id)
        diff = PlanDiff(plan_id=self.work.id, step_id=params.step_id)
        if step and not step.checkpoint:
            refusals.require(self.work, "diff")
        else:
            of_step = step.checkpoint if step else None
            await self.read_diff(diff, params.offset, params.snapshot, of_step)
        return diff

    async def read_file(self, params: PlanReadFile) -> FilePiece:
        step = None if params.step_id is None else self.step(params.step_id)
        if step and not step.checkpoint:
            raise RpcError(ErrorKind.NOT_FOUND, f'The step "{step.id}" has no diff yet.')
        of_step, start = step.checkpoint if step else None, params.offset
        data = await self.read_version(params.path, params.side, params.snapshot, of_step)
        return file_piece(params.path, len(data), start, data[start : start + params.length])

    def step(self, step_id: str) -> Step:
        if step := next((step for step in self.work.steps if step.id == step_id), None):
            return step
        raise RpcError(ErrorKind.NOT_FOUND, f'The plan has no step "{step_id[:100]}".')

    def commit_message(self) -> str:
        steps = (f"- {plain_line(s.title)} ({s.status})\n" for s in self.work.steps[:100])
        return f"{super().commit_message()}\n{''.join(steps)}"

    @property
    def _keeps_steps_diffs(self) -> bool:
        return self.copy.kept and self.work.isolation == "per_step"

    def _diffs_to_keep(self) -> set[tuple[str, str]]:
        diffs, applied = super()._diffs_to_keep(), self.copy.applied
        checkpoints = [step.checkpoint for step in self.work.steps if step.checkpoint]
        if applied or self._keeps_steps_diffs:
            diffs |= {(one.before, one.after) for one in checkpoints}
        for one in checkpoints[:_STEPS_TO_GO_BACK_TO] if applied else ():
            diffs |= {(one.after, applied or ""), (self.copy.base, one.after)}
        return diffs

    async def _tidy_open_copy(self) -> None:
        # The copies of steps use the ledger without the lock.
        if self.work.final or self.work.isolation != "per_step":
            await super()._tidy_open_copy()

    async def _find_leftovers(self) -> Leftovers:
        found = await super()._find_leftovers()
        if self.work.isolation == "per_step" and not self.files.is_closed:
            found.steps = await anyio.to_thread.run_sync(self._unmerged_steps)
        return found

    def _unmerged_steps(self) -> dict[str, str]:
        """Once the plan has ended, it also removes the copies that hold nothing more. Blocks."""
        merged = {step.id for step in self.work.steps if step.status is StepStatus.COMPLETED}
        found = {}
        for home, fork in step_copies(self.files):
            changed = fork.base and records.load(home, Tracked).snapshot != fork.base
            is_merged = fork.step_id in merged or fork.step_id == self.just_merged
            if fork.holds_git_state or (changed and not is_merged):
                found[fork.step_id] = os.path.normpath(home / "tree" / self.copy.prefix)
            elif self.work.final:
                remove_step_copy(home)
        return found

    def _ways_past_conflict(self) -> str:
        return (
            f"{super()._ways_past_conflict()}. Or follow up with refresh, for an agent to settle it"
        )
