"""One firing: its claim, which shares a transaction with its run or plan, and its outcome."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any

import anyio
import anyio.abc
import msgspec

from pilotd.logs import log, seconds_since
from pilotd.notifications.notifier import Notifier
from pilotd.plans.service import Plans
from pilotd.plans.transitions import failure_of, has_ended, has_failed
from pilotd.runs.spec import Owner
from pilotd.runs.standalone import StandaloneRuns
from pilotd.storable import storable
from pilotd.store.database import Store
from pilotd.store.journal import new_id
from pilotd_protocol import Firing, FiringStatus, PendingKind, Plan, RpcError, Run, Schedule
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

_FAILURES = (FiringStatus.FAILED, FiringStatus.REFUSED)


class Firings:
    def __init__(
        self,
        store: Store,
        runs: StandaloneRuns,
        plans: Plans,
        notifier: Notifier,
        admit_work: Callable[[], None],
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self._store = store
        self._runs = runs
        self._plans = plans
        self._notifier = notifier
        self._admit_work = admit_work
        self._tasks = tasks
        self._running: Counter[str] = Counter()

    async def fire(self, schedule: Schedule, due: datetime, by: str | None = None) -> Firing:
        """Nothing is awaited after the work is recorded, so the caller's changes commit with it."""
        if schedule.overlap == "skip" and self._running[schedule.id]:
            reason = "The firing before it had not ended."
            return self.record(schedule, due, FiringStatus.SKIPPED, reason=reason, triggered_by=by)
        admitted = False
        try:
            self._admit_work()
            admitted = True
            started = await self._start(schedule, by or schedule.owner)
        except (RpcError, BadInput, OSError) as error:
            reason = storable(str(error))
        except Exception:
            log.exception("schedule.failed", schedule_id=schedule.id)
            reason = "A fault in the daemon. See its log."
        else:
            firing = self.record(schedule, due, FiringStatus.RUNNING, triggered_by=by, **started)
            self.follow(schedule, firing)
            return firing
        firing = self.record(schedule, due, FiringStatus.REFUSED, reason=reason, triggered_by=by)
        self._notifier.about_schedule(schedule, "failed", firing.status.value, reason)
        # A full disk is not the schedule's failure, and must not leave it paused.
        if admitted:
            self._count(schedule, firing)
        return firing

    def record(
        self, schedule: Schedule, due: datetime, status: FiringStatus, **more: Any
    ) -> Firing:
        firing = Firing(
            id=new_id("firing"),
            schedule_id=schedule.id,
            due_at=due,
            status=status,
            created_at=now(),
            **more,
        )
        self._save(firing)
        return firing

    def follow(self, schedule: Schedule, firing: Firing) -> None:
        self._running[schedule.id] += 1
        self._tasks.start_soon(self._follow, schedule, firing, name=firing.id)

    def pause(self, schedule: Schedule, reason: str) -> None:
        schedule.paused, schedule.pause_reason, schedule.next_at = True, reason, None
        self._store.journal.schedule(schedule)
        log.warning("schedule.paused", schedule_id=schedule.id, failures=schedule.failures)
        self._notifier.about_schedule(schedule, "waiting", "paused", f"It is paused. {reason}")

    async def _start(self, schedule: Schedule, by: str) -> dict[str, str]:
        owner = Owner(schedule_id=schedule.id, wait_limit=schedule.wait_limit)
        if (run := schedule.run) is not None:
            run = msgspec.structs.replace(run, title=run.title or schedule.title)
            return {"run_id": (await self._runs.start(run, owner)).id}
        assert schedule.plan is not None
        plan = msgspec.structs.replace(schedule.plan, title=schedule.plan.title or schedule.title)
        return {"plan_id": (await self._plans.create(plan, owner, by if plan.steps else None)).id}

    async def _follow(self, schedule: Schedule, firing: Firing) -> None:
        try:
            await self._store.journal.committed()
            ended = await self._until_ended(firing)
            firing.status = (
                FiringStatus.COMPLETED if ended.status == "completed" else FiringStatus.CANCELLED
            )
            firing.status = FiringStatus.FAILED if has_failed(ended) else firing.status
            firing.reason = failure.message if (failure := failure_of(ended)) else None
        except RpcError as error:
            firing.status, firing.reason = FiringStatus.CANCELLED, str(error)
        self._running[schedule.id] -= 1
        self._save(firing, seconds=seconds_since(firing.created_at))
        self._count(schedule, firing)

    async def _until_ended(self, firing: Firing) -> Run | Plan:
        """A run keeps its own deadlines. A plan that waits is not in memory, so this keeps its."""
        name, queries = firing.run_id or firing.plan_id or "", self._store.queries
        while True:
            watch = self._store.log.watch(name)
            work: Run | Plan = await (queries.run(name) if firing.run_id else queries.plan(name))
            if has_ended(work):
                return work
            own = (PendingKind.APPROVAL, PendingKind.FAILURE)
            waiting = next((pending for pending in work.pending if pending.kind in own), None)
            deadline = waiting.deadline if waiting else None
            left = (deadline - now()).total_seconds() if deadline else None
            with anyio.move_on_after(left) as patience:
                await watch.changed.wait()
            if waiting and patience.cancelled_caught:
                await self._plans.expire(name, waiting.id)
                await self._store.journal.committed()

    def _count(self, schedule: Schedule, firing: Firing) -> None:
        before = schedule.failures
        if firing.status in _FAILURES:
            schedule.failures += 1
        elif firing.status is FiringStatus.COMPLETED:
            schedule.failures = 0
        if schedule.deleted or schedule.failures == before:
            return
        if schedule.failures >= schedule.max_failures and not schedule.paused:
            self.pause(schedule, f"It failed {schedule.failures} times in a row: {firing.reason}")
        else:
            self._store.journal.schedule(schedule)

    def _save(self, firing: Firing, **more: float) -> None:
        self._store.journal.firing(firing)
        ids = {"run_id": firing.run_id, "plan_id": firing.plan_id, "firing_id": firing.id}
        facts = {
            "status": firing.status,
            "due_at": firing.due_at.isoformat(),
            "count": firing.count,
        }
        log.info("schedule.firing", schedule_id=firing.schedule_id, **ids, **facts, **more)
