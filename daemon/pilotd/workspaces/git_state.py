"""What steps changed in a copy's git folders: refs, index, settings, hooks, an unfinished merge.

A step can write anything there. So the files are read as data, and git is never run in them.
"""

import hashlib
import os
import re
import stat
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio.to_thread
from msgspec import Struct

from pilotd.workspaces.files import MODE, SIZE, Listing, Stamp, scan
from pilotd.workspaces.git import GitFailed
from pilotd.workspaces.repositories import git_folders
from pilotd.workspaces.snapshots import EXECUTABLE, SUBMODULE, Snapshots

# For each git folder, its files. One that is only compared stands as a digest.
GitFiles = dict[str, dict[str, bytes]]

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisection",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "sequencer": "cherry-pick",
}
_PARSED = re.compile(r"HEAD|config|index|sharedindex\.\w+|packed-refs|refs/.*")
# Worth keeping as files, since a warning cannot give their content.
_WRITTEN = re.compile(r"config\.worktree|hooks/.*|info/(exclude|attributes|sparse-checkout)?")
_OTHER = re.compile(rf"({'|'.join(_UNFINISHED)}|reftable)(/.*)?|worktrees/([^/]+/(HEAD)?)?")
_REF_KINDS = {"refs/heads/": "the branch ", "refs/tags/": "the tag "}
# git-lfs writes it whenever it runs.
_AUTOMATIC_SETTING = "lfs.repositoryformatversion"
_LARGEST_READ = 256 << 20


class GitState(Struct, kw_only=True):
    """The git folders as they were copied, and after the plan's setup if that changed them."""

    copied: GitFiles = {}
    prepared: GitFiles | None = None


@dataclass(frozen=True)
class Entry:
    """Of an index."""

    flag: str
    mode: str
    blob: str
    stage: str


@dataclass
class GitChanges:
    """Paths are relative to the copy's top."""

    # All but the changes to an index, in words.
    described: list[str] = field(default_factory=list)
    # The hooks and settings among them.
    files: list[str] = field(default_factory=list)
    # For each path, its entry before and now.
    staged: dict[str, tuple[Entry | None, Entry | None]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.described or self.staged)

    def not_in_diff(self, in_diff: Container[str], files: Mapping[str, Stamp]) -> list[str]:
        """In words. Staging a change that the diff shows adds nothing to it."""
        told = list(self.described)
        for path, (old, new) in self.staged.items():
            if new and new.mode == SUBMODULE:
                told.append(f"the submodule {path} (now at {new.blob[:12]})")
            elif old and not new and (path in files or path not in in_diff):
                told.append(f"{path} (no longer tracked)")
            elif new and (path not in in_diff or _only_git_has_mode(old, new, files.get(path))):
                told.append(f"{path} (in the index)")
        return told


def read_git_files(tree: Path, repositories: Iterable[str]) -> GitFiles:
    """Blocks."""
    return {folder: _read(tree / folder) for folder in git_folders(tree, repositories)}


async def git_changes(snapshots: Snapshots, before: GitFiles, now: GitFiles) -> GitChanges:
    changes = GitChanges()
    for folder in sorted(before.keys() | now.keys()):
        old, new, top = before.get(folder), now.get(folder), _work_tree(folder)
        if old is None or new is None:
            how = "new" if old is None else "deleted"
            changes.described.append(f"a {how} repository in {top or './'}")
        elif old != new:
            differing = await anyio.to_thread.run_sync(_differing, old, new)
            described = await anyio.to_thread.run_sync(set, _described(old, new, differing))
            written = [name for name in differing if _WRITTEN.fullmatch(name)]
            if "config" in differing and (keys := await _changed_settings(snapshots, old, new)):
                described |= {f"the setting {key}" for key in keys}
                written.append("config")
            if "index" in differing:
                try:
                    changes.staged |= await _changed_entries(snapshots, top, old, new)
                except GitFailed:
                    described.add("the index")
            changes.described += [text + f" in {top}" * bool(top) for text in sorted(described)]
            changes.files += [folder + name for name in written if name in new]
    return changes


def _read(folder: Path) -> dict[str, bytes]:
    def wanted(name: str) -> bool:
        return any(kind.fullmatch(name) for kind in (_PARSED, _WRITTEN, _OTHER))

    scan(folder, [""], listing := Listing(), wanted)
    files = {}
    for name, stamp in listing.files.items():
        path, content = folder / name, repr(stamp).encode()
        with suppress(OSError):
            if stat.S_ISLNK(stamp[MODE]):
                content = os.fsencode(os.readlink(path))
            elif stamp[SIZE] <= _LARGEST_READ:
                content = path.read_bytes()
        if not _PARSED.fullmatch(name):
            content = hashlib.sha256(b"%o %s" % (stamp[MODE], content)).digest()
        files[name] = content
    return files


def _work_tree(git_folder: str) -> str:
    """git names a submodule's git folder after its path, unless it was told otherwise."""
    top, _, modules = f"/{git_folder}".rpartition("/.git/")
    return f"{top}/{modules.removeprefix('modules/').replace('/modules/', '/')}"[1:]


def _differing(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _described(old: dict[str, bytes], new: dict[str, bytes], differing: list[str]) -> Iterator[str]:
    for ref in _differing(_refs(old), _refs(new)):
        kind = next((kind for kind in _REF_KINDS if ref.startswith(kind)), "")
        yield _REF_KINDS.get(kind, "") + ref.removeprefix(kind)
    for name in differing:
        first = name.partition("/")[0]
        if name == "HEAD":
            yield "what is checked out"
        elif first in _UNFINISHED:
            yield f"an unfinished {_UNFINISHED[first]}"
        elif not _PARSED.fullmatch(name):
            yield {"reftable": "refs", "worktrees": "work trees"}.get(first, name)


def _refs(files: dict[str, bytes]) -> dict[str, bytes]:
    """Packing a ref does not change it."""
    packed = re.findall(rb"^(\w+) (refs/.+)$", files.get("packed-refs", b""), re.MULTILINE)
    loose = {name: value.strip() for name, value in files.items() if name.startswith("refs/")}
    return {os.fsdecode(name): value for value, name in packed} | loose


async def _changed_settings(
    snapshots: Snapshots, old: dict[str, bytes], new: dict[str, bytes]
) -> set[str]:
    """Tools such as husky write the same values again at each install."""
    words = ("config", "--file", "-", "--no-includes", "--list", "-z")
    try:
        one, other = [
            await snapshots.git.names(*words, stdin=f.get("config", b"")) for f in (old, new)
        ]
    except GitFailed:
        return {"file"}
    return {entry.partition("\n")[0] for entry in set(one) ^ set(other)} - {_AUTOMATIC_SETTING}


async def _changed_entries(
    snapshots: Snapshots, top: str, old: dict[str, bytes], new: dict[str, bytes]
) -> dict[str, tuple[Entry | None, Entry | None]]:
    """Even `git status` rewrites the index, so its bytes tell nothing."""
    one, other = [await _index_lines(snapshots, files) for files in (old, new)]

    def entries(lines: set[str]) -> dict[str, Entry]:
        parted = (line.partition("\t") for line in sorted(lines))
        return {top + path: Entry(*head.split()) for head, _, path in parted}

    def compare() -> dict[str, tuple[Entry | None, Entry | None]]:
        before, now = entries(set(one).difference(other)), entries(set(other).difference(one))
        return {path: (before.get(path), now.get(path)) for path in before | now}

    return await anyio.to_thread.run_sync(compare)


async def _index_lines(snapshots: Snapshots, files: dict[str, bytes]) -> list[str]:
    async with snapshots.draft() as draft:
        # A split index needs its other half in the git folder, so the draft acts as one.
        parts = {name: data for name, data in files.items() if name.startswith(("index", "shared"))}
        for name, data in (parts | {"HEAD": b"ref: refs/heads/none\n"}).items():
            await anyio.to_thread.run_sync((draft / name).write_bytes, data)
        git = snapshots.over(draft).within(GIT_DIR=draft, GIT_COMMON_DIR=snapshots.folder)
        return await git.names("ls-files", "-z", "-v", "--stage")


def _only_git_has_mode(old: Entry | None, new: Entry, file: Stamp | None) -> bool:
    """As after `git add --chmod=+x`."""
    is_new = new.mode == EXECUTABLE and not (old and old.mode == EXECUTABLE)
    return is_new and not (file and file[MODE] & stat.S_IXUSR)
