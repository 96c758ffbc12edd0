"""The private copies that plans work in, each in `copies/PLAN/`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.config import Limits
from pilotd.processes.launcher import Launcher
from pilotd.storable import storable
from pilotd.workspaces import records
from pilotd.workspaces.files import remove_tree
from pilotd.workspaces.git import Git
from pilotd.workspaces.inventory import Inventory, Selection, Surveyor
from pilotd.workspaces.leftovers import Leftovers
from pilotd.workspaces.making import fill
from pilotd.workspaces.plan_copy import PlanCopy
from pilotd.workspaces.scratch import scratch_folder
from pilotd.workspaces.snapshots import Snapshots
from pilotd.workspaces.source import Source, require_folder
from pilotd_protocol import Copy, ErrorKind, Plan, RpcError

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

    def of(self, plan: Plan) -> PlanCopy:
        assert plan.copy is not None
        repository = plan.copy.repository
        source = Source(Path(repository or plan.workspace), plan.copy.prefix, bool(repository))
        return PlanCopy(self.git, self._folder / plan.id, source)

    def holds_commits(self, plan: Plan) -> bool:
        """Whether a step's commits are in the copy. True also when that is not known."""
        if plan.copy is None or not (copy := self.of(plan)).tree.exists():
            return False
        with suppress(RpcError):
            return bool(records.load(copy.home, Leftovers).commits) or not copy.is_closed
        return True

    def was_used(self, plan_id: str) -> bool:
        """False for what a crash left of a copy in which nothing had run yet."""
        return plan_id.startswith("plan_") and not (self._folder / plan_id / _UNUSED).exists()

    async def mark_used(self, plan_id: str) -> None:
        if (mark := self._folder / plan_id / _UNUSED).exists():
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

    async def make(self, plan_id: str, source: Source, inventory: Inventory) -> Copy:
        await self.remove(plan_id)
        copy = PlanCopy(self.git, self._folder / plan_id, source)
        try:
            with explaining(f"Cannot copy {source.workspace}"):
                await anyio.Path(copy.home).mkdir()
                await anyio.Path(copy.home, _UNUSED).touch()
                base = await fill(copy, inventory)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await self.remove(plan_id)
            raise
        return Copy(
            folder=str(copy.tree / source.prefix),
            prefix=source.prefix,
            repository=str(source.root) if source.is_repository else None,
            commit=await source.head(self.git),
            base=base,
            at_project_path=inventory.at_project_path,
        )

    async def remove(self, plan_id: str) -> None:
        await anyio.to_thread.run_sync(remove_tree, self._folder / plan_id)


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """Turns a fault of the disk into a refusal that names it."""
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)) + (f" ({error.filename})" if error.filename else "")
        raise RpcError(ErrorKind.INVALID_STATE, storable(f"{what}: {cause}.")) from None
