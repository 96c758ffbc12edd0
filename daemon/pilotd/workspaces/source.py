"""The user's folder, as something to copy. Nothing here changes it."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread

from pilotd.config import Limits
from pilotd.workspaces.git import Git, GitFailed
from pilotd.workspaces.ledger import Ledger, real_files
from pilotd_protocol import ErrorKind, RpcError


@dataclass(frozen=True)
class Source:
    # The top of the repository, or else the workspace.
    root: Path
    prefix: str
    is_repository: bool

    @classmethod
    async def at(cls, git: Git, workspace: Path) -> "Source":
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

    async def files(
        self, git: Git, ledger: Ledger, private: Sequence[Path], limits: Limits
    ) -> list[str]:
        """The tracked files, and the workspace's untracked ones that are not ignored."""
        if self.is_repository:
            git = git.within(self.root)
            names = await git.names("ls-files", "-z", "--cached")
            others = ("ls-files", "-z", "--others", "--exclude-standard")
            names += await git.names(*others, "--", self.prefix or ".")
            # Submodules and nested repositories are listed as folders.
            for folder in await anyio.to_thread.run_sync(_folders, self.root, names):
                names += [f"{folder}/{name}" for name in await ledger.files_in(self.root / folder)]
        else:
            names = await ledger.files_in(self.root)
        own = tuple(f"{p.relative_to(self.root)}/" for p in private if p.is_relative_to(self.root))
        names = [name for name in names if not f"{name}/".startswith(own)]
        self._check(len(names), limits.max_copy_files, "files", "max_copy_files")
        sizes = await anyio.to_thread.run_sync(real_files, self.root, names)
        self._check(sum(sizes.values()), limits.max_copy_bytes, "bytes", "max_copy_bytes")
        return list(sizes)

    async def excludes(self, git: Git) -> bytes:
        """The ignore rules that are not in the tree."""
        if not self.is_repository:
            return b""
        git, rules = git.within(self.root), b""
        for words in (
            ("config", "--path", "core.excludesFile"),
            ("rev-parse", "--git-path", "info/exclude"),
        ):
            if name := await git.optional(*words):
                with suppress(OSError):
                    rules += (self.root / name).read_bytes() + b"\n"
        return rules

    async def clone_history(self, git: Git, tree: Path, excludes: bytes) -> str | None:
        """Give the copy a repository of its own, which borrows the objects. Returns HEAD."""
        here, there = git.within(self.root), git.within(tree)
        head = await here.optional("rev-parse", "--verify", "--quiet", "HEAD")
        # Bare first, which brings the branches under their own names.
        await here.run("clone", "--quiet", "--bare", "--shared", "--template=", ".", tree / ".git")
        await there.run("config", "--file", ".git/config", "core.bare", "false")
        # So that a push cannot reach the user's branches.
        await there.run("config", "--remove-section", f"remote.{await there.line('remote')}")
        for key in ("user.name", "user.email", "core.autocrlf", "core.eol", "core.filemode"):
            if value := await here.optional("config", key):
                await there.run("config", key, value)
        (tree / ".git/info").mkdir(exist_ok=True)
        (tree / ".git/info/exclude").write_bytes(excludes)
        if head:
            await there.run("read-tree", head)
        return head

    def copy_files(self, names: list[str], tree: Path) -> list[str]:
        """Blocks. Returns the names that were still there."""
        copied, folders = [], {Path(self.prefix)}
        for name in names:
            folders.update(Path(name).parents)
        for folder in folders:
            (tree / folder).mkdir(parents=True, exist_ok=True)
            # git does not list empty folders, but a command may expect one.
            with suppress(OSError):
                for path in (self.root / folder).iterdir():
                    if folder / path.name not in folders and _holds_no_file(path):
                        shutil.copytree(path, tree / folder / path.name, dirs_exist_ok=True)
        for name in names:
            with suppress(FileNotFoundError):
                shutil.copy2(self.root / name, tree / name, follow_symlinks=False)
                copied.append(name)
        return copied

    def _check(self, amount: int, limit: int, unit: str, key: str) -> None:
        if amount > limit:
            raise RpcError(
                ErrorKind.INVALID_PARAMS,
                f"{self.root} is too large to copy: {amount} {unit}, and the limit is {limit}. "
                f'Put large folders in .gitignore, use isolation "none", or raise limits.{key} '
                "in the config.",
            )


def _holds_no_file(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and all(map(_holds_no_file, path.iterdir()))


def _folders(root: Path, names: list[str]) -> list[str]:
    paths = ((name.rstrip("/"), os.path.join(root, name.rstrip("/"))) for name in names)
    return [name for name, path in paths if os.path.isdir(path) and not os.path.islink(path)]
