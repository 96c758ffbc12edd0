"""A program that copies files. In the daemon's own threads, the GIL would hold it to one core.

It reads a marshalled job, and writes for each name an errno, or the copy's stamp and blob id.
"""

import errno
import fcntl
import gc
import marshal
import os
import stat
import sys

_FICLONE = 0x40049409
_PIECE = 1 << 17

Copied = tuple[tuple[int, int, int, int, int], bytes]


class Copier:
    def __init__(self, source: str, target: str, algorithm: str, relinks: bool) -> None:
        self._roots = os.fsencode(f"{source}/"), os.fsencode(f"{target}/")
        self._source = os.open(source, os.O_DIRECTORY)
        self._target = os.open(target, os.O_DIRECTORY)
        self._algorithm = algorithm
        self._relinks = relinks
        self._clones = True

    def make_folder(self, name: str, mode: int) -> None:
        # Another process may have been quicker.
        try:  # noqa: SIM105, since contextlib is slow to load
            os.mkdir(name, mode, dir_fd=self._target)
        except FileExistsError:
            pass

    def copy(self, name: str, hashed: bool) -> Copied:
        try:
            source = os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._source)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            return self._link(name, hashed)
        try:
            info = os.fstat(source)
            if not stat.S_ISREG(info.st_mode):
                raise FileNotFoundError(errno.ENOENT, name)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            target = os.open(name, flags, info.st_mode & 0o777, dir_fd=self._target)
            try:
                content = self._fill(target, source, info.st_size, hashed)
                os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))
                info = os.fstat(target)
                return _stamp(info), self._blob_id(target, info.st_size, content) if hashed else b""
            finally:
                os.close(target)
        finally:
            os.close(source)

    def _fill(self, target: int, source: int, size: int, hashed: bool) -> bytes:
        """Returns as much of the content as it had to read."""
        if self._clones:
            try:
                fcntl.ioctl(target, _FICLONE, source)
                return b""
            except OSError:
                self._clones = False
        start = os.read(source, min(size, _PIECE)) if hashed else b""
        if start and os.write(target, start) < len(start):
            raise OSError(errno.ENOSPC, "")
        size -= len(start)
        while size > 0 and (sent := os.sendfile(target, source, None, size)):
            size -= sent
        return start

    def _blob_id(self, descriptor: int, size: int, start: bytes) -> bytes:
        # Loading it takes as long as copying a hundred files, and a fork has no use for it.
        import hashlib

        digest = getattr(hashlib, self._algorithm)(b"blob %d\0%s" % (size, start))
        for offset in range(len(start), size, _PIECE):
            digest.update(os.pread(descriptor, min(_PIECE, size - offset), offset))
        return bytes(digest.digest())

    def _link(self, name: str, hashed: bool) -> Copied:
        info = os.lstat(name, dir_fd=self._source)
        to = os.fsencode(os.readlink(name, dir_fd=self._source))
        if self._relinks and not hashed and (to + b"/").startswith(self._roots[0]):
            to = self._roots[1] + to[len(self._roots[0]) :]
        os.symlink(to, name, dir_fd=self._target)
        times = info.st_atime_ns, info.st_mtime_ns
        os.utime(name, ns=times, dir_fd=self._target, follow_symlinks=False)
        digest = self._blob_id(-1, len(to), to) if hashed else b""
        return _stamp(os.lstat(name, dir_fd=self._target)), digest


def _stamp(info: os.stat_result) -> tuple[int, int, int, int, int]:
    return info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino, info.st_ctime_ns


def main() -> None:
    settings, folders, files = marshal.loads(sys.stdin.buffer.read())
    os.umask(0)
    gc.disable()
    copier = Copier(*settings)
    for name, mode in folders:
        try:
            copier.make_folder(name, mode)
        except OSError as error:
            sys.exit(f"{error.strerror} ({name})")
    results: list[Copied | int | None] = []
    for name, hashed in files:
        try:
            results.append(copier.copy(name, hashed))
        except OSError as error:
            results.append(error.errno)
    sys.stdout.buffer.write(marshal.dumps(results))


if __name__ == "__main__":
    main()
