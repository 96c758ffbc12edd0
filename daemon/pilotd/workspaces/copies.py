"""The private copies that plans and chats work in, each in `copies/OWNER/`."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.config import Limits
from pilotd.processes.launcher import Launcher
from pilotd.removing import remove_tree
from pilotd.storable import storable
from pilotd.workspaces import records
from pilotd.workspaces.git import Git
from pilotd.workspaces.inventory import Inventory, Selection, Surveyor
from pilotd.workspaces.leftovers import Leftovers
from pilotd.workspaces.making import fill
from pilotd.workspaces.scratch import scratch_folder
from pilotd.workspaces.snapshots import Snapshots
from pilotd.workspaces.source import Source, require_folder
from pilotd.workspaces.work_copy import WorkCopy
from pilotd_protocol import Copy, ErrorKind, Plan, RpcError, Run

_UNUSED = "unused"


class Copies:
    def __init__(
        self, folder: Path, launcher: Launcher, private: Sequence[Path], limits: Limits
    ) -> None:
        self.git = Git(launcher, folder)
        self._folder = folder
        self._private = private
        self.limits = limits

    def owners(self) -> list[str]:
        return os.listdir(self._folder) if self._folder.exists() else []

    def of(self, work: Plan | Run) -> WorkCopy:
        assert work.copy is not None
        repository = work.copy.repository
        source = Source(Path(repository or project_of(work)), work.copy.prefix, bool(repository))
        return WorkCopy(self.git, self._folder / work.id, source)

    def holds_commits(self, work: Plan | Run) -> bool:
        """Whether a step's commits are in the copy. True also when that is not known."""
        if work.copy is None or not (copy := self.of(work)).tree.exists():
            return False
        with suppress(RpcError):
            return bool(records.load(copy.home, Leftovers).commits) or not copy.is_closed
        return True

    async def remove_if_unused(self, name: str) -> None:
        """For a folder whose owner is unknown. It may be the only trace of work that ran there."""
        if not name.startswith(("plan_", "run_")) or (self._folder / name / _UNUSED).exists():
            await self.remove(name)

    async def mark_used(self, owner: str) -> None:
        if (mark := self._folder / owner / _UNUSED).exists():
            await anyio.Path(mark).unlink(missing_ok=True)

    async def survey(self, workspace: str, selection: Selection) -> tuple[Source, Inventory]:
        """What a copy would hold. It refuses now what could not be copied later."""
        await self.git.require_version()
        source = await Source.at(self.git, Path(workspace))
        return source, await self.inventory(source, selection)

    async def inventory(self, source: Source, selection: Selection) -> Inventory:
        require_folder(source.workspace)
        with explaining(f"Cannot copy {source.workspace}"):
            await anyio.Path(self._folder).mkdir(mode=0o700, exist_ok=True)
            async with scratch_folder(self._folder, "tmp") as scratch:
                await (plain := Snapshots(self.git, scratch / "rules")).create()
                return await Surveyor(
                    self.git, plain.git, source, selection, self._private, self.limits
                ).survey()

    @asynccontextmanager
    async def new(self, owner: str, source: Source) -> AsyncIterator[WorkCopy]:
        """An empty home for a copy, which is removed if filling it fails."""
        await self.remove(owner)
        copy = WorkCopy(self.git, self._folder / owner, source)
        try:
            with explaining(f"Cannot copy {source.workspace}"):
                await anyio.Path(copy.home).mkdir()
                await anyio.Path(copy.home, _UNUSED).touch()
                yield copy
        except BaseException:
            with anyio.CancelScope(shield=True):
                await self.remove(owner)
            raise

    async def make(self, owner: str, source: Source, inventory: Inventory) -> Copy:
        async with self.new(owner, source) as copy:
            return await self.fill(copy, inventory)

    async def fill(self, copy: WorkCopy, inventory: Inventory) -> Copy:
        source, base = copy.source, await fill(copy, inventory)
        return Copy(
            folder=str(copy.tree / source.prefix),
            prefix=source.prefix,
            repository=str(source.root) if source.is_repository else None,
            commit=await source.head(self.git),
            base=base,
            at_project_path=inventory.at_project_path,
        )

    async def remove(self, owner: str) -> None:
        await anyio.to_thread.run_sync(remove_tree, self._folder / owner)


def project_of(work: Plan | Run) -> str:
    return work.workspace if isinstance(work, Plan) else work.origin


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """Turns a fault of the disk into a refusal that names it."""
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)) + (f" ({error.filename})" if error.filename else "")
        raise RpcError(ErrorKind.INVALID_STATE, storable(f"{what}: {cause}.")) from None
