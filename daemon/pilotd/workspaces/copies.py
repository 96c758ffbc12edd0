"""The private copies that plans work in: `copies/PLAN/` holds the tree, and its ledger."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.config import Limits
from pilotd.processes.launcher import Launcher
from pilotd.workspaces.git import Git
from pilotd.workspaces.ledger import Ledger, open_to_owner
from pilotd.workspaces.source import Source
from pilotd_protocol import Copy, ErrorKind, RpcError

_UNUSED = "unused"


class Copies:
    def __init__(
        self, folder: Path, launcher: Launcher, private: Sequence[Path], limits: Limits
    ) -> None:
        self.git = Git(launcher, folder)
        self._folder = folder
        self._private = private
        self.limits = limits

    def plan_ids(self) -> list[str]:
        return os.listdir(self._folder) if self._folder.exists() else []

    def ledger(self, plan_id: str, copy: Copy) -> Ledger:
        return self._ledger(self._folder / plan_id, copy.prefix)

    def holds_commits(self, plan_id: str) -> bool:
        """Whether git was given anything in the copy, such as a stash or a side branch."""
        objects = self._folder / plan_id / "tree/.git/objects"
        return any(objects.glob("??/*")) or any(objects.glob("pack/*"))

    def has_tree(self, plan_id: str) -> bool:
        return (self._folder / plan_id / "tree").exists()

    def was_used(self, plan_id: str) -> bool:
        """False for what a crash left of a copy in which nothing had run yet."""
        return plan_id.startswith("plan_") and not (self._folder / plan_id / _UNUSED).exists()

    def mark_used(self, plan_id: str) -> None:
        (self._folder / plan_id / _UNUSED).unlink(missing_ok=True)

    async def survey(self, workspace: str) -> None:
        """Refuse now what could not be copied later."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            ledger = self._ledger(Path(scratch), "")
            await ledger.create()
            source = await Source.at(self.git, Path(workspace))
            await source.files(self.git, ledger, self._private, self.limits)

    async def make(self, plan_id: str, workspace: str) -> Copy:
        await self.remove(plan_id)
        try:
            return await self._make(self._folder / plan_id, Path(workspace))
        except BaseException as error:
            with anyio.CancelScope(shield=True):
                await self.remove(plan_id)
            if isinstance(error, OSError):
                cause = f"{error.strerror} ({error.filename!r})"
                message = f'Cannot copy {workspace}: {cause}. Mend that, or use isolation "none".'
                raise RpcError(ErrorKind.INVALID_STATE, message) from None
            raise

    async def remove(self, plan_id: str, *, keep_ledger: bool = False) -> None:
        home = self._folder / plan_id
        await anyio.to_thread.run_sync(remove_tree, home / "tree" if keep_ledger else home)

    async def _make(self, home: Path, workspace: Path) -> Copy:
        if not workspace.is_dir():
            raise RpcError(ErrorKind.INVALID_STATE, f"The workspace {workspace} is gone.")
        source, tree = await Source.at(self.git, workspace), home / "tree"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        tree.mkdir(parents=True)
        (home / _UNUSED).touch()
        ledger, excludes = self._ledger(home, source.prefix), await source.excludes(self.git)
        await ledger.create(excludes)
        names = await source.files(self.git, ledger, self._private, self.limits)
        head = (
            await source.clone_history(self.git, tree, excludes) if source.is_repository else None
        )
        copied = await anyio.to_thread.run_sync(source.copy_files, names, tree)
        return Copy(
            folder=str(tree / source.prefix),
            prefix=source.prefix,
            repository=str(source.root) if source.is_repository else None,
            commit=head,
            base=await ledger.record([name for name in copied if name.startswith(source.prefix)]),
        )

    def _ledger(self, home: Path, prefix: str) -> Ledger:
        return Ledger(self.git, home / "ledger", home / "tree", prefix)


def remove_tree(path: Path) -> None:
    open_to_owner(path)
    shutil.rmtree(path, ignore_errors=True)
