"""Bringing the changes between two snapshots into a folder.

All is checked and staged first. Then each file is swapped in whole, and only over content that a
snapshot holds. So stopping half way loses nothing, and can be repeated.
"""

import errno
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread

from pilotd.removing import remove_tree
from pilotd.storable import storable
from pilotd.workspaces.files import Listing, folders_of, parents, real_files, remove_empty, scan
from pilotd.workspaces.merging import merge
from pilotd.workspaces.snapshots import EXECUTABLE, LINK, Change, Snapshots
from pilotd_protocol import ErrorKind, RpcError


class Overlap(Exception):
    """Nothing was changed. `files` says of each how the two sides differ."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files


@dataclass(frozen=True)
class Side:
    root: Path
    # What an overlap calls it.
    label: str


@dataclass(frozen=True)
class _Swap:
    name: str
    # None deletes it.
    staged: Path | None
    # The file is another user's, and only root can give a new one to that user.
    in_place: bool = False


async def apply_to_folder(
    snapshots: Snapshots, base: str, result: str, source: Side, target: Side, staging: Path
) -> None:
    """`result` is a snapshot of `source`. `staging` must be on the file system of `target`."""
    run, root = anyio.to_thread.run_sync, target.root
    changes = await snapshots.changes(base, result)
    names = [change.path for change in changes]
    state = "Nothing was changed"
    try:
        await run(remove_tree, staging)
        seen = await run(real_files, root, names)
        overlaps = await run(_obstacles, root, changes, target.label)
        ours, olds = base, {change.path: change.old for change in changes if change.old}
        # Mostly the files are as they were, and a whole snapshot takes far longer to tell that.
        if seen.keys() != olds.keys() or await snapshots.versions(root, seen) != olds:
            async with snapshots.index_of(base) as index:
                absent = [name for name in names if name not in seen]
                ours = await snapshots.take(root, index, seen, absent, like=base)
        merged = await merge(snapshots, base, ours, result, (target.label, source.label))
        if overlaps := overlaps | merged.overlaps:
            raise Overlap(overlaps)
        needed = changes if ours == base else await snapshots.changes(ours, merged.snapshot)
        await snapshots.fork({str(n): c.new for n, c in enumerate(needed) if c.new}, staging)
        swaps = await run(_prepare, needed, staging, source.root, root)
        now = await run(real_files, root, names)
        if touched := [name for name in names if now.get(name) != seen.get(name)]:
            raise Overlap(dict.fromkeys(touched, f"changed in {target.label} just now"))
        state = "Some files may be done, and nothing of yours was lost"
        await run(_swap_in, swaps, source.root, root)
    except OSError as error:
        path = storable(str(error.filename2 or error.filename))
        raise RpcError(
            ErrorKind.INVALID_STATE,
            f"Cannot write to {target.label}: {error.strerror} ({path}). {state}. "
            "Mend the cause and try again.",
        ) from None
    finally:
        with anyio.CancelScope(shield=True):
            await run(remove_tree, staging)


def with_executable_bit(mode: int, executable: bool) -> int:
    """The mode that a file gets from a snapshot, which knows only this bit."""
    if executable == bool(mode & stat.S_IXUSR):
        return mode
    return mode | (mode & 0o444) >> 2 if executable else mode & ~0o111


def _obstacles(root: Path, changes: list[Change], label: str) -> dict[str, str]:
    """What stands where a file is to go, and is no file of the snapshots."""
    deleted = {change.path for change in changes if change.new is None}
    written = [change.path for change in changes if change.new]
    # A link in the way would lead the write out of the folder.
    in_the_way = real_files(root, {folder[:-1] for folder in folders_of(written)}).keys()
    found = {}
    for name in written:
        if above := [p[:-1] for p in parents(name) if p[:-1] in in_the_way]:
            if above[0] not in deleted:
                found[name] = f"{above[0]} is not a folder in {label}"
        elif not os.path.islink(path := f"{root}/{name}") and os.path.isdir(path):
            scan(root, [f"{name}/"], inside := Listing())
            if inside.repositories or inside.files.keys() - deleted:
                found[name] = f"a folder with other files in {label}"
        elif os.path.exists(path) and not (os.path.isfile(path) or os.path.islink(path)):
            found[name] = f"not a file in {label}"
    return found


def _prepare(changes: list[Change], staging: Path, source: Path, root: Path) -> list[_Swap]:
    """Give each staged file the owner and mode that it is to have, and put it on the disk."""
    swaps = []
    for number, change in enumerate(changes):
        path, staged = root / change.path, staging / str(number)
        _require_writable(holder := _nearest_folder(path))
        if change.new is None:
            swaps.append(_Swap(change.path, None))
            continue
        in_place = False
        if change.old:
            in_place = not _give_to_owner_of(path, staged) and change.new.mode == change.old.mode
        elif os.geteuid() == 0:
            _give_to_owner_of(holder, staged)
        if change.new.mode != LINK:
            if in_place:
                _require_writable(path)
            with staged.open("rb") as file:
                os.fsync(file.fileno())
            stays_a_file = change.old and change.old.mode != LINK
            if stays_a_file:
                # For its ACL and other attributes.
                shutil.copystat(path, staged)
                os.utime(staged)
            mode = _mode_of([*([path] if stays_a_file else []), source / change.path, staged])
            mode &= 0o7777 if stays_a_file else 0o777
            staged.chmod(with_executable_bit(mode, change.new.mode == EXECUTABLE))
        swaps.append(_Swap(change.path, staged, in_place and change.new.mode != LINK))
    return swaps


def _swap_in(swaps: list[_Swap], source: Path, root: Path) -> None:
    deleted = [swap.name for swap in swaps if swap.staged is None]
    for name in deleted:
        (root / name).unlink()
    remove_empty(
        root, (folder for folder in folders_of(deleted) if not _is_folder(source / folder))
    )
    for swap in swaps:
        if swap.staged is None:
            continue
        path = root / swap.name
        for folder in (folder for folder in parents(swap.name) if not (root / folder).is_dir()):
            (root / folder).mkdir()
            if _is_folder(source / folder):
                (root / folder).chmod(_folder_mode(source / folder, root / folder))
            if os.geteuid() == 0:
                _give_to_owner_of((root / folder).parent, root / folder)
        if _is_folder(path):
            for empty, *_ in os.walk(path, topdown=False):
                os.rmdir(empty)
        if swap.in_place:
            shutil.copyfile(swap.staged, path)
        else:
            swap.staged.replace(path)


def _give_to_owner_of(model: Path, path: Path) -> bool:
    wanted, now = model.lstat(), path.lstat()
    if (wanted.st_uid, wanted.st_gid) == (now.st_uid, now.st_gid):
        return True
    with suppress(OSError):
        os.lchown(path, wanted.st_uid, wanted.st_gid)
        return True
    return False


def _folder_mode(model: Path, made: Path) -> int:
    """It keeps the setgid bit that it inherited."""
    return model.stat().st_mode & 0o777 | made.stat().st_mode & 0o7700


def _mode_of(paths: Iterable[Path]) -> int:
    return next(path.stat().st_mode for path in paths if path.is_file() and not path.is_symlink())


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.parents if parent.is_dir())


def _require_writable(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
