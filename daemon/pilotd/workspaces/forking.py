"""Making one copy from another, with its ignored files and its git folders."""

import shutil
import stat
import struct
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

import anyio.to_thread

from pilotd.workspaces import records
from pilotd.workspaces.copying import copy_files
from pilotd.workspaces.environments import relocate
from pilotd.workspaces.files import MODE, Listing, Stamp, real_files, scan, stamp_of
from pilotd.workspaces.index_file import restamp_index
from pilotd.workspaces.leftovers import list_everything
from pilotd.workspaces.overlaps import Overlaps
from pilotd.workspaces.work_copy import WorkCopy


@dataclass(frozen=True)
class Forked:
    originals: Listing
    stamps: dict[str, Stamp]
    # Those of the snapshot's files.
    recorded: dict[str, Stamp]


async def fork(
    original: WorkCopy, new: WorkCopy, snapshot: str, *, at_project_path: bool
) -> Forked:
    """Fill `new`, whose home exists.

    `snapshot` is that of the original, just taken. The caller begins the new copy's tracker.
    """
    run = anyio.to_thread.run_sync
    listing = await run(list_with_git, original)
    await run(new.tree.mkdir)
    recorded = () if at_project_path else set(await original.recorded())
    stamps = await copy_between(original, new, listing, recorded, at_project_path=at_project_path)

    def copy_records() -> dict[str, Stamp]:
        algorithm = "sha1" if len(snapshot) == 40 else "sha256"
        shutil.copy2(original.index, new.index)
        names = restamp_index(new.index, "", listing.files, stamps, algorithm)
        if (name := ".git/index") in stamps and stat.S_ISREG(stamps[name][MODE]):
            # This only saves git some reading, and a step may have left any bytes there.
            with suppress(struct.error, ValueError, IndexError):
                restamp_index(new.tree / name, "", listing.files, stamps, algorithm)
            stamps[name] = stamp_of((new.tree / name).lstat())
        if records.exists(original.home, Overlaps):
            records.save(new.home, records.load(original.home, Overlaps))
        return {name: stamps[name] for name in names if name in stamps}

    return Forked(listing, stamps, await run(copy_records))


async def copy_between(
    source: WorkCopy,
    target: WorkCopy,
    listing: Listing,
    recorded: Container[str],
    *,
    at_project_path: bool,
) -> dict[str, Stamp]:
    """Away from the project's path, what leads into one copy must lead into the other instead.

    The `recorded` files stay as they are. Returns the stamps of the new files.
    """
    trees, relinks = (source.tree, target.tree), not at_project_path
    copied = await copy_files(
        source.git.launcher, *trees, listing, hashed=recorded, relinks=relinks
    )
    if relinks:
        others = {name: stamp for name, stamp in copied.stamps.items() if name not in recorded}
        copied.stamps |= await anyio.to_thread.run_sync(relocate, others, *trees)
    return copied.stamps


def list_with_git(copy: WorkCopy) -> Listing:
    """Blocks."""
    listing = list_everything(copy.tree, ())
    names = [f"{folder}.git" for folder in listing.repositories]
    # That of a submodule is a file.
    listing.files |= real_files(copy.tree, names)
    folders = [f"{name}/" for name in names if name not in listing.files]
    listing.folders |= {name: stamp_of((copy.tree / name).lstat()) for name in folders}
    scan(copy.tree, folders, listing)
    return listing
