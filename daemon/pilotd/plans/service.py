"""What people ask of plans: each request is checked, then handed to the plan's scheduler."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio
import anyio.abc

from pilotd.backends.catalog import Catalog
from pilotd.errors import RunFailed
from pilotd.permissions.grants import Grants
from pilotd.plans import graph
from pilotd.plans.changes import PlanChanges, require
from pilotd.plans.preparing import Preparation
from pilotd.plans.record import PlanRecord
from pilotd.plans.scheduler import Scheduler
from pilotd.runs.service import Runs
from pilotd.store.journal import Journal, new_id
from pilotd.store.queries import Queries, every
from pilotd.text import headline
from pilotd.workspaces.copies import Copies
from pilotd.workspaces.inventory import pattern_problem
from pilotd_protocol import (
    Approval,
    Budget,
    ErrorKind,
    Plan,
    PlanCreate,
    PlanDiff,
    PlanDiffRequest,
    PlanResolve,
    PlanStatus,
    RpcError,
    Step,
    StepSpec,
    StepStatus,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import suggestion


class Plans:
    def __init__(
        self,
        journal: Journal,
        queries: Queries,
        runs: Runs,
        catalog: Catalog,
        copies: Copies,
        grants: Grants,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self._journal = journal
        self._queries = queries
        self._runs = runs
        self._catalog = catalog
        self._copies = copies
        self._grants = grants
        self._preparation = Preparation(catalog, runs, copies)
        self.with_defaults = self._preparation.with_defaults
        self._tasks = tasks
        # A plan stays in memory only while a run or a call holds it.
        self._loaded: WeakValueDictionary[str, Scheduler] = WeakValueDictionary()
        self._loading = anyio.Lock()

    async def recover(self, *, after_a_stop: bool) -> None:
        """Take in the ends of the runs that the last daemon left open, and go on from there."""
        await self._journal.committed()
        for status in (PlanStatus.DRAFTING, PlanStatus.RUNNING):
            for plan in await every(self._queries.plans, status=status):
                await self._take_over(plan, after_a_stop)
        self._tasks.start_soon(self._tidy_copies, self._copies.plan_ids())

    async def create(self, params: PlanCreate, approved_by: str | None = None, **own: Any) -> Plan:
        """With `approved_by`, its steps are approved in the transaction that creates it.

        Nobody reads such a plan first, so it takes nothing from the project's file.
        """
        if approved_by is None:
            plan = await self.check(self.with_defaults(params), **own)
        else:
            plan = self._begin(params, **own)
            self._preparation.warn_of_unused_defaults(plan, params)
            if plan.isolation == "copy":
                plan.copy = await self._preparation.make_copy(plan, params.steps or ())
        scheduler = self._hold(plan)
        if params.steps is None:
            scheduler.draft()
        else:
            self._propose(scheduler, params.steps)
            if approved_by is not None:
                self._approve(scheduler, approved_by)
        return plan

    async def check(self, params: PlanCreate, **own: Any) -> Plan:
        """Returns the plan as it would begin, with some fields of the caller's `own`."""
        plan = self._begin(params, **own)
        if plan.isolation == "copy":
            await self._preparation.survey(plan, params.steps or ())
        return plan

    def _begin(self, params: PlanCreate, **own: Any) -> Plan:
        if problem := pattern_problem(params.leave_out or ()):
            raise RpcError(ErrorKind.INVALID_PARAMS, problem)
        goal = (params.goal or "").strip() or None
        if goal is None and params.steps is None:
            raise RpcError(ErrorKind.INVALID_PARAMS, 'A plan needs a "goal", or "steps".')
        cap = self._catalog.limits.max_iterations
        if (params.max_iterations or cap) > cap:
            raise RpcError(
                ErrorKind.INVALID_PARAMS,
                f"max_iterations: a plan may lower the cap of {cap}. "
                "Only limits.max_iterations in the daemon's config can raise it.",
            )
        first = params.steps[0].title if params.steps else ""
        plan = Plan(
            id=new_id("plan"),
            title=headline(params.title or goal or first, 200),
            goal=goal,
            status=PlanStatus.DRAFTING,
            profile=None if params.profile is None else self._catalog.profile(params.profile).name,
            workspace=self._catalog.path_policy.workspace(params.workspace),
            max_parallel=params.max_parallel,
            max_iterations=params.max_iterations or cap,
            isolation=params.isolation,
            leave_out=params.leave_out or [],
            on_failure=params.on_failure,
            budget=params.budget or Budget(),
            created_at=now(),
            updated_at=now(),
            **own,
        )
        _set_setup(plan, params.setup)
        if params.steps is None:
            self._catalog.profile(plan.profile).backend.require_agent()
        else:
            graph.validate(params.steps)
            self._check_steps(plan, params.steps)
        return plan

    async def approve(self, plan_id: str, revision: int, by: str) -> Plan:
        scheduler = await self._open(plan_id, "approve", revision)
        plan = scheduler.plan
        if plan.isolation == "copy" and plan.copy is None:
            await self._make_copy(scheduler, revision)
        self._approve(scheduler, by)
        return plan

    async def expire(self, plan_id: str, pending_id: str) -> None:
        scheduler = await self._load(plan_id)
        if any(pending.id == pending_id for pending in scheduler.plan.pending):
            scheduler.expire()

    async def edit(
        self, plan_id: str, revision: int, steps: Sequence[StepSpec], setup: str | None
    ) -> Plan:
        scheduler = await self._open(plan_id, "edit", revision)
        self._propose(scheduler, steps, setup)
        return scheduler.plan

    async def revise(self, plan_id: str, revision: int, feedback: str) -> Plan:
        scheduler = await self._open(plan_id, "revise", revision)
        scheduler.draft(feedback)
        return scheduler.plan

    async def reject(self, plan_id: str) -> Plan:
        scheduler = await self._open(plan_id, "reject")
        scheduler.record.move(PlanStatus.REJECTED)
        return scheduler.plan

    async def cancel(self, plan_id: str, by: str) -> Plan:
        scheduler = await self._load(plan_id)
        if scheduler.plan.status is not PlanStatus.CANCELLED:
            require(scheduler.plan, "cancel")
            scheduler.cancel(by)
            await scheduler.record.ended.wait()
        return scheduler.plan

    async def resolve(self, params: PlanResolve, by: str) -> Plan:
        scheduler = await self._load(params.plan_id)
        await scheduler.changes.refreshed()
        plan, record = scheduler.plan, scheduler.record
        steps = _steps_to_resolve(record, params)
        if params.refresh and params.action != "retry":
            raise RpcError(ErrorKind.INVALID_PARAMS, 'refresh: it goes with the action "retry".')
        if params.refresh and plan.copy is not None:
            await scheduler.changes.refresh(partial(_steps_to_resolve, record, params))
            steps = _steps_to_resolve(record, params)
        setup_failed = plan.setup_status in graph.BROKEN
        drafts = params.action == "adapt" or not (steps or setup_failed)
        if drafts and params.action != "abort":
            self._catalog.profile(plan.profile).backend.require_agent()
        budget, plan.budget = plan.budget, params.budget or plan.budget
        if params.action != "abort" and (overrun := scheduler.spending.overrun()):
            plan.budget = budget
            raise RpcError(ErrorKind.INVALID_STATE, f"{overrun} Give a larger budget, or abort.")
        subjects: Sequence[Step | None] = steps or (None,)
        for subject in subjects:
            record.decide(subject, params.action, params.guidance or "A person chose this.", by)
        if params.action == "abort":
            scheduler.abort()
        elif drafts and not steps:
            scheduler.draft(params.guidance or plan.feedback)
        elif drafts:
            names = ", ".join(step.id for step in steps)
            scheduler.draft(params.guidance or f"Find another way past what failed: {names}.")
        else:
            for step in steps:
                scheduler.retry(step, params.guidance, iterations=0)
            if setup_failed:
                plan.setup_status = StepStatus.PENDING
            record.move(PlanStatus.RUNNING, error=None)
            scheduler.advance()
        return plan

    async def diff(self, params: PlanDiffRequest) -> PlanDiff:
        scheduler = await self._load(params.plan_id)
        return await scheduler.changes.diff(params)

    async def apply(self, plan_id: str, branch: str | None, snapshot: str | None) -> Plan:
        scheduler = await self._load(plan_id)
        await scheduler.changes.apply(branch, snapshot)
        self._tasks.start_soon(self._tidy, scheduler)
        return scheduler.plan

    async def discard(self, plan_id: str) -> Plan:
        scheduler = await self._load(plan_id)
        await scheduler.changes.discard()
        await scheduler.changes.tidy()
        return scheduler.plan

    def _approve(self, scheduler: Scheduler, by: str) -> None:
        plan = scheduler.plan
        self._copies.mark_used(plan.id)
        self._preparation.warn_of_steps(plan)
        plan.approvals.append(Approval(plan.revision, by, now()))
        scheduler.record.log.info("plan.approved", revision=plan.revision, by=by)
        scheduler.record.move(PlanStatus.RUNNING, error=None)
        scheduler.advance()

    async def _make_copy(self, scheduler: Scheduler, revision: int) -> None:
        """The plan can change while this runs, so the approval is checked again afterwards."""
        plan = scheduler.plan
        async with scheduler.changes.lock:
            _check(plan, "approve", revision)
            copy = await self._preparation.make_copy(plan, plan.steps)
            try:
                _check(plan, "approve", revision)
            except RpcError:
                await self._copies.remove(plan.id)
                raise
            plan.copy = copy

    async def _tidy(self, scheduler: Scheduler, just_ended: bool = False) -> None:
        await scheduler.changes.tidy(just_ended=just_ended)

    async def _tidy_copies(self, names: list[str]) -> None:
        """A crash can leave a copy half made, or half removed."""
        for name in names:
            try:
                await self._tidy(await self._load(name))
            except RpcError:
                # A copy whose plan is unknown may hold the only trace of someone's work.
                if not self._copies.was_used(name):
                    await self._copies.remove(name)

    def _ended(self, plan_id: str) -> None:
        self._grants.end_with(plan_id)
        if (scheduler := self._loaded[plan_id]).plan.copy is not None:
            self._tasks.start_soon(self._tidy, scheduler, True)

    async def _take_over(self, plan: Plan, after_a_stop: bool) -> None:
        ended = [
            (step, await self._queries.run(step.run_id))
            for step in plan.steps
            if step.status is StepStatus.RUNNING and step.run_id
        ]
        planner = None
        if plan.planner_run_id and (plan.status is PlanStatus.DRAFTING or plan.deciding_on):
            planner = await self._queries.run(plan.planner_run_id)
        setup = None
        if plan.setup_run_id and plan.setup_status is StepStatus.RUNNING:
            setup = await self._queries.run(plan.setup_run_id)
        scheduler = self._hold(plan)
        if ended or setup:
            # Those runs have failed already.
            with suppress(RunFailed):
                await scheduler.changes.checkpoint(ended[0][0] if ended else None, may_be_last=True)
        if plan.pending:
            plan.pending = []
            scheduler.record.save()
        for step, run in ended:
            (scheduler.step_ended if run.final else scheduler.resume)(step, run)
            # Its agent had not been given the step, so this was no attempt.
            if run.final and not (run.turns or step.command or plan.cancelling):
                step.error = None
                scheduler.retry(step, step.guidance, attempts=step.attempts - 1)
            elif run.final and after_a_stop and plan.on_failure == "fail":
                scheduler.record.decide(step, "escalate", "The daemon was stopped.", "daemon")
                scheduler.record.save()
        if setup is not None:
            scheduler.setup_ended(setup)
        if planner is not None:
            scheduler.planner_ended(planner)
        scheduler.advance()

    def _propose(
        self, scheduler: Scheduler, steps: Sequence[StepSpec], setup: str | None = None
    ) -> None:
        """Everything is checked before anything changes."""
        plan = scheduler.plan
        revised = graph.revise(plan.id, plan.steps, steps)
        to_do = [step for step in revised if step.status is not StepStatus.COMPLETED]
        profile = self._check_steps(plan, to_do)
        _set_setup(plan, setup)
        plan.profile = profile
        scheduler.propose(revised)

    def _check_steps(self, plan: Plan, steps: Sequence[StepSpec]) -> str | None:
        """Returns the profile that the plan needs."""
        needs_agent = any(step.command is None and step.profile is None for step in steps)
        profile = self._catalog.profile(plan.profile).name if needs_agent else plan.profile
        for step in {(s.profile, s.skill, s.command is None): s for s in steps}.values():
            if step.command is not None and step.profile is None:
                continue
            try:
                backend = self._catalog.profile(step.profile or profile).backend
                # A server's own skills are looked up when the step starts.
                if step.skill is not None and backend.server is None:
                    self._runs.check_skill(step.skill, plan.workspace)
                elif step.skill is None and step.command is None:
                    backend.require_agent()
            except RpcError as error:
                raise graph.invalid_plan(f'Step "{step.id}": {error}', [step.id]) from None
        return profile

    def _hold(self, plan: Plan) -> Scheduler:
        record = PlanRecord(self._journal, plan)
        record.on_end = partial(self._ended, plan.id)
        changes = PlanChanges(record, self._copies, self._journal)
        warn = self._preparation.warn_of_steps
        scheduler = Scheduler(record, changes, self._runs, self._catalog, self._tasks, warn)
        self._loaded[plan.id] = scheduler
        return scheduler

    async def _load(self, plan_id: str) -> Scheduler:
        if scheduler := self._loaded.get(plan_id):
            return scheduler
        async with self._loading:
            if scheduler := self._loaded.get(plan_id):
                return scheduler
            # Nothing else can change a plan that is not in memory, so this read is current.
            await self._journal.committed()
            return self._hold(await self._queries.plan(plan_id))

    async def _open(self, plan_id: str, action: str, revision: int | None = None) -> Scheduler:
        scheduler = await self._load(plan_id)
        await scheduler.changes.refreshed()
        _check(scheduler.plan, action, revision)
        return scheduler


def _check(plan: Plan, action: str, revision: int | None) -> None:
    if revision is not None and revision != plan.revision and not plan.final:
        raise RpcError(
            ErrorKind.STALE_REVISION,
            f"The plan is at revision {plan.revision}, not {revision}. Read it again.",
            revision=plan.revision,
        )
    require(plan, action)


def _set_setup(plan: Plan, line: str | None) -> None:
    """None leaves it as it is, and empty text removes it."""
    if line is None or line == plan.setup:
        return
    if problem := graph.line_problem("setup", line or None):
        raise graph.invalid_plan(problem.capitalize())
    plan.setup, plan.setup_status = (line, StepStatus.PENDING) if line else (None, None)


def _steps_to_resolve(record: PlanRecord, params: PlanResolve) -> list[Step]:
    plan, step_id = record.plan, params.step_id
    if params.interaction_id is not None:
        asked = [p for p in plan.pending if p.interaction_id == params.interaction_id]
        if not asked:
            raise RpcError(ErrorKind.ALREADY_SETTLED, "That failure has been dealt with.")
        step_id = step_id or asked[0].step_id
    require(plan, "resolve")
    steps = [step for step in record.broken_steps() if step_id in (None, step.id)]
    if step_id is not None and not steps:
        known = any(step.id == step_id for step in plan.steps)
        failed = suggestion(step_id, (step.id for step in record.broken_steps()))
        raise RpcError(
            ErrorKind.INVALID_STATE if known else ErrorKind.NOT_FOUND,
            f'No failed step has the id "{step_id[:100]}". {failed}',
        )
    return steps
