"""What people ask of plans: each request is checked, then given to the plan as an event."""

from functools import partial
from typing import Literal
from weakref import WeakValueDictionary

import anyio
import anyio.abc
import anyio.to_thread

from pilotd.backends.catalog import Catalog
from pilotd.permissions.grants import Grants
from pilotd.plans import checking, events, graph
from pilotd.plans.budget import overrun
from pilotd.plans.changes import PlanChanges, require
from pilotd.plans.live_plan import LivePlan
from pilotd.plans.preparing import Preparation
from pilotd.plans.record import PlanRecord
from pilotd.plans.scheduler import needs_planner
from pilotd.plans.state import PlanState
from pilotd.runs.registry import Runs
from pilotd.runs.spec import Owner
from pilotd.store.journal import Journal
from pilotd.store.queries import Queries, every
from pilotd.workspaces.copies import Copies
from pilotd_protocol import (
    ErrorKind,
    Failure,
    Plan,
    PlanApprove,
    PlanCreate,
    PlanDiff,
    PlanDiffRequest,
    PlanEdit,
    PlanResolve,
    PlanStatus,
    RpcError,
    Step,
    StepStatus,
)


class Plans:
    def __init__(
        self,
        journal: Journal,
        queries: Queries,
        runs: Runs,
        catalog: Catalog,
        copies: Copies,
        preparation: Preparation,
        grants: Grants,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self.with_defaults = preparation.with_defaults
        self._journal = journal
        self._queries = queries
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

    async def recover(self, ended_by: Literal["crash", "stop"]) -> None:
        """Take over the plans that were at work when the last daemon ended, with their runs."""
        await self._journal.committed()
        for status in (PlanStatus.DRAFTING, PlanStatus.RUNNING):
            for plan in await every(self._queries.plans, status=status):
                live = self._keep(plan)
                runs = [await self._queries.run(a.run_id or "") for a in live.state.open.values()]
                await live.recover(runs, ended_by)
        for plan_id in await self._queries.waiting_plans_with_delays():
            (await self._load(plan_id)).handle()
        self._tasks.start_soon(self._tidy_copies, self._copies.plan_ids())

    async def create(
        self, params: PlanCreate, owner: Owner, approved_by: str | None = None
    ) -> Plan:
        """Create a plan. With `approved_by`, its steps are approved in the same transaction.

        Nobody reads such a plan first, so it takes nothing from the project's file.
        """
        params = params if approved_by else self.with_defaults(params)
        plan, steps = await self._begin(params, owner)
        if approved_by:
            self._preparation.warn_of_unused_defaults(plan, params)
        if plan.isolation == "copy" and approved_by:
            plan.copy = await self._preparation.make_copy(plan, steps)
        elif plan.isolation == "copy":
            await self._preparation.survey(plan, steps)
        live = self._keep(plan)
        live.handle(events.Propose(steps) if steps else events.Draft())
        if approved_by:
            self._approve(live, approved_by)
        return plan

    async def check(self, params: PlanCreate) -> Plan:
        """Raise what `create` would. Returns the plan as it would begin."""
        plan, steps = await self._begin(params, Owner())
        plan.steps = steps
        if plan.isolation == "copy":
            await self._preparation.survey(plan, steps)
        return plan

    async def approve(self, params: PlanApprove, by: str) -> Plan:
        live = await self._open(params.plan_id, "approve", params.revision)
        plan = live.plan
        self._preparation.check_containment(plan, plan.steps, params.autonomy)
        if plan.isolation == "copy" and plan.copy is None:
            await self._make_copy(live, params.revision)
        self._approve(live, by, params.autonomy)
        return plan

    async def expire(self, plan_id: str, pending_id: str) -> None:
        live = await self._load(plan_id)
        if any(pending.id == pending_id for pending in live.plan.pending):
            live.handle(events.Expire())

    async def edit(self, params: PlanEdit) -> Plan:
        live = await self._open(params.plan_id, "edit", params.revision)
        plan = live.plan
        revised = graph.revise(plan.id, plan.steps, params.steps)
        to_do = [step for step in revised if step.status is not StepStatus.COMPLETED]
        profile = checking.check_steps(plan, to_do, self._catalog, self._runs)
        self._preparation.check_containment(plan, to_do)
        checking.set_setup(plan, params.setup)
        plan.notes = plan.notes if params.notes is None else params.notes or None
        plan.profile = profile
        live.handle(events.Propose(revised))
        return plan

    async def revise(self, plan_id: str, revision: int, feedback: str) -> Plan:
        live = await self._open(plan_id, "revise", revision)
        checking.require_planner(live.plan, self._catalog)
        live.handle(events.Draft(feedback))
        return live.plan

    async def reject(self, plan_id: str) -> Plan:
        live = await self._open(plan_id, "reject")
        live.handle(events.Reject())
        return live.plan

    async def cancel(self, plan_id: str, by: str) -> Plan:
        live = await self._load(plan_id)
        if live.plan.status is not PlanStatus.CANCELLED:
            require(live.plan, "cancel")
            live.handle(events.Cancel(by))
            await live.record.ended.wait()
        return live.plan

    async def resolve(self, params: PlanResolve, by: str) -> Plan:
        live = await self._load(params.plan_id)
        await live.changes.refreshed()
        plan, to_resolve = live.plan, partial(checking.steps_to_resolve, live.state, params)
        to_resolve()
        if params.refresh and params.action not in ("retry", "continue"):
            message = 'refresh: it goes with the action "retry" or "continue".'
            raise RpcError(ErrorKind.INVALID_PARAMS, message)
        if params.refresh and plan.copy is not None:
            await live.changes.refresh(to_resolve)
        event = events.Resolve(params.action, to_resolve(), params.guidance, by)
        if needs_planner(live.state, event):
            checking.require_planner(plan, self._catalog)
        budget, plan.budget = plan.budget, params.budget or plan.budget
        if params.action != "abort" and (spent := overrun(plan)):
            plan.budget = budget
            raise RpcError(ErrorKind.INVALID_STATE, f"{spent} Give a larger budget, or abort.")
        live.handle(event)
        return plan

    async def diff(self, params: PlanDiffRequest) -> PlanDiff:
        live = await self._load(params.plan_id)
        return await live.changes.diff(params)

    async def apply(self, plan_id: str, branch: str | None, snapshot: str | None) -> Plan:
        live = await self._load(plan_id)
        await live.changes.apply(branch, snapshot)
        self._tasks.start_soon(self._tidy, live)
        return live.plan

    async def discard(self, plan_id: str) -> Plan:
        live = await self._load(plan_id)
        await live.changes.discard()
        await live.changes.tidy()
        return live.plan

    async def _begin(self, params: PlanCreate, owner: Owner) -> tuple[Plan, list[Step]]:
        plan = checking.new_plan(params, owner, self._catalog)
        if params.steps is None:
            checking.require_planner(plan, self._catalog)
            plan.contained = self._preparation.check_containment(plan, [])
            return plan, []
        # A large graph takes long to check.
        steps = await anyio.to_thread.run_sync(graph.revise, plan.id, [], params.steps)
        plan.profile = checking.check_steps(plan, steps, self._catalog, self._runs)
        plan.contained = self._preparation.check_containment(plan, steps)
        return plan, steps

    def _approve(self, live: LivePlan, by: str, autonomy: str | None = None) -> None:
        self._preparation.review_steps(live.plan)
        autonomy = autonomy or live.plan.autonomy
        live.record.log.info("plan.approved", revision=live.plan.revision, by=by, autonomy=autonomy)
        live.handle(events.Approve(by, autonomy))

    async def _make_copy(self, live: LivePlan, revision: int) -> None:
        """The plan can change while this runs, so the approval is checked again afterwards."""
        plan = live.plan
        async with live.changes.lock:
            checking.require_at(plan, "approve", revision)
            copy = await self._preparation.make_copy(plan, plan.steps)
            try:
                checking.require_at(plan, "approve", revision)
            except RpcError:
                await self._copies.remove(plan.id)
                raise
            plan.copy = copy

    async def _tidy(self, live: LivePlan, just_ended: bool = False) -> None:
        await live.changes.tidy(just_ended=just_ended)

    async def _tidy_copies(self, names: list[str]) -> None:
        """Finish with the copies that a crash left half made, or half removed."""
        for name in names:
            try:
                await self._tidy(await self._load(name))
            except RpcError:
                # A copy whose plan is unknown may hold the only trace of someone's work.
                if not self._copies.was_used(name):
                    await self._copies.remove(name)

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
            if plan.copy is not None:
                self._tasks.start_soon(self._tidy, live, True)

    def _keep(self, plan: Plan) -> LivePlan:
        limits = self._catalog.limits
        state = PlanState(plan, limits.max_iterations, limits.provider_retry_delay)
        record = PlanRecord(self._journal, state, self._tasks)
        changes = PlanChanges(record, self._copies, self._journal)
        live = self._loaded[plan.id] = LivePlan(
            record, changes, self._runs, self._catalog, self._tasks, self._status_changed
        )
        return live

    async def _load(self, plan_id: str) -> LivePlan:
        if live := self._loaded.get(plan_id):
            return live
        async with self._loading:
            if live := self._loaded.get(plan_id):
                return live
            # Nothing else can change a plan that is not in memory, so this read is current.
            await self._journal.committed()
            return self._keep(await self._queries.plan(plan_id))

    async def _open(self, plan_id: str, action: str, revision: int | None = None) -> LivePlan:
        live = await self._load(plan_id)
        await live.changes.refreshed()
        checking.require_at(live.plan, action, revision)
        return live
