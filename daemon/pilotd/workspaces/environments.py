"""The folders that hold installed packages."""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

from pilotd.workspaces.files import MODE, SIZE, Stamp, stamp_of

_MARKS = ("pyvenv.cfg", "conda-meta/history")
# The files in which an environment notes its own path, or the project's.
_HOLDS_PATHS = re.compile(
    r"(.+)/(bin/[^/]+|pyvenv\.cfg|lib/[^/]+/site-packages/(__editable__[^/]+|[^/]+\.(pth|egg-link)))"
)
_LARGEST_SCRIPT = 1 << 20


def is_environment(path: Path) -> bool:
    """Whether it is a virtual environment, or a link to one."""
    return any(os.path.lexists(f"{path}/{mark}") for mark in _MARKS)


def holds_packages(folder: Path) -> bool:
    return folder.name == "node_modules" or is_environment(folder)


def relocate(files: Mapping[str, Stamp], old: Path, new: Path) -> dict[str, Stamp]:
    """Point the environments among files that were copied from `old` at `new`. Blocks.

    Otherwise they would go on running the code in `old`. Returns the new stamps.
    """
    changed, before = {}, os.fsencode(old)
    for name, stamp in files.items():
        is_small_file = stat.S_ISREG(stamp[MODE]) and stamp[SIZE] <= _LARGEST_SCRIPT
        if (
            is_small_file
            and (found := _HOLDS_PATHS.fullmatch(name))
            and is_environment(new / found[1])
        ):
            content = (path := new / name).read_bytes()
            if before in content and b"\0" not in content:
                path.unlink()
                path.write_bytes(content.replace(before, os.fsencode(new)))
                path.chmod(stamp[MODE] & 0o777)
                changed[name] = stamp_of(path.lstat())
    return changed
