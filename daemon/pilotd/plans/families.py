"""A plan and its follow-ups share changes, and each change is applied once."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import anyio.abc
import msgspec

from pilotd.keyed_locks import KeyedLocks
from pilotd.plans.commits import Lineage, Taken
from pilotd.plans.live_plan import LivePlan
from pilotd.plans.registry import LivePlans
from pilotd.store.database import Store
from pilotd.workspaces import records
from pilotd_protocol import Changes, Plan, RpcError


class Families:
    def __init__(self, plans: LivePlans, store: Store, tasks: anyio.abc.TaskGroup) -> None:
        self._plans = plans
        self._store = store
        self._tasks = tasks
        self._locks = KeyedLocks()

    def held(self, plan: Plan) -> AbstractAsyncContextManager[None]:
        """No relative is applied or followed up meanwhile."""
        return self._locks.held(plan.workspace)

    @asynccontextmanager
    async def applying(self, live: LivePlan) -> AsyncIterator[None]:
        """The block applies a plan. Its relatives then change in the same transaction."""
        async with self.held(live.plan):
            await self._store.journal.committed()
            covered = await self._covered_by(live)
            others = await self._others(live, covered)
            yield
            if live.plan.changes is not Changes.APPLIED:
                return
            branch = live.changes.copy.branch
            for ancestor, taken in covered:
                if ancestor.plan.changes is Changes.PENDING:
                    copy = ancestor.changes.copy
                    copy.applied, copy.applied_by, copy.branch = taken.last, live.plan.id, branch
                    ancestor.changes.set_state(Changes.CONTINUED)
                    self._plans.tidy_soon(ancestor)
            # A branch leaves the folder without the changes, so the others still bring them.
            for other, base in others if branch is None else ():
                self._move_base(other, base)

    async def _covered_by(self, live: LivePlan) -> list[tuple[LivePlan, Taken]]:
        """The plans before it whose unapplied changes it has."""
        covered = []
        lineage = records.load(live.changes.files.home, Lineage) if live.plan.copy else Lineage()
        for plan_id, taken in lineage.taken.items():
            with suppress(RpcError, OSError):
                ancestor = await self._plans.load(plan_id)
                changes = ancestor.changes
                async with changes.lock:
                    is_pending = ancestor.plan.changes is Changes.PENDING
                    # A person may have edited its copy since.
                    if is_pending and taken.last == await changes.files.take(changes.copy.base):
                        covered.append((ancestor, taken))
        return covered

    async def _others(
        self, applied: LivePlan, covered: list[tuple[LivePlan, Taken]]
    ) -> list[tuple[LivePlan, str]]:
        """The other follow-ups of these plans, at any distance, each with its new base."""
        found, in_line = [], {applied.plan.id, *(live.plan.id for live, _ in covered)}
        waiting: list[tuple[str, str | None, str | None]] = [(applied.plan.id, None, None)]
        for live, taken in covered:
            if taken.wanted == taken.last:
                waiting.append((live.plan.id, None, None))
            else:
                # What was taken back has not reached the folder.
                waiting.append((live.plan.id, live.changes.copy.base, taken.wanted))
        while waiting:
            parent_id, old_base, new_base = waiting.pop()
            for plan_id in set(await self._store.queries.follow_ups_of(parent_id)) - in_line:
                live = await self._plans.load(plan_id)
                copy = live.plan.copy
                # One that was refreshed has snapshots of its own.
                if copy and copy.inherited and old_base in (None, copy.base):
                    base = new_base or copy.inherited
                    if await live.changes.files.snapshots.exists(base):
                        found.append((live, base))
                    waiting.append((plan_id, copy.base, base))
        return found

    def _move_base(self, live: LivePlan, base: str) -> None:
        copy, plan = live.changes.copy, live.plan
        if copy.applied or plan.changes is Changes.DISCARDED or copy.base == base:
            return
        for step in plan.steps:
            if step.checkpoint and step.checkpoint.base == copy.base:
                step.checkpoint = msgspec.structs.replace(step.checkpoint, base=base)
        copy.base = base
        live.record.save()
        self._tasks.start_soon(self._recount, live)

    async def _recount(self, live: LivePlan) -> None:
        await live.changes.recount()
        if live.plan.final:
            await live.changes.tidy()
