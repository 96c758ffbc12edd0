"""Which files of a workspace travel. Names are relative to its top, and a folder's ends in `/`."""

import os
import re
import stat
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pilotd.worker.repository import GitFailed, Repository

_IN_GIT_FOLDER = re.compile(r"(^|/)\.git(/|$)")
# The objects that a repository borrows are at another path on each machine.
BORROWING = "objects/info/alternates"


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The same on both machines."""

    # Patterns of ignored files that travel all the same, read from `prefix`.
    send: Sequence[str] = ()
    prefix: str = ""
    # The user's ignore rules that are in no file of the project.
    excludes: bytes = b""
    # For a folder that holds only a run's own files.
    everything: bool = False


class Selection:
    """Git's own folders travel, and all that git would not ignore. Its methods block.

    `stays` names the files that never leave the daemon's machine unasked. Those in `index` travel
    even if they are ignored, as do those in the workspace's own index.
    """

    def __init__(
        self,
        store: Repository,
        top: Path,
        rules: Rules,
        stays: Callable[[str], bool] = lambda _: False,
        index: Path | None = None,
        is_copy: bool = True,
    ) -> None:
        # The files, left out by the last `scan`, in which a repository names what it borrows.
        self.borrowing: list[str] = []
        self.top = top
        self.rules = rules
        self._store = store
        self._stays = stays
        self._is_copy = is_copy
        self._indexes = [top / ".git/index", *filter(None, [index])]

    def scan(
        self, known: Container[str], also: Collection[str], scratch: Path
    ) -> dict[str, os.stat_result]:
        """The files in `known` and `also` travel even if they are ignored."""
        asked_for = _with_folders([*also, *self._sent()])
        found: dict[str, os.stat_result] = {}
        level, self.borrowing = [""], []
        tracked = cache(self._tracked)
        (excludes := scratch / "excludes").write_bytes(self.rules.excludes)
        while level:
            entries, doubtful = {}, []
            for name, info in (entry for folder in level for entry in self._entries(folder)):
                if not (name in known or name in asked_for) and self._stays(name):
                    continue
                if _IN_GIT_FOLDER.search(name):
                    self.borrowing += [name] if name.endswith(BORROWING) else []
                    if name.endswith((BORROWING, ".lock")):
                        continue
                elif not (name in known or name in asked_for or name in tracked()):
                    doubtful.append(name)
                entries[name] = info
            for name in self._ignored(doubtful, excludes):
                del entries[name]
            for name, info in entries.items() if self._is_copy else ():
                _open_to_owner(f"{self.top}/{name}", info)
            found |= entries
            level = [name for name in entries if name.endswith("/")]
        return found

    def _entries(self, folder: str) -> Iterable[tuple[str, os.stat_result]]:
        # A process may be at work there.
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self.top / folder) as listed,
        ):
            for entry in listed:
                with suppress(FileNotFoundError):
                    info = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(info.st_mode):
                        yield f"{folder}{entry.name}/", info
                    elif stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                        yield folder + entry.name, info

    def _ignored(self, names: list[str], excludes: Path) -> set[str]:
        if self.rules.everything or not names:
            return set()
        # With a slash at the end, `logs/*` would match the folder. A leading colon would be magic.
        asked = {f"./{name.removesuffix('/')}": name for name in names}
        ignored = self._store.names(
            *("-c", f"core.excludesFile={excludes}", "check-ignore", "--no-index", "-z", "--stdin"),
            stdin=os.fsencode("".join(f"{name}\0" for name in asked)),
            allowed=1,
            GIT_WORK_TREE=self.top,
        )
        # A virtual environment has its own path in it, and is of no use on another machine.
        folders = (name for name in names if name.endswith("/"))
        environments = {name for name in folders if os.path.isfile(f"{self.top}/{name}pyvenv.cfg")}
        return environments | {asked[name] for name in ignored}

    def _sent(self) -> list[str]:
        rules, folder = self.rules, self.top / self.rules.prefix
        if not (rules.send and folder.is_dir()):
            return []
        patterns = (f"--exclude={pattern.removeprefix('./')}" for pattern in rules.send)
        listing = ("ls-files", "-z", "--others", "--ignored", *patterns)
        return [rules.prefix + name for name in self._store.names(*listing, GIT_WORK_TREE=folder)]

    def _tracked(self) -> set[str]:
        """An index is only read as a list, with none of the workspace's settings."""
        names = []
        for index in self._indexes:
            with suppress(FileNotFoundError, NotADirectoryError, GitFailed):
                if stat.S_ISREG(index.lstat().st_mode):
                    names += self._store.names("ls-files", "-z", GIT_INDEX_FILE=index)
        return _with_folders(names)


def stamp(info: os.stat_result) -> int:
    """It changes when the file does."""
    return hash((info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino, info.st_ctime_ns))


def _open_to_owner(path: str, info: os.stat_result) -> None:
    """Tools leave files and folders that even their owner may not read."""
    needed = stat.S_IRUSR | stat.S_IXUSR * stat.S_ISDIR(info.st_mode)
    if info.st_mode & needed != needed:
        with suppress(FileNotFoundError):
            os.chmod(path, stat.S_IMODE(info.st_mode) | needed)


def _with_folders(names: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for name in names:
        while name and name not in found:
            found.add(name)
            name = name[: name.rfind("/", 0, -1) + 1]
    return found
