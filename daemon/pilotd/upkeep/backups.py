"""A copy of the state folder, made while the daemon works. It holds no token and no key."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.logs import log
from pilotd.removing import remove_tree
from pilotd.state_folder import StateFolder
from pilotd.storable import storable
from pilotd.store.database import copy_database
from pilotd.store.journal import Journal, new_id
from pilotd_protocol import Backup, ErrorKind, RpcError
from pilotd_protocol.decoding import BadInput

KEPT = ("skills", "copies", "work", "runs")


class Backups:
    def __init__(self, folder: StateFolder, journal: Journal) -> None:
        self._folder = folder
        self._journal = journal
        self._copying = anyio.Lock()

    async def make(self, path: str) -> Backup:
        if "\0" in path or not (
            os.path.isabs(path) and os.path.isdir(os.path.dirname(path.rstrip("/")))
        ):
            raise BadInput("path: it must be absolute, and in a folder that exists.")
        target = Path(path).resolve()
        if target.is_relative_to(self._folder.path):
            raise BadInput("path: it must be outside the state folder.")
        async with self._copying:
            if os.path.lexists(path):
                raise RpcError(ErrorKind.CONFLICT, f"{path} exists already.")
            await self._journal.committed()
            began = anyio.current_time()
            try:
                backup = await anyio.to_thread.run_sync(self._copy, target, abandon_on_cancel=True)
            except OSError as error:
                cause = storable(f"{error.strerror} {error.filename or ''}".strip())
                raise RpcError(ErrorKind.INVALID_STATE, f"The backup failed: {cause}.") from None
        seconds = round(anyio.current_time() - began, 3)
        log.info("backup.made", path=backup.path, bytes=backup.bytes, seconds=seconds)
        return backup

    def _copy(self, target: Path) -> Backup:
        """It gets its name only when it is whole."""
        draft, source = target.with_name(f".{target.name[:100]}.{new_id('draft')}"), self._folder
        draft.mkdir(mode=0o700)
        try:
            # The database goes first, so that every file that it names is there to be copied.
            seq = copy_database(source.database, draft / source.database.name)
            (draft / source.database.name).chmod(0o600)
            unread = [p for name in KEPT for p in copy_tree(source.path / name, draft / name)]
            size = sum(path.lstat().st_size for path in _all_in(draft))
            flush(draft)
            draft.rename(target)
        except BaseException:
            remove_tree(draft)
            raise
        return Backup(
            path=storable(str(target)),
            bytes=size,
            seq=seq,
            unreadable=[storable(str(path)) for path in unread[:100]],
        )


def copy_tree(source: Path, target: Path) -> Iterator[Path]:
    """Yields what cannot be read. Links stay links, and pipes and sockets are left out."""
    waiting = [(source, target)]
    while waiting:
        source, target = waiting.pop()
        # Files come and go meanwhile.
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            try:
                mode = source.lstat().st_mode
                if stat.S_ISDIR(mode):
                    target.mkdir()
                    waiting += ((source / name, target / name) for name in os.listdir(source))
                elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                    shutil.copy2(source, target, follow_symlinks=False)
            except PermissionError:
                yield source


def flush(folder: Path) -> None:
    for path in (path for path in _all_in(folder) if not path.is_symlink()):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _all_in(folder: Path) -> list[Path]:
    """Unlike `rglob`, at any depth."""
    found = [folder]
    for path in found:
        found += path.iterdir() if path.is_dir() and not path.is_symlink() else ()
    return found
