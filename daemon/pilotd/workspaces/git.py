"""Calling git. It is never pointed at a repository that an agent could write to."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from pilotd.errors import RunFailed
from pilotd.processes.launch import Launch
from pilotd.processes.launcher import Launcher
from pilotd_protocol import ErrorKind, RpcError

TIMEOUT = 600
OLDEST_VERSION = (2, 34)
_SETTINGS = {"core.hooksPath": os.devnull, "core.fsmonitor": "", "gc.auto": "0"}
_FIXED = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",
}
# These would point git at another repository.
OTHER_REPOSITORY = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CONFIG"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
)
_HINT = 'Install git {}.{} or newer, or use isolation "none".'.format(*OLDEST_VERSION)


class GitFailed(RpcError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(ErrorKind.INVALID_STATE, message)
        self.status = status


@dataclass(frozen=True)
class Git:
    launcher: Launcher
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)

    def within(self, folder: Path | None = None, **env: str | Path) -> Self:
        added = {name: str(value) for name, value in env.items()}
        return replace(self, folder=folder or self.folder, env={**self.env, **added})

    def configured(self, settings: Mapping[str, str]) -> Self:
        return replace(self, settings={**self.settings, **settings})

    async def run(self, *words: str | Path, stdin: bytes = b"") -> bytes:
        settings = (_SETTINGS | dict(self.settings)).items()
        flags = (word for key, value in settings for word in ("-c", f"{key}={value}"))
        launch = Launch(
            run_id="git",
            role="git",
            label="git",
            hint=_HINT,
            argv=["git", *flags, *map(str, words)],
            folder=str(self.folder),
            env={**dict.fromkeys(OTHER_REPOSITORY), **_FIXED, **self.env},
        )
        try:
            code, output, errors = await self.launcher.capture(launch, stdin, TIMEOUT)
        except RunFailed as error:
            raise GitFailed(f"{error.failure.message} {error.failure.hint}") from None
        if code:
            cause = errors.decode(errors="replace")[-500:].strip()
            raise GitFailed(f"git {words[0]} failed: {cause}", code)
        return output

    async def line(self, *words: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(await self.run(*words, stdin=stdin)).removesuffix("\n")

    async def optional(self, *words: str | Path) -> str | None:
        """Like `line`, but None if git fails."""
        try:
            return await self.line(*words)
        except GitFailed:
            return None

    async def names(self, *words: str | Path, stdin: bytes = b"") -> list[str]:
        """The output of a command that ends each entry with NUL."""
        return os.fsdecode(await self.run(*words, stdin=stdin)).split("\0")[:-1]

    async def update_index(self, changed: Iterable[str], removed: Iterable[str], *how: str) -> None:
        for names, words in (
            (removed, ["--force-remove"]),
            (changed, ["--add", "--replace", *how]),
        ):
            if listed := nul_list(names):
                await self.run("update-index", *words, "-z", "--stdin", stdin=listed)

    async def ignored(self, names: Iterable[str]) -> set[str]:
        """Those of the names that the work tree's ignore rules match."""
        # With a slash at the end, `logs/*` would match the folder. A leading colon would be magic.
        asked = {f"./{name.removesuffix('/')}": name for name in names}
        git, words = self.within(GIT_LITERAL_PATHSPECS="0"), ("--no-index", "-z", "--stdin")
        try:
            found = await git.names("check-ignore", *words, stdin=nul_list(asked)) if asked else []
        except GitFailed as error:
            if error.status != 1:
                raise
            found = []
        return {asked[name] for name in found}

    async def require_version(self) -> str:
        """Returns what git says of its version."""
        said = await self.within(Path("/")).line("version")
        if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_VERSION:
            raise GitFailed(f"{said[:100]} is too old for copies. {_HINT}")
        return said


def nul_list(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))
