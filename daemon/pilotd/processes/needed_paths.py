"""What a sandboxed process needs from the folders that the sandbox replaces with empty ones."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from pilotd.processes.paths import AS_ON_DISK

TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
RUN = Path("/run")
# With these, a process could type into the user's desktop.
_DESKTOP_KEYS = ("XAUTHORITY", "ICEAUTHORITY")
_SEARCHED_ENTRIES = 1000

Mount = tuple[Path, list[str | Path]]


def needed_mounts(names: Iterable[str], env: Mapping[str, str]) -> list[Mount]:
    """For the paths among `names` and in the environment: programs, homes, certificates."""
    values = (value for name, value in env.items() if name not in _DESKTOP_KEYS)
    named = {*names, *(part for value in values for part in value.split(os.pathsep))}
    runtime = Path(os.path.realpath(env.get("XDG_RUNTIME_DIR") or RUN))
    shown: set[Path] = set()
    links: dict[Path, str] = {}
    for name in {*named, "/etc/resolv.conf", "/run/current-system"}:
        if not (name.startswith("/") and os.path.isfile(name) | os.path.isdir(name)):
            continue
        end, passed = AS_ON_DISK.follow(name)
        for path, top in product(map(Path, (*passed, end)), TEMPORARY):
            if top in path.parents:
                shown.add(top / path.relative_to(top).parts[0])
        links |= {Path(link): to for link, to in passed.items() if RUN in Path(link).parents}
        # A program's libraries lie beside its `bin`.
        around = [Path(end).parent] if Path(end).name == "bin" else []
        if fitting := next((p for p in (*around, Path(end)) if _can_be_shown(p, runtime)), None):
            shown.add(fitting)
    mounts: list[Mount] = [(path, ["--ro-bind-try", path, path]) for path in sorted(shown)]
    mounts += [(at, ["--symlink", to, at]) for at, to in links.items() if not shown & {*at.parents}]
    return mounts


def _can_be_shown(path: Path, runtime: Path) -> bool:
    """A part of /run can, unless it holds a socket, which would run anything for a process."""
    if RUN not in path.parents or runtime.is_relative_to(path):
        return False
    seen = 0
    for folder, _, files in os.walk(path):
        seen += len(files) + 1
        with suppress(OSError):
            if seen > _SEARCHED_ENTRIES or any(Path(folder, name).is_socket() for name in files):
                return False
    return True
