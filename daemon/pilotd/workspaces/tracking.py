"""Which files of a copy its next snapshot holds.

Those of the first snapshot, while they exist. A new one, unless it is ignored; and then too if git
tracks it, or if it is one of the first under another name. Never one that came along as ignored,
nor one in a new virtual environment.
"""

import re
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio.to_thread
from msgspec import Struct

from pilotd.removing import open_to_owner
from pilotd.workspaces import records
from pilotd.workspaces.environments import is_environment
from pilotd.workspaces.files import (
    CHANGED,
    Listing,
    Stamp,
    folders_of,
    is_under,
    real_files,
    scan,
    stamp_of,
)
from pilotd.workspaces.git import GitFailed
from pilotd.workspaces.moves import moved_files
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.snapshots import Snapshots
from pilotd.workspaces.together import both

_ATTEMPTS = 3
_SECOND = 10**9
# File times come from a clock that can be a few milliseconds behind.
_CLOCK_LAG = _SECOND // 20


class Tracked(Struct, kw_only=True):
    """The latest snapshot, beside the first."""

    base: str = ""
    snapshot: str = ""
    checkpoint: str = ""
    # Of the index that this describes. A crash can come between saving the two.
    index: Stamp | None = None
    added: list[str] = []
    deleted: list[str] = []
    # The added files that count even if they are ignored.
    in_git: list[str] = []
    moved: list[str] = []
    git_index: Stamp | None = None
    # The virtual environments that were made in the copy and that no rule ignores.
    environments: list[str] = []
    # git compares change times in whole seconds. These are the exact ones, while that matters.
    recent: dict[str, int] = {}


class Tracker:
    def __init__(
        self,
        snapshots: Snapshots,
        tree: Path,
        index: Path,
        prefix: str,
        unrecorded: Collection[str],
    ) -> None:
        self.index = index
        self._snapshots = snapshots
        self._home = tree.parent
        self._tree = tree
        self._prefix = prefix
        self._unrecorded = set(unrecorded)
        self._environments: set[str] = set()
        self._git = snapshots.over(tree).within(GIT_INDEX_FILE=index)

    def begin(self, base: str, stamps: Mapping[str, Stamp], state: Tracked | None = None) -> None:
        """`stamps` are those of the index's files, and `state` is that of a forked copy. Blocks."""
        state = state or Tracked(base=base, snapshot=base, checkpoint=base)
        state.index = _stamp(self.index)
        state.git_index, state.recent = _stamp(self._tree / ".git/index"), _recent(stamps, _now())
        records.save(self._home, state)

    async def take(
        self, base: str, *, checkpoint: bool = False, brought: Collection[str] = ()
    ) -> tuple[str, str]:
        """The last checkpoint, and a snapshot of the copy as it is, which may become the next."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return await self._take(base, checkpoint, brought)
            except (GitFailed, OSError) as error:
                if is_disk_full(error):
                    raise
            # Another step may be changing a file, or a test has left one that cannot be read.
            await anyio.to_thread.run_sync(open_to_owner, self._tree)
        return await self._take(base, checkpoint, brought)

    async def _take(self, base: str, checkpoint: bool, brought: Collection[str]) -> tuple[str, str]:
        run, began = anyio.to_thread.run_sync, _now()
        state = await run(records.load, self._home, Tracked)
        dirty = (state.base, state.index) != (base, _stamp(self.index))
        if dirty:
            # After a refresh, the copy's git may no longer know what a step added to it.
            state.moved += state.in_git
            await self._compare(state, base, await self._snapshots.take(self._tree, self.index))
            state.checkpoint, state.git_index = state.checkpoint or state.snapshot, None
        known = [] if dirty else state.environments
        self._environments = {name for name in known if is_environment(self._tree / name)}
        touched, new = await both(
            partial(self._git.names, "diff-files", "-z", "--name-only"), self._untracked
        )
        if new:
            new = await self._without_environments(base, new)
        new, state.moved = [*new, *brought], [*state.moved, *brought]
        dirty |= self._environments != set(state.environments)
        state.environments = sorted(self._environments)
        watched = await run(real_files, self._tree, [*state.recent, *state.deleted])
        # Those that git would miss: changed within a second, or back again and ignored.
        missed = [name for name, now in watched.items() if now[CHANGED] != state.recent.get(name)]
        git_index = _stamp(self._tree / ".git/index")
        if touched or new or missed or dirty or git_index != state.git_index:
            if git_index != state.git_index:
                state.in_git, state.git_index = await self._new_in_git(state), git_index
            watched |= await self._update(state, {*touched, *new, *missed}, missed)
            dirty = True
        before, recent = state.checkpoint, await run(_recent, watched, began)
        state.checkpoint = state.snapshot if checkpoint else before
        if dirty or (state.checkpoint, state.recent) != (before, recent):
            state.recent = recent
            await run(records.save, self._home, state)
        return before, state.snapshot

    async def _update(self, state: Tracked, names: set[str], missed: list[str]) -> dict[str, Stamp]:
        """Returns the stamps of the files that were read."""
        run, added = anyio.to_thread.run_sync, set(state.added)
        names |= set(state.in_git) - added
        present = await run(real_files, self._tree, names)
        gone = names - present.keys()
        if lost := (gone - added).union(state.deleted) - present.keys():
            moved = await self._moved(lost)
            state.moved = sorted({*state.moved, *moved} - gone)
            present |= {name: stamp for name, stamp in moved.items() if name not in added}
        # A step can ignore what an earlier one made.
        judged = await run(real_files, self._tree, added - {*state.in_git, *state.moved})
        gone |= await self._git.ignored(judged)
        if self._environments:
            gone |= {name for name in (*added, *present) if is_under(name, self._environments)}
        present = {name: stamp for name, stamp in present.items() if name not in gone}
        snapshot = await self._snapshots.take(self._tree, self.index, present, {*gone, *missed})
        await self._compare(state, state.base, snapshot)
        return present

    async def _compare(self, state: Tracked, base: str, snapshot: str) -> None:
        if (state.base, state.snapshot) != (base, snapshot):
            changes = await self._snapshots.changes(base, snapshot)
            await self._snapshots.keep(change.old for change in changes)
            state.added = [change.path for change in changes if not change.old]
            state.deleted = [change.path for change in changes if not change.new]
        state.base, state.snapshot, state.index = base, snapshot, _stamp(self.index)

    async def _untracked(self) -> list[str]:
        files, nested = await self._others()
        # git lists a repository as one entry. Its files count like any others.
        while nested:
            found = await anyio.to_thread.run_sync(scan, self._tree, nested, Listing(), _never)
            names = found.keys() - await self._git.ignored(found)
            more, nested = await anyio.to_thread.run_sync(self._recordable, names)
            files += more
        return files

    async def _without_environments(self, base: str, new: list[str]) -> list[str]:
        """Notes those that it finds. A folder of the first snapshot never becomes one."""

        def find() -> list[str]:
            folders = (f for f in folders_of(new) if not self._prefix.startswith(f))
            return [folder[:-1] for folder in folders if is_environment(self._tree / folder)]

        if not (found := await anyio.to_thread.run_sync(find)):
            return new
        for name in found:
            if not await self._git.names("ls-tree", "-z", base, "--", f"{name}/"):
                self._environments.add(name)
        return (await anyio.to_thread.run_sync(self._recordable, new))[0]

    async def _others(self, *how: str) -> tuple[list[str], list[str]]:
        # Or git would list all their files at every step.
        skipped = ("--exclude=/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", n) for n in self._environments)
        listing = ("ls-files", "-z", "--others", "--exclude-standard", *skipped, *how)
        names = await self._git.names(*listing, "--", self._prefix or ".")
        return await anyio.to_thread.run_sync(self._recordable, names) if names else ([], [])

    def _recordable(self, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """The files, and the folders."""
        inside = (name for name in names if name.startswith(self._prefix))
        unrecorded = self._unrecorded | self._environments
        kept = [name for name in inside if not is_under(name, unrecorded)]
        return [n for n in kept if n[-1] != "/"], [n for n in kept if n[-1] == "/"]

    async def _new_in_git(self, state: Tracked) -> list[str]:
        """The copy's index is only read as a list, with none of the copy's settings."""
        run, theirs = anyio.to_thread.run_sync, []
        if (index := self._tree / ".git/index").is_file():
            with suppress(GitFailed):
                theirs = await self._git.within(GIT_INDEX_FILE=index).names("ls-files", "-z")
        ours = await self._git.names("ls-files", "-z")

        def new() -> list[str]:
            first = {*ours, *state.deleted}.difference(state.added)
            files, _ = self._recordable(set(theirs) - first)
            # An index that a step wrote by hand can name anything.
            plain = (n for n in files if {"", ".", "..", ".git"}.isdisjoint(n.split("/")))
            return sorted(real_files(self._tree, plain))

        return await run(new)

    async def _moved(self, lost: set[str]) -> dict[str, Stamp]:
        """The ignored files that are one of the lost ones, in a new place."""
        files, folders = await self._others("--ignored", "--directory")

        def search() -> dict[str, Stamp]:
            listing = Listing(real_files(self._tree, files))
            scan(self._tree, folders, listing, lambda name: not is_under(name, self._unrecorded))
            copied = records.load(self._home, Manifest).files
            return moved_files(self._tree, copied, lost, listing.files)

        return await anyio.to_thread.run_sync(search) if files or folders else {}


def is_disk_full(error: Exception) -> bool:
    return any(sign in str(error) for sign in ("No space left", "Out of diskspace", "Disk quota"))


def _recent(stamps: Mapping[str, Stamp], now: int) -> dict[str, int]:
    since = now - now % _SECOND
    return {name: stamp[CHANGED] for name, stamp in stamps.items() if stamp[CHANGED] >= since}


def _now() -> int:
    return time.time_ns() - _CLOCK_LAG


def _stamp(path: Path) -> Stamp | None:
    try:
        return stamp_of(path.lstat())
    except OSError:
        return None


def _never(name: str) -> bool:
    return False
