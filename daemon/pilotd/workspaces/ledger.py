"""Snapshots of a copy, in a repository of the daemon's own.

The copy's `.git` is the agent's to write, so git is never run with it. This repository lies outside
the sandbox and takes no configuration from anywhere, so no hook, filter or driver can run.
"""

import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread

from pilotd.storable import storable
from pilotd.workspaces.git import Git, GitFailed, nul_list
from pilotd_protocol import ChangedFile

_ATTEMPTS = 3
_BASE = "refs/base"
LINK = "120000"
EXECUTABLE = "100755"


@dataclass(frozen=True)
class Version:
    mode: str
    blob: str


@dataclass(frozen=True)
class Change:
    path: str
    old: Version | None
    new: Version | None


class Ledger:
    """`prefix` is the workspace's path in the tree: empty, or ending in a slash."""

    def __init__(self, git: Git, store: Path, tree: Path, prefix: str) -> None:
        self._store = store
        self._prefix = prefix
        isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self._bare = git.within(store.parent, GIT_DIR=store, GIT_CONFIG_COUNT="0", **isolated)
        self._git = self._bare.within(tree, GIT_WORK_TREE=tree)

    async def create(self, excludes: bytes = b"") -> None:
        await self._bare.run("init", "--quiet", "--bare", "--template=")
        (self._store / "info").mkdir()
        (self._store / "info/exclude").write_bytes(excludes)
        # Outranks any .gitattributes, so bytes go in and out as they are.
        attributes = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
        (self._store / "info/attributes").write_text(attributes)

    async def files_in(self, folder: Path) -> list[str]:
        """The files of any folder that its .gitignore files do not exclude."""
        git = self._git.within(folder, GIT_WORK_TREE=folder, GIT_INDEX_FILE=self._store / "none")
        names = await git.names("ls-files", "-z", "--others", "--exclude-standard")
        return await self._with_nested(folder, names)

    async def record(self, names: list[str]) -> str:
        """The first snapshot, of exactly these files."""
        await self._git.run("update-index", "--add", "-z", "--stdin", stdin=nul_list(names))
        base = await self._git.line("write-tree")
        await self._bare.run("update-ref", _BASE, base)
        return base

    async def checkpoint(self) -> tuple[str, str]:
        """The last checkpoint, and a new one."""
        # Only a git that died with the last daemon can have left this.
        (self._store / "index.lock").unlink(missing_ok=True)
        return await self._git.line("write-tree"), await self._snapshot(self._git)

    async def glimpse(self) -> str:
        """A snapshot that is not a checkpoint."""
        with tempfile.TemporaryDirectory(dir=self._store) as folder:
            index = shutil.copy2(self._store / "index", folder)
            return await self._snapshot(self._git.within(GIT_INDEX_FILE=index))

    async def changes(self, before: str, after: str) -> list[Change]:
        entries = await self._bare.names(*self._comparing(before, after), "-z")
        changes = []
        for head, path in zip(entries[::2], entries[1::2], strict=True):
            old_mode, new_mode, old, new, status = head.lstrip(":").split()
            changes.append(
                Change(
                    path,
                    None if status == "A" else Version(old_mode, old),
                    None if status == "D" else Version(new_mode, new),
                )
            )
        return changes

    async def summary(self, before: str, after: str) -> list[ChangedFile]:
        counts = await self._bare.names(*self._comparing(before, after), "-z", "--numstat")
        files = []
        for change, line in zip(await self.changes(before, after), counts, strict=True):
            added, removed = (None if n == "-" else int(n) for n in line.split("\t")[:2])
            status = "added" if not change.old else "deleted" if not change.new else "modified"
            path = storable(change.path)
            files.append(ChangedFile(path=path, status=status, additions=added, deletions=removed))
        return files

    async def write_patch(self, before: str, after: str, target: Path) -> None:
        await self._bare.run(*self._comparing(before, after), "--patch", f"--output={target}")

    async def contents(self, versions: Iterable[Version | None]) -> dict[str, bytes]:
        blobs = list({version.blob for version in versions if version})
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        output = io.BytesIO(await self._bare.run("cat-file", "--batch", stdin=asked))
        return {blob: output.read(int(output.readline().split()[2]) + 1)[:-1] for blob in blobs}

    async def merged(self, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """None if the two changes overlap."""
        with tempfile.TemporaryDirectory(dir=self._store) as folder:
            paths = [Path(folder, name) for name in "abc"]
            for path, content in zip(paths, (ours, base, theirs), strict=True):
                path.write_bytes(content)
            try:
                return await self._bare.run("merge-file", "--stdout", *paths)
            except GitFailed:
                return None

    def _comparing(self, before: str, after: str) -> list[str]:
        relative = [f"--relative={self._prefix}"] if self._prefix else []
        return ["diff-tree", "-r", "--no-renames", *relative, before, after]

    async def _snapshot(self, git: Git) -> str:
        for _ in range(_ATTEMPTS - 1):
            # Another step may be changing a file, or a test has left one that cannot be read.
            with suppress(GitFailed, OSError):
                return await self._try_snapshot(git)
            await anyio.to_thread.run_sync(open_to_owner, git.folder)
        try:
            return await self._try_snapshot(git)
        except OSError as error:
            raise GitFailed(
                f"Cannot read the copy: {error.strerror} ({error.filename!r})."
            ) from None

    async def _try_snapshot(self, git: Git) -> str:
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = await git.names(*listing, "--", self._prefix or ".")
        names += await self._with_nested(git.folder, [n for n in names if n.endswith("/")])
        present = await anyio.to_thread.run_sync(real_files, git.folder, names)
        if gone := [name for name in names if name not in present and not name.endswith("/")]:
            await git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_list(gone))
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await git.run(*update, stdin=nul_list(list(present)))
        # A step can ignore what an earlier one made. Only the user's own files stay regardless.
        if ignored := await git.names(
            "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"
        ):
            given = await self._bare.names("ls-tree", "-z", "-r", "--name-only", _BASE)
            made = sorted(set(ignored) - set(given))
            await git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_list(made))
        return await git.line("write-tree")

    async def _with_nested(self, folder: Path, names: list[str]) -> list[str]:
        """git lists a nested repository as one entry. Its files count like any others."""
        files = [name for name in names if not name.endswith("/")]
        for nested in (name for name in names if name.endswith("/")):
            files += [nested + name for name in await self.files_in(folder / nested)]
        return files


def open_to_owner(root: Path) -> None:
    """Tools leave files and folders that even their owner may not use."""
    for folder, inner, files in os.walk(root):
        for names, needed in ((inner, stat.S_IRWXU), (files, stat.S_IRUSR)):
            for path in (os.path.join(folder, name) for name in names):
                with suppress(OSError):
                    mode = os.lstat(path).st_mode
                    if mode & needed != needed and not stat.S_ISLNK(mode):
                        os.chmod(path, stat.S_IMODE(mode) | needed)


def real_files(root: Path, names: list[str]) -> dict[str, int]:
    """The size of each name that is a file or a link, and is not reached through a link."""
    found = {}
    real_folders: dict[str, bool] = {}
    for name in names:
        path = os.path.join(root, name)
        folder = os.path.dirname(path)
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder) == folder
        with suppress(FileNotFoundError, NotADirectoryError):
            info = os.lstat(path)
            if real_folders[folder] and (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)):
                found[name] = info.st_size
    return found
