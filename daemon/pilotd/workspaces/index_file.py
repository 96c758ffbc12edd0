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

from pilotd.workspaces.files import Stamp, same_file

_HEADER = struct.Struct(">4sII")
# Change time, modification time (each in two parts), device, inode, mode, owner, group and size.
_STAT = struct.Struct(">10I")
_WORD = 0xFFFFFFFF
_SECOND = 10**9
_LONGEST_NAME, _EXTENDED = 0xFFF, 0x4000


def write_index(
    path: Path, blob_ids: Mapping[str, bytes], stamps: Mapping[str, Stamp], algorithm: str
) -> None:
    data, owner = bytearray(_HEADER.pack(b"DIRC", 2, len(blob_ids))), path.parent.stat()
    for encoded, name in sorted((os.fsencode(name), name) for name in blob_ids):
        mode = stamps[name][0]
        mode = stat.S_IFLNK if stat.S_ISLNK(mode) else 0o100755 if mode & 0o100 else 0o100644
        length = min(len(encoded), _LONGEST_NAME).to_bytes(2)
        entry = _packed(stamps[name], mode, owner) + blob_ids[name] + length + encoded
        data += entry + bytes(8 - len(entry) % 8)
    path.write_bytes(data + hashlib.new(algorithm, data).digest())


def restamp_index(
    path: Path,
    folder: str,
    originals: Mapping[str, Stamp],
    copies: Mapping[str, Stamp],
    algorithm: str,
) -> None:
    """Make the copied index of `folder` know each copied file whose original it knew."""
    id_size, info = hashlib.new(algorithm).digest_size, path.stat()
    data = bytearray(path.read_bytes()[:-id_size])
    for start, encoded in _entries(data, id_size):
        original = originals.get(name := folder + os.fsdecode(encoded))
        if original and same_file(original, copies.get(name)):
            changed, _, modified, _, _, inode, mode, _, _, size = _STAT.unpack_from(data, start)
            known = original[4] // _SECOND, original[2] // _SECOND, original[3] & _WORD
            if (changed, modified, inode) == known and size == original[1] & _WORD:
                data[start : start + _STAT.size] = _packed(copies[name], mode, info)
    path.write_bytes(data + hashlib.new(algorithm, data).digest())
    # git doubts every entry that is as new as the index.
    os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))


def _packed(stamp: Stamp, mode: int, owner: os.stat_result) -> bytes:
    _, size, modified, inode, changed = stamp
    return _STAT.pack(
        changed // _SECOND & _WORD,
        changed % _SECOND,
        modified // _SECOND & _WORD,
        modified % _SECOND,
        owner.st_dev & _WORD,
        inode & _WORD,
        mode,
        owner.st_uid,
        owner.st_gid,
        size & _WORD,
    )


def _entries(data: bytearray, id_size: int) -> Iterator[tuple[int, bytes]]:
    """Where each starts, and its name. An unknown version has none, and git reads the files."""
    _, version, count = _HEADER.unpack_from(data)
    start, name = _HEADER.size, b""
    for _ in range(count if version in (2, 3, 4) else 0):
        at = start + _STAT.size + id_size + 2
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
