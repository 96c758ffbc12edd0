"""Reading the files of a workspace on this machine, for clients."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pilotd.file_pieces import file_piece
from pilotd.processes.paths import LocalPaths
from pilotd.processes.view import View
from pilotd.safe_open import opened_beneath
from pilotd.storable import file_time, storable
from pilotd_protocol import ErrorKind, FileEntry, FilePiece, RpcError

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class WorkspaceFiles:
    """Every method blocks, so call them in a thread."""

    def __init__(self, view: View, private: Sequence[Path]) -> None:
        assert view.disk is not None
        self._paths = LocalPaths(view)
        self._root = Path(view.disk)
        self._private = [path for path in private if not self._root.is_relative_to(path)]
        # It shows the daemon's environment and open files.
        self._private.append(Path("/proc"))

    def entries(self, folder: str, after: str, limit: int) -> list[FileEntry]:
        found: list[FileEntry] = []
        with self._opened(folder) as (path, descriptor):
            for name in sorted(os.listdir(descriptor), key=storable):
                if storable(name) > after and len(found) < limit:
                    try:
                        info = os.lstat(name, dir_fd=descriptor)
                    except FileNotFoundError:
                        continue
                    found.append(_entry(path / name, info))
        return found

    def read(self, file: str, offset: int, length: int) -> FilePiece:
        with self._opened(file) as (path, descriptor):
            info = os.fstat(descriptor)
            if not stat.S_ISREG(info.st_mode):
                raise RpcError(ErrorKind.INVALID_PARAMS, f'path: "{file}" is not a file.')
            data = os.pread(descriptor, length, offset)
        return file_piece(str(path), info.st_size, offset, data)

    @contextmanager
    def _opened(self, given: str) -> Iterator[tuple[Path, int]]:
        try:
            path = Path(self._paths.locate(self._paths.view.as_seen(str(self._root / given))))
            if not path.is_relative_to(self._root) or any(map(path.is_relative_to, self._private)):
                raise RpcError(ErrorKind.FORBIDDEN, f'"{given[:500]}" is outside the workspace.')
            with opened_beneath(self._root, path.relative_to(self._root).parts) as descriptor:
                yield path, descriptor
        except FileNotFoundError:
            raise RpcError(ErrorKind.NOT_FOUND, f'"{given[:500]}" does not exist.') from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "It is not a path")
            raise RpcError(ErrorKind.INVALID_PARAMS, f'path: "{given[:500]}": {cause}.') from None


def _entry(path: Path, info: os.stat_result) -> FileEntry:
    return FileEntry(
        name=storable(path.name),
        path=storable(str(path)),
        kind=_KINDS.get(stat.S_IFMT(info.st_mode), "other"),
        size=info.st_size,
        modified_at=file_time(info.st_mtime),
    )
