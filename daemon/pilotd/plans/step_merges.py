"""With a copy for each step: forking those from the plan's copy, and merging them back."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
import anyio.to_thread

from pilotd.changes import refusals
from pilotd.errors import RunFailed
from pilotd.plans.changes import PlanChanges
from pilotd.store.journal import Journal
from pilotd.workspaces import records
from pilotd.workspaces.applying import Overlap, Side
from pilotd.workspaces.copies import explaining
from pilotd.workspaces.forking import Original
from pilotd.workspaces.step_copy import THIS_STEP, Merging, StepCopy, write_changes
from pilotd_protocol import Checkpoint, FailureKind, RpcError, StepStatus

_NO_COPY, _NOT_MERGED = "The step's copy could not be made", "The step's work could not be merged"


class StepMerges:
    """Steps take turns at the plan's copy. The methods raise RunFailed.

    One that is merged keeps its turn until `end_turn`, which follows the recording of its end.
    So the next finds only the work of completed steps there.
    """

    def __init__(self, changes: PlanChanges, journal: Journal) -> None:
        self._changes = changes
        self._journal = journal
        self._turn = anyio.Lock()
        # Threads that list files at the same time mostly wait for the interpreter's lock.
        self._reading = anyio.Lock()
        self._holder: str | None = None
        # Steps that are forked one right after the other share one reading of the plan's copy.
        self._original: Original | None = None
        # The steps that have completed, and whose copies are still there.
        self.merged: list[str] = []

    def copy_of(self, step_id: str) -> StepCopy:
        changes = self._changes
        return StepCopy(changes.files, step_id, at_project_path=changes.copy.at_project_path)

    async def prepare(self, step_id: str, *, for_agent: bool) -> None:
        """Give a step all that has been merged. A command does all its own work again."""
        run, copy = anyio.to_thread.run_sync, self.copy_of(step_id)
        try:
            if copy.exists and (for_agent or copy.record.holds_agents_work):
                async with self._plans_copy(step_id, _NO_COPY) as current:
                    with anyio.CancelScope(shield=True):
                        await copy.catch_up(current)
                return
            async with self._plans_copy(step_id, _NO_COPY, only_reads=True) as current:
                original = self._original or await run(Original, self._changes.files, current)
                self._original = original
                stamps = await copy.fork(original)
        finally:
            self.end_turn(step_id)
        with _explained(_NO_COPY):
            await run(copy.finish_fork, original, stamps, for_agent)

    async def overlaps(self, step_id: str) -> dict[str, str]:
        """If there are none, the step keeps its turn, so that none can arise."""
        async with self._plans_copy(step_id, _NOT_MERGED) as current:
            found = await self.copy_of(step_id).overlaps_with(current)
        if found:
            self.end_turn(step_id)
        return found

    async def merge(self, step_id: str, run_id: str) -> list[str]:
        """As `StepCopy.merge`. Take a checkpoint next, or else call `take_back`."""
        copy = self.copy_of(step_id)
        with _explained(_NOT_MERGED):
            async with self._reading:
                work = await copy.work()
        async with self._plans_copy(step_id, _NOT_MERGED) as current:
            return await copy.merge(work, current, run_id)

    async def own_work(self, step_id: str) -> Checkpoint | None:
        """Of a step that was not merged. None if it has no copy."""
        copy = self.copy_of(step_id)
        try:
            with explaining("Cannot read the copy"):
                return Checkpoint(*await copy.take()) if copy.exists else None
        except RpcError as error:
            raise refusals.checkpoint_failure(error) from None

    async def take_back(self) -> None:
        """Undo a merge whose step has not completed, as after a crash."""
        async with self._changes.lock:
            # If it fails, it is tried again before the next fork or merge.
            with suppress(RpcError, OSError, Overlap):
                await self._take_back()

    def end_turn(self, step_id: str) -> None:
        if self._holder == step_id:
            self._holder = self._changes.just_merged = None
            if not self._turn.statistics().tasks_waiting:
                self._original = None
            self._turn.release()

    async def remove_merged_copies(self) -> None:
        """Those of the steps that have completed."""
        await self._journal.committed()
        while self.merged:
            copy = self.copy_of(self.merged.pop())
            with suppress(RpcError, OSError):
                if not copy.record.holds_git_state:
                    await copy.remove()

    def conflict(self, overlaps: dict[str, str]) -> RunFailed:
        found = refusals.in_workspace(overlaps, self._changes.copy.prefix)
        return RunFailed(
            FailureKind.MERGE_CONFLICT,
            f"Its changes overlap others in {refusals.overlap_names(found)}, and were not merged."
            + refusals.overlap_lines(found),
            "Retry it. An agent is then given the overlaps, and a command gets the merged files.",
        )

    @asynccontextmanager
    async def _plans_copy(
        self, step_id: str, what: str, *, only_reads: bool = False
    ) -> AsyncIterator[str]:
        """Takes the step's turn, and gives a snapshot of the plan's copy."""
        changes = self._changes
        if self._holder != step_id:
            await self._turn.acquire()
            self._holder = step_id
            await self._journal.committed()
        async with changes.lock:
            self._original = self._original if only_reads else None
            try:
                with _explained(what):
                    yield self._original.snapshot if self._original else await self._snapshot()
            except Overlap as overlap:
                raise self.conflict(overlap.files) from None

    async def _snapshot(self) -> str:
        # A cancel must not leave half of this done.
        with anyio.CancelScope(shield=True):
            await self._take_back()
            _, current = await self._changes.files.checkpoint(self._changes.copy.base)
        return current

    async def _take_back(self) -> None:
        changes, files = self._changes, self._changes.files
        last = records.load(files.home, Merging)
        merged = (
            s.status is StepStatus.COMPLETED and s.run_id == last.run_id for s in changes.work.steps
        )
        if last.run_id and not any(merged):
            await write_changes(files, last.after, last.before, Side(files.tree, THIS_STEP))
            await anyio.to_thread.run_sync(records.remove, files.home, Merging)
            await files.checkpoint(changes.copy.base)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        with explaining("Cannot use the copy"):
            yield
    except RpcError as error:
        raise refusals.checkpoint_failure(error, what) from None
