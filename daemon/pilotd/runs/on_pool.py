"""A run's time on a pool: getting a worker, and keeping its files and the daemon's alike."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread
import msgspec

from pilotd.config import ProfileConfig
from pilotd.errors import RunFailed
from pilotd.pools.placement import WorkerPlacement
from pilotd.pools.service import Need
from pilotd.pools.workspace import Workspace
from pilotd.processes.view import View, is_within
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.record import RunRecord
from pilotd.runs.spec import Command, RunSpec
from pilotd.worker.selection import Rules
from pilotd.workspaces.files import folders_of, is_under
from pilotd.workspaces.inventory import Selection
from pilotd_protocol import ErrorKind, FailureKind, RpcError, RunKind, RunPlacement

_PATH_KEYS = ("writable", "readable", "allow_paths", "deny_paths")


class OnPool:
    """Its methods raise RunFailed."""

    def __init__(
        self, uses: RunDependencies, spec: RunSpec, record: RunRecord, rules: ProfileConfig
    ) -> None:
        assert spec.pool is not None
        self.pool = spec.pool
        self.placement: WorkerPlacement | None = None
        # Called once the worker's processes are known to have ended.
        self.on_loss: Callable[[RunFailed], None] = record.stop
        self._uses = uses
        self._spec = spec
        self._record = record
        self._rules = rules
        run = record.run
        # A planner has no copy yet, so its worker is of no use to the steps.
        self._owner = run.plan_id if run.plan_id and spec.copy else run.id
        earlier = run.placement.node if run.placement else None
        run.placement = RunPlacement(pool=spec.pool, node=earlier)

    async def take_worker(self) -> WorkerPlacement:
        record, pools = self._record, self._uses.pools
        workspace = await self._workspace()
        need = Need(
            pool=self.pool,
            owner=self._owner,
            contained=self._spec.contained,
            workspace=workspace,
            node=await self._earlier_node(),
        )
        placement = await pools.take(need, record.explain_wait)
        try:
            record.explain_wait(f'Its files to reach "{placement.worker.node_name}".')
            await placement.transfers.send(workspace)
        except BaseException:
            pools.release(placement)
            raise
        self.placement = placement
        placement.worker.on_failure.append(self.on_loss)
        # After a crash, a run with no node is known to have done nothing.
        where = RunPlacement(pool=self.pool, node=placement.worker.node_name)
        record.update(placement=where, synced=True)
        return placement

    async def set_up(self, run_setup: Callable[[str], Awaitable[None]]) -> None:
        """Ignored files do not travel, so each worker runs the plan's setup for itself."""
        placement, setup = self.placement, self._spec.setup
        assert placement is not None
        async with placement.preparing:
            if setup and placement.prepared_by != setup:
                try:
                    await run_setup(setup)
                finally:
                    # What the setup changes in tracked files is in the copy already.
                    placement.transfers.drop_changes()
                await self.send()
                placement.prepared_by = setup

    async def send(self) -> None:
        if self.placement is not None:
            await self.placement.transfers.send(await self._workspace())

    async def refresh(self) -> None:
        """Fetch the files for a reader, unless they are only those of a repeated setup."""
        if self.placement and not self.placement.preparing.locked():
            await self.placement.transfers.refresh()

    async def bring_home(self) -> None:
        if (placement := self.placement) and (tree := placement.tree):
            artifacts = (Path(artifact.path) for artifact in self._record.run.artifacts)
            names = [str(path.relative_to(tree)) for path in artifacts if path.is_relative_to(tree)]
            await placement.transfers.bring_home(names)

    def pause(self) -> None:
        """Give the worker back. If it is still there next time, the run gets it again."""
        if placement := self.placement:
            self.placement = None
            placement.worker.on_failure.remove(self.on_loss)
            self._uses.pools.release(placement)

    def release(self, *, succeeded: bool) -> None:
        work = self._spec.work
        is_setup = self._spec.kind is RunKind.SETUP
        if self.placement and succeeded and is_setup and isinstance(work, Command):
            self.placement.prepared_by = work.line
        self.pause()
        if self._owner == self._record.run.id:
            self._uses.pools.end_workers_of(self._owner)

    def rules_on(self, placement: WorkerPlacement) -> ProfileConfig:
        """Paths in the project and in the home folder stand for those on the node."""
        node, copy, rules = placement.worker.node, self._spec.copy, self._rules
        project = View(node.tree, copy.project if copy else str(placement.tree))
        home = View(node.home, os.path.expanduser("~"))

        def moved(path: str) -> str:
            return (project if is_within(path, project.disk or "") else home).as_seen(path)

        paths = {key: [*map(moved, getattr(rules, key))] for key in _PATH_KEYS}
        # The node may have the daemon's paths too, and the project may lie in the home folder.
        denied = [*rules.deny_paths, *map(home.as_seen, rules.deny_paths), *paths["deny_paths"]]
        return msgspec.structs.replace(rules, **paths | {"deny_paths": [*dict.fromkeys(denied)]})

    async def _earlier_node(self) -> str | None:
        run = self._record.run
        if run.continues and not run.turns:
            with suppress(RpcError):
                run = await self._uses.queries.run(run.continues)
        return run.placement.node if run.placement else None

    async def _workspace(self) -> Workspace:
        run, copy, limits = self._record.run, self._spec.copy, self._uses.catalog.limits
        new = partial(Workspace, max_bytes=limits.max_copy_bytes + limits.max_ignored_bytes)
        if copy is not None:
            unrecorded, excludes = (
                set(copy.unrecorded),
                await anyio.Path(copy.excludes).read_bytes(),
            )
            return new(
                tree=Path(copy.tree),
                project=copy.project,
                rules=Rules(send=copy.send, prefix=copy.prefix, excludes=excludes),
                stays=lambda name: is_under(name, unrecorded),
                index=Path(copy.index),
                lent=copy.borrowed,
            )
        new = partial(new, rules=Rules(everything=True))
        if Path(run.workspace).is_relative_to(self._uses.state.work):
            return new(tree=Path(run.workspace), project=run.origin)
        if run.kind is not RunKind.PLANNER:
            # Only if the config has changed since the work was accepted.
            raise RunFailed(FailureKind.START_FAILED, needs_copy(self.pool).message, "Begin anew.")
        # It gets the files that a copy would record, and no git folder, which can hold keys.
        wanted = Selection(leave_out=self._spec.leave_out, deny_paths=self._rules.deny_paths)
        try:
            source, found = await self._uses.copies.survey(run.workspace, wanted)
        except RpcError as error:
            raise RunFailed(FailureKind.START_FAILED, error.message, "Mend that.") from None
        names = found.recorded | found.outside
        names |= {source.prefix, *folders_of([*names, source.prefix])}
        return new(
            tree=source.root,
            project=str(source.root),
            stays=lambda name: name not in names,
            comes_home=False,
        )


def needs_copy(pool: str) -> RpcError:
    message = f'The pool "{pool}" works on a copy, so the isolation cannot be "none".'
    return RpcError(ErrorKind.INVALID_PARAMS, message)
