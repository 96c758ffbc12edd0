"""Deciding which of the user's files go into a copy, and which of those count in its diff."""

import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio.to_thread
from msgspec import Struct

from pilotd.config import Limits
from pilotd.workspaces.environments import is_environment
from pilotd.workspaces.files import MODE, Listing, Stamp, folders_of, is_under, scan
from pilotd.workspaces.git import Git
from pilotd.workspaces.patterns import matcher
from pilotd.workspaces.repositories import Repository
from pilotd.workspaces.snapshots import SUBMODULE
from pilotd.workspaces.source import Source
from pilotd_protocol import ErrorKind, RpcError

# Each takes a mount of its own.
_MOST_MOUNTS = 200


class Selection(Struct, kw_only=True, frozen=True):
    """What a plan asks of its copy."""

    leave_out: Sequence[str] = ()
    deny_paths: Sequence[str] = ()
    # Whether all its runs are, so that the copy can take the project's path.
    sandboxed: bool = False
    # The ignored files that travel to a pool.
    send: Sequence[str] = ()


@dataclass
class Inventory:
    """Names are relative to the source's root."""

    selection: Selection
    at_project_path: bool
    copied: Listing = field(default_factory=Listing)
    repositories: dict[str, Repository] = field(default_factory=dict)
    # The files that snapshots hold.
    recorded: set[str] = field(default_factory=set)
    # The tracked files outside the workspace, less links. A refresh merges them.
    outside: set[str] = field(default_factory=set)
    # The files and folders that snapshots never hold, whatever becomes of the ignore rules.
    unrecorded: list[str] = field(default_factory=list)
    # Too large to copy, and shown read-only; and what must not show in those.
    read_only: dict[str, Stamp] = field(default_factory=dict)
    masked: list[str] = field(default_factory=list)
    # What stays behind: for its size, and for a pattern.
    too_large: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    # Virtual environments. They come along only to the project's path, which they have in them.
    environments: list[str] = field(default_factory=list)


@dataclass
class _Ignored:
    """An ignored file, or the top of an ignored folder."""

    name: str
    stamp: Stamp
    listing: Listing = field(default_factory=Listing)
    left_out: list[str] = field(default_factory=list)


class Surveyor:
    """`plain` is git with an empty repository, for the ignore rules of a folder that has none."""

    def __init__(
        self,
        git: Git,
        plain: Git,
        source: Source,
        selection: Selection,
        private: Sequence[Path],
        limits: Limits,
    ) -> None:
        self._git = git
        self._plain = plain
        self._source = source
        self._root = root = source.root
        self._limits = limits
        self._private = {str(p.relative_to(root)) for p in private if p.is_relative_to(root)}
        self._leaves_out = matcher(source, selection.leave_out, ())
        self._stays_behind = matcher(source, selection.leave_out, selection.deny_paths)
        self._inventory = Inventory(selection, selection.sandboxed and not source.holds_home)
        self._ignored: list[_Ignored] = []
        # The submodules that are not checked out.
        self._absent: set[str] = set()

    async def survey(self) -> Inventory:
        inventory, copied, limits = self._inventory, self._inventory.copied, self._limits
        await self._walk("", self._git.within(self._root), self._source.is_repository)
        self._check(len(copied.files), limits.max_copy_files, "files", "max_copy_files")
        self._check(copied.size, limits.max_copy_bytes, "bytes", "max_copy_bytes")
        await anyio.to_thread.run_sync(self._divide_files)
        for folder in await anyio.to_thread.run_sync(self._add_ignored):
            if repository := await Repository.at(self._git, self._root / folder):
                inventory.repositories[folder] = repository
        return inventory

    async def _walk(self, top: str, git: Git, is_repository: bool) -> None:
        """One repository's files. What it does not track is judged a level at a time."""
        run, inventory, listing = anyio.to_thread.run_sync, self._inventory, Listing()
        tracked: list[str] = []
        if is_repository and (repository := await Repository.at(git, git.folder)):
            inventory.repositories[top] = repository
            tracked = await git.names("ls-files", "-z")
        git = git if top in inventory.repositories else self._plain_at(top)
        known = await run(self._known, top, tracked)
        if f"{top}.gitmodules" in known:
            await run(self._note_absent, top, await git.names("ls-files", "-z", "--stage"))
        waiting = [top]
        while waiting:
            unknown = await run(
                lambda folders: scan(self._root, folders, listing, known.__contains__, outer=top),
                waiting,
            )
            # Whatever lies outside the workspace and is not tracked comes along as if ignored.
            inside = [name for name in unknown if name.startswith(self._source.prefix)]
            ignored = {top + n for n in await git.ignored(name[len(top) :] for name in inside)}
            waiting = await run(self._sort, unknown, known, ignored, listing)
            self._check(len(listing.files), self._limits.max_copy_files, "files", "max_copy_files")
        inventory.copied.extend(listing)
        for folder in (folder for folder in listing.repositories if folder != top):
            await self._walk(folder, self._git.within(self._root / folder), is_repository=True)

    def _note_absent(self, top: str, entries: list[str]) -> None:
        """What a plan checks out there belongs to another repository, so it counts as ignored."""
        for name in (top + e.partition("\t")[2] for e in entries if e.startswith(SUBMODULE)):
            if not (self._root / name / ".git").exists():
                self._absent.add(name)
                self._inventory.unrecorded.append(name)

    def _divide_files(self) -> None:
        inventory, prefix = self._inventory, self._source.prefix
        inventory.unrecorded += self._drop_linked_environments(inventory.copied)
        for name, stamp in inventory.copied.files.items():
            if name.startswith(prefix):
                inventory.recorded.add(name)
            elif stat.S_ISREG(stamp[MODE]):
                inventory.outside.add(name)

    def _drop_linked_environments(self, listing: Listing) -> list[str]:
        """Drop and return the links to virtual environments, unless the copy takes the project's
        path. Such an environment would import the user's files."""
        links = (name for name, stamp in listing.files.items() if stat.S_ISLNK(stamp[MODE]))
        found = [name for name in links if is_environment(self._root / name)]
        self._inventory.environments += found
        dropped = [] if self._inventory.at_project_path else found
        for name in dropped:
            del listing.files[name]
        return dropped

    def _plain_at(self, top: str) -> Git:
        return self._plain.within(self._root / top, GIT_WORK_TREE=self._root / top)

    def _known(self, top: str, tracked: list[str]) -> set[str]:
        names = {top + name for name in tracked} if top else set(tracked)
        if self._private:
            names = {name for name in names if not is_under(name, self._private)}
        return names | folders_of([*names, self._source.prefix])

    def _sort(
        self, unknown: dict[str, Stamp], known: set[str], ignored: set[str], listing: Listing
    ) -> list[str]:
        """Returns the folders to look into."""
        inventory, folders = self._inventory, []
        for name, stamp in unknown.items():
            bare, inside = name.removesuffix("/"), name.startswith(self._source.prefix)
            # A submodule is tracked as one entry.
            counts = bare in known or (inside and name not in ignored)
            if bare in self._private or not (counts or inside or not self._source.holds_home):
                inventory.unrecorded.append(bare)
            elif bare not in known and self._leaves_out and self._leaves_out(name):
                inventory.unrecorded.append(bare)
                inventory.left_out.append(name)
            elif bare in self._absent:
                self._ignored.append(_Ignored(name, stamp))
            elif counts and (bare in known or not _keeps_to_itself(self._root / name)):
                listing.add(name, stamp)
                folders += [name] if name != bare else []
            else:
                inventory.unrecorded.append(bare)
                self._ignored.append(_Ignored(name, stamp))
        return folders

    def _add_ignored(self) -> list[str]:
        """The smallest first, while there is room. Returns the repositories among them."""
        inventory, repositories = self._inventory, []
        entries = [entry for entry in self._ignored if self._look_into(entry)]
        room, count = self._limits.max_ignored_bytes, self._limits.max_copy_files
        own_files = set(inventory.copied.files.values()) if entries else set()
        for entry in sorted(entries, key=lambda entry: entry.listing.size):
            listing, mounts = entry.listing, len(inventory.read_only) + len(inventory.masked)
            if listing.size <= room and len(listing.files) <= count:
                room, count = room - listing.size, count - len(listing.files)
                inventory.copied.extend(listing)
                repositories += listing.repositories
            elif (
                inventory.at_project_path
                and mounts + len(entry.left_out) < _MOST_MOUNTS
                # A hard link there would show the user's file, whatever a step did to the copy's.
                and own_files.isdisjoint(listing.files.values())
            ):
                inventory.read_only[entry.name] = entry.stamp
                inventory.masked += entry.left_out
            else:
                inventory.too_large.append(entry.name)
            inventory.left_out += entry.left_out
        return repositories

    def _look_into(self, entry: _Ignored) -> bool:
        """Returns whether any of it may come along."""
        inventory, listing, stays_behind = self._inventory, entry.listing, self._stays_behind

        def wanted(name: str) -> bool:
            if stays_behind and stays_behind(name):
                entry.left_out.append(name)
                return False
            # Beyond this many it is not copied anyway, and only what stays behind matters.
            too_many = not stays_behind and len(listing.files) > self._limits.max_copy_files
            if too_many or name.removesuffix("/") in self._private:
                return False
            if name.endswith("/") and is_environment(self._root / name):
                inventory.environments.append(name)
                return inventory.at_project_path
            return True

        if not wanted(entry.name):
            inventory.left_out += entry.left_out
            return False
        listing.add(entry.name, entry.stamp)
        if entry.name.endswith("/"):
            scan(self._root, [entry.name], listing, wanted)
        self._drop_linked_environments(listing)
        return True

    def _check(self, amount: int, limit: int, unit: str, key: str) -> None:
        if amount > limit:
            raise RpcError(
                ErrorKind.INVALID_PARAMS,
                f"{self._root} is too large to copy: {amount} {unit}, and the limit is {limit}. "
                f'Put large folders in .gitignore or leave_out, use isolation "none", or raise '
                f"limits.{key} in the config.",
            )


def pattern_problem(**lists: Iterable[str]) -> str | None:
    """A pattern that can never match would let through what it was meant to keep back."""
    for key, pattern in ((key, one) for key, patterns in lists.items() for one in patterns):
        odd = not pattern.isprintable() or pattern != pattern.strip() or "\\" in pattern
        if odd or pattern[:1] in "#~" or pattern == "!" or ".." in pattern.split("/"):
            return f'{key}: {pattern[:100]!r} is not a pattern as in .gitignore, like "data/".'
    return None


def _keeps_to_itself(folder: Path) -> bool:
    """Tools mark their folders with a .gitignore of `*`. Older virtual environments have none."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    with suppress(OSError):
        if (rules := folder / ".gitignore").is_file() and rules.stat().st_size < 1000:
            lines = rules.read_bytes().splitlines()
            if [line for line in lines if line and not line.startswith(b"#")] == [b"*"]:
                return True
    return is_environment(folder)
