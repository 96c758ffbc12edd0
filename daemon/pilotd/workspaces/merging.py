"""Merging two snapshots that began as one, file by file and then line by line."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import anyio.to_thread

from pilotd.workspaces.files import parents
from pilotd.workspaces.git import GitFailed
from pilotd.workspaces.snapshots import LINK, Change, Snapshots, Version

_SHOWN_LINES, _SHOWN_CHARS = 30, 200
# git holds all three versions in memory.
LARGEST_MERGED = 16 << 20
# Longer than any that a file with a conflict of its own would hold.
MARKER_SIZE = 11


@dataclass(frozen=True)
class Merge:
    # It has our side of each file that overlaps.
    snapshot: str
    # For each such file, the lines that overlap, or what each side did to it.
    overlaps: dict[str, str]


async def merge(
    snapshots: Snapshots, base: str, ours: str, theirs: str, labels: tuple[str, str]
) -> Merge:
    """`labels` name our side and theirs. A rename counts as a deletion and an addition."""
    if ours == base:
        return Merge(theirs, {})
    mine = {change.path: change for change in await snapshots.changes(base, ours)}
    others = {change.path: change for change in await snapshots.changes(base, theirs)}
    overlaps = await anyio.to_thread.run_sync(_files_against_folders, mine, others)
    updates: dict[str, Version | None] = {}
    for path, other in others.items():
        if path in overlaps:
            continue
        if path not in mine:
            updates[path] = other.new
        elif mine[path].new != other.new:
            merged = await _merge_file(snapshots, mine[path], other, labels)
            if isinstance(merged, str):
                overlaps[path] = merged
            else:
                updates[path] = merged
    return Merge(await snapshots.changed(ours, updates), overlaps)


async def _merge_file(
    snapshots: Snapshots, mine: Change, other: Change, labels: tuple[str, str]
) -> Version | str:
    old, ours, theirs = mine.old, mine.new, other.new
    summary = f"{_verb(mine)} in {labels[0]}, {_verb(other)} in {labels[1]}"
    if not (ours and theirs) or LINK in (ours.mode, theirs.mode, old and old.mode):
        return summary
    mode = ours.mode if old and theirs.mode == old.mode else theirs.mode
    if old and (ours.blob == theirs.blob or old.blob in (ours.blob, theirs.blob)):
        return Version(mode, theirs.blob if ours.blob == old.blob else ours.blob)
    async with snapshots.draft() as draft:
        await anyio.Path(draft, "base").touch()
        await snapshots.fork(
            {"ours": ours, "theirs": theirs} | ({"base": old} if old else {}), draft
        )
        paths = [draft / name for name in ("ours", "base", "theirs")]
        if any(path.stat().st_size > LARGEST_MERGED for path in paths):
            return summary
        if not await merge_lines(snapshots, draft, labels):
            return await anyio.to_thread.run_sync(_overlapping_lines, paths[0]) or summary
        if old is None:
            return summary
        blob = await snapshots.git.line("hash-object", "-w", "--no-filters", paths[0])
    return Version(mode, blob)


async def merge_lines(snapshots: Snapshots, folder: Path, labels: tuple[str, str]) -> bool:
    """Merge the files `base` and `theirs` of a folder into `ours`. Returns whether none overlap.

    Lines that overlap are left between markers. A binary file is left as it is.
    """
    names = ("-L", labels[0], "-L", "before", "-L", labels[1])
    paths = (folder / name for name in ("ours", "base", "theirs"))
    try:
        await snapshots.git.run("merge-file", f"--marker-size={MARKER_SIZE}", *names, *paths)
    except GitFailed:
        return False
    return True


def _verb(change: Change) -> str:
    return "deleted" if not change.new else "changed" if change.old else "added"


def _files_against_folders(mine: dict[str, Change], others: dict[str, Change]) -> dict[str, str]:
    found = {}
    for one, two in ((mine, others), (others, mine)):
        for change in (change for change in one.values() if change.new):
            for name in (folder[:-1] for folder in parents(change.path)):
                if name in two and two[name].new:
                    found[name if two is others else change.path] = "a file and a folder at once"
    return found


def _overlapping_lines(merged: Path) -> str:
    lines, inside = [], False
    with merged.open(errors="replace", encoding="utf-8") as file:
        for number, line in enumerate(file, 1):
            if line.startswith("<" * MARKER_SIZE):
                inside, line = True, f"{line.rstrip()}, line {number}"
            if inside:
                lines.append(line.rstrip()[:_SHOWN_CHARS])
            inside &= not line.startswith(">" * MARKER_SIZE)
            if len(lines) > _SHOWN_LINES:
                return "\n".join([*islice(lines, _SHOWN_LINES), "..."])
    return "\n".join(lines)
