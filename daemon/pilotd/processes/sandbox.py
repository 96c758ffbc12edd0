"""Confining a process with bubblewrap. docs/security.md says what that stops, and what not."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pilotd.logs import log
from pilotd.processes import caches, rewritten_files
from pilotd.processes.hidden_home import HiddenHome, socket_masks
from pilotd.processes.launch import Confinement
from pilotd.processes.needed_paths import RUN, TEMPORARY, Mount, needed_mounts
from pilotd.processes.view import View, is_within
from pilotd.safe_open import opened_beneath

# Not /tmp itself, where a name may be taken by a folder that is shown read-only.
_SCRATCH = "/tmp/.scratch"
_ENVIRONMENT = {"TMPDIR": _SCRATCH, "XDG_RUNTIME_DIR": _SCRATCH, **caches.ENVIRONMENT}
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
# What bubblewrap says when Ubuntu's AppArmor rule leaves its namespace without privileges.
_APPARMOR_SIGNS = ("uid map: Permission denied", "RTM_NEWADDR: Operation not permitted")
_APPARMOR_REMEDY = (
    "On Ubuntu 23.10 and later, AppArmor keeps bubblewrap from using user namespaces. Put "
    "`profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` after a line `abi <abi/4.0>,` "
    "in /etc/apparmor.d/bwrap and run `sudo systemctl reload apparmor`, or lift the rule for all "
    "programs with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
)
# A trial blocks the daemon, so a slow one that failed is not repeated at once.
_QUICK_TRIAL, _SLOW_TRIAL_PAUSE = 1.0, 60.0


class Sandbox:
    def __init__(self, hidden: Sequence[Path], caches: Path) -> None:
        self._hidden = hidden
        self._caches = caches
        self._working: str | None = None
        self._problem: str | None = None
        self._next_trial = 0.0

    def problem(self) -> str | None:
        """Why it cannot be used on this machine. It is tried again until it works."""
        program, began = shutil.which("bwrap"), time.monotonic()
        if (program and program == self._working) or began < self._next_trial:
            return self._problem
        problem = "bubblewrap (bwrap) is not on PATH" if program is None else _trial(program)
        if problem and time.monotonic() - began > _QUICK_TRIAL:
            self._next_trial = time.monotonic() + _SLOW_TRIAL_PAUSE
        if problem and problem != self._problem:
            log.warning("sandbox.unavailable", reason=problem, remedy=remedy(problem))
        elif self._problem and not problem:
            log.info("sandbox.available")
        self._working, self._problem = None if problem else program, problem
        return problem

    def wrap(
        self, argv: Sequence[str], folder: str, env: Mapping[str, str], confinement: Confinement
    ) -> list[str]:
        """The command that runs `argv` in `folder`, which is a path of the view. Blocks."""
        view, hidden = confinement.view, [*self._hidden, *_browser_profiles()]
        home = HiddenHome(env) if (containment := confinement.containment) else None
        # Contained runs have a cache of their own, so that they cannot leave code for others.
        cache = self._caches / caches.cache_name(confinement.origin + ("\0" if home else ""))
        if home is None:
            caches.prepare(cache, env, hidden)
        else:
            for installed in caches.prepare_without_keys(cache, env):
                home.show(str(installed))
        state = [os.path.expanduser(path) for path in confinement.state]
        for path_to_make in (path for path in state if path.endswith("/")):
            with suppress(OSError):
                os.makedirs(path_to_make, mode=0o700, exist_ok=True)
        settings = containment.settings if containment else ()
        for file in (*confinement.rewritten, *settings):
            rewritten_files.create_if_missing(file)
        changeable = (*confinement.writable, *state)
        needed = [*argv, folder, confinement.origin, *changeable, *confinement.readable]
        # The bridge to the daemon's tools runs from here, and uv may be beside it.
        needed += [sys.executable, __file__]
        # Sockets there (Docker, D-Bus, tmux) would run anything on a process's behalf.
        private = [path for path in (*TEMPORARY, RUN) if _is_real_folder(path)]
        mounts: list[Mount] = [(path, ["--tmpfs", path]) for path in private]
        mounts += [(Path(caches.MOUNT), ["--bind", cache, caches.MOUNT])]
        mounts += [(Path(_SCRATCH), ["--dir", _SCRATCH])]
        shown = needed_mounts([*needed, *(containment.readable if containment else ())], env)
        if home is not None:
            mounts += [(Path(path), ["--tmpfs", path]) for path in home.folders]
            shown = [(at, words) for at, words in shown if not home.hides(str(at))]
            shown += _home_mounts(home, argv, folder, confinement, changeable)
        shown = [(at, words) for at, words in shown if not any(map(at.is_relative_to, hidden))]
        shown += [(Path(p), ["--ro-bind-try", p, p]) for p in (*confinement.readable, folder)]
        writable = [Path(os.path.realpath(path)) for path in changeable]
        shown += [(path, ["--bind-try", path, path]) for path in writable]
        shown += [mount for path in settings for mount in _settings_mounts(path)]
        # Nothing of the user's folder may show through the copy, and the copy has one path.
        covered = [path for path in (view.seen, view.disk) if path]
        mounts += [m for m in shown if not any(is_within(str(m[0]), path) for path in covered)]
        mounts += self._copy_mounts(confinement)
        rebuilt = []
        rewritten = () if home else confinement.rewritten
        for around in {Path(os.path.realpath(file)).parent for file in rewritten}:
            replaced = any(
                is_within(str(around), str(p)) for p in (*writable, *covered, *hidden, RUN)
            )
            entries = [] if replaced or around in private else rewritten_files.entry_mounts(around)
            if entries:
                entries = [entry for entry in entries if str(entry[0]) not in covered]
                mounts = [*entries, *mounts, (around, ["--tmpfs", around])]
                rebuilt.append(around)
        hidden = [p for p in (*hidden, *map(Path, confinement.masked)) if _can_mount_on(p, view)]
        folders = [path for path in hidden if os.path.isdir(view.on_disk(str(path)))]
        mounts += [
            (path, ["--tmpfs", path] if path in folders else ["--ro-bind", "/dev/null", path])
            for path in hidden
        ]
        mounts += list(socket_masks(mounts, folder)) if home else []
        # Outer folders first. For the same path, the later mount wins.
        mounts.sort(key=lambda mount: len(mount[0].parts))
        command = [shutil.which("bwrap") or "bwrap", *_BASE, *_ROOT]
        command += [str(word) for _, words in mounts for word in words]
        command += [word for path in folders for word in ("--remount-ro", str(path))]
        command += [word for path in rebuilt for word in ("--chmod", "0500", str(path))]
        command += [word for pair in _ENVIRONMENT.items() for word in ("--setenv", *pair)]
        command += ["--setenv", "PILOT_SEARCH_PATH", env.get("PATH", os.defpath)] if home else []
        command += [] if confinement.network and not home else ["--unshare-net"]
        if confinement.not_root and os.getuid() == 0:
            command += ["--uid", "1000", "--gid", "1000"]
        return [*command, "--chdir", folder, "--", *argv]

    def _copy_mounts(self, confinement: Confinement) -> Iterator[Mount]:
        view = confinement.view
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
        if is_within(state := str(self._caches.parent), view.seen):
            names = Path(state).relative_to(view.seen).parts
            if view.on_disk(state) != state:
                with opened_beneath(Path(view.disk), names, create=True):
                    pass


def _settings_mounts(name: str) -> list[Mount]:
    """What is there is read-only, and what an agent adds to a folder lasts only while it runs."""
    path = Path(os.path.realpath(name))
    if not path.is_dir():
        return [(path, ["--ro-bind-try", path, path])]
    return [(path, ["--tmpfs", path]), *rewritten_files.entry_mounts(path)]


def _home_mounts(
    home: HiddenHome,
    argv: Sequence[str],
    folder: str,
    confinement: Confinement,
    changeable: Sequence[str],
) -> list[Mount]:
    assert confinement.containment is not None
    for path in (*argv, sys.executable, *confinement.containment.programs):
        home.show_program(path)
    # The bridge to the daemon's tools, and the files that presets point agents at.
    for path in (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])):
        home.show(path)
    # The project's own environment links to its interpreter.
    for name in (".venv", "venv"):
        home.show_programs(os.path.join(confinement.origin, name, "bin"))
    for path in confinement.containment.readable:
        home.show(path, as_asked=True)
    # A planner works in the user's folder, and git there needs the top of the repository.
    if confinement.view.seen is None and folder == confinement.origin:
        for part in _repository_around(Path(folder)):
            home.show(str(part))
    bound = (*changeable, *confinement.readable, folder, confinement.view.seen or folder)
    for place in filter(None, map(home.follow, confinement.containment.settings)):
        # People keep their settings elsewhere, and link to them.
        for link in filter(Path.is_symlink, Path(place).glob("*")):
            home.show(os.path.realpath(link))
    return home.mounts(list(filter(None, map(home.follow, bound))))


def _repository_around(folder: Path) -> Iterator[Path]:
    """Its top and, for a linked worktree or a submodule, the folders that git keeps elsewhere."""
    if top := next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None):
        yield top
        with suppress(OSError, ValueError):
            yield (own := top / (top / ".git").read_text().removeprefix("gitdir:").strip())
            yield own / (own / "commondir").read_text().strip()


def remedy(problem: str) -> str:
    if any(sign in problem for sign in _APPARMOR_SIGNS):
        return _APPARMOR_REMEDY
    return "Install bubblewrap, and allow user namespaces."


def _trial(program: str) -> str | None:
    try:
        done = subprocess.run(
            [program, *_BASE, *_ROOT, "/bin/sh", "-c", ":"], capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not run: {error}"
    cause = done.stderr.decode(errors="replace").strip()[:300]
    return f"bubblewrap does not work here: {cause}" if done.returncode else None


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
