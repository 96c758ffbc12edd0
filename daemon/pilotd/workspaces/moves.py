"""Telling whether a file is one that was copied, in a new place. Everything here blocks."""

import ctypes
import os
import struct
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from pilotd.workspaces.files import CHANGED, INODE, MODIFIED, SIZE, Stamp

# From statx(2), which Python does not offer.
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_STATX = struct.Struct("=I76xqI164x")


def moved_files(
    tree: Path, copied: Mapping[str, Stamp], lost: Collection[str], found: Mapping[str, Stamp]
) -> dict[str, Stamp]:
    """Those of `found` that are one of the `lost` files. In doubt, a file is not."""
    by_inode = {copied[name][INODE]: name for name in lost if name in copied}
    by_looks: dict[tuple[str, int, int], list[str]] = defaultdict(list)
    for name, stamp in copied.items():
        by_looks[_looks(name, stamp)].append(name)

    def is_itself(name: str, stamp: Stamp) -> bool:
        if (old := by_inode.get(stamp[INODE])) is None:
            return False
        looks, old_looks = _looks(name, stamp), _looks(old, copied[old])
        if looks[1:] == old_looks[1:]:
            return True
        # It was edited too, unless a new file has been given the inode of a deleted one.
        born = _birth_time(tree / name) if looks[0] == old_looks[0] else None
        return born is not None and born <= copied[old][CHANGED]

    def is_a_copy(name: str, stamp: Stamp) -> bool:
        originals = by_looks.get(_looks(name, stamp))
        return bool(originals and all(original in lost for original in originals))

    return {n: stamp for n, stamp in found.items() if is_itself(n, stamp) or is_a_copy(n, stamp)}


def _looks(name: str, stamp: Stamp) -> tuple[str, int, int]:
    """What `cp -a` keeps."""
    return name.rpartition("/")[2], stamp[SIZE], stamp[MODIFIED]


def _birth_time(path: Path) -> int | None:
    """In nanoseconds. None if the disk or the C library cannot tell."""
    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    flags = _AT_SYMLINK_NOFOLLOW
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), flags, _STATX_BTIME, answer):
        return None
    known, seconds, nanoseconds = _STATX.unpack(answer.raw)
    return int(seconds * 10**9 + nanoseconds) if known & _STATX_BTIME else None
