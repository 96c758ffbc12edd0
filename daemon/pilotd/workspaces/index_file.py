"""git's index, in the format of gitformat-index(5).

git reads a file again unless the index has its inode and change time, and no git command takes
those from a caller. Writing them here spares a new copy two readings of every file.
"""

import hashlib
import os
import stat
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from pilotd.workspaces.files import INODE, Stamp

_HEADER = struct.Struct(">4sII")
# An entry starts with its change time and modification time, each in two parts, device and inode.
_IDENTITY = struct.Struct(">6I")
# Its mode, owner, group and size follow.
_MODE, _OWNER, _SIZE, _STAT_BYTES = 24, 28, 36, 40
_KNOWN = struct.Struct(">I4xI8xI12xI")
_WORD = 0xFFFFFFFF
_SECOND = 10**9
_LONGEST_NAME, _EXTENDED = 0xFFF, 0x4000


def write_index(
    path: Path, blob_ids: Mapping[str, bytes], stamps: Mapping[str, Stamp], algorithm: str
) -> None:
    info, entries = path.parent.stat(), [_HEADER.pack(b"DIRC", 2, len(blob_ids))]
    rest = struct.Struct(f">4I{hashlib.new(algorithm).digest_size}sH").pack
    names = dict(zip(os.fsencode("\0".join(blob_ids)).split(b"\0"), blob_ids, strict=False))
    for encoded in sorted(names):
        mode, size, *_ = stamp = stamps[name := names[encoded]]
        mode = stat.S_IFLNK if stat.S_ISLNK(mode) else 0o100755 if mode & 0o100 else 0o100644
        length = min(len(encoded), _LONGEST_NAME)
        entry = _identity(stamp, info.st_dev)
        entry += (
            rest(mode, info.st_uid, info.st_gid, size & _WORD, blob_ids[name], length) + encoded
        )
        entries.append(entry + bytes(8 - len(entry) % 8))
    _write(path, b"".join(entries), algorithm)


class KnownFiles:
    """An index of `folder`, read once to be written for any number of copies. It blocks."""

    def __init__(
        self, path: Path, folder: str, originals: Mapping[str, Stamp], algorithm: str
    ) -> None:
        id_size, info = hashlib.new(algorithm).digest_size, path.stat()
        self.names: list[str] = []
        self._algorithm = algorithm
        self._times = info.st_atime_ns, info.st_mtime_ns
        self._data = bytearray(path.read_bytes()[:-id_size])
        self._known: list[tuple[int, str, tuple[int, ...]]] = []
        for start, encoded in _entries(self._data, id_size):
            self.names.append(name := folder + encoded.decode(errors="surrogateescape"))
            if original := originals.get(name):
                _, size, modified, inode, changed = original
                known = changed // _SECOND, modified // _SECOND, inode & _WORD, size & _WORD
                if _KNOWN.unpack_from(self._data, start) == known:
                    self._known.append((start, name, original[:INODE]))

    def write(self, path: Path, copies: Mapping[str, Stamp]) -> None:
        """The new index knows each copied file whose original the old one knew."""
        data, info = self._data.copy(), path.parent.stat()
        device, owner = info.st_dev, struct.pack(">2I", info.st_uid, info.st_gid)
        for start, name, original in self._known:
            if (copy := copies.get(name)) and copy[:INODE] == original:
                data[start : start + _MODE] = _identity(copy, device)
                data[start + _OWNER : start + _SIZE] = owner
        _write(path, data, self._algorithm)
        # git doubts every entry that is as new as the index.
        os.utime(path, ns=self._times)


def staged(path: Path, id_size: int) -> list[tuple[bytes, bytearray, bytearray]] | None:
    """The name, mode and blob of each entry. None if it is no index."""
    try:
        data = bytearray(path.read_bytes())
        return [
            (
                name,
                data[at + _MODE : at + _OWNER],
                data[at + _STAT_BYTES : at + _STAT_BYTES + id_size],
            )
            for at, name in _entries(data, id_size)
        ]
    except (OSError, struct.error, ValueError, IndexError):
        return None


def _identity(stamp: Stamp, device: int) -> bytes:
    _, _, modified, inode, changed = stamp
    return _IDENTITY.pack(
        changed // _SECOND & _WORD,
        changed % _SECOND,
        modified // _SECOND & _WORD,
        modified % _SECOND,
        device & _WORD,
        inode & _WORD,
    )


def _write(path: Path, data: bytes | bytearray, algorithm: str) -> None:
    # A new file, since ext4 writes one out at once if it was cut short and written again.
    path.unlink(missing_ok=True)
    path.write_bytes(data + hashlib.new(algorithm, data).digest())


def _entries(data: bytearray, id_size: int) -> Iterator[tuple[int, bytes]]:
    """Where each starts, and its name. An unknown version has none, and git reads the files."""
    _, version, count = _HEADER.unpack_from(data)
    start, name = _HEADER.size, b""
    for _ in range(count if version in (2, 3, 4) else 0):
        at = start + _STAT_BYTES + id_size + 2
        at += 2 if data[at - 2] << 8 & _EXTENDED else 0
        shared = 0
        if version == 4:
            # The number of bytes to drop from the name before, seven bits at a time.
            dropped = data[at] & 127
            while data[at] & 128:
                at += 1
                dropped = (dropped + 1) << 7 | data[at] & 127
            at, shared = at + 1, len(name) - dropped
        end = data.index(0, at)
        yield start, (name := name[:shared] + data[at:end])
        start = end + 1 if version == 4 else start + ((end - start + 8) & ~7)
