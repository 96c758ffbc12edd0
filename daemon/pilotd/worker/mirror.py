"""One end of a workspace that two machines keep alike, through commits that hold its files.

A commit has no parent and no time, so the same files always give the same one, and a node that
has seen them needs nothing sent. Everything here blocks.
"""

import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from pilotd.safe_open import opened_beneath
from pilotd.worker.repository import Repository, new_ref
from pilotd.worker.selection import BORROWING, Selection, stamp

_FILE, _EXECUTABLE, _LINK, _NONE = "100644", "100755", "120000", "000000"
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
# Every part of a path gets this before it, since git refuses `.git` in a tree. So a folder, which
# may be empty, can stand as a file that has only this for a name.
_ESCAPE = "_"
# A file that changed this lately could change again and keep its times.
_RECENT_NS = 20_000_000
_PIECE_BYTES = 1 << 18
_ATTEMPTS = 5


class Mirror:
    """`scratch` is a folder on the workspace's disk that no sandboxed run can write."""

    def __init__(self, store: Repository, selection: Selection, scratch: Path) -> None:
        self.store = store
        # What the workspace held when it was last read or written.
        self.commit: str | None = None
        self.selection = selection
        self._scratch = scratch
        self._ref = new_ref()
        # The names in `commit`, each with the stamp of a file that is known to match.
        self._entries: dict[str, int | None] = {}

    def move_to(self, selection: Selection, scratch: Path) -> None:
        """Go on with another folder, which is likely to have much the same files."""
        self.selection, self._scratch = selection, scratch
        self._entries = dict.fromkeys(self._entries)

    def take(self, also: Collection[str] = ()) -> str:
        """Commit the files as they are."""
        for _ in range(_ATTEMPTS):
            with suppress(_ChangedMeanwhile), tempfile.TemporaryDirectory() as scratch:
                return self._take(also, Path(scratch))
        raise OSError("its files keep changing while they are read")

    def check_out(self, commit: str) -> list[str]:
        """Write what differs from the last commit, and return those names. No link is followed."""
        entries = self.store.names("diff-tree", "-r", "-z", self.commit or _EMPTY_TREE, commit)
        changes = {
            _unescaped(path): " ".join(head.split()[1:4:2])
            for head, path in zip(entries[::2], entries[1::2], strict=True)
        }
        gone = {name for name, version in changes.items() if version.startswith(_NONE)}
        for name in sorted(gone):
            with suppress(FileNotFoundError, NotADirectoryError), self._place(name) as place:
                _remove(*place)
        written = sorted(changes.keys() - gone)
        with self.store.reading(changes[name].split()[1] for name in written) as blobs:
            for name in written:
                self._write(name, changes[name].split()[0], blobs)
        self.store.run("update-ref", self._ref, commit)
        self._entries |= dict.fromkeys(changes)
        for name in gone:
            del self._entries[name]
        self.commit = commit
        return [*changes]

    def _take(self, also: Collection[str], scratch: Path) -> str:
        settled = time.time_ns() - _RECENT_NS
        found = self.selection.scan(self._entries, also, scratch)
        doubtful = [name for name, info in found.items() if self._entries.get(name) != stamp(info)]
        gone = self._entries.keys() - found.keys()
        if doubtful or gone or self.commit is None:
            with self.store.importing() as git:
                assert git.stdin and git.stdout
                git.stdin.write(self._commit_head())
                git.stdin.writelines(b"D %s\n" % _quoted(name) for name in gone)
                for name in doubtful:
                    self._add(name, found[name], git.stdin)
                commit = git.communicate(b"\nget-mark :1\ndone\n")[0].decode().strip()
            self.commit = commit
        self._entries = {
            name: stamp(info) if info.st_ctime_ns < settled else None
            for name, info in found.items()
        }
        return self.commit

    def _commit_head(self) -> bytes:
        head = f"commit {self._ref}\nmark :1\ncommitter pilotd <> 0 +0000\ndata 0\n"
        if self.commit is not None:
            tree = self.store.run("rev-parse", f"{self.commit}^{{tree}}").decode().strip()
            head += f'M 040000 {tree} ""\n'
        return head.encode()

    def _add(self, name: str, info: os.stat_result, git: IO[bytes]) -> None:
        """git stores nothing for a file that turns out to be unchanged."""
        is_folder, is_link = name.endswith("/"), stat.S_ISLNK(info.st_mode)
        runs = info.st_mode & stat.S_IXUSR and not is_folder
        mode = _LINK if is_link else _EXECUTABLE if runs else _FILE
        size = 0 if is_folder else info.st_size
        git.write(b"M %s inline %s\ndata %d\n" % (mode.encode(), _quoted(name), size))
        git.writelines(() if is_folder else self._content(name, size, is_link))

    def _content(self, name: str, size: int, is_link: bool) -> Iterator[bytes]:
        try:
            with self._place(name) as (folder, last):
                if is_link:
                    target = os.fsencode(os.readlink(last, dir_fd=folder))
                    yield target[:size]
                    size -= len(target)
                else:
                    flags = os.O_NOFOLLOW | os.O_NONBLOCK
                    with open(os.open(last, flags, dir_fd=folder), "rb", buffering=0) as file:
                        while piece := file.read(min(size, _PIECE_BYTES)):
                            size -= len(piece)
                            yield piece
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise _ChangedMeanwhile from None
        if size:
            raise _ChangedMeanwhile

    def _write(self, name: str, mode: str, answers: IO[bytes]) -> None:
        if (head := answers.readline().split())[1:2] != [b"blob"]:
            raise OSError(f"the pack lacks {name}")
        with self._place(name) as (folder, last):
            try:
                old = os.lstat(last, dir_fd=folder).st_mode
            except FileNotFoundError:
                old = 0
            if old and stat.S_ISDIR(old) != name.endswith("/"):
                _remove(folder, last)
            if name.endswith("/"):
                with suppress(FileExistsError):
                    os.mkdir(last, dir_fd=folder)
                if answers.read(1) != b"\n" or int(head[2]):
                    raise OSError(f"a commit gives the folder {name} a content")
                return
            # It is put in place whole, so that neither a crash nor a reader meets half of it.
            draft = f"{self._scratch}/arriving"
            with suppress(FileNotFoundError):
                os.unlink(draft)
            _write_draft(draft, mode, answers, int(head[2]), old)
            answers.read(1)
            os.replace(draft, last, dst_dir_fd=folder)

    @contextmanager
    def _place(self, name: str) -> Iterator[tuple[int, str]]:
        """A name's folder, open, and its last part."""
        *folders, last = name.removesuffix("/").split("/")
        with opened_beneath(self.selection.top, folders) as folder:
            yield folder, last


class _ChangedMeanwhile(Exception):
    pass


def _write_draft(path: str, mode: str, source: IO[bytes], size: int, old_mode: int) -> None:
    if mode == _LINK:
        return os.symlink(source.read(size), os.fsencode(path))
    bits = 0o777 if mode == _EXECUTABLE else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, bits), "wb") as file:
        while piece := source.read(min(size, _PIECE_BYTES)):
            size -= file.write(piece)
        # A commit knows only the executable bit, so the others stay.
        if stat.S_ISREG(old_mode):
            kept = stat.S_IMODE(old_mode) & 0o666
            os.fchmod(file.fileno(), kept | (kept & 0o444) >> 2 if mode == _EXECUTABLE else kept)


def _remove(folder: int, name: str) -> None:
    if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
        shutil.rmtree(name, dir_fd=folder)
    else:
        os.unlink(name, dir_fd=folder)


def _quoted(name: str) -> bytes:
    path = os.fsencode("/".join(_ESCAPE + part for part in name.split("/")))
    return b'"%s"' % re.sub(rb'["\\\n]', lambda found: b"\\%03o" % found[0][0], path)


def _unescaped(path: str) -> str:
    """The other machine may have put any name in a tree."""
    name = "/".join(part[len(_ESCAPE) :] for part in path.split("/"))
    if {"", ".", ".."} & {*name.removesuffix("/").split("/")} or (
        ".git/" in name and name.endswith(BORROWING)
    ):
        raise OSError(f"a commit holds the name {name[:200]!r}")
    return name
