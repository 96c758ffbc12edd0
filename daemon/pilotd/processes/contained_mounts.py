"""How a contained process's mounts differ: the home folder and the machine's sockets are hidden."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pilotd.processes import caches, rewritten_files
from pilotd.processes.hidden_home import HiddenHome, socket_masks
from pilotd.processes.launch import Containment
from pilotd.processes.mounts import Mounts
from pilotd.processes.needed_paths import Mount


class ContainedMounts(Mounts):
    @cached_property
    def _home(self) -> HiddenHome:
        return HiddenHome(self._env)

    @property
    def _containment(self) -> Containment:
        assert self._confinement.containment is not None
        return self._confinement.containment

    def options(self) -> list[str]:
        return [
            *super().options(),
            "--setenv",
            "PILOT_SEARCH_PATH",
            self._env.get("PATH", os.defpath),
        ]

    def _prepare(self) -> Path:
        cache = super()._prepare()
        for file in self._containment.settings:
            rewritten_files.create_if_missing(file)
        return cache

    def _prepare_cache(self) -> Path:
        # Contained runs have a cache of their own, so that they cannot leave code for others.
        cache = self._cache_folder / f"{self._confinement.cache}-contained"
        for installed in caches.prepare_without_keys(cache, self._env):
            self._home.show(str(installed))
        return cache

    def _emptied_homes(self) -> list[Mount]:
        return [(Path(path), ["--tmpfs", path]) for path in self._home.folders]

    def _needed(self, *more: str) -> list[Mount]:
        needed = super()._needed(*more, *self._containment.readable)
        return [*(one for one in needed if not self._home.hides(str(one[0]))), *self._in_home()]

    def _shown(self) -> list[Mount]:
        settings = (one for path in self._containment.settings for one in _settings_mounts(path))
        return [*super()._shown(), *settings]

    def _rebuilt_folders(self) -> dict[Path, list[Mount]]:
        """None are needed, since the emptied home folder can be written."""
        return {}

    def _masks(self, mounts: Sequence[Mount]) -> list[Mount]:
        return list(socket_masks(mounts, self._folder))

    def _in_home(self) -> list[Mount]:
        home, folder = self._home, self._folder
        confinement, containment = self._confinement, self._containment
        for path in (*self._argv, sys.executable, *containment.programs):
            home.show_program(path)
        # The bridge to the daemon's tools, and the files that presets point agents at.
        for path in (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])):
            home.show(path)
        # The project's own environment links to its interpreter.
        for name in (".venv", "venv"):
            home.show_programs(os.path.join(confinement.origin, name, "bin"))
        for path in containment.readable:
            home.show(path, as_asked=True)
        # A planner works in the user's folder, and git there needs the top of the repository.
        if confinement.view.seen is None and folder == confinement.origin:
            for part in _repository_around(Path(folder)):
                home.show(str(part))
        bound = (*self._changeable, *confinement.readable, folder, confinement.view.seen or folder)
        for place in filter(None, map(home.follow, containment.settings)):
            # People keep their settings elsewhere, and link to them.
            for link in filter(Path.is_symlink, Path(place).glob("*")):
                home.show(os.path.realpath(link))
        return home.mounts(list(filter(None, map(home.follow, bound))))


def _settings_mounts(name: str) -> list[Mount]:
    """What is there is read-only, and what an agent adds to a folder lasts only while it runs."""
    path = Path(os.path.realpath(name))
    if not path.is_dir():
        return [(path, ["--ro-bind-try", path, path])]
    return [(path, ["--tmpfs", path]), *rewritten_files.entry_mounts(path)]


def _repository_around(folder: Path) -> Iterator[Path]:
    """Its top and, for a linked worktree or a submodule, the folders that git keeps elsewhere."""
    if top := next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None):
        yield top
        with suppress(OSError, ValueError):
            yield (own := top / (top / ".git").read_text().removeprefix("gitdir:").strip())
            yield own / (own / "commondir").read_text().strip()
