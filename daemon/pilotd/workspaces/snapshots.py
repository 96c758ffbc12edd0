"""Snapshots of a folder: take one, fork one into files, and compare two. `merging` joins two.

A snapshot is a git tree in a repository of the daemon's own. That lies outside the sandbox and
takes no configuration from anywhere, so no hook, filter or driver runs, and bytes stay as they are.
It borrows committed files from the user's repository, but has its own copy of all that diffs show.
"""

import os
import re
import shutil
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.removing import remove_tree
from pilotd.workspaces.git import Git, GitFailed, nul_list
from pilotd.workspaces.scratch import scratch_folder
from pilotd.workspaces.together import both

LINK = "120000"
EXECUTABLE = "100755"
SUBMODULE = "160000"
_ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}
_SETTINGS = {
    "core.quotePath": "false",
    "core.protectNTFS": "false",
    "core.compression": "1",
    # Larger files are streamed and count as binary, so that none is held in memory.
    "core.bigFileThreshold": "16m",
    "core.packedGitWindowSize": "2m",
    "core.packedGitLimit": "8m",
}
# Outranks any .gitattributes.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
_DRAFTS = "draft-"
_PACK = ("pack-objects", "-q", "--window=0")


@dataclass(frozen=True)
class Version:
    mode: str
    blob: str


@dataclass(frozen=True)
class Change:
    path: str
    old: Version | None
    new: Version | None


class Snapshots:
    """One task uses it at a time. `borrowed` is the object folder of the user's repository."""

    def __init__(self, git: Git, folder: Path, borrowed: Path | None = None) -> None:
        self.folder = folder
        self._objects = folder / "objects"
        self._borrowed = [borrowed] if borrowed and borrowed.is_dir() else []
        self._own = git.within(folder.parent, GIT_DIR=folder, **_ISOLATED).configured(_SETTINGS)
        self.git = _also_reading(self._own, self._borrowed)

    async def create(self, algorithm: str = "sha1", excludes: bytes = b"") -> None:
        await self._own.run("init", "-q", "--bare", "--template=", f"--object-format={algorithm}")
        await (info := anyio.Path(self.folder, "info")).mkdir()
        await (info / "exclude").write_bytes(excludes)
        await (info / "attributes").write_text(_ATTRIBUTES)

    def over(self, folder: Path) -> Git:
        return self.git.within(folder, GIT_WORK_TREE=folder)

    async def take(
        self,
        folder: Path,
        index: Path,
        changed: Collection[str] = (),
        removed: Collection[str] = (),
        *,
        like: str | None = None,
    ) -> str:
        """Bring an index of `folder` up to date, and return its snapshot. All of it, or nothing.

        Files that are the same as in `like`, a snapshot or a commit, are not stored again.
        """
        async with self.draft() as draft:
            await anyio.Path(objects := draft / "objects").mkdir()
            if index.exists():
                await anyio.to_thread.run_sync(shutil.copy2, index, draft / "index")
            places = {"GIT_INDEX_FILE": draft / "index", "GIT_OBJECT_DIRECTORY": objects}
            git = self._own.within(folder, GIT_WORK_TREE=folder, **places)
            git = _also_reading(git, [self._objects])
            await git.update_index(changed, removed, *(["--info-only"] if like else []))
            if like is None:
                snapshot = await git.line("write-tree", "--missing-ok")
            else:
                reader = _also_reading(git, [self._objects, *self._borrowed])
                snapshot = await reader.line("write-tree", "--missing-ok")
                await both(
                    partial(_store_differing, git, reader, like, snapshot, draft),
                    partial(self._keep_trees, reader, snapshot, objects),
                )
            await anyio.to_thread.run_sync(_move_objects, objects, self._objects)
            await anyio.to_thread.run_sync(os.replace, draft / "index", index)
        return snapshot

    async def fork(self, files: Mapping[str, Version], folder: Path) -> None:
        """Write files of a snapshot into a folder, under the names given."""
        await anyio.Path(folder).mkdir(mode=0o700, exist_ok=True)
        async with self.draft() as draft:
            git = self.over(folder).within(GIT_INDEX_FILE=draft / "index")
            await _set_entries(git, files)
            await git.run("checkout-index", "--all", "--force")

    async def versions(self, folder: Path, names: Collection[str]) -> dict[str, Version]:
        """Of some files of a folder, as they are. Nothing is stored."""
        if not names:
            return {}
        async with self.draft() as draft:
            git = self.over(folder).within(GIT_INDEX_FILE=draft / "index")
            await git.update_index(names, (), "--info-only")
            parted = (entry.split("\t", 1) for entry in await git.names("ls-files", "-z", "-s"))
        return {path: Version(*head.split()[:2]) for head, path in parted}

    async def files_named(self, snapshot: str, name: str) -> dict[str, Version]:
        entries = await self.git.names("ls-tree", "-r", "-z", snapshot)
        ends = f"\t{name}", f"/{name}"
        named = await anyio.to_thread.run_sync(list, (e for e in entries if e.endswith(ends)))
        parted = (entry.split("\t", 1) for entry in named)
        return {path: Version(*head.split()[::2]) for head, path in parted}

    async def file(self, snapshot: str, path: str) -> tuple[str, int] | None:
        """The blob and the size of one file."""
        listing = self.git.within(GIT_LITERAL_PATHSPECS="1")
        for entry in await listing.names("ls-tree", "-l", "-z", snapshot, "--", path):
            head, _, name = entry.partition("\t")
            _, kind, blob, size = head.split()
            if kind == "blob" and name == path:
                return blob, int(size)
        return None

    async def changes(self, before: str, after: str) -> list[Change]:
        entries = await self.git.names("diff-tree", "-r", "-z", "--no-renames", before, after)
        return await anyio.to_thread.run_sync(parse_changes, entries)

    async def changed(self, snapshot: str, files: Mapping[str, Version | None]) -> str:
        """A snapshot like another, but for some files. None removes one."""
        async with self.index_of(snapshot) as index:
            git = self._own.within(GIT_INDEX_FILE=index)
            await _set_entries(git, files, len(snapshot))
            return await git.line("write-tree", "--missing-ok")

    async def empty(self) -> str:
        return await self._own.line("mktree")

    async def exists(self, snapshot: str) -> bool:
        return await self._own.optional("cat-file", "-t", snapshot) == "tree"

    async def keep(self, versions: Iterable[Version | None]) -> None:
        """Stop borrowing these, so that a diff outlasts whatever happens to the repository."""
        blobs = {version.blob for version in versions if version} if self._borrowed else ()
        if borrowed := await _missing(self._own, blobs):
            await self._pack(borrowed - await _missing(self.git, borrowed))

    async def shrink(self, pairs: Collection[tuple[str, str]]) -> None:
        """Delete all but what it takes to compare each pair."""
        asked = "".join(f"{before} {after}\n" for before, after in pairs).encode()
        listed = await self.git.line("diff-tree", "-r", "-t", "--stdin", stdin=asked)
        found = re.findall(r"^:\d+ \d+ (\w+) (\w+)", listed, re.MULTILINE)
        needed = {name for pair in (*pairs, *found) for name in pair if name.strip("0")}
        kept = await self._pack(needed)
        unneeded = [*self._objects.glob("??"), *self._objects.glob("pack/*"), self.folder / "index"]
        unneeded += [self.folder / "patch", *self.folder.glob(f"{_DRAFTS}*")]
        for path in (path for path in unneeded if path.name not in kept):
            await anyio.to_thread.run_sync(remove_tree, path)

    @asynccontextmanager
    async def index_of(self, snapshot: str) -> AsyncIterator[Path]:
        async with self.draft() as draft:
            await self._own.within(GIT_INDEX_FILE=draft / "index").run("read-tree", snapshot)
            yield draft / "index"

    def draft(self) -> AbstractAsyncContextManager[Path]:
        return scratch_folder(self.folder, _DRAFTS)

    def remove_drafts(self) -> None:
        """Those that a crash left. Blocks."""
        for folder in self.folder.glob(f"{_DRAFTS}*"):
            remove_tree(folder)

    async def _keep_trees(self, reader: Git, snapshot: str, objects: Path) -> None:
        """Packing those that the user's repository has is quicker than writing them."""
        if self._borrowed:
            listed = await reader.names("ls-tree", "-r", "-d", "-z", snapshot)
            trees = [snapshot, *(entry.split()[2] for entry in listed)]
            await anyio.Path(objects, "pack").mkdir(exist_ok=True)
            await reader.run(*_PACK, objects / "pack/pack", stdin=_lines(trees))

    async def _pack(self, names: Collection[str]) -> set[str]:
        """Returns the names of the new files."""
        async with self.draft() as draft:
            await anyio.Path(draft, "pack").mkdir()
            git = self._own.within(GIT_OBJECT_DIRECTORY=draft)
            git = _also_reading(git, [self._objects, *self._borrowed])
            await git.run(*_PACK, draft / "pack/pack", stdin=_lines(names))
            made = set(os.listdir(draft / "pack"))
            await anyio.to_thread.run_sync(_move_objects, draft, self._objects)
        return made


async def _store_differing(git: Git, reader: Git, like: str, snapshot: str, draft: Path) -> None:
    try:
        comparing = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", like, snapshot)
        differing = await reader.names(*comparing)
    except GitFailed:
        # A partial clone may lack some of the commit.
        differing = await git.names("ls-files", "-z")
    await git.within(GIT_INDEX_FILE=draft / "unused").update_index(differing, ())


def parse_changes(entries: list[str]) -> list[Change]:
    """From the raw output of `git diff-tree -z`."""
    changes = []
    for head, path in zip(entries[::2], entries[1::2], strict=True):
        old_mode, new_mode, old, new, status = head.lstrip(":").split()
        before = None if status == "A" else Version(old_mode, old)
        changes.append(Change(path, before, None if status == "D" else Version(new_mode, new)))
    return changes


def _also_reading(git: Git, folders: list[Path]) -> Git:
    # Quoted, since the list is separated by colons.
    quoted = (re.sub(r'["\\]', r"\\\g<0>", str(folder)) for folder in folders)
    return git.within(GIT_ALTERNATE_OBJECT_DIRECTORIES=":".join(f'"{path}"' for path in quoted))


async def _set_entries(git: Git, files: Mapping[str, Version | None], id_size: int = 0) -> None:
    removals = [f"0 {'0' * id_size}\t{path}" for path, version in files.items() if not version]
    entries = [f"{v.mode} {v.blob}\t{path}" for path, v in files.items() if v]
    await git.run("update-index", "-z", "--index-info", stdin=nul_list([*removals, *entries]))


async def _missing(git: Git, blobs: Collection[str]) -> set[str]:
    if not blobs:
        return set()
    answers = await git.line("cat-file", "--batch-check=", stdin=_lines(blobs))
    return set(re.findall(r"(\w+) missing", answers))


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()


def _move_objects(source: Path, target: Path) -> None:
    for folder in os.listdir(source):
        with suppress(FileExistsError):
            (target / folder).mkdir()
        # git finds a pack by its index, so that goes last.
        for name in sorted(os.listdir(source / folder), key=lambda name: name.endswith(".idx")):
            os.replace(f"{source}/{folder}/{name}", f"{target}/{folder}/{name}")
