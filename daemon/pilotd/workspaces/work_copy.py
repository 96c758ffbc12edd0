"""One copy of a project. Its folder holds the files in `tree`, and their snapshots in `ledger`."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import anyio.to_thread

from pilotd.removing import remove_tree
from pilotd.workspaces import records
from pilotd.workspaces.access import CopyAccess
from pilotd.workspaces.files import MODE, Listing, same_file, scan
from pilotd.workspaces.git import Git, GitFailed
from pilotd.workspaces.git_state import GitChanges, GitState, git_changes, read_git_files
from pilotd.workspaces.leftovers import (
    Leftovers,
    add_git_changes,
    find_leftovers,
    list_everything,
    remove_all_but,
)
from pilotd.workspaces.records import Layout, Manifest
from pilotd.workspaces.snapshots import Snapshots
from pilotd.workspaces.source import Source
from pilotd.workspaces.tracking import Tracked, Tracker

# What an overlap calls the two sides.
USERS_FOLDER, THE_PLAN = "your folder", "the plan's copy"


class WorkCopy:
    """One task uses it at a time. Its methods raise OSError and RpcError.

    A step's copy uses the layout, the ledger and the borrowed objects of its plan's, in `shared`.
    """

    def __init__(self, git: Git, home: Path, source: Source, shared: Path | None = None) -> None:
        self.git = git
        self.home = home
        self.source = source
        self.tree = home / "tree"
        self._shared = shared or home
        self.borrowed = self._shared / "borrowed"
        self.index = home / "index" if shared else home / "ledger/index"

    @cached_property
    def layout(self) -> Layout:
        return records.load(self._shared, Layout)

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.git, self._shared / "ledger", self.borrowed / "0/objects")

    @property
    def tracker(self) -> Tracker:
        unrecorded = self.layout.unrecorded
        return Tracker(self.snapshots, self.tree, self.index, self.source.prefix, unrecorded)

    @property
    def is_closed(self) -> bool:
        return records.exists(self.home, Leftovers) or not self.tree.exists()

    def access(self, at_project_path: bool) -> CopyAccess:
        layout, source, home = self.layout, self.source, Path.home().resolve()
        avoided = (
            path for path in (source.root, source.workspace) if not home.is_relative_to(path)
        )
        return CopyAccess(
            tree=str(self.tree),
            project=str(source.root),
            at_project_path=at_project_path,
            avoided=next(map(str, avoided), None),
            read_only=tuple(layout.read_only),
            masked=tuple(layout.masked),
            environments=tuple(layout.environments if at_project_path else ()),
            borrowed=tuple(str(self.borrowed / name) for name in layout.borrowed),
            alternates=tuple(layout.alternates),
            prefix=source.prefix,
            unrecorded=tuple(layout.unrecorded),
            send=tuple(layout.selection.send),
            index=str(self.index),
            excludes=str(self._shared / "ledger/info/exclude"),
        )

    async def take(self, base: str) -> str:
        """A snapshot of the copy as it is."""
        return (await self.tracker.take(base))[1]

    async def checkpoint(self, base: str, brought: Collection[str] = ()) -> tuple[str, str]:
        """The last checkpoint, and a new one. It holds the `brought` files, even ignored ones."""
        return await self.tracker.take(base, checkpoint=True, brought=brought)

    async def ignored(self, names: Collection[str]) -> set[str]:
        return await self.snapshots.over(self.tree).within(GIT_INDEX_FILE=self.index).ignored(names)

    async def recorded(self) -> list[str]:
        """The files of the latest snapshot."""
        git = self.snapshots.over(self.tree).within(GIT_INDEX_FILE=self.index)
        return await git.names("ls-files", "-z")

    def note_setup(self) -> None:
        """What is there now was made for the steps, and is no product of theirs. Blocks."""
        manifest = records.load(self.home, Manifest)
        scan(self.tree, [""], now := Listing())
        manifest.prepared = {
            name: now.files.get(name)
            for name in now.files.keys() | manifest.files.keys()
            if not same_file(now.files.get(name), manifest.files.get(name))
        }
        manifest.prepared_folders = {
            name: stamp[MODE]
            for name, stamp in now.folders.items()
            if stamp[MODE] != manifest.folders.get(name)
        }
        records.save(self.home, manifest)
        if records.exists(self.home, GitState):
            state = records.load(self.home, GitState)
            prepared = read_git_files(self.tree, now.repositories)
            state.prepared = None if prepared == state.copied else prepared
            records.save(self.home, state)

    async def leftovers(self, base: str) -> Leftovers:
        """Beside the latest snapshot."""
        run = anyio.to_thread.run_sync
        if self.is_closed:
            return await run(records.load, self.home, Leftovers)
        if not records.exists(self.home, Tracked):
            await self.take(base)
        recorded = await self.recorded()
        state = await run(records.load, self.home, Tracked)
        now = await run(list_everything, self.tree, set(self.layout.read_only))

        def find() -> Leftovers:
            manifest, names = records.load(self.home, Manifest), {*recorded, *state.deleted}
            return find_leftovers(self.tree, self.source, self.layout, manifest, names, now)

        found = await run(find)
        if changes := await self._git_changes_of_steps(now.repositories):
            in_diff = {c.path for c in await self.snapshots.changes(base, state.snapshot)}
            await run(add_git_changes, found, changes, in_diff, now)
        return found

    async def _git_changes_of_steps(self, repositories: list[str]) -> GitChanges:
        run = anyio.to_thread.run_sync
        # A copy from release 0.1.0 has nothing to compare with.
        if not records.exists(self.home, GitState):
            return GitChanges()
        state = await run(records.load, self.home, GitState)
        before = state.copied if state.prepared is None else state.prepared
        now = await run(read_git_files, self.tree, repositories)
        return await git_changes(self.snapshots, before, now)

    async def close(self, leftovers: Leftovers, diffs: Collection[tuple[str, str]]) -> None:
        """Delete all but the leftovers and what the diffs need. It can be repeated."""
        run, snapshots = anyio.to_thread.run_sync, self.snapshots
        # On a full disk, deleting matters more.
        with suppress(OSError):
            await run(records.save, self.home, leftovers)
        if not (leftovers.files or leftovers.commits):
            await run(remove_tree, self.tree)
        # Only until the first close is complete. What is there later, the user has put there.
        elif not leftovers.commits and records.exists(self.home, Tracked):
            await run(remove_all_but, self.tree, leftovers.files)
        if not leftovers.steps:
            await run(remove_tree, self.home / "steps")
        if not diffs:
            await run(remove_tree, snapshots.folder)
        elif self.index.exists():
            with suppress(GitFailed, OSError):
                await snapshots.shrink(diffs)
        await run(records.remove, self.home, Manifest, GitState, Tracked)
