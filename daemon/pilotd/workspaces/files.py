"""Listing files. Names are relative to a root, and a folder's ends in a slash.

Everything here blocks, and follows no link.
"""

import filecmp
import os
import stat
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

# A file's mode, size, modification time, inode and change time.
Stamp = tuple[int, int, int, int, int]
MODE, SIZE, MODIFIED, INODE, CHANGED = range(5)
stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_mode", "st_size", "st_mtime_ns", "st_ino", "st_ctime_ns"
)


@dataclass
class Listing:
    files: dict[str, Stamp] = field(default_factory=dict)
    folders: dict[str, Stamp] = field(default_factory=dict)
    # The folders that hold a `.git`, which is itself never listed.
    repositories: list[str] = field(default_factory=list)

    def add(self, name: str, stamp: Stamp) -> None:
        (self.folders if name.endswith("/") else self.files)[name] = stamp

    def extend(self, other: "Listing") -> None:
        self.files |= other.files
        self.folders |= other.folders
        self.repositories += other.repositories

    @property
    def size(self) -> int:
        return sum(stamp[SIZE] for stamp in self.files.values())


def scan(
    root: Path,
    folders: Iterable[str],
    listing: Listing,
    wanted: Callable[[str], bool] = lambda _: True,
    *,
    outer: str | None = None,
) -> dict[str, Stamp]:
    """Add the wanted files, links and folders under `folders`. Returns those that were not.

    With `outer`, any other folder that holds a repository is noted and not entered.
    """
    unwanted: dict[str, Stamp] = {}
    waiting = list(folders)
    while waiting:
        folder = waiting.pop()
        # As for git, a folder that cannot be read is empty.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            descriptor = os.open(root / folder, os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                names = os.listdir(descriptor)
                if ".git" in names:
                    listing.repositories.append(folder)
                    names.remove(".git")
                    names = names if outer in (None, folder) else []
                for name in names:
                    try:
                        stamp = stamp_of(os.lstat(name, dir_fd=descriptor))
                    except FileNotFoundError:
                        continue
                    if is_file(stamp[MODE]):
                        (listing.files if wanted(name := folder + name) else unwanted)[name] = stamp
                    elif stat.S_ISDIR(stamp[MODE]) and wanted(name := f"{folder}{name}/"):
                        listing.folders[name] = stamp
                        waiting.append(name)
                    elif stat.S_ISDIR(stamp[MODE]):
                        unwanted[name] = stamp
            finally:
                os.close(descriptor)
    return unwanted


def is_file(mode: int) -> bool:
    """A link counts. A pipe, socket or device does not."""
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def real_files(root: Path, names: Iterable[str]) -> dict[str, Stamp]:
    """Those of the names that are a file or a link, and are not reached through a link."""
    found, top = {}, str(root).rstrip("/")
    real_folders: dict[str, bool] = {}
    for name in names:
        folder = (path := f"{top}/{name}").rpartition("/")[0] or "/"
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder) == folder
        with suppress(FileNotFoundError, NotADirectoryError):
            if real_folders[folder] and is_file((stamp := stamp_of(os.lstat(path)))[MODE]):
                found[name] = stamp
    return found


def same_file(one: Stamp | None, other: Stamp | None) -> bool:
    """By what a copy keeps of its original."""
    if one is None or other is None:
        return one is other
    # A link may have been pointed at the copy, which changes its size.
    size_differs = one[SIZE] != other[SIZE] and not stat.S_ISLNK(one[MODE])
    mode_differs = (one[MODE] ^ other[MODE]) & ~0o7000
    return not (size_differs or mode_differs or one[MODIFIED] != other[MODIFIED])


def same_bytes(one: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False
    finally:
        # It remembers its answers by size and time, which are what cannot be trusted here.
        filecmp.clear_cache()


def hard_links(root: Path, files: Mapping[str, Stamp]) -> list[list[str]]:
    """The groups of names that are one and the same file."""
    if len(set(files.values())) == len(files):
        return []
    groups: dict[Stamp, list[str]] = {}
    for name, stamp in files.items():
        if stat.S_ISREG(stamp[MODE]):
            groups.setdefault(stamp, []).append(name)
    # A stamp lacks the device, and a snapshot of a disk has the same inodes as its original.
    return [names for names in groups.values() if names[1:] and _is_one_file(root, names)]


def _is_one_file(root: Path, names: list[str]) -> bool:
    try:
        found = [os.lstat(f"{root}/{name}") for name in names]
    except OSError:
        return False
    return all(info.st_nlink > 1 and os.path.samestat(info, found[0]) for info in found)


def is_real_folder(path: Path) -> bool:
    """Whether it is a folder, and is not reached through a link."""
    return os.path.isdir(path) and os.path.realpath(path) == str(path)


def parents(name: str) -> Iterator[str]:
    """The folders above a name, outermost first."""
    end = 0
    while 0 < (end := name.find("/", end) + 1) < len(name):
        yield name[:end]


def folders_of(names: Iterable[str]) -> set[str]:
    nearest = {name[: name.rfind("/") + 1] for name in names} - {""}
    return nearest.union(*map(parents, nearest))


def is_under(name: str, entries: Container[str]) -> bool:
    """Whether it is one of the entries, which have no slash at the end, or lies in one."""
    return name.removesuffix("/") in entries or any(p[:-1] in entries for p in parents(name))


def remove_empty(root: Path, folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (root / folder).rmdir()
