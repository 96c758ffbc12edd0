"""The plans that are in memory: loading them, taking them over, and tidying after them."""

from collections.abc import Callable
from typing import Literal
from weakref import WeakValueDictionary

import anyio
import anyio.abc

from pilotd.backends.catalog import Catalog
from pilotd.permissions.grants import Grants
from pilotd.plans.changes import PlanChanges
from pilotd.plans.live_plan import LivePlan
from pilotd.plans.preparing import Preparation
from pilotd.plans.record import PlanRecord
from pilotd.plans.state import PlanState
from pilotd.plans.transitions import actions_of
from pilotd.runs.registry import Runs
from pilotd.store.database import Store
from pilotd.store.queries import every
from pilotd.workspaces.copies import Copies
from pilotd_protocol import Changes, Failure, Plan, PlanStatus, RpcError


class LivePlans:
    def __init__(
        self,
        store: Store,
        runs: Runs,
        catalog: Catalog,
        copies: Copies,
        preparation: Preparation,
        grants: Grants,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        # Hears of a plan that has completed, before that is saved.
        self.on_completed: Callable[[LivePlan], None] = lambda _: None
        self._journal = store.journal
        self._queries = store.queries
        self._runs = runs
        self._catalog = catalog
        self._copies = copies
        self._grants = grants
        self._preparation = preparation
        self._tasks = tasks
        # A plan stays in memory only while a run or a call holds it.
        self._loaded: WeakValueDictionary[str, LivePlan] = WeakValueDictionary()
        self._loading = anyio.Lock()
        catalog.limit_listeners.append(self._limit_changed)

    async def recover(self, ended_by: Literal["crash", "stop"], copies: list[str]) -> None:
        """Take over the plans that were at work when the last daemon ended, with their runs."""
        await self._journal.committed()
        for status in (PlanStatus.DRAFTING, PlanStatus.RUNNING):
            for plan in await every(self._queries.plans, status=status):
                live = self.keep(plan)
                runs = [await self._queries.run(a.run_id or "") for a in live.state.open.values()]
                await live.recover(runs, ended_by)
        for plan_id in await self._queries.waiting_plans_with_delays():
            (await self.load(plan_id)).handle()
        self._tasks.start_soon(self._tidy_copies, copies)

    def keep(self, plan: Plan) -> LivePlan:
        # An earlier release may have stored fewer.
        plan.actions, limits = actions_of(plan), self._catalog.limits
        state = PlanState(plan, limits.max_iterations, limits.provider_retry_delay)
        record = PlanRecord(self._journal, state, self._tasks)
        changes = PlanChanges(record, self._copies, self._journal)
        live = self._loaded[plan.id] = LivePlan(
            record, changes, self._runs, self._catalog, self._tasks, self._status_changed
        )
        return live

    async def load(self, plan_id: str) -> LivePlan:
        if live := self._loaded.get(plan_id):
            return live
        async with self._loading:
            if live := self._loaded.get(plan_id):
                return live
            # Nothing else can change a plan that is not in memory, so this read is current.
            await self._journal.committed()
            return self.keep(await self._queries.plan(plan_id))

    def tidy_soon(self, live: LivePlan, *, just_ended: bool = False) -> None:
        async def tidy() -> None:
            # This holds `live`, so that no second one is loaded meanwhile.
            await live.changes.tidy(just_ended=just_ended)

        self._tasks.start_soon(tidy)

    async def _tidy_copies(self, names: list[str]) -> None:
        """Finish with the copies that a crash left half made, or half removed."""
        for name in (name for name in names if not name.startswith("run_")):
            try:
                live = await self.load(name)
            except RpcError:
                await self._copies.remove_if_unused(name)
            else:
                await live.changes.tidy()

    def _limit_changed(self, backend: str, limit: Failure | None) -> None:
        for live in list(self._loaded.values()):
            if limit is None:
                live.release_steps_that_wait_for(backend)
            else:
                live.take_queued_steps_from(backend, limit)

    def _status_changed(self, live: LivePlan) -> None:
        plan = live.plan
        if plan.status is PlanStatus.PROPOSED:
            self._preparation.review_steps(plan)
        elif plan.final:
            self._grants.end_with(plan.id)
            self._runs.end_workers_of(plan.id)
            if plan.copy is not None and not plan.approvals:
                # A follow-up that never ran holds only what its parent still has.
                plan.changes = Changes.DISCARDED
            if plan.status is PlanStatus.COMPLETED:
                self.on_completed(live)
            if plan.copy is not None:
                self.tidy_soon(live, just_ended=True)
