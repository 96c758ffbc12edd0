"""A step's own copy, in `steps/` beside its plan's: forked from that, and merged back."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec import Struct
from msgspec.structs import replace

from pilotd.removing import remove_tree
from pilotd.workspaces import overlaps, records, unrecorded
from pilotd.workspaces.applying import Overlap, Side, apply_to_folder
from pilotd.workspaces.files import MODE, Listing, Stamp
from pilotd.workspaces.forking import Original, list_with_git
from pilotd.workspaces.merging import merge
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.snapshots import Change
from pilotd.workspaces.tracking import Tracked
from pilotd.workspaces.work_copy import WorkCopy

THIS_STEP, OTHER_STEPS = "this step", "the other steps"


class Fork(Struct, kw_only=True):
    """It is saved last, so a copy that lacks it is not whole."""

    step_id: str = ""
    # The snapshot of the plan's copy that this one has caught up with.
    base: str = ""
    # It was merged, but for what it did in git.
    holds_git_state: bool = False
    # Unlike a command's work, that cannot simply be done again.
    holds_agents_work: bool = False


class Merging(Struct, kw_only=True):
    """The last merge into a plan's copy, to take it back unless its step has completed."""

    run_id: str = ""
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Work:
    """What a step did in its copy: in snapshots, and in all its files."""

    base: str
    own: str
    changes: list[Change]
    then: Manifest
    now: Listing


class StepCopy:
    """No process may be running in a copy that a method writes to. They raise OSError and RpcError.

    Where one takes `current`, that is a snapshot of the plan's copy as it is.
    """

    def __init__(self, plan: WorkCopy, step_id: str, *, at_project_path: bool) -> None:
        home = plan.home / "steps" / hashlib.sha256(step_id.encode()).hexdigest()[:12]
        self.files = WorkCopy(plan.git, home, plan.source, plan.home)
        self._plan = plan
        self._step_id = step_id
        self._at_project_path = at_project_path

    @property
    def exists(self) -> bool:
        return records.exists(self.files.home, Fork) and self.files.tree.is_dir()

    @property
    def record(self) -> Fork:
        return records.load(self.files.home, Fork)

    async def fork(self, original: Original) -> dict[str, Stamp]:
        """Begin anew. It is whole after `finish_fork`, which no longer needs the plan's copy."""
        if self.files.home.exists():
            await self.remove()
        return await original.copy_files(self.files, at_project_path=self._at_project_path)

    def finish_fork(self, original: Original, stamps: dict[str, Stamp], for_agent: bool) -> None:
        """Blocks."""
        files, base = self.files, original.snapshot
        original.copy_records(files, stamps, Tracked(base=base, snapshot=base, checkpoint=base))
        folders = {name: stamp[MODE] for name, stamp in original.listing.folders.items()}
        records.save(files.home, Manifest(files=stamps, folders=folders))
        records.save(
            files.home, Fork(step_id=self._step_id, base=base, holds_agents_work=for_agent)
        )

    async def catch_up(self, current: str) -> None:
        """Bring in what was merged since. Overlaps are left for the step's agent."""
        run, files = anyio.to_thread.run_sync, self.files
        base, _ = await self.take()
        source = Side(self._plan.tree, OTHER_STEPS)
        added = await overlaps.bring(files, base, current, source, THIS_STEP)
        record = Fork(step_id=self._step_id, base=current, holds_agents_work=True)
        await run(records.save, files.home, record)
        await files.checkpoint(current, await files.ignored(added))
        then = await run(records.load, files.home, Manifest)
        await unrecorded.to_step(self._plan, files, then, at_project_path=self._at_project_path)
        await run(records.save, files.home, then)

    async def take(self) -> tuple[str, str]:
        """The snapshots before and after the step's own work."""
        base = self.record.base
        return base, await self.files.take(base)

    async def overlaps_with(self, current: str) -> dict[str, str]:
        base, own = await self.take()
        labels = OTHER_STEPS, THIS_STEP
        return (await merge(self._plan.snapshots, base, current, own, labels)).overlaps

    async def work(self) -> Work:
        run, files = anyio.to_thread.run_sync, self.files
        base, own = await self.take()
        changes = await files.snapshots.changes(base, own) if own != base else []
        then, now = await run(records.load, files.home, Manifest), await run(list_with_git, files)
        return Work(base, own, changes, then, now)

    async def merge(self, work: Work, current: str, run_id: str) -> list[str]:
        """Into the plan's copy. Raises Overlap.

        Returns the files that it adds and that count even if they are ignored.
        """
        run, plan, files = anyio.to_thread.run_sync, self._plan, self.files
        then, changes, labels = work.then, work.changes, (OTHER_STEPS, THIS_STEP)
        if changes:
            merged = await merge(plan.snapshots, work.base, current, work.own, labels)
            if merged.overlaps:
                raise Overlap(merged.overlaps)
            begun = Merging(run_id=run_id, before=current, after=merged.snapshot)
            await run(records.save, plan.home, begun)
            await run(unrecorded.clear_replaced_folders, plan, then, changes)
            try:
                await write_changes(plan, current, merged.snapshot, Side(files.tree, THIS_STEP))
            except Overlap:
                # Nothing was written, so there is nothing to take back.
                await run(records.remove, plan.home, Merging)
                raise
        if not await unrecorded.to_plan(
            files,
            plan,
            then,
            work.now,
            {c.path for c in changes},
            at_project_path=self._at_project_path,
        ):
            kept = replace(self.record, holds_git_state=True)
            await run(records.save, files.home, kept)
        state = await run(records.load, files.home, Tracked)
        return sorted({*state.in_git, *state.moved}.intersection(state.added))

    async def remove(self) -> None:
        await anyio.to_thread.run_sync(remove_step_copy, self.files.home)


async def write_changes(copy: WorkCopy, start: str, end: str, source: Side) -> None:
    """Raises Overlap if the copy is at neither snapshot."""
    target = Side(copy.tree, OTHER_STEPS)
    await apply_to_folder(copy.snapshots, start, end, source, target, copy.home / "staging")


def step_copies(plan: WorkCopy) -> Iterator[tuple[Path, Fork]]:
    """Each one's home and record. Blocks."""
    return ((home, records.load(home, Fork)) for home in sorted(plan.home.glob("steps/*")))


def remove_step_copy(home: Path) -> None:
    """Blocks."""
    records.remove(home, Fork)
    remove_tree(home)
