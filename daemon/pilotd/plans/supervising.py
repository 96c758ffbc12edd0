"""What a plan does around one attempt at a step: its copy, its overlaps and its review."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio.to_thread
from msgspec import Struct

from pilotd.changes import refusals
from pilotd.errors import RunFailed
from pilotd.plans import graph
from pilotd.plans.changes import PlanChanges
from pilotd.plans.reviewing import Reviewer
from pilotd.plans.step_merges import StepMerges
from pilotd.runs.spec import Objection, RunSpec
from pilotd.workspaces import records
from pilotd.workspaces.copies import explaining
from pilotd.workspaces.merging import MARKER_SIZE
from pilotd.workspaces.overlaps import ASIDE, Overlaps, unsettled
from pilotd.workspaces.patches import Piece, read_piece
from pilotd_protocol import Checkpoint, FailureKind, RpcError, Step

_HOW_TO_SETTLE = (
    f"Lines that overlap stand between the markers {'<' * MARKER_SIZE} and {'>' * MARKER_SIZE}. "
    "Edit them so that the work of both sides is kept, and remove the markers. "
    f"A file under {ASIDE} is the other side's version of the file with that path, whose lines "
    "could not be merged: bring in what is needed of it, and delete it. "
    "The step is not done while any of these is left."
)


class StepStarts(Struct, kw_only=True):
    """In a shared copy: the snapshot before each reviewed step's first attempt."""

    snapshots: dict[str, str] = {}


class StepSupervisor:
    """A `Supervisor`. `spec` is that of the attempt's run."""

    def __init__(
        self,
        step: Step,
        spec: RunSpec,
        changes: PlanChanges,
        merges: StepMerges | None,
        reviewer: Reviewer,
    ) -> None:
        self._step = step
        self._spec = spec
        self._changes = changes
        self._merges = merges
        self._reviewer = reviewer
        self._reviewed_by = graph.reviewer(changes.work, step)
        self._files = merges.copy_of(step.id).files if merges else changes.files
        self._has_begun = False

    async def prepare(self) -> str:
        step, again, self._has_begun = self._step, self._has_begun, True
        if self._merges:
            await self._merges.prepare(step.id, for_agent=graph.needs_agent(step))
        with _recording():
            if self._reviewed_by and not self._merges:
                await self._note_start()
            left = await unsettled(self._files)
        parts = [
            again
            and "Other steps were merged while you worked, and their work is now in your folder. "
            f"Your step ({step.id}) was: {step.title}\n{step.instruction or ''}".rstrip(),
            left and self._about_overlaps(left),
        ]
        return "\n\n".join(str(part) for part in parts if part)

    async def objection(self, begin_waiting: Callable[[str], None]) -> Objection | None:
        step, merges = self._step, self._merges
        with _recording():
            left = await self._unsettled()
        if left:
            return Objection(self._unsettled_failure(left), self._about_overlaps(left))
        if self._reviewed_by:
            with _recording():
                diff = await self._diff()
            begin_waiting(f'Its review by "{self._reviewed_by}".')
            review = await self._reviewer.review(step, self._spec, diff)
            if not review.accepted:
                message = f'The reviewer "{review.profile}" did not accept it: {review.findings}'
                hint = "Continue or retry the step, or change it."
                return Objection(
                    RunFailed(FailureKind.REVIEW_REJECTED, message, hint),
                    "The step is not done: a reviewer has read your diff. Mend what it found. If "
                    f"a finding is wrong, say why in your summary.\n\n{review.findings}",
                )
        # A command cannot settle an overlap, so the merge itself can find that.
        if merges and graph.needs_agent(step) and (overlaps := await merges.overlaps(step.id)):
            return Objection(merges.conflict(overlaps))
        return None

    async def _unsettled(self) -> dict[str, str]:
        if not records.exists(self._files.home, Overlaps):
            return {}
        # So that a file which it has renamed is looked at too.
        await self._own_work()
        return await unsettled(self._files)

    async def _own_work(self) -> Checkpoint:
        changes = self._changes
        if self._merges:
            return Checkpoint(*await self._merges.copy_of(self._step.id).take())
        async with changes.lock:
            before = records.load(self._files.home, StepStarts).snapshots.get(self._step.id)
            return Checkpoint(
                before or changes.copy.base, await self._files.take(changes.copy.base)
            )

    async def _diff(self) -> Piece:
        own, changes = await self._own_work(), self._changes
        async with changes.lock:
            snapshots = self._files.snapshots
            return await read_piece(snapshots, changes.copy.prefix, own.before, own.after, 0)

    async def _note_start(self) -> None:
        async with self._changes.lock:
            starts = records.load(self._files.home, StepStarts)
            if self._step.id not in starts.snapshots:
                starts.snapshots[self._step.id] = await self._files.take(self._changes.copy.base)
                await anyio.to_thread.run_sync(records.save, self._files.home, starts)

    def _about_overlaps(self, overlaps: dict[str, str]) -> str:
        found = refusals.in_workspace(overlaps, self._changes.copy.prefix)
        return (
            f"There is a merge conflict in: {', '.join(list(found)[:200])}. {_HOW_TO_SETTLE}"
            + refusals.overlap_lines(found)
        )

    def _unsettled_failure(self, overlaps: dict[str, str]) -> RunFailed:
        names = refusals.overlap_names(refusals.in_workspace(overlaps, self._changes.copy.prefix))
        return RunFailed(
            FailureKind.MERGE_CONFLICT,
            f"The overlaps in {names} were not settled.",
            f"Continue or retry the step, or first settle them yourself in {self._spec.workspace}.",
        )


@contextmanager
def _recording() -> Iterator[None]:
    try:
        with explaining("Cannot read the copy"):
            yield
    except RpcError as error:
        raise refusals.checkpoint_failure(error) from None
