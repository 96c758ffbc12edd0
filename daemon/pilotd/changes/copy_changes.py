"""The changes in one copy: shown as a diff, then applied or discarded."""

import posixpath
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, TypeVar

import anyio
import anyio.to_thread
from structlog.stdlib import BoundLogger

from pilotd.changes import refusals, warnings
from pilotd.changes.refusals import noun, require
from pilotd.removing import remove_tree
from pilotd.store.journal import Journal
from pilotd.text import plain_line
from pilotd.workspaces import branching
from pilotd.workspaces.access import CopyAccess
from pilotd.workspaces.applying import Overlap, Side, apply_to_folder
from pilotd.workspaces.copies import Copies, explaining, project_of
from pilotd.workspaces.leftovers import Leftovers
from pilotd.workspaces.overlaps import unsettled
from pilotd.workspaces.patches import being_read, read_piece
from pilotd.workspaces.source import require_folder
from pilotd.workspaces.together import both
from pilotd.workspaces.work_copy import USERS_FOLDER, WorkCopy
from pilotd_protocol import Changes, Checkpoint, Copy, CopyDiff, ErrorKind, Plan, RpcError, Run
from pilotd_protocol.decoding import BadInput

W = TypeVar("W", Plan, Run)
# A diff counts a larger file as binary.
_LARGEST_VERSION = 16 << 20


class CopyChanges(Generic[W]):
    """Whoever uses the copy holds `lock`. `save` stores the plan or the chat."""

    def __init__(
        self, work: W, save: Callable[[], None], log: BoundLogger, copies: Copies, journal: Journal
    ) -> None:
        self.work: W = work
        self.lock = anyio.Lock(fast_acquire=True)
        # Since the last checkpoint.
        self._leftovers_noted = False
        self._save = save
        self._log = log
        self._copies = copies
        self._journal = journal

    @cached_property
    def files(self) -> WorkCopy:
        return self._copies.of(self.work)

    @property
    def copy(self) -> Copy:
        assert self.work.copy is not None
        return self.work.copy

    def access(self) -> CopyAccess | None:
        return self.files.access(self.copy.at_project_path) if self.work.copy else None

    def set_state(self, changes: Changes) -> None:
        if changes is not self.work.changes:
            self.work.changes = changes
            self._log.info(f"{noun(self.work)}.changes", changes=changes)
            self._save()

    async def begin_work(self) -> None:
        """Call it before a run's first process."""
        if self.work.copy:
            with suppress(OSError):
                await self._copies.mark_used(self.work.id)

    async def checkpoint(self, *, may_be_last: bool, brought: Collection[str] = ()) -> Checkpoint:
        """Take a snapshot, once a run's processes have ended. Raises RunFailed."""
        async with self.lock:
            base = self.copy.base
            try:
                with explaining("Cannot read the copy"):
                    before, after = await self.files.checkpoint(base, brought)
            except RpcError as error:
                # The copy may hold changes, so it must be kept.
                self._log.warning(f"{noun(self.work)}.checkpoint_failed", error=str(error))
                self.set_state(Changes.PENDING)
                raise refusals.checkpoint_failure(error) from None
            self._leftovers_noted = may_be_last
            if may_be_last:
                await self._note_leftovers()
            self.set_state(Changes.NONE if after == self.copy.base else Changes.PENDING)
            return Checkpoint(before, after, self.copy.base)

    async def read_diff(
        self, diff: CopyDiff, offset: int, snapshot: str | None, of_step: Checkpoint | None = None
    ) -> None:
        """Fill in a piece of the whole diff, or of a step's."""
        work = self.work
        async with self.lock:
            require(work, "diff")
            if not self._has_diff(of_step):
                return
            with explaining("Cannot read the diff"):
                before, diff.snapshot = await self._compared(offset, snapshot, of_step)
                snapshots, prefix = self.files.snapshots, self.copy.prefix
                piece = await read_piece(snapshots, prefix, before, diff.snapshot, offset)
        if of_step is None and not offset and "apply" in work.actions:
            diff.warnings = [text for text in work.warnings if text.startswith(warnings.AT_APPLY)]
            diff.warnings += warnings.texts(await self._about_branch())
        diff.files, diff.total_files = piece.files, piece.total_files
        diff.patch, diff.next_offset = piece.text, piece.next_offset

    async def read_version(
        self, path: str, side: str, snapshot: str | None, of_step: Checkpoint | None
    ) -> bytes:
        """A file on one side of the whole diff, or of a step's."""
        missing = RpcError(ErrorKind.NOT_FOUND, f'There is no "{path[:500]}" {side} the changes.')
        async with self.lock:
            require(self.work, "diff")
            if not self._has_diff(of_step) or "\0" in path or {"", ".."} & set(path.split("/")):
                raise missing
            with explaining("Cannot read the file"):
                before, after = await self._compared(0, snapshot, of_step)
                snapshots, name = self.files.snapshots, posixpath.join(self.copy.prefix, path)
                found = await snapshots.file(before if side == "before" else after, name)
                if found is None:
                    raise missing
                blob, size = found
                if size > _LARGEST_VERSION:
                    raise BadInput(f"path: the file is over {_LARGEST_VERSION >> 20} MiB.")
                return await snapshots.git.run("cat-file", "blob", blob)

    async def apply(self, branch: str | None, snapshot: str | None) -> None:
        """The caller then calls `tidy`."""
        async with self.lock:
            require(self.work, "apply")
            if branch is not None:
                self.require_repository()
            with explaining("Cannot apply"):
                result = await self.result(snapshot)
                deliver = self._to_folder if branch is None else partial(self._to_branch, branch)
                await both(partial(deliver, result), self._note_leftovers)
            self.copy.applied, self.copy.branch = result, branch
            self.set_state(Changes.APPLIED)

    async def result(self, shown: str | None) -> str:
        """A snapshot of the copy, if it is fit to leave. The caller holds `lock`."""
        require_folder(self.files.source.workspace)
        result = await self.files.take(self.copy.base)
        if shown not in (None, result):
            raise refusals.stale(
                self.work, result, "The copy has changed since that diff was read."
            )
        if left := refusals.in_workspace(await unsettled(self.files), self.copy.prefix):
            raise RpcError(
                ErrorKind.CONFLICT,
                f"The overlaps in {refusals.overlap_names(left)} were never settled. Do that in "
                f"{self.copy.folder}, or with a follow-up.",
                paths=list(left)[:1000],
            )
        return result

    def require_repository(self) -> None:
        if self.copy.repository is None:
            raise RpcError(ErrorKind.INVALID_PARAMS, "branch: the folder is not in a repository.")

    async def discard(self) -> None:
        """Once the changes are applied, only what was kept of the copy goes."""
        work = self.work
        async with self.lock:
            require(work, "discard")
            await anyio.to_thread.run_sync(remove_tree, self._staging)
            self.copy.kept = False
            warnings.update(work, warnings.about_leftovers(Leftovers(), work, "", ""))
            if self.copy.applied:
                self._save()
            else:
                self.set_state(Changes.DISCARDED)

    async def tidy(self, *, just_ended: bool = False) -> None:
        """Remove what is no longer needed, once the reason is on disk."""
        await self._journal.committed()
        async with self.lock:
            work, name = self.work, noun(self.work)
            try:
                if work.copy and work.final and work.changes is Changes.NONE:
                    await self._look_again()
                if work.copy is None or "diff" not in work.actions:
                    await self._copies.remove(work.id)
                elif work.final and work.changes is not Changes.PENDING:
                    await self._close()
                    self._log.info(f"{name}.tidied", kept=self.copy.kept)
                else:
                    await self._tidy_open_copy()
                    # Any other may have waited, and its copy been edited meanwhile.
                    if just_ended and not (self._leftovers_noted and work.status == "completed"):
                        await self._take()
                        await self._note_leftovers()
            except (RpcError, OSError) as error:
                self._log.warning(f"{name}.tidying_failed", error=str(error))
            except Exception:
                # Nobody awaits this task, so the fault would end the daemon.
                self._log.exception(f"{name}.tidying_failed")

    def commit_message(self) -> str:
        return f"{plain_line(self.work.title)}\n"

    @property
    def _keeps_steps_diffs(self) -> bool:
        return False

    def _has_diff(self, of_step: Checkpoint | None) -> bool:
        is_spent = self.work.final and self.work.changes is Changes.NONE
        return bool(self.work.copy and (not is_spent or (of_step and self._keeps_steps_diffs)))

    def _diffs_to_keep(self) -> set[tuple[str, str]]:
        return {(self.copy.base, self.copy.applied)} if self.copy.applied else set()

    async def _tidy_open_copy(self) -> None:
        await anyio.to_thread.run_sync(self.files.snapshots.remove_drafts)

    async def _find_leftovers(self) -> Leftovers:
        return await self.files.leftovers(self.copy.base)

    def _ways_past_conflict(self) -> str:
        copy = self.copy
        return "apply as a branch" if copy.repository else f"merge by hand from {copy.folder}"

    @property
    def _staging(self) -> Path:
        """It lies beside the files, since a rename is atomic only within one file system."""
        return Path(project_of(self.work), f".pilotd-{self.work.id}")

    async def _compared(
        self, offset: int, asked: str | None, of_step: Checkpoint | None
    ) -> tuple[str, str]:
        copy, snapshots = self.copy, self.files.snapshots
        if of_step:
            before, after = of_step.before, of_step.after
        elif copy.applied:
            before, after = copy.base, copy.applied
        elif asked is not None:
            if not (re.fullmatch("[0-9a-f]{40,64}", asked) and await snapshots.exists(asked)):
                message = f'The {noun(self.work)} has no snapshot "{asked[:100]}".'
                raise RpcError(ErrorKind.NOT_FOUND, message)
            return copy.base, asked
        else:
            # A client that names no snapshot goes on with the diff that was last begun.
            begun = being_read(snapshots, copy.base) if offset else None
            return copy.base, begun or await self._take()
        if asked not in (None, after):
            raise refusals.stale(self.work, after, "That is no longer the snapshot of this diff.")
        return before, after

    async def _take(self) -> str:
        """A person can edit the copy between runs, and no checkpoint follows that."""
        snapshot = await self.files.take(self.copy.base)
        if snapshot != self.copy.base and self.work.status != "running":
            self.set_state(Changes.PENDING)
        return snapshot

    async def _look_again(self) -> None:
        """Before a copy that seems unchanged is deleted."""
        try:
            if not self.files.is_closed:
                await self._take()
        except (RpcError, OSError):
            # It may hold changes, so it must be kept.
            self.set_state(Changes.PENDING)
            raise

    async def _to_folder(self, result: str) -> None:
        files, copy, work = self.files, self.copy, self.work
        sides = Side(files.tree, f"the {noun(work)}'s copy"), Side(files.source.root, USERS_FOLDER)
        try:
            await apply_to_folder(files.snapshots, copy.base, result, *sides, self._staging)
        except Overlap as overlap:
            advice = f"Set yours aside and apply again, or {self._ways_past_conflict()}."
            found = refusals.in_workspace(overlap.files, copy.prefix)
            raise refusals.conflict(work, found, advice) from None
        warnings.update(work, await self._about_branch())

    async def _to_branch(self, branch: str, result: str) -> None:
        files, copy = self.files, self.copy
        git, states = files.git.within(files.source.root), [(self.commit_message(), result)]
        await branching.require_free(git, branch)
        commit = await branching.make_commits(git, files.snapshots, copy.base, states, copy.commit)
        await branching.set_branch(git, branch, commit)
        await anyio.to_thread.run_sync(remove_tree, self._staging)

    async def _about_branch(self) -> warnings.Warnings:
        files = self.files
        now = await files.source.checked_out(files.git)
        return warnings.about_branch(self.work, files.layout.checked_out, now)

    async def _note_leftovers(self) -> None:
        work, copy = self.work, self.copy
        try:
            found = await self._find_leftovers()
        except (RpcError, OSError) as error:
            self._log.warning(f"{noun(work)}.leftovers_unknown", error=str(error))
            found, kept = Leftovers(), True
        else:
            kept = found.worth_keeping
        told = warnings.about_leftovers(found, work, str(self.files.tree), copy.prefix)
        if warnings.update(work, told) or kept != copy.kept:
            copy.kept = kept
            self._save()

    async def _close(self) -> None:
        work, copy, files = self.work, self.copy, self.files
        if work.changes is Changes.NONE and not files.is_closed:
            await self._note_leftovers()
            await self._journal.committed()
        if copy.applied is None and not copy.kept:
            # Closed first, or after a crash the half that is left would look like a step's work.
            await files.close(Leftovers(), ())
            await self._copies.remove(work.id)
            return
        leftovers = await self._find_leftovers() if copy.kept else Leftovers()
        await files.close(leftovers, self._diffs_to_keep())
