"""Paths as a run sees them. In the sandbox, a plan's copy stands at the project's own path."""

import errno
import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass

_MAX_LINKS = 40


@dataclass(frozen=True)
class View:
    """The folder `disk` appears at `seen`. With neither, every path is what it seems."""

    seen: str | None = None
    disk: str | None = None
    # Paths under `seen` where the user's own files show instead.
    originals: tuple[str, ...] = ()

    def on_disk(self, path: str) -> str:
        """Links are not followed, so `resolve` the path first."""
        if any(is_within(path, original) for original in self.originals):
            return path
        return _moved(path, self.seen, self.disk)

    def as_seen(self, path: str) -> str:
        return _moved(path, self.disk, self.seen)

    def resolve(self, path: str) -> str:
        """Follow the links and `..` of an absolute path, as the run would."""
        return os.path.realpath(path) if self.seen is None else self.follow(path)[0]

    def locate(self, path: str) -> str:
        """The place on disk that the run reaches by this path."""
        return self.on_disk(self.resolve(path))

    def is_file(self, path: str) -> bool:
        try:
            return os.path.isfile(self.locate(path))
        except (OSError, ValueError):
            return False

    def follow(self, path: str) -> tuple[str, dict[str, str]]:
        """Where a path ends, and each link on the way with its target."""
        reached, waiting = "/", path.split("/")[::-1]
        links: list[tuple[str, str]] = []
        while waiting:
            following = os.path.normpath(os.path.join(reached, waiting.pop()))
            try:
                target = os.readlink(self.on_disk(following))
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
        """The names that a shell in `folder` would put for a pattern."""
        head, last = os.path.split(pattern.rstrip("/"))
        for parent in self.glob(head, folder) if head.strip("/") else [head]:
            try:
                place = self.locate(os.path.join(folder, parent))
            except OSError:
                continue
            yield from (os.path.join(parent, name) for name in glob.iglob(last, root_dir=place))


AS_ON_DISK = View()


def is_within(path: str, folder: str) -> bool:
    """Both are absolute and normal."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _moved(path: str, old: str | None, new: str | None) -> str:
    return new + path[len(old) :] if old and new and is_within(path, old) else path
