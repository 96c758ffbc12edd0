"""Giving a new copy the work of an earlier one, in which no process is running."""

import os
import shutil
from contextlib import suppress

import anyio.to_thread

from pilotd.workspaces import overlaps, records
from pilotd.workspaces.applying import Side
from pilotd.workspaces.files import Stamp
from pilotd.workspaces.forking import Original
from pilotd.workspaces.git_state import GitState
from pilotd.workspaces.merging import merge
from pilotd.workspaces.moving import point_alternates
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.tracking import Tracked
from pilotd.workspaces.work_copy import USERS_FOLDER, WorkCopy

_EARLIER_PLAN = "the earlier plan"


def can_be_inherited(copy: WorkCopy) -> bool:
    """A copy from release 0.1.0 lacks the records."""
    return not copy.is_closed and records.exists(copy.home, Manifest)


async def inherit(parent: WorkCopy, child: WorkCopy, base: str, *, at_project_path: bool) -> str:
    """Make `child` the same in all but its place. Returns the snapshot of both."""
    run, snapshot = anyio.to_thread.run_sync, await parent.take(base)

    def share() -> None:
        skipped = shutil.ignore_patterns("draft-*", "patch", "index", "objects")
        shutil.copytree(parent.snapshots.folder, child.snapshots.folder, ignore=skipped)
        _link_objects(parent, child)
        if parent.borrowed.is_dir():
            shutil.copytree(parent.borrowed, child.borrowed, symlinks=True)
        records.save(child.home, parent.layout)

    await run(share)
    original = await run(Original, parent, snapshot)
    stamps = await original.copy_files(child, at_project_path=at_project_path)
    await run(_copy_records, parent, child, original, stamps)
    return snapshot


async def lay_over(parent: WorkCopy, child: WorkCopy, start: str, end: str) -> tuple[str, str]:
    """Two snapshots in a new copy, of only the files in which the parent's two differ.

    The parent's own cannot be used there, since a closed copy keeps only what its diffs need.
    """
    await anyio.to_thread.run_sync(_link_objects, parent, child)
    changes = await parent.snapshots.changes(start, end)
    empty = await child.snapshots.empty()
    return (
        await child.snapshots.changed(empty, {change.path: change.old for change in changes}),
        await child.snapshots.changed(empty, {change.path: change.new for change in changes}),
    )


async def bring(parent: WorkCopy, child: WorkCopy, base: str, start: str, end: str) -> None:
    """Bring the changes between two of the child's snapshots into it. Overlaps are marked."""
    source = Side(parent.tree, _EARLIER_PLAN)
    added = await overlaps.bring(child, start, end, source, USERS_FOLDER)
    await child.checkpoint(base, await child.ignored(added))


async def on_base(copy: WorkCopy, base: str, start: str, end: str) -> str:
    """`base` with the changes between two other snapshots, as far as they do not overlap."""
    return (await merge(copy.snapshots, start, base, end, ("", ""))).snapshot


def _link_objects(parent: WorkCopy, child: WorkCopy) -> None:
    """git never changes an object's file, so the two can share it."""

    def link(source: str, target: str) -> None:
        with suppress(FileExistsError):
            os.link(source, target)

    folders = (copy.snapshots.folder / "objects" for copy in (parent, child))
    shutil.copytree(next(folders), next(folders), copy_function=link, dirs_exist_ok=True)


def _copy_records(
    parent: WorkCopy, child: WorkCopy, original: Original, stamps: dict[str, Stamp]
) -> None:
    state = records.load(parent.home, Tracked)
    state.checkpoint = state.snapshot
    original.copy_records(child, stamps, state)

    def restamped(name: str, stamp: Stamp) -> Stamp:
        return stamps.get(name, stamp) if original.listing.files.get(name) == stamp else stamp

    manifest = records.load(parent.home, Manifest)
    manifest.files = {name: restamped(name, stamp) for name, stamp in manifest.files.items()}
    manifest.prepared = {n: s and restamped(n, s) for n, s in manifest.prepared.items()}
    records.save(child.home, manifest)
    records.save(child.home, records.load(parent.home, GitState))
    point_alternates(child.tree, original.listing.repositories, parent.borrowed, child.borrowed)
