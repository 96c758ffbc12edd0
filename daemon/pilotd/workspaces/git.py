"""Calling git. It is never pointed at a repository that an agent could write to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from pilotd.errors import RunFailed
from pilotd.processes.launcher import Launch, Launcher
from pilotd_protocol import ErrorKind, RpcError

TIMEOUT = 600
_QUIET = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0")
_FIXED = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
# These would point git at another repository.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitFailed(RpcError):
    def __init__(self, message: str) -> None:
        super().__init__(ErrorKind.INVALID_STATE, message)


@dataclass(frozen=True)
class Git:
    launcher: Launcher
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)

    def within(self, folder: Path | None = None, **env: str | Path) -> Self:
        added = {name: str(value) for name, value in env.items()}
        return replace(self, folder=folder or self.folder, env={**self.env, **added})

    async def run(self, *words: str | Path, stdin: bytes = b"") -> bytes:
        launch = Launch(
            run_id="git",
            role="git",
            label="git",
            hint='Install it, or use isolation "none".',
            argv=["git", *_QUIET, *map(str, words)],
            folder=str(self.folder),
            env={**dict.fromkeys(_DROPPED), **_FIXED, **self.env},
        )
        try:
            code, output, errors = await self.launcher.capture(launch, stdin, TIMEOUT)
        except RunFailed as error:
            raise GitFailed(f"{error.failure.message} {error.failure.hint}") from None
        if code:
            raise GitFailed(
                f"git {words[0]} failed: {errors.decode(errors='replace')[-500:].strip()}"
            )
        return output

    async def line(self, *words: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(await self.run(*words, stdin=stdin)).removesuffix("\n")

    async def optional(self, *words: str | Path) -> str | None:
        """None if git says no."""
        try:
            return await self.line(*words)
        except GitFailed:
            return None

    async def names(self, *words: str | Path) -> list[str]:
        """The output of a command that ends each entry with NUL."""
        return os.fsdecode(await self.run(*words)).split("\0")[:-1]


def nul_list(names: list[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
