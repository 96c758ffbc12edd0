"""Making one copy from another, with its ignored files and its git folders."""

import stat
import struct
from collections.abc import Container
from contextlib import suppress

import anyio.to_thread

from pilotd.workspaces import records
from pilotd.workspaces.copying import copy_files
from pilotd.workspaces.environments import relocate
from pilotd.workspaces.files import MODE, Listing, Stamp, real_files, scan, stamp_of
from pilotd.workspaces.index_file import KnownFiles
from pilotd.workspaces.leftovers import list_everything
from pilotd.workspaces.overlaps import Overlaps
from pilotd.workspaces.tracking import Tracked
from pilotd.workspaces.work_copy import WorkCopy

_GIT_INDEX = ".git/index"


class Original:
    """A copy as it was at a snapshot, just taken. It serves for forks until the copy changes."""

    def __init__(self, copy: WorkCopy, snapshot: str) -> None:
        """Blocks."""
        self.snapshot = snapshot
        self.listing = list_with_git(copy)
        self._copy = copy
        files, algorithm = self.listing.files, "sha1" if len(snapshot) == 40 else "sha256"
        self._index = KnownFiles(copy.index, "", files, algorithm)
        self._git_index = None
        if _GIT_INDEX in files and stat.S_ISREG(files[_GIT_INDEX][MODE]):
            # This only saves git some reading, and a step may have left any bytes there.
            with suppress(struct.error, ValueError, IndexError):
                self._git_index = KnownFiles(copy.tree / _GIT_INDEX, "", files, algorithm)
        has_overlaps = records.exists(copy.home, Overlaps)
        self._overlaps = records.load(copy.home, Overlaps) if has_overlaps else None

    async def copy_files(self, new: WorkCopy, *, at_project_path: bool) -> dict[str, Stamp]:
        """Only this reads the original copy again."""
        await anyio.Path(new.tree).mkdir(parents=True)
        recorded = () if at_project_path else set(self._index.names)
        return await copy_between(
            self._copy, new, self.listing, recorded, at_project_path=at_project_path
        )

    def copy_records(self, new: WorkCopy, stamps: dict[str, Stamp], state: Tracked) -> None:
        """`stamps` are those of the copied files, and are kept up to date. Blocks."""
        self._index.write(new.index, stamps)
        if self._git_index and _GIT_INDEX in stamps:
            self._git_index.write(new.tree / _GIT_INDEX, stamps)
            stamps[_GIT_INDEX] = stamp_of((new.tree / _GIT_INDEX).lstat())
        if self._overlaps:
            records.save(new.home, self._overlaps)
        recorded = {name: stamps[name] for name in self._index.names if name in stamps}
        new.tracker.begin(state.base, recorded, state)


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
