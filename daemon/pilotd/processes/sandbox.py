"""Confining a process with bubblewrap. docs/security.md says what that stops, and what not."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
_CACHE = "/tmp/.cache"
# Not /tmp itself, where a name may be taken by a folder that is shown read-only.
_SCRATCH = "/tmp/.scratch"
_ENVIRONMENT = {
    "TMPDIR": _SCRATCH,
    "XDG_RUNTIME_DIR": _SCRATCH,
    "XDG_CACHE_HOME": _CACHE,
    "PIP_CACHE_DIR": f"{_CACHE}/pip",
    "UV_CACHE_DIR": f"{_CACHE}/uv",
    "npm_config_cache": f"{_CACHE}/npm",
    "YARN_CACHE_FOLDER": f"{_CACHE}/yarn",
    "GOMODCACHE": f"{_CACHE}/go-mod",
}
# A browser keeps the panel's token in its history.
_BROWSER_PROFILES = (
    *("chromium", "google-chrome", "google-chrome-beta", "google-chrome-unstable", "mozilla"),
    *("BraveSoftware", "microsoft-edge", "opera", "vivaldi", "~/.mozilla", "~/.librewolf"),
    *("~/snap/chromium", "~/snap/firefox", "~/snap/brave", "~/.var/app/com.brave.Browser"),
    *("~/.var/app/org.mozilla.firefox", "~/.var/app/org.chromium.Chromium"),
    *("~/.var/app/com.google.Chrome", "~/.var/app/com.microsoft.Edge"),
)
_BASE = (
    "--die-with-parent",
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--cap-drop",
    "ALL",
)
_ROOT = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """What a process may do. Everything that is not named can be read, and not written."""

    writable: tuple[str, ...]
    # Shown although they lie in the daemon's state folder, or in a private one.
    readable: tuple[str, ...] = ()
    # The user's folder. Runs for the same one share a cache.
    origin: str
    network: bool = True
    # For an agent that nests a sandbox of its own, which cannot be done as root.
    not_root: bool = False


class Sandbox:
    def __init__(self, hidden: Sequence[Path], caches: Path) -> None:
        self._hidden = hidden
        self._caches = caches

    def problem(self) -> str | None:
        """Why it cannot be used on this machine."""
        program = shutil.which("bwrap")
        return "bubblewrap (bwrap) is not on PATH" if program is None else _trial(program)

    def wrap(
        self, argv: Sequence[str], folder: str, env: Mapping[str, str], confinement: Confinement
    ) -> list[str]:
        key = cache_name(confinement.origin)
        (self._caches / key).mkdir(mode=0o700, parents=True, exist_ok=True)
        os.utime(self._caches / key)
        writable = [Path(os.path.realpath(path)) for path in confinement.writable]
        needed = [*argv, folder, confinement.origin, *confinement.writable, *_paths_in(env)]
        # The bridge to the daemon's tools runs from here, and uv may be beside it.
        needed += [sys.executable, __file__]
        # Sockets there (Docker, D-Bus, tmux) would run anything on a process's behalf.
        private = [path for path in (*_TEMPORARY, Path("/run")) if _is_real_folder(path)]
        mounts = [(path, ["--tmpfs", path]) for path in private]
        mounts += [(path, ["--ro-bind", path, path]) for path in _still_needed(needed)]
        mounts += [(Path(_CACHE), ["--bind", self._caches / key, _CACHE])]
        mounts += [(Path(_SCRATCH), ["--dir", _SCRATCH])]
        mounts += [(Path(p), ["--ro-bind-try", p, p]) for p in (*confinement.readable, folder)]
        mounts += [(path, ["--bind-try", path, path]) for path in writable]
        hidden = [path for path in (*self._hidden, *_browser_profiles()) if os.path.exists(path)]
        mounts += [
            (path, ["--tmpfs", path] if path.is_dir() else ["--ro-bind", "/dev/null", path])
            for path in hidden
        ]
        # Outer folders first. For the same path, the later mount wins.
        mounts.sort(key=lambda mount: len(mount[0].parts))
        command = [shutil.which("bwrap") or "bwrap", *_BASE, *_ROOT]
        command += [str(word) for _, words in mounts for word in words]
        command += [
            word for path in hidden if path.is_dir() for word in ("--remount-ro", str(path))
        ]
        command += [word for pair in _ENVIRONMENT.items() for word in ("--setenv", *pair)]
        command += [] if confinement.network else ["--unshare-net"]
        if confinement.not_root and os.getuid() == 0:
            command += ["--uid", "1000", "--gid", "1000"]
        return [*command, "--chdir", folder, "--", *argv]


def cache_name(origin: str) -> str:
    return hashlib.sha256(os.fsencode(origin)).hexdigest()[:16]


@cache
def _trial(program: str) -> str | None:
    try:
        done = subprocess.run(
            [program, *_BASE, *_ROOT, "/bin/sh", "-c", ":"], capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not run: {error}"
    cause = done.stderr.decode(errors="replace").strip()[:300]
    return f"bubblewrap does not work here: {cause}" if done.returncode else None


def _browser_profiles() -> set[Path]:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    paths = (os.path.join(config, os.path.expanduser(name)) for name in _BROWSER_PROFILES)
    return {Path(os.path.realpath(path)) for path in paths if os.path.isdir(path)}


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _paths_in(env: Mapping[str, str]) -> Iterable[str]:
    return (part for value in env.values() for part in value.split(os.pathsep))


def _hops(name: str) -> list[Path]:
    """A path, and each that its links lead through."""
    hops = [Path(os.path.normpath(name))]
    while hops[-1].is_symlink() and len(hops) < 40:
        hops.append(Path(os.path.normpath(hops[-1].parent.resolve() / os.readlink(hops[-1]))))
    return [*hops, Path(os.path.realpath(name))]


def _still_needed(names: Iterable[str]) -> list[Path]:
    """The parts of the private folders that hold the process's own program, home or data."""
    kept = {Path(os.path.realpath("/etc/resolv.conf")), Path("/run/current-system")}
    for name in set(names):
        if name.startswith("/") and os.path.isfile(name) | os.path.isdir(name):
            for path in _hops(name):
                for folder in (f for f in _TEMPORARY if f in path.parents):
                    kept.add(folder / path.relative_to(folder).parts[0])
    private = (*_TEMPORARY, Path("/run"))
    return [
        path for path in sorted(kept) if path.exists() and any(map(path.is_relative_to, private))
    ]
