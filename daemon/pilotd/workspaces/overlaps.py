"""Bringing changes into a copy in spite of overlaps, which an agent then settles.

Lines that overlap are left between markers. If lines cannot be merged, the copy keeps its file
and the other side's is set aside in a folder.
"""

import re
import shutil
import stat
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec import Struct

from pilotd.removing import remove_tree
from pilotd.workspaces import records
from pilotd.workspaces.applying import Overlap, Side, apply_to_folder
from pilotd.workspaces.files import MODE, SIZE, Listing, is_real_folder, real_files, scan
from pilotd.workspaces.merging import LARGEST_MERGED, MARKER_SIZE, merge_lines
from pilotd.workspaces.snapshots import LINK, Change, Snapshots
from pilotd.workspaces.tracking import Tracked
from pilotd.workspaces.work_copy import WorkCopy

ASIDE = "pilotd-overlaps/"
_MARKER = re.compile(rb"^(<{%d}|>{%d}) " % (MARKER_SIZE, MARKER_SIZE), re.MULTILINE)


class Overlaps(Struct, kw_only=True):
    """For each file, the lines that overlap, or what each side did to it."""

    files: dict[str, str] = {}


async def bring(copy: WorkCopy, start: str, end: str, source: Side, label: str) -> list[str]:
    """Bring the changes between two snapshots into a copy in which no process is running.

    `label` names the copy's side. Returns the files that the changes add.
    """
    run, snapshots = anyio.to_thread.run_sync, copy.snapshots
    sides, staging = (source, Side(copy.tree, label)), copy.home / "staging"
    changes = {change.path: change for change in await snapshots.changes(start, end)}
    try:
        await apply_to_folder(snapshots, start, end, *sides, staging)
    except Overlap as overlap:
        noted = await run(records.load, copy.home, Overlaps)
        await run(records.save, copy.home, Overlaps(files=noted.files | overlap.files))
        rest = await snapshots.changed(end, {name: changes[name].old for name in overlap.files})
        await apply_to_folder(snapshots, start, rest, *sides, staging)
        # A note of a deletion goes first, since a file may need its place.
        for change in sorted(map(changes.__getitem__, overlap.files), key=lambda c: bool(c.new)):
            if not await _mark(snapshots, copy.tree, change, (label, source.label)):
                await _set_aside(copy, change, source.label)
    return [name for name, change in changes.items() if not change.old]


async def unsettled(copy: WorkCopy) -> dict[str, str]:
    """The files that still hold markers or are set aside, each with how it overlaps."""
    if not records.exists(copy.home, Overlaps):
        return {}

    def find() -> dict[str, str]:
        noted, prefix = records.load(copy.home, Overlaps).files, copy.source.prefix
        # A file may have been renamed with its markers.
        names = {*noted, *records.load(copy.home, Tracked).added}
        found = {name: noted.get(name, "") for name in _with_markers(copy.tree, names)}
        scan(copy.tree, [prefix + ASIDE], aside := Listing())
        return found | {n: noted.get(n.replace(ASIDE, "", 1), "") for n in aside.files}

    return await anyio.to_thread.run_sync(find)


def _with_markers(tree: Path, names: set[str]) -> list[str]:
    return [name for name in _mergeable(tree, names) if _MARKER.search((tree / name).read_bytes())]


def _mergeable(tree: Path, names: set[str]) -> list[str]:
    found = real_files(tree, names).items()
    return sorted(n for n, s in found if stat.S_ISREG(s[MODE]) and s[SIZE] <= LARGEST_MERGED)


async def _mark(snapshots: Snapshots, tree: Path, change: Change, labels: tuple[str, str]) -> bool:
    """Returns False if its lines cannot be merged."""
    run, path, old, new = anyio.to_thread.run_sync, tree / change.path, change.old, change.new
    if not new or LINK in (new.mode, old and old.mode) or not _mergeable(tree, {change.path}):
        return False
    async with snapshots.draft() as draft:
        await anyio.Path(draft, "base").touch()
        await snapshots.fork({"theirs": new} | ({"base": old} if old else {}), draft)
        await run(shutil.copy, path, draft / "ours")
        await anyio.Path(draft, "ours").chmod(0o600)
        if len(_mergeable(draft, {"base", "theirs"})) == 2:
            await merge_lines(snapshots, draft, labels)
        if not await run(_with_markers, draft, {"ours"}):
            return False
        await run(shutil.copymode, path, draft / "ours")
        await anyio.Path(draft, "ours").replace(path)
    return True


async def _set_aside(copy: WorkCopy, change: Change, label: str) -> None:
    prefix = copy.source.prefix
    target = copy.tree / prefix / ASIDE / change.path.removeprefix(prefix)

    def put(file: Path) -> None:
        if change.new is None:
            file.write_text(f"This file was deleted in {label}.\n")
        inside = [folder for folder in target.parents if copy.tree in folder.parents]
        for folder in (folder for folder in reversed(inside) if not is_real_folder(folder)):
            remove_tree(folder)
            folder.mkdir()
        remove_tree(target)
        file.replace(target)

    async with copy.snapshots.draft() as draft:
        await copy.snapshots.fork({"theirs": change.new} if change.new else {}, draft)
        await anyio.to_thread.run_sync(put, draft / "theirs")
