"""Copying many files at once, with their modes and times, by reflink where the disk can."""

import errno
import marshal
import os
import sys
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.processes.launch import Launch
from pilotd.processes.launcher import Launcher
from pilotd.workspaces.files import (
    MODE,
    SIZE,
    Listing,
    Stamp,
    folders_of,
    hard_links,
    is_under,
    real_files,
    stamp_of,
)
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


def copyable(
    source: Listing, target: Path, files: Collection[str], folders: Collection[str]
) -> tuple[Listing, list[str]]:
    """What of `source` can be copied into a folder in use, and the files that cannot. Blocks."""
    missing, blocked = Listing(), []
    needed = folders_of(files).union(folders)
    # A link that a step left would lead the write out of the copy.
    in_the_way = real_files(target, {name[:-1] for name in needed | folders_of(needed)})
    missing.folders = {n: source.folders[n] for n in needed if not is_under(n, in_the_way)}
    for name in files:
        if is_under(name, in_the_way) or os.path.lexists(target / name):
            blocked.append(name)
        else:
            missing.files[name] = source.files[name]
    return missing, blocked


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
    Hard links stay one file, so that an edit under one name shows under the others.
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
            job = marshal.dumps((settings, folders, share))
            code, output, errors = await launcher.capture(launch, job, TIMEOUT)
        except RunFailed as error:
            raise OSError(errno.EIO, str(error)) from None
        if code:
            raise OSError(errno.EIO, errors.decode(errors="replace")[-300:])
        await anyio.to_thread.run_sync(keep, share, output)

    folders, groups, shares = await anyio.to_thread.run_sync(_prepare, source, listing, hashed)
    await together(partial(copy, share) for share in shares)
    await anyio.to_thread.run_sync(_link, target, groups, hashed, copied)
    return copied


def _link(
    target: Path, groups: list[list[str]], hashed: Container[str], copied: CopiedFiles
) -> None:
    for first, *others in (names for names in groups if names[0] in copied.stamps):
        for name in others:
            os.link(target / first, target / name)
            if name in hashed:
                copied.blob_ids[name] = copied.blob_ids[first]
        copied.stamps |= dict.fromkeys([first, *others], stamp_of(os.lstat(target / first)))


def _prepare(
    source: Path, listing: Listing, hashed: Container[str]
) -> tuple[list[tuple[str, int]], list[list[str]], list[_Share]]:
    """The folders, the groups of hard links, and each process's files. Neighbours stay together."""
    folders = sorted((name, stamp[MODE] & 0o777 | 0o700) for name, stamp in listing.folders.items())
    # Only the first of each group is copied, so it must be one that is hashed, if any is.
    groups = [sorted(g, key=lambda n: n not in hashed) for g in hard_links(source, listing.files)]
    linked = {name for names in groups for name in names[1:]}
    total = listing.size + len(listing.files) * _FILE_COST
    count = min(_MOST_PROCESSES, os.cpu_count() or 1, 1 + total // _COST_WORTH_A_PROCESS)
    shares: list[_Share] = [[] for _ in range(count)]
    done = 0
    for name, stamp in listing.files.items():
        if name not in linked:
            shares[done * count // total].append((name, name in hashed))
        done += stamp[SIZE] + _FILE_COST
    return folders, groups, list(filter(None, shares)) or [[] for _ in folders[:1]]
