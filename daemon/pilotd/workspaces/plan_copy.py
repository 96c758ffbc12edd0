"""One plan's copy. Its folder holds the files in `tree`, and their snapshots in `ledger`."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import anyio.to_thread

from pilotd.workspaces import records
from pilotd.workspaces.access import CopyAccess
from pilotd.workspaces.files import MODE, Listing, remove_tree, same_file, scan
from pilotd.workspaces.git import Git, GitFailed
from pilotd.workspaces.leftovers import Leftovers, find_leftovers, remove_all_but
from pilotd.workspaces.records import Layout, Manifest
from pilotd.workspaces.snapshots import Snapshots
from pilotd.workspaces.source import Source
from pilotd.workspaces.tracking import Tracked, Tracker

# What an overlap calls the two sides.
USERS_FOLDER, THE_PLAN = "your folder", "the plan's copy"


class PlanCopy:
    """One task uses it at a time. Its methods raise OSError and RpcError."""

    def __init__(self, git: Git, home: Path, source: Source) -> None:
        self.git = git
        self.home = home
        self.source = source
        self.tree = home / "tree"
        self.borrowed = home / "borrowed"

    @cached_property
    def layout(self) -> Layout:
        return records.load(self.home, Layout)

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.git, self.home / "ledger", self.borrowed / "0/objects")

    @property
    def tracker(self) -> Tracker:
        return Tracker(self.snapshots, self.tree, self.source.prefix, self.layout.unrecorded)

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
        )

    async def take(self, base: str) -> str:
        """A snapshot of the copy as it is."""
        return (await self.tracker.take(base))[1]

    async def checkpoint(self, base: str) -> tuple[str, str]:
        """The last checkpoint, and a new one."""
        return await self.tracker.take(base, checkpoint=True)

    def note_setup(self) -> None:
        """What is there now was made for the steps, and is no product of theirs. Blocks."""
        manifest = records.load(self.home, Manifest)
        scan(self.tree, [""], now := Listing())
        manifest.prepared = {
            name: now.files.get(name)
            for name in now.files.keys() | manifest.files.keys()
            if not same_file(now.files.get(name), manifest.files.get(name))
        }
        manifest.folders |= {name: stamp[MODE] for name, stamp in now.folders.items()}
        records.save(self.home, manifest)

    async def leftovers(self, base: str) -> Leftovers:
        """Beside the latest snapshot."""
        run = anyio.to_thread.run_sync
        if self.is_closed:
            return await run(records.load, self.home, Leftovers)
        if not records.exists(self.home, Tracked):
            await self.take(base)
        recorded = await self.snapshots.over(self.tree).names("ls-files", "-z")

        def find() -> Leftovers:
            state, manifest = records.load(self.home, Tracked), records.load(self.home, Manifest)
            return find_leftovers(
                self.tree,
                self.source.prefix,
                self.layout,
                manifest,
                {*recorded, *state.deleted},
                has_diff=state.snapshot != base,
            )

        return await run(find)

    async def close(self, leftovers: Leftovers, diffs: Collection[tuple[str, str]]) -> None:
        """Delete all but the leftovers and what the diffs need. It can be repeated."""
        run, snapshots = anyio.to_thread.run_sync, self.snapshots
        # On a full disk, deleting matters more.
        with suppress(OSError):
            await run(records.save, self.home, leftovers)
        if not leftovers.worth_keeping:
            await run(remove_tree, self.tree)
        elif not leftovers.commits:
            await run(remove_all_but, self.tree, leftovers.files)
        if not diffs:
            await run(remove_tree, snapshots.folder)
        elif self.tracker.index.exists():
            with suppress(GitFailed, OSError):
                await snapshots.shrink(diffs)
        records.remove(self.home, Manifest, Tracked)
