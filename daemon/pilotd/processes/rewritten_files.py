"""Lets a sandboxed process save one JSON file in a folder that it cannot otherwise write.

A program saves such a file through a temporary one beside it. Claude writes in place if it has no
permission for that, but gives up on a read-only mount. So the folder is rebuilt in memory, with
the same entries and without write permission.
"""

import os
from contextlib import suppress
from pathlib import Path

from pilotd.processes.needed_paths import Mount

# Each costs a mount, and bubblewrap takes 9,000 arguments at most.
_MAX_ENTRIES = 1500


def create_if_missing(path: str) -> None:
    """Only a file that exists can be mounted. A path that ends in `/` is a folder."""
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    with (
        suppress(OSError),
        open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as f,
    ):
        f.write("{}\n" if path.endswith(".json") else "")


def entry_mounts(folder: Path) -> list[Mount]:
    """Empty if the folder cannot be rebuilt."""
    try:
        entries = list(folder.iterdir())
        return [
            (
                at,
                ["--symlink", os.readlink(at), at]
                if at.is_symlink()
                else ["--ro-bind-try", at, at],
            )
            for at in (entries if len(entries) <= _MAX_ENTRIES else ())
        ]
    except OSError:
        return []
