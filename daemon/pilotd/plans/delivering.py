"""Delivering a plan: its commits, its branch, the push and the command, each at most once."""

from contextlib import suppress

import anyio
import anyio.abc

from pilotd.backends.catalog import Catalog
from pilotd.changes.refusals import require
from pilotd.config import DeliveryConfig
from pilotd.config.checking import check_known
from pilotd.errors import internal_failure
from pilotd.plans import branch_names, commits
from pilotd.plans.families import Families
from pilotd.plans.live_plan import LivePlan
from pilotd.plans.registry import LivePlans
from pilotd.plans.report import Reports
from pilotd.storable import storable
from pilotd.store.database import Store
from pilotd.text import plain_line
from pilotd.workspaces import branching
from pilotd.workspaces.copies import explaining
from pilotd.workspaces.publishing import Publisher
from pilotd_protocol import (
    Changes,
    Deliver,
    Delivery,
    DeliveryState,
    ErrorKind,
    Failure,
    FailureKind,
    Plan,
    PlanDeliver,
    RpcError,
)
from pilotd_protocol.decoding import BadInput

_CUT_OFF = "The daemon stopped while the command ran. It may have done its work, so look first."


class Deliveries:
    """Each stage is stored before the next begins. All but the command can be repeated."""

    def __init__(
        self,
        plans: LivePlans,
        families: Families,
        reports: Reports,
        catalog: Catalog,
        store: Store,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self._plans = plans
        self._families = families
        self._reports = reports
        self._catalog = catalog
        self._store = store
        self._tasks = tasks
        self._under_way: dict[str, anyio.Event] = {}
        plans.on_completed = self._completed

    async def recover(self) -> None:
        await self._store.journal.committed()
        for plan_id in await self._store.queries.plans_being_delivered():
            if (live := await self._plans.load(plan_id)).plan.delivering:
                self._start(live)

    async def wind_down(self) -> None:
        while self._under_way:
            await next(iter(self._under_way.values())).wait()

    async def by_hand(self, params: PlanDeliver) -> Plan:
        live = await self._plans.load(params.plan_id)
        plan = live.plan
        async with live.changes.lock:
            if "apply" in plan.actions:
                live.changes.require_repository()
            require(plan, "deliver")
            known = plan.delivery or plan.deliver or Deliver()
            branch = branch_names.filled(params.branch or known.branch, plan)
            delivery = Delivery(
                branch=branch, to=known.to if params.to is None else params.to or None
            )
            self._target(delivery)
            with explaining("Cannot deliver"):
                await self._make_commits(live, delivery, params.snapshot)
            plan.delivery = delivery
            live.record.save_delivery()
        self._start(live)
        return plan

    def _completed(self, live: LivePlan) -> None:
        plan = live.plan
        if plan.deliver is not None:
            branch = branch_names.filled(plan.deliver.branch, plan)
            plan.delivery = Delivery(branch=branch, to=plan.deliver.to)
            if plan.changes is Changes.PENDING:
                self._start(live)
            else:
                plan.delivery.state = DeliveryState.EMPTY

    def _start(self, live: LivePlan) -> None:
        if live.plan.id not in self._under_way:
            self._under_way[live.plan.id] = anyio.Event()
            self._tasks.start_soon(self._carry_out, live, name=f"delivery of {live.plan.id}")

    async def _carry_out(self, live: LivePlan) -> None:
        plan, delivery = live.plan, live.plan.delivery
        assert delivery is not None
        try:
            await self._store.journal.committed()
            with explaining("Cannot deliver"):
                await self._deliver(live, delivery)
            await self._succeed(live, delivery)
        except (RpcError, BadInput) as error:
            message = storable(f"The delivery failed. {error}")
            hint = f"The changes are kept. Mend the cause, and run: pilotctl plan deliver {plan.id}"
            self._end(live, delivery, Failure(FailureKind.DELIVERY_FAILED, message, hint))
        except Exception:
            live.record.log.exception("plan.delivery_fault")
            self._end(live, delivery, internal_failure("the delivery").failure)
        finally:
            self._under_way.pop(plan.id).set()

    async def _deliver(self, live: LivePlan, delivery: Delivery) -> None:
        plan, files = live.plan, live.changes.files
        if delivery.command_started:
            raise RpcError(ErrorKind.UNAVAILABLE, _CUT_OFF)
        target = self._target(delivery)
        if delivery.commit is None:
            async with live.changes.lock:
                await self._make_commits(live, delivery, None)
            live.record.save()
            await self._store.journal.committed()
        branch, commit, ours = delivery.branch, delivery.commit or "", delivery.follows
        await branching.set_branch(files.git.within(files.source.root), branch, commit, ours)
        if target is None:
            return
        publisher = Publisher(files.git.launcher, plan.id, files.source.root, target)
        delivery.address = await publisher.push(branch, commit, ours)
        if target.command is not None:
            report = await self._reports.of(plan.id)
            variables = {
                "PLAN_ID": plan.id,
                "PLAN_TITLE": plain_line(plan.title),
                "PLAN_BRANCH": branch,
            }
            delivery.command_started = True
            live.record.save()
            delivery.address = await publisher.run_command(report, variables) or delivery.address

    async def _make_commits(self, live: LivePlan, delivery: Delivery, shown: str | None) -> None:
        """No branch is changed yet. The caller holds the copy's lock."""
        changes, tried = live.changes, live.plan.delivery
        copy, files = changes.copy, changes.files
        git, result = files.git.within(files.source.root), await changes.result(shown)
        start, to_commit = copy.base, commits.all_commits(changes)
        # An earlier commit on this branch may have been pushed, so anything newer goes on top.
        if follows := _commits_on(delivery.branch, tried):
            start, to_commit = (tried and tried.snapshot) or start, []
        elif follows := await self._commits_of_ancestor(live.plan, delivery.branch):
            start, to_commit = await commits.not_yet_on(delivery.branch, changes)
        if states := await commits.states_of(changes, to_commit, start, result):
            await branching.require_free(git, delivery.branch, follows)
            parent = follows[-1] if follows else copy.commit
            delivery.commit = await branching.make_commits(
                git, files.snapshots, start, states, parent
            )
        elif follows:
            delivery.commit = follows.pop()
        else:
            raise RpcError(ErrorKind.INVALID_STATE, "The copy no longer holds any change.")
        delivery.snapshot, delivery.follows = result, follows

    async def _commits_of_ancestor(self, plan: Plan, branch: str) -> list[str]:
        """Those that the nearest earlier plan has put on the branch."""
        with suppress(RpcError):
            while plan.parent_id:
                plan = await self._store.queries.plan(plan.parent_id)
                if found := _commits_on(branch, plan.delivery):
                    return found
        return []

    async def _succeed(self, live: LivePlan, delivery: Delivery) -> None:
        changes = live.changes
        async with self._families.applying(live), changes.lock:
            # An edit that a person has made to the copy meanwhile stays pending.
            with suppress(RpcError, OSError):
                is_all = await changes.files.take(changes.copy.base) == delivery.snapshot
                if is_all and live.plan.changes is Changes.PENDING:
                    changes.copy.applied, changes.copy.branch = delivery.snapshot, delivery.branch
                    changes.set_state(Changes.APPLIED)
            self._end(live, delivery, None)
        self._plans.tidy_soon(live)

    def _end(self, live: LivePlan, delivery: Delivery, failure: Failure | None) -> None:
        delivery.state = DeliveryState.FAILED if failure else DeliveryState.DELIVERED
        delivery.error = failure
        log = live.record.log.bind(branch=delivery.branch, to=delivery.to)
        if failure:
            log.warning("plan.delivery_failed")
        else:
            log.info("plan.delivered")
        live.record.save_delivery()

    def _target(self, delivery: Delivery) -> DeliveryConfig | None:
        """Raises BadInput."""
        if delivery.to is None:
            return None
        check_known("to", delivery.to, self._catalog.config.deliveries)
        return self._catalog.config.deliveries[delivery.to]


def _commits_on(branch: str, earlier: Delivery | None) -> list[str]:
    if earlier and earlier.commit and earlier.branch == branch:
        return [*earlier.follows, earlier.commit]
    return []
