"""What a sandboxed process sees of the file system, as bubblewrap's options. It all blocks."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pilotd.processes import caches, rewritten_files
from pilotd.processes.launch import Confinement
from pilotd.processes.needed_paths import RUN, TEMPORARY, Mount, needed_mounts
from pilotd.processes.view import View, is_within
from pilotd.safe_open import opened_beneath

# Not /tmp itself, where a name may be taken by a folder that is shown read-only.
SCRATCH = "/tmp/.scratch"
# A browser keeps the panel's token in its history.
_BROWSER_PROFILES = (
    *("chromium", "google-chrome", "google-chrome-beta", "google-chrome-unstable", "mozilla"),
    *("BraveSoftware", "microsoft-edge", "opera", "vivaldi", "~/.mozilla", "~/.librewolf"),
    *("~/snap/chromium", "~/snap/firefox", "~/snap/brave", "~/.var/app/com.brave.Browser"),
    *("~/.var/app/org.mozilla.firefox", "~/.var/app/org.chromium.Chromium"),
    *("~/.var/app/com.google.Chrome", "~/.var/app/com.microsoft.Edge"),
)


class Mounts:
    """For a process that may read the home folder. `folder` is a path of the view."""

    def __init__(
        self,
        argv: Sequence[str],
        folder: str,
        env: Mapping[str, str],
        confinement: Confinement,
        hidden: Sequence[Path],
        cache_folder: Path,
    ) -> None:
        self._argv = argv
        self._folder = folder
        self._env = env
        self._confinement = confinement
        self._hidden = [*hidden, *_browser_profiles()]
        self._cache_folder = cache_folder
        self._state = [os.path.expanduser(path) for path in confinement.state]
        self._changeable = (*confinement.writable, *self._state)
        self._writable = [Path(os.path.realpath(path)) for path in self._changeable]
        # Sockets there (Docker, D-Bus, tmux) would run anything on a process's behalf.
        self._emptied = [path for path in (*TEMPORARY, RUN) if _is_real_folder(path)]
        # Nothing of the user's folder may show through the copy, and the copy has one path.
        self._covered = [path for path in (confinement.view.seen, confinement.view.disk) if path]

    def options(self) -> list[str]:
        confinement, view = self._confinement, self._confinement.view
        cache = self._prepare()
        mounts: list[Mount] = [(path, ["--tmpfs", path]) for path in self._emptied]
        mounts += [(Path(caches.MOUNT), ["--bind", cache, caches.MOUNT])]
        mounts += [(Path(SCRATCH), ["--dir", SCRATCH]), *self._emptied_homes()]
        covered = self._covered
        mounts += [m for m in self._shown() if not any(is_within(str(m[0]), p) for p in covered)]
        mounts += self._of_copy()
        rebuilt = self._rebuilt_folders()
        for around, entries in rebuilt.items():
            mounts = [*entries, *mounts, (around, ["--tmpfs", around])]
        hidden = [
            p for p in (*self._hidden, *map(Path, confinement.masked)) if _can_mount_on(p, view)
        ]
        folders = [path for path in hidden if os.path.isdir(view.on_disk(str(path)))]
        mounts += [
            (path, ["--tmpfs", path] if path in folders else ["--ro-bind", "/dev/null", path])
            for path in hidden
        ]
        mounts += self._masks(mounts)
        # Outer folders first. For the same path, the later mount wins.
        mounts.sort(key=lambda mount: len(mount[0].parts))
        return [
            *(str(word) for _, words in mounts for word in words),
            *(word for path in folders for word in ("--remount-ro", str(path))),
            *(word for path in rebuilt for word in ("--chmod", "0500", str(path))),
        ]

    def _prepare(self) -> Path:
        """Make what is to be mounted. Returns the folder of the process's caches."""
        cache = self._prepare_cache()
        for path in (path for path in self._state if path.endswith("/")):
            with suppress(OSError):
                os.makedirs(path, mode=0o700, exist_ok=True)
        for file in self._confinement.rewritten:
            rewritten_files.create_if_missing(file)
        return cache

    def _prepare_cache(self) -> Path:
        cache = self._cache_folder / self._confinement.cache
        caches.prepare(cache, self._env, self._hidden)
        return cache

    def _emptied_homes(self) -> list[Mount]:
        return []

    def _needed(self, *more: str) -> list[Mount]:
        """What it needs from the folders that are emptied."""
        confinement = self._confinement
        named = [*self._argv, self._folder, confinement.origin, *confinement.readable, *more]
        # The bridge to the daemon's tools runs from here, and uv may be beside it.
        return needed_mounts([*named, *self._changeable, sys.executable, __file__], self._env)

    def _shown(self) -> list[Mount]:
        shown = [m for m in self._needed() if not any(map(m[0].is_relative_to, self._hidden))]
        readable = [*self._confinement.readable]
        if not any(map(Path(self._folder).is_relative_to, self._writable)):
            readable.append(self._folder)
        shown += [(Path(path), ["--ro-bind-try", path, path]) for path in readable]
        shown += [(path, ["--bind-try", path, path]) for path in self._writable]
        return shown

    def _of_copy(self) -> Iterator[Mount]:
        confinement, view = self._confinement, self._confinement.view
        for link in confinement.followed:
            yield Path(link), ["--ro-bind-try", os.path.realpath(link), link]
        if view.seen is None or view.disk is None:
            return
        how = "--bind" if view.disk in confinement.writable else "--ro-bind"
        yield Path(view.seen), [how, view.disk, view.seen]
        for path in map(Path, view.originals):
            if _can_mount_on(path, View(view.seen, view.disk)):
                yield path, ["--ro-bind-try", path, path]
        # The project may hold the state folder, where the mounts above need a place.
        if is_within(state := str(self._cache_folder.parent), view.seen):
            names = Path(state).relative_to(view.seen).parts
            if view.on_disk(state) != state:
                with opened_beneath(Path(view.disk), names, create=True):
                    pass

    def _rebuilt_folders(self) -> dict[Path, list[Mount]]:
        """Those around the rewritten files, each with its entries."""
        replacing = (*self._writable, *self._covered, *self._hidden, RUN)
        rebuilt = {}
        for around in {Path(os.path.realpath(file)).parent for file in self._confinement.rewritten}:
            if around in self._emptied or any(is_within(str(around), str(p)) for p in replacing):
                continue
            if entries := rewritten_files.entry_mounts(around):
                rebuilt[around] = [one for one in entries if str(one[0]) not in self._covered]
        return rebuilt

    def _masks(self, mounts: Sequence[Mount]) -> list[Mount]:
        """For what must not show through `mounts`."""
        return []


def _can_mount_on(path: Path, view: View) -> bool:
    """A step may have removed the place, or put a link on the way to it."""
    place = view.on_disk(str(path))
    return os.path.exists(place) and os.path.realpath(place) == place


def _browser_profiles() -> set[Path]:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    paths = (os.path.join(config, os.path.expanduser(name)) for name in _BROWSER_PROFILES)
    return {Path(os.path.realpath(path)) for path in paths if os.path.isdir(path)}


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
