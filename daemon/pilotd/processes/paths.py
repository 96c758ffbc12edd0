"""The files of this machine, as a run sees them."""

import errno
import glob
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pilotd.processes.view import FileFacts, View

T = TypeVar("T")

_MAX_LINKS = 40


@dataclass(frozen=True)
class LocalPaths:
    """`placement.interface.RunPaths` describes the methods."""

    view: View

    async def ask(self, question: Callable[[], T], *, is_slight: bool = True) -> T:
        # A worker uses this module too, and has no anyio.
        import anyio.to_thread

        # A few calls to the local disk take less time than crossing to a thread.
        return question() if is_slight else await anyio.to_thread.run_sync(question)

    def expand_user(self, path: str) -> str:
        return os.path.expanduser(path)

    def resolve(self, path: str) -> str:
        return os.path.realpath(path) if self.view.seen is None else self.follow(path)[0]

    def locate(self, path: str) -> str:
        return self.view.on_disk(self.resolve(path))

    def file(self, path: str) -> FileFacts | None:
        try:
            info = os.stat(self.locate(path))
        except (OSError, ValueError):
            return None
        return FileFacts(info.st_size, info.st_mtime) if stat.S_ISREG(info.st_mode) else None

    def read(self, path: str) -> bytes:
        return Path(self.locate(path)).read_bytes()

    def walk(self, folder: str, enters: Callable[[str], bool]) -> Iterator[list[str]]:
        top = self.locate(folder)
        for place, inner, names in os.walk(top):
            inner[:] = sorted(filter(enters, inner))
            yield [os.path.join(folder + place[len(top) :], name) for name in sorted(names)]

    def follow(self, path: str) -> tuple[str, dict[str, str]]:
        """Where a path ends, and each link on the way with its target."""
        reached, waiting = "/", path.split("/")[::-1]
        links: list[tuple[str, str]] = []
        while waiting:
            following = os.path.normpath(os.path.join(reached, waiting.pop()))
            try:
                target = os.readlink(self.view.on_disk(following))
            except OSError:
                reached = following
                continue
            links.append((following, target))
            if len(links) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            reached = "/" if target.startswith("/") else reached
            waiting += target.split("/")[::-1]
        return reached, dict(links)

    def glob(self, pattern: str, folder: str) -> Iterator[str]:
        head, last = os.path.split(pattern.rstrip("/"))
        for parent in self.glob(head, folder) if head.strip("/") else [head]:
            try:
                place = self.locate(os.path.join(folder, parent))
            except OSError:
                continue
            yield from (os.path.join(parent, name) for name in glob.iglob(last, root_dir=place))


AS_ON_DISK = LocalPaths(View())
