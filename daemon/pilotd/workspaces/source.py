"""The user's folder, as something to copy. Nothing here changes it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pilotd.workspaces.git import Git, GitFailed
from pilotd_protocol import ErrorKind, RpcError


@dataclass(frozen=True)
class Source:
    # The top of the repository, or else the workspace.
    root: Path
    # The workspace's path from there: empty, or ending in a slash.
    prefix: str
    is_repository: bool

    @classmethod
    async def at(cls, git: Git, workspace: Path) -> "Source":
        require_folder(workspace)
        git = git.within(workspace)
        try:
            top = await git.line("rev-parse", "--show-toplevel")
        except GitFailed as error:
            # A repository that git will not open must not pass for a plain folder.
            if not re.search("not a git repository|must be run in a work tree", error.message):
                raise
            top = None
        root = Path(top).resolve() if top else None
        if root is None or not workspace.is_relative_to(root):
            return cls(workspace, "", is_repository=False)
        if root == workspace:
            return cls(root, "", is_repository=True)
        # A folder that its repository ignores is no part of it.
        if await git.within(GIT_LITERAL_PATHSPECS="0").optional("check-ignore", "."):
            return cls(workspace, "", is_repository=False)
        return cls(root, f"{workspace.relative_to(root)}/", is_repository=True)

    @property
    def workspace(self) -> Path:
        return self.root / self.prefix

    @property
    def holds_home(self) -> bool:
        """As a repository of dotfiles does. Agents keep their sign-ins there."""
        return Path.home().resolve().is_relative_to(self.root)

    async def head(self, git: Git) -> str | None:
        return await self._ask(git, "rev-parse", "--verify", "--quiet", "HEAD")

    async def checked_out(self, git: Git) -> str | None:
        """The branch, or else the commit, in words."""
        if branch := await self._ask(git, "symbolic-ref", "--quiet", "HEAD"):
            return f"the branch {branch.removeprefix('refs/heads/')}"
        return (head := await self.head(git)) and f"the commit {head[:12]}"

    async def excludes(self, git: Git) -> bytes:
        """The ignore rules that are not in the tree."""
        rules = b""
        for words in (
            ("config", "--path", "core.excludesFile"),
            ("rev-parse", "--git-path", "info/exclude"),
        ):
            if name := await self._ask(git, *words):
                with suppress(OSError):
                    rules += (self.root / name).read_bytes() + b"\n"
        return rules

    async def _ask(self, git: Git, *words: str) -> str | None:
        return await git.within(self.root).optional(*words) if self.is_repository else None


def require_folder(workspace: Path) -> None:
    if not workspace.is_dir():
        raise RpcError(
            ErrorKind.INVALID_STATE,
            f"The workspace {workspace} is gone. If it was moved, move it back.",
        )
