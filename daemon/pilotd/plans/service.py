"""What people ask of plans: each request is checked, then given to the plan as an event."""

from functools import partial

import anyio
import anyio.abc
import anyio.to_thread

from pilotd.backends.catalog import Catalog
from pilotd.changes.refusals import require
from pilotd.plans import checking, events, graph, parameters, revisions
from pilotd.plans.budget import overrun
from pilotd.plans.families import Families
from pilotd.plans.live_plan import LivePlan
from pilotd.plans.preparing import Preparation
from pilotd.plans.registry import LivePlans
from pilotd.plans.scheduler import needs_planner
from pilotd.removing import remove_tree
from pilotd.runs.attachments import attach, attachments_of
from pilotd.runs.registry import Runs
from pilotd.runs.spec import Owner
from pilotd.state_folder import StateFolder
from pilotd.workspaces.copies import Copies
from pilotd_protocol import (
    ErrorKind,
    FilePiece,
    Plan,
    PlanApprove,
    PlanCreate,
    PlanDiff,
    PlanDiffRequest,
    PlanEdit,
    PlanReadFile,
    PlanResolve,
    PlanStatus,
    RpcError,
    Step,
    StepStatus,
)
from pilotd_protocol.decoding import BadInput


class Plans:
    def __init__(
        self,
        live: LivePlans,
        families: Families,
        runs: Runs,
        catalog: Catalog,
        copies: Copies,
        preparation: Preparation,
        state: StateFolder,
    ) -> None:
        self.with_defaults = preparation.with_defaults
        self._live = live
        self._load = live.load
        self._families = families
        self._runs = runs
        self._catalog = catalog
        self._copies = copies
        self._preparation = preparation
        self._state = state

    async def create(
        self, params: PlanCreate, owner: Owner, approved_by: str | None = None
    ) -> Plan:
        """Create a plan. With `approved_by`, its steps are approved in the same transaction.

        Nobody reads such a plan first, so it takes nothing from the project's file.
        """
        params = params if approved_by else self.with_defaults(params)
        plan, steps = await self.begin(params, owner)
        if approved_by:
            self._preparation.warn_of_unused_defaults(plan, params)
        if plan.isolation != "none" and approved_by:
            plan.copy = await self._preparation.make_copy(plan, steps)
        elif plan.isolation != "none":
            await self._preparation.survey(plan, steps)
        live = await self.record(plan, steps)
        if approved_by:
            self._approve(live, approved_by)
        return plan

    async def record(self, plan: Plan, steps: list[Step]) -> LivePlan:
        """Propose a plan that `begin` has made, or have it drafted."""
        if plan.files:
            folder = attachments_of(self._state, plan.id)
            try:
                plan.files = await anyio.to_thread.run_sync(attach, folder, plan.files)
            except BadInput:
                await anyio.to_thread.run_sync(remove_tree, folder.parent)
                await self._copies.remove(plan.id)
                raise
        live = self._live.keep(plan)
        live.handle(events.Propose(steps) if steps else events.Draft())
        return live

    async def check(self, params: PlanCreate) -> Plan:
        """Raise what `create` would. Returns the plan as it would begin."""
        plan, steps = await self.begin(params, Owner())
        plan.steps = steps
        if plan.isolation != "none":
            await self._preparation.survey(plan, steps)
        return plan

    async def approve(self, params: PlanApprove, by: str) -> Plan:
        live = await self._open(params.plan_id, "approve", params.revision)
        plan = live.plan
        self._preparation.check_containment(plan, plan.steps, params.autonomy)
        if plan.isolation != "none" and plan.copy is None:
            await self._make_copy(live, params.revision)
        self._approve(live, by, params.autonomy)
        return plan

    async def expire(self, plan_id: str, pending_id: str) -> None:
        live = await self._load(plan_id)
        if any(pending.id == pending_id for pending in live.plan.pending):
            live.handle(events.Expire())

    async def edit(self, params: PlanEdit, by: str) -> Plan:
        live = await self._open(params.plan_id, "edit", params.revision)
        plan = live.plan
        run, progress = anyio.to_thread.run_sync, None
        # A large graph or skill takes long to check, and a step may be retried meanwhile.
        while progress != (progress := [(step.status, step.attempts) for step in plan.steps]):
            revised = await run(graph.revise, plan.id, plan.steps, params.steps)
            to_do = [step for step in revised if step.status is not StepStatus.COMPLETED]
            profile = await run(checking.check_steps, plan, to_do, self._catalog, self._runs)
            await self._open(params.plan_id, "edit", params.revision)
        filled = {step.id: step for step in parameters.filled_steps(to_do, plan.arguments)}
        revised = [filled.get(step.id, step) for step in revised]
        self._preparation.check_containment(plan, to_do)
        earlier = revisions.settings_of(plan)
        checking.set_commands(plan, params.setup, params.verify)
        plan.notes = plan.notes if params.notes is None else params.notes or None
        plan.profile = profile or plan.profile
        live.handle(events.Propose(revised, by, earlier))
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

    async def read_file(self, params: PlanReadFile) -> FilePiece:
        live = await self._load(params.plan_id)
        return await live.changes.read_file(params)

    async def apply(self, plan_id: str, branch: str | None, snapshot: str | None) -> Plan:
        live = await self._load(plan_id)
        async with self._families.applying(live):
            await live.changes.apply(branch, snapshot)
        self._live.tidy_soon(live)
        return live.plan

    async def discard(self, plan_id: str) -> Plan:
        live = await self._load(plan_id)
        await live.changes.discard()
        await live.changes.tidy()
        return live.plan

    async def begin(self, params: PlanCreate, owner: Owner) -> tuple[Plan, list[Step]]:
        """Check a new plan. Returns it, and its steps if it was given any."""
        params = parameters.filled(params, parameters.values_of(params))
        plan = checking.new_plan(params, owner, self._catalog)
        if params.steps is None:
            checking.require_planner(plan, self._catalog)
            plan.contained = self._preparation.check_containment(plan, [])
            plan.pools = self._preparation.pools_of(plan)
            return plan, []
        # A large graph or skill takes long to check.
        run = anyio.to_thread.run_sync
        steps = await run(graph.revise, plan.id, [], params.steps)
        plan.profile = await run(checking.check_steps, plan, steps, self._catalog, self._runs)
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

    async def _open(self, plan_id: str, action: str, revision: int | None = None) -> LivePlan:
        live = await self._load(plan_id)
        await live.changes.refreshed()
        checking.require_at(live.plan, action, revision)
        return live
