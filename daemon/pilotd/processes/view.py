"""Paths as a run sees them. In the sandbox, a plan's copy stands at the project's own path."""

from dataclasses import dataclass


@dataclass(frozen=True)
class View:
    """The folder `disk` appears at `seen`. Without `seen`, no path is changed."""

    seen: str | None = None
    disk: str | None = None
    # Paths under `seen` where the user's own files show instead.
    originals: tuple[str, ...] = ()

    def on_disk(self, path: str) -> str:
        """Links are not followed, so resolve the path first."""
        if any(is_within(path, original) for original in self.originals):
            return path
        return _moved(path, self.seen, self.disk)

    def as_seen(self, path: str) -> str:
        return _moved(path, self.disk, self.seen)


@dataclass(frozen=True)
class FileFacts:
    size: int
    # Unix time.
    modified: float


def is_within(path: str, folder: str) -> bool:
    """Both are absolute and normal."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _moved(path: str, old: str | None, new: str | None) -> str:
    return new + path[len(old) :] if old and new and is_within(path, old) else path
