"""Giving a copy the user's git folders. It borrows their objects, which it cannot write to."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import anyio.to_thread

from pilotd.removing import remove_tree
from pilotd.workspaces.files import Stamp, is_real_folder
from pilotd.workspaces.git import Git
from pilotd.workspaces.git_config import config_for_copy, credential_files, last_value, read_config
from pilotd.workspaces.index_file import KnownFiles

# The first are borrowed or written anew. The others name remotes, or the user's other work trees.
_NOT_COPIED = (
    *("objects", "lfs", "modules", "config", "config.worktree"),
    *("remotes", "branches", "worktrees", "commondir", "gitdir", "locked", "*credentials"),
)
# What the main work tree keeps for itself in the folder that it shares with linked ones.
_PER_WORK_TREE = (
    *("[A-Z]*", "index", "sharedindex.*", "rebase-*", "sequencer"),
    *("logs/HEAD", "info/sparse-checkout", "refs/bisect", "refs/worktree"),
)


@dataclass(frozen=True)
class Repository:
    # The git folder. `common` is another for a linked work tree.
    own: Path
    common: Path
    algorithm: str

    @classmethod
    async def at(cls, git: Git, folder: Path) -> "Repository | None":
        """None unless `folder` is the top of a work tree that git can open."""
        asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
        answer = await git.within(folder).optional("rev-parse", "--path-format=absolute", *asked)
        lines = (answer or "").split("\n")
        if len(lines) != len(asked) or Path(lines[0]) != folder:
            return None
        return cls(Path(lines[1]), Path(lines[2]), lines[3])


class GitFolders:
    """`borrowed` gets a numbered folder of links for each repository, the top one first."""

    def __init__(self, git: Git, tree: Path, borrowed: Path) -> None:
        # The links made in `borrowed`, and the stores that the user's repositories borrow from.
        self.links: list[str] = []
        self.alternates: list[str] = []
        self._git = git
        self._tree = tree
        self._borrowed = borrowed
        self._lent: dict[Path, Path] = {}

    def lend(self, common: Path, lfs: str | None = None) -> Path:
        """The path that a copy finds a repository's objects at. git-lfs looks beside it. Blocks."""
        if common not in self._lent:
            place = self._lent[common] = self._borrowed / str(len(self._lent))
            remove_tree(place)
            (place / "lfs").mkdir(parents=True)
            self._link(place / "objects", common / "objects")
            with suppress(OSError):
                lines = os.fsdecode((common / "objects/info/alternates").read_bytes()).split("\n")
                self.alternates += [line for line in lines if line.startswith("/")]
        if lfs is not None and (common / lfs / "objects").is_dir():
            with suppress(FileExistsError):
                self._link(self._lent[common] / "lfs/objects", common / lfs / "objects")
        return self._lent[common] / "objects"

    async def copy(
        self,
        repositories: Mapping[str, Repository],
        originals: Mapping[str, Stamp],
        copies: Mapping[str, Stamp],
    ) -> None:
        """Each repository is named by its folder in the tree."""
        folders = {repository.own: folder for folder, repository in repositories.items()}
        places: dict[Path, Path] = {}
        for folder, repository in sorted(repositories.items()):
            # A submodule's git folder came with the one above it.
            if repository.own not in places:
                places[repository.own] = target = self._tree / folder / ".git"
                await self._copy_one(repository.own, repository.common, target, folder)
                for module in _modules(repository.own / "modules"):
                    places[module] = target / module.relative_to(repository.own)
                    await self._copy_one(module, module, places[module], folders.get(module))
            if (index := places[repository.own] / "index").is_file():
                run = anyio.to_thread.run_sync
                known = await run(KnownFiles, index, folder, originals, repository.algorithm)
                await run(known.write, index, copies)

    def _link(self, link: Path, target: Path) -> None:
        link.symlink_to(target)
        self.links.append(str(link.relative_to(self._borrowed)))

    async def _copy_one(self, own: Path, common: Path, target: Path, folder: str | None) -> None:
        git = self._git.within(own, GIT_DIR=own, GIT_WORK_TREE=own)
        entries = await read_config(git)
        skipped = (*_NOT_COPIED, *credential_files(entries))
        in_one_table = own != common and (own / "reftable").exists()

        def write() -> None:
            if own != common:
                _copy_folder(common, target, skipped + _PER_WORK_TREE)
            _copy_folder(own, target, skipped + (("reftable",) if in_one_table else ()))
            for name in ("objects/info", "objects/pack", "refs"):
                (target / name).mkdir(parents=True, exist_ok=True)
            lent = self.lend(common, last_value(entries, "lfs.storage") or "lfs")
            (target / "objects/info/alternates").write_bytes(os.fsencode(f"{lent}\n"))
            way_back = None
            if folder is not None and target != (pointer := self._tree / folder / ".git"):
                way_there = os.path.relpath(target, pointer.parent)
                pointer.write_bytes(os.fsencode(f"gitdir: {way_there}\n"))
                way_back = os.path.relpath(pointer.parent, target)
            (target / "config").write_bytes(config_for_copy(entries, way_back))

        await anyio.to_thread.run_sync(write)
        if in_one_table:
            # The shared table has the main work tree's HEAD. No step has had this folder yet.
            branch = await git.optional("symbolic-ref", "--quiet", "HEAD")
            words = ("symbolic-ref",) if branch else ("update-ref", "--no-deref")
            head = branch or await git.line("rev-parse", "HEAD")
            await self._git.within(target, GIT_DIR=target).run(*words, "HEAD", head)


def git_folders(tree: Path, repositories: Iterable[str]) -> Iterator[str]:
    """Those of the repositories in a copy, and of their submodules. Blocks."""
    for folder in repositories:
        if is_real_folder(own := tree / folder / ".git"):
            yield f"{folder}.git/"
            if is_real_folder(own / "modules"):
                yield from (f"{path.relative_to(tree)}/" for path in _modules(own / "modules"))


def _modules(top: Path) -> Iterator[Path]:
    """The git folders of submodules, outermost first."""
    for folder, inner, files in os.walk(top):
        if "HEAD" in files and "objects" in inner:
            inner[:] = {"modules"}.intersection(inner)
            yield Path(folder)


def _copy_folder(source: Path, target: Path, skipped: tuple[str, ...], within: str = "") -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in os.listdir(source):
        if name.endswith(".lock") or any(_matches(within + name, rule) for rule in skipped):
            continue
        # The user's git may be at work.
        with suppress(FileNotFoundError):
            # Some tools share refs and logs by links, through which a step would write to them.
            mode = os.stat(source / name, follow_symlinks=within != "hooks/").st_mode
            if stat.S_ISDIR(mode):
                _copy_folder(source / name, target / name, skipped, f"{within}{name}/")
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                shutil.copy2(source / name, target / name, follow_symlinks=stat.S_ISREG(mode))


def _matches(name: str, rule: str) -> bool:
    return name.count("/") == rule.count("/") and fnmatchcase(name, rule)
