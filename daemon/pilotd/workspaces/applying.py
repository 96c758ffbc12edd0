"""Bringing a copy's changes into the user's folder.

All is checked and staged first. Then each file is swapped in whole, and only over content that the
ledger holds or that the new file includes. So stopping half way loses nothing, and can be repeated.
"""

import errno
import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread

from pilotd.storable import storable
from pilotd.workspaces.ledger import EXECUTABLE, LINK, Change, Ledger
from pilotd_protocol import ErrorKind, RpcError

_SHOWN = 20


@dataclass(frozen=True)
class _File:
    mode: str
    content: bytes


@dataclass(frozen=True)
class _Swap:
    path: Path
    # None deletes it.
    staged: Path | None
    seen: tuple[int, ...] | None


def remove_staging(folder: Path, name: str) -> Path:
    """It lies beside the files, since a rename is atomic only within one file system."""
    staging = folder / f".pilotd-{name}"
    shutil.rmtree(staging, ignore_errors=True)
    return staging


async def apply_to_folder(
    ledger: Ledger, changes: list[Change], copy: Path, folder: Path, name: str
) -> None:
    staging = remove_staging(folder, name)
    deleted = {folder / change.path for change in changes if change.new is None}
    contents = await ledger.contents(v for change in changes for v in (change.old, change.new))
    state = "Nothing was changed"
    try:
        staging.mkdir()
        swaps, overlaps = [], []
        for number, change in enumerate(changes):
            old, new = (
                _File(v.mode, contents[v.blob]) if v else None for v in (change.old, change.new)
            )
            path, staged = folder / change.path, staging / str(number)
            seen = _stamp(path)
            try:
                current = _current(path, folder, deleted, replacing=new is not None)
                wanted = await _merge(ledger, current, old, new)
            except _Overlap:
                overlaps.append(change.path)
                continue
            if wanted == current:
                continue
            _check_writable(path)
            if wanted is not None:
                like = path if current else copy / change.path
                await anyio.to_thread.run_sync(_stage, wanted, staged, like)
            swaps.append(_Swap(path, staged if wanted else None, seen))
        overlaps += [str(s.path.relative_to(folder)) for s in swaps if _stamp(s.path) != s.seen]
        if overlaps:
            raise _conflict(overlaps)
        state = "Some files may be done, and nothing of yours was lost"
        await anyio.to_thread.run_sync(_swap_in, swaps, folder)
    except OSError as error:
        raise RpcError(
            ErrorKind.INVALID_STATE,
            f"Cannot apply: {error.strerror} ({storable(str(error.filename2 or error.filename))}). "
            f"{state}. Mend the cause and apply again.",
        ) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


class _Overlap(Exception):
    pass


async def _merge(
    ledger: Ledger, current: _File | None, old: _File | None, new: _File | None
) -> _File | None:
    """What the user's file should become."""
    if current in (old, new):
        return new
    if not (current and old and new) or LINK in (current.mode, old.mode, new.mode):
        raise _Overlap
    merged = await ledger.merged(current.content, old.content, new.content)
    if merged is None:
        raise _Overlap
    return _File(current.mode if new.mode == old.mode else new.mode, merged)


def _check_writable(path: Path) -> None:
    holder = next(parent for parent in path.parents if parent.is_dir())
    if not os.access(holder, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(holder))


def _current(path: Path, folder: Path, deleted: set[Path], *, replacing: bool) -> _File | None:
    for parent in reversed(path.relative_to(folder).parents[:-1]):
        # A link in the way would lead the write out of the folder.
        if (folder / parent).is_symlink() or (folder / parent).is_file():
            if folder / parent in deleted or not replacing:
                return None
            raise _Overlap
    if path.is_symlink():
        return _File(LINK, os.fsencode(os.readlink(path)))
    if path.is_file():
        return _File(
            EXECUTABLE if path.stat().st_mode & stat.S_IXUSR else "100644", path.read_bytes()
        )
    kept = (p for p in path.rglob("*") if (p.is_symlink() or not p.is_dir()) and p not in deleted)
    if path.exists() and replacing and (not path.is_dir() or any(kept)):
        raise _Overlap
    return None


def _stage(file: _File, staged: Path, like: Path) -> None:
    if file.mode == LINK:
        staged.symlink_to(os.fsdecode(file.content))
        return
    with staged.open("wb") as output:
        output.write(file.content)
        output.flush()
        os.fsync(output.fileno())
    mode = (like if like.is_file() and not like.is_symlink() else staged).stat().st_mode & 0o777
    executable = file.mode == EXECUTABLE
    if executable != bool(mode & stat.S_IXUSR):
        mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
    staged.chmod(mode)


def _swap_in(swaps: list[_Swap], folder: Path) -> None:
    for swap in sorted(swaps, key=lambda swap: swap.staged is not None):
        if swap.staged is None:
            swap.path.unlink()
            with suppress(OSError):
                for parent in swap.path.relative_to(folder).parents[:-1]:
                    (folder / parent).rmdir()
            continue
        swap.path.parent.mkdir(parents=True, exist_ok=True)
        if swap.path.is_dir() and not swap.path.is_symlink():
            for empty, *_ in os.walk(swap.path, topdown=False):
                os.rmdir(empty)
        swap.staged.replace(swap.path)


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        info = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns


def _conflict(paths: list[str]) -> RpcError:
    names = [storable(path) for path in paths]
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return RpcError(
        ErrorKind.CONFLICT,
        f"Your changes overlap the plan's in {', '.join(names[:_SHOWN])}{more}. Nothing was "
        "changed. Set yours aside and apply again, or apply as a branch.",
        paths=names[:1000],
    )
