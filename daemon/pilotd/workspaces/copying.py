"""Copying many files at once, with their modes and times, by reflink where the disk can."""

import errno
import marshal
import os
import sys
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.processes.launch import Launch
from pilotd.processes.launcher import Launcher
from pilotd.workspaces.files import MODE, SIZE, Listing, Stamp
from pilotd.workspaces.git import TIMEOUT
from pilotd.workspaces.together import together

_PROGRAM = str(Path(__file__).with_name("copy_program.py"))
_MOST_PROCESSES = 4
# Creating a file costs about as much as copying this many bytes.
_FILE_COST = 32 * 1024
_COST_WORTH_A_PROCESS = 1000 * _FILE_COST

_Share = list[tuple[str, bool]]


@dataclass
class CopiedFiles:
    stamps: dict[str, Stamp] = field(default_factory=dict)
    blob_ids: dict[str, bytes] = field(default_factory=dict)


async def copy_files(
    launcher: Launcher,
    source: Path,
    target: Path,
    listing: Listing,
    *,
    hashed: Container[str] = (),
    algorithm: str = "sha1",
    relinks: bool = False,
) -> CopiedFiles:
    """Of the files that cannot be read, only a `hashed` one is an error.

    With `relinks`, any other link that leads into `source` is pointed into `target`.
    """
    settings, copied = (str(source), str(target), algorithm, relinks), CopiedFiles()

    def keep(share: _Share, output: bytes) -> None:
        for (name, needed), result in zip(share, marshal.loads(output), strict=True):
            if isinstance(result, tuple):
                copied.stamps[name] = result[0]
                if needed:
                    copied.blob_ids[name] = result[1]
            elif result != errno.ENOENT and (needed or result != errno.EACCES):
                raise OSError(result, os.strerror(result), str(source / name))

    async def copy(share: _Share) -> None:
        argv = [sys.executable, "-IS", _PROGRAM]
        launch = Launch(run_id="copy", role="copy", label="Copying", hint="", argv=argv, folder="/")
        try:
            job = marshal.dumps((settings, share))
            code, output, errors = await launcher.capture(launch, job, TIMEOUT)
        except RunFailed as error:
            raise OSError(errno.EIO, str(error)) from None
        if code:
            raise OSError(errno.EIO, errors.decode(errors="replace")[-300:])
        await anyio.to_thread.run_sync(keep, share, output)

    shares = await anyio.to_thread.run_sync(_prepare, target, listing, hashed)
    await together(partial(copy, share) for share in shares)
    return copied


def _prepare(target: Path, listing: Listing, hashed: Container[str]) -> list[_Share]:
    """Makes the folders, and divides the files. Neighbours stay together."""
    for name, stamp in sorted(listing.folders.items()):
        with suppress(FileExistsError):
            os.mkdir(path := f"{target}/{name}")
            os.chmod(path, stamp[MODE] & 0o777 | 0o700)
    total = listing.size + len(listing.files) * _FILE_COST
    count = min(_MOST_PROCESSES, os.cpu_count() or 1, 1 + total // _COST_WORTH_A_PROCESS)
    shares: list[_Share] = [[] for _ in range(count)]
    done = 0
    for name, stamp in listing.files.items():
        shares[done * count // total].append((name, name in hashed))
        done += stamp[SIZE] + _FILE_COST
    return [share for share in shares if share]
