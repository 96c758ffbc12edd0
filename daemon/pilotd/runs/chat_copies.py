"""Chats that work in a copy: making that, and what becomes of their changes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

import anyio
import anyio.abc
import msgspec

from pilotd.changes import warnings
from pilotd.changes.copy_changes import CopyChanges
from pilotd.config import ProfileConfig
from pilotd.errors import RunFailed
from pilotd.placement.sandbox_policy import SandboxPolicy, cannot_contain
from pilotd.pools.promises import PoolPromises
from pilotd.pools.service import Pools
from pilotd.runs.executor import Executor
from pilotd.runs.record import RunRecord
from pilotd.runs.registry import Runs
from pilotd.runs.spec import RunSpec
from pilotd.store.journal import Journal
from pilotd.workspaces.access import CopyAccess
from pilotd.workspaces.copies import Copies
from pilotd.workspaces.inheriting import can_be_inherited, inherit
from pilotd.workspaces.inventory import Selection, pattern_problem
from pilotd.workspaces.project_file import read_defaults
from pilotd_protocol import Changes, Copy, Failure, RpcError, Run, RunApply, RunDiff, RunDiffRequest
from pilotd_protocol.decoding import BadInput


class ChatCopies:
    def __init__(
        self,
        runs: Runs,
        copies: Copies,
        pools: Pools,
        journal: Journal,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self._runs = runs
        self._copies = copies
        self._pools = pools
        self._journal = journal
        self._tasks = tasks
        self._loaded: WeakValueDictionary[str, CopyChanges[Run]] = WeakValueDictionary()
        self._loading = anyio.Lock()

    def require_containable(self, rules: ProfileConfig, project: str) -> None:
        machine = self._pools.machine(rules.pool)
        if obstacle := SandboxPolicy.of(rules, machine).obstacle_to_containment(project, machine):
            raise cannot_contain(obstacle)

    async def start(self, spec: RunSpec) -> Executor:
        """Make the chat's copy, and record the chat. It takes the changes of one it continues."""
        self._runs.check_profile(spec)
        earlier = await self._load(spec.continues) if spec.continues else None
        async with earlier.lock if earlier else nullcontext():
            if earlier and earlier.work.changes is Changes.CONTINUED:
                raise BadInput("continues: a later chat has its changes. Continue that one.")
            if earlier and earlier.work.changes is not Changes.PENDING:
                earlier = None
            async with self._new_copy(spec, earlier) as (copy, access, told):
                spec = replace(spec, workspace=copy.folder, copy=access)
                executor = await self._runs.prepare_standalone(spec)
            run = executor.record.run
            run.isolation, run.copy = "copy", copy
            run.autonomy = "contained" if spec.works_unasked else None
            run.changes = Changes.PENDING if earlier else Changes.NONE
            warnings.update(run, told)
            self._runs.begin(executor)
            if earlier:
                earlier.copy.kept, earlier.work.warnings = False, []
                earlier.set_state(Changes.CONTINUED)
                self._tasks.start_soon(earlier.tidy)
        return executor

    def access(self, run: Run) -> CopyAccess | None:
        return self._copies.of(run).access(run.copy.at_project_path) if run.copy else None

    async def carry_out(self, executor: Executor) -> None:
        changes = self._loaded.get(executor.spec.id) or self._keep(executor.record)

        async def take_checkpoint(failure: Failure | None) -> Failure | None:
            try:
                await changes.checkpoint(may_be_last=True)
            except RunFailed as error:
                return failure or error.failure
            return failure

        await changes.begin_work()
        await self._runs.carry_out(executor, take_checkpoint)
        await changes.tidy(just_ended=True)

    async def diff(self, params: RunDiffRequest) -> RunDiff:
        diff = RunDiff(run_id=params.run_id)
        await (await self._load(params.run_id)).read_diff(diff, params.offset, params.snapshot)
        return diff

    async def apply(self, params: RunApply) -> Run:
        changes = await self._load(params.run_id)
        await changes.apply(params.branch, params.snapshot)
        self._tasks.start_soon(changes.tidy)
        return changes.work

    async def discard(self, run_id: str) -> Run:
        changes = await self._load(run_id)
        await changes.discard()
        await changes.tidy()
        return changes.work

    async def tidy_all(self, names: list[str]) -> None:
        """Finish with the copies that a crash left half made, or half removed."""
        for name in (name for name in names if name.startswith("run_")):
            try:
                await (await self._load(name)).tidy()
            except RpcError:
                await self._copies.remove_if_unused(name)

    @asynccontextmanager
    async def _new_copy(
        self, spec: RunSpec, earlier: CopyChanges[Run] | None
    ) -> AsyncIterator[tuple[Copy, CopyAccess, warnings.Warnings]]:
        """It is removed again if the block fails."""
        profile, project = spec.required_profile, spec.project or ""
        reason = SandboxPolicy.of(profile.rules, self._pools.machine(spec.pool)).reason
        told = warnings.about_sandbox(reason)
        if spec.pool:
            limited = bool(profile.rules.memory_limit or profile.rules.process_limit)
            promises = PoolPromises(self._pools.config_of(spec.pool))
            shortfalls = promises.shortfalls(contained=spec.contained, limited=limited)
            told |= warnings.about_pools({spec.pool: shortfalls})
        if earlier is None:
            defaults = read_defaults(project, profile.path_policy)
            leave_out, send = defaults.leave_out or [], defaults.send or []
            if problem := pattern_problem(leave_out=leave_out, send=send):
                raise BadInput(problem)
            selection = Selection(
                leave_out=leave_out,
                deny_paths=profile.rules.deny_paths,
                sandboxed=not reason,
                send=send,
            )
            source, inventory = await self._copies.survey(project, selection)
            told |= warnings.about_copy(inventory, source.prefix)
        elif can_be_inherited(earlier.files):
            source = earlier.files.source
        else:
            raise BadInput("continues: the copy of that chat is gone.")
        async with self._copies.new(spec.id, source) as files:
            if earlier is None:
                copy = await self._copies.fill(files, inventory)
            else:
                old = earlier.copy
                await inherit(earlier.files, files, old.base, at_project_path=old.at_project_path)
                copy = msgspec.structs.replace(old, folder=str(files.tree / old.prefix))
            yield copy, files.access(copy.at_project_path), told

    def _keep(self, record: RunRecord) -> CopyChanges[Run]:
        save = partial(record.save, synced=True)
        changes = CopyChanges(record.run, save, record.log, self._copies, self._journal)
        self._loaded[record.run.id] = changes
        return changes

    async def _load(self, run_id: str) -> CopyChanges[Run]:
        async with self._loading:
            if changes := self._loaded.get(run_id):
                return changes
            if executor := self._runs.live.get(run_id):
                return self._keep(executor.record)
            return self._keep(self._runs.record_of(await self._runs.finished(run_id)))
