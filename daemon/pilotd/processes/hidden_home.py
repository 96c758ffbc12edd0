"""What a contained process sees of the home folder: the tools that are installed there."""

import os
import pwd
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pilotd.processes.needed_paths import Mount
from pilotd.processes.paths import AS_ON_DISK
from pilotd.processes.view import is_within

# Version managers, whose shims find the real programs there. They hold no keys.
_MANAGERS = (
    *(".pyenv", ".nvm", ".rustup", ".asdf", ".volta", ".rbenv", ".nodenv", ".goenv", ".rvm"),
    *(".sdkman/candidates", ".ghcup", ".tool-versions", ".python-version"),
    *(".local/share/mise/installs", ".local/share/mise/plugins", ".local/share/uv/python"),
    *(".local/share/fnm", ".local/share/pnpm"),
)
# What programs in a `bin` load from beside it. The rest of such a folder may hold a sign-in.
_BESIDE_PROGRAMS = (
    "lib",
    "lib64",
    "libexec",
    "include",
    "share",
    "ssl",
    "pyvenv.cfg",
    "boot",
    "conf",
)
# The top of Go's, Java's or Homebrew's own folder, all of which is needed.
_KIT_MARKERS = ("go.env", "jmods", "Cellar")
_SHARED_BY_PROGRAMS = ("", ".local", ".local/share", ".local/state", ".config", ".cache")
# Their folders hold keys too. Whatever is installed there is found through PATH.
_NOT_SHOWN = ("HOME", "PWD", "CARGO_HOME", "GOPATH")
_PROFILES, _LOGIN_PROFILE = (".profile", ".zprofile"), Path(__file__).with_name("login_profile.sh")
_XDG_HOMES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")


def home_folders(env: Mapping[str, str]) -> list[str]:
    """Those to hide: everyone's, and the user's own wherever it is."""
    named = ["/home", "/root", os.environ.get("HOME"), *map(env.get, ("HOME", *_XDG_HOMES))]
    with suppress(KeyError):
        named.append(pwd.getpwuid(os.getuid()).pw_dir)
    found = {os.path.realpath(name) for name in named if name and os.path.isdir(name)}
    # The home of a system's account can be a folder such as /bin.
    return sorted(path for path in found if path != "/" and not is_within(path, "/usr"))


class HiddenHome:
    """Collects the paths to show. It blocks."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.folders = home_folders(env)
        self._home = os.path.realpath(env.get("HOME") or os.path.expanduser("~"))
        self._shared = {os.path.normpath(f"{self._home}/{name}") for name in _SHARED_BY_PROGRAMS}
        self._shown: set[str] = set()
        self._links: dict[str, str] = {}
        self._searched: set[str] = set()
        for name in _MANAGERS:
            self.show(f"{self._home}/{name}")
        for name, value in env.items():
            for path in value.split(os.pathsep):
                if name == "PATH":
                    self.show_programs(path)
                elif name not in _NOT_SHOWN:
                    self.show(path)

    def hides(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self.folders)

    def follow(self, path: str) -> str | None:
        """Keep the links on the way to a path. Returns where it ends, if it exists."""
        if not (path.startswith("/") and os.path.exists(path)):
            return None
        end, links = AS_ON_DISK.follow(path)
        self._links |= links
        return end

    def show(self, path: str, *, as_asked: bool = False) -> None:
        """A folder that many programs share is shown only if the user has asked for it."""
        end = self.follow(path)
        if end and self.hides(end) and (as_asked or end not in (*self._shared, *self.folders)):
            self._shown.add(end)

    def show_program(self, path: str) -> None:
        """A program or a script, with the files that it loads."""
        if (end := self.follow(path)) is None or not self.hides(end):
            return
        self.show(end)
        if "/node_modules/" in end:
            self.show(end.partition("/node_modules/")[0] + "/node_modules")
        elif os.path.basename(folder := os.path.dirname(end)) == "bin":
            self.show_programs(folder)

    def show_programs(self, folder: str) -> None:
        if (end := self.follow(folder)) is None or end in self._searched:
            return
        self._searched.add(end)
        # The system's folders are too large to search, and link to no home.
        if end.startswith(("/usr/bin", "/usr/sbin", "/bin", "/sbin", "/nix/")):
            return
        self.show(end)
        top = os.path.dirname(end)
        if os.path.basename(end) == "bin" and self.hides(top):
            is_kit = any(os.path.exists(f"{top}/{name}") for name in _KIT_MARKERS)
            for name in ("lib",) if top in self._shared else ("",) if is_kit else _BESIDE_PROGRAMS:
                self.show(f"{top}/{name}")
        with suppress(OSError):
            for link in [entry.path for entry in os.scandir(end) if entry.is_symlink()]:
                self.show_program(link)

    def mounts(self, bound: Iterable[str]) -> list[Mount]:
        """`bound` are the folders that other mounts show."""
        shown = sorted(self._shown)
        outermost = [p for p in shown if not self._shown & {*map(str, Path(p).parents)}]
        there = {*outermost, *bound}
        links = (at for at in self._links if not there & {*map(str, Path(at).parents)})
        mounts: list[Mount] = [(Path(path), ["--ro-bind-try", path, path]) for path in outermost]
        mounts += [
            (Path(at), ["--symlink", self._links[at], at]) for at in filter(self.hides, links)
        ]
        profiles = {Path(self._home, name) for name in _PROFILES} - {at for at, _ in mounts}
        if self.hides(self._home) and self._home not in there:
            mounts += [(at, ["--ro-bind", _LOGIN_PROFILE, at]) for at in profiles]
        return mounts


def socket_masks(mounts: Sequence[Mount], folder: str) -> Iterator[Mount]:
    """Cover the machine's sockets that would show, since a read-only mount does not stop them."""
    last_at = dict(sorted(mounts, key=lambda mount: len(mount[0].parts)))
    lines = Path("/proc/self/net/unix").read_bytes().splitlines()
    for name in {name for line in lines[1:] for name in line.split(None, 7)[7:]}:
        with suppress(OSError):
            # A relative name is most likely that of a server which was started in the project.
            path = Path(os.path.realpath(os.path.join(folder, os.fsdecode(name))))
            # The mount that decides what is there shows it if it binds the same path.
            words = next((last_at[at] for at in path.parents if at in last_at), None)
            shows = words is None or ("bind" in str(words[0]) and str(words[1]) == str(words[2]))
            if shows and path.parts[1] != "dev" and stat.S_ISSOCK(path.stat().st_mode):
                yield path, ["--ro-bind", "/dev/null", path]
