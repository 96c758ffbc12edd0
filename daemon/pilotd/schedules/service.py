"""Schedules, and the timer of each."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice, takewhile

import anyio
import anyio.abc
import anyio.lowlevel
import anyio.to_thread
import msgspec

from pilotd.backends.catalog import Catalog
from pilotd.logs import log
from pilotd.plans.checking import isolation_of
from pilotd.plans.service import Plans
from pilotd.runs.registry import Runs
from pilotd.runs.standalone import StandaloneRuns
from pilotd.schedules import stalls, timing
from pilotd.schedules.firings import Firings
from pilotd.schedules.timing import Timing
from pilotd.store.database import Store
from pilotd.store.journal import new_id
from pilotd.store.queries import every
from pilotd.text import headline
from pilotd_protocol import (
    ErrorKind,
    Firing,
    FiringStatus,
    PlanCreate,
    RpcError,
    RunStart,
    Schedule,
    ScheduleCreate,
    ScheduleUpdate,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

MAX_SCHEDULES = 1000
# A timer does not notice the clock being set, or the machine sleeping.
LONGEST_SLEEP = 10.0
# With `missed = "skip"`, a firing that is later than this does not start.
LATE_SECONDS = 60
_LISTED_ONE_BY_ONE, _COUNTED_AT_ONCE = 100, 5000
_SAME_BRANCH = "Each firing needs a new branch to deliver on. Put {date} or {plan} in its name."
_SETTINGS = ("title", "overlap", "missed", "max_failures", "wait_limit")


@dataclass(frozen=True)
class Caller:
    name: str
    # Raises RpcError if the caller may not approve.
    require_approval: Callable[[], None]


@dataclass
class _Timer:
    schedule: Schedule
    # Held while it fires, so that it fires as it was or as it is changed to, never as a mix.
    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    changed: anyio.Event = field(default_factory=anyio.Event)


class Schedules:
    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        runs: Runs,
        standalone: StandaloneRuns,
        plans: Plans,
        firings: Firings,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._runs = runs
        self._standalone = standalone
        self._plans = plans
        self._firings = firings
        self._tasks = tasks
        self._timers: dict[str, _Timer] = {}

    def all(self) -> list[Schedule]:
        return [timer.schedule for timer in self._timers.values()]

    async def recover(self) -> None:
        queries = self._store.queries
        schedules = {schedule.id: schedule for schedule in await every(queries.schedules)}
        for firing in await every(queries.firings, status=FiringStatus.RUNNING):
            gone = _blank(firing.schedule_id, deleted=True)
            self._firings.follow(schedules.get(firing.schedule_id, gone), firing)
        for schedule in schedules.values():
            self._keep(schedule)

    async def create(self, params: ScheduleCreate, caller: Caller) -> Schedule:
        if len(self._timers) >= MAX_SCHEDULES:
            raise RpcError(ErrorKind.OVERLOADED, f"There are {MAX_SCHEDULES} schedules already.")
        schedule = _blank(new_id("sched"))
        await self._change(schedule, params, caller)
        self._keep(schedule)
        return schedule

    async def update(self, params: ScheduleUpdate, caller: Caller) -> Schedule:
        async with self._held(params.schedule_id) as schedule:
            pausing = ScheduleUpdate(schedule_id=params.schedule_id, paused=True)
            if msgspec.structs.replace(params, idempotency_key=None) == pausing:
                schedule.paused, schedule.next_at = True, None
                self._save(schedule, caller.name)
            else:
                await self._change(schedule, params, caller)
            return schedule

    async def delete(self, schedule_id: str) -> Schedule:
        async with self._held(schedule_id) as schedule:
            schedule.deleted, schedule.next_at = True, None
            self._store.journal.schedule(schedule)
            log.info("schedule.deleted", schedule_id=schedule_id)
            del self._timers[schedule_id]
            return schedule

    async def trigger(self, schedule_id: str, caller: Caller) -> Firing:
        async with self._held(schedule_id) as schedule:
            if _needs_approval(schedule.run, schedule.plan):
                caller.require_approval()
            return await self._firings.fire(schedule, timing.now(), caller.name)

    def pause_those_of(self, owner: str) -> None:
        for schedule in self.all():
            if schedule.owner == owner and not schedule.paused:
                self._firings.pause(schedule, f'The token "{owner}" was revoked.')

    @asynccontextmanager
    async def _held(self, schedule_id: str) -> AsyncIterator[Schedule]:
        if timer := self._timers.get(schedule_id):
            async with timer.lock:
                if not timer.schedule.deleted:
                    yield timer.schedule
                    timer.changed.set()
                    return
        message = f'No schedule has the id "{schedule_id[:100]}". `pilotctl schedule` lists them.'
        raise RpcError(ErrorKind.NOT_FOUND, message)

    async def _change(self, schedule: Schedule, given: ScheduleCreate, caller: Caller) -> None:
        """Everything is checked before anything changes."""
        run, plan = (
            (given.run, given.plan) if given.run or given.plan else (schedule.run, schedule.plan)
        )
        if (run is None) == (plan is None):
            raise BadInput('Give either "run" or "plan".')
        if _needs_approval(run, plan):
            caller.require_approval()
        if plan is not None:
            plan = msgspec.structs.replace(plan, isolation=isolation_of(plan))
        if plan is not None and plan.steps is not None:
            # The project's defaults are approved with the steps, and never read again.
            plan = self._plans.with_defaults(plan) if given.plan else plan
        keeps_time = given.cron is None and given.every is None
        when = (schedule.cron, schedule.every) if keeps_time else (given.cron, given.every)
        due = Timing.of(*when, given.timezone or schedule.timezone)
        if run is not None:
            await self._standalone.check(run)
            title = run.title or run.skill or run.prompt or ""
            warnings = stalls.of_run(run, self._catalog)
        elif plan is not None:
            checked = await self._plans.check(plan)
            title, warnings = checked.title, stalls.of_plan(checked, self._catalog)
            if plan.deliver and "{" not in plan.deliver.branch:
                warnings.append(_SAME_BRANCH)
        if _needs_approval(run, plan):
            # The token may have been revoked meanwhile.
            caller.require_approval()
        retimed = due != _timing(schedule)
        for name in _SETTINGS:
            setattr(schedule, name, getattr(given, name) or getattr(schedule, name))
        schedule.title, schedule.owner = headline(schedule.title or title, 200), caller.name
        schedule.run, schedule.plan, schedule.warnings = run, plan, warnings
        schedule.cron, schedule.every, schedule.timezone = due.cron, due.every, due.timezone
        if given.paused is False:
            schedule.failures, schedule.pause_reason = 0, None
        schedule.paused = schedule.paused if given.paused is None else given.paused
        if schedule.paused:
            schedule.next_at = None
        elif retimed or schedule.next_at is None:
            schedule.next_at = next(due.after(timing.now()), None)
        self._save(schedule, caller.name)

    def _save(self, schedule: Schedule, by: str) -> None:
        self._store.journal.schedule(schedule)
        log.info("schedule.saved", schedule_id=schedule.id, paused=schedule.paused, by=by)

    def _keep(self, schedule: Schedule) -> None:
        timer = self._timers[schedule.id] = _Timer(schedule)
        self._tasks.start_soon(self._tick, timer, name=schedule.id)

    async def _tick(self, timer: _Timer) -> None:
        schedule = timer.schedule
        while not schedule.deleted:
            timer.changed = anyio.Event()
            # Nothing is claimed that the disk cannot take.
            await self._store.journal.committed()
            async with timer.lock:
                due = schedule.next_at
                if due is not None and due <= timing.now() and not self._runs.stopping:
                    try:
                        await self._claim(schedule, due)
                    except Exception as error:
                        # Such as a time zone that the machine no longer knows.
                        self._firings.pause(schedule, f"Its timing cannot be used: {error}")
                    continue
            left = (due - timing.now()).total_seconds() if due else None
            pause = None if left is None or self._runs.stopping else min(left, LONGEST_SLEEP)
            with anyio.move_on_after(pause):
                await timer.changed.wait()

    async def _claim(self, schedule: Schedule, first: datetime) -> None:
        """Record, in one transaction, the firings that were missed, or else the one now due."""
        time, when = timing.now(), _timing(schedule)
        later = takewhile(lambda due: due <= time, when.after(first))
        *missed, latest = [first, *islice(later, _COUNTED_AT_ONCE)]
        following: datetime | None = latest
        if not missed:
            following = next(when.after(latest), None)
            if schedule.missed == "skip" and (time - latest).total_seconds() > LATE_SECONDS:
                missed = [latest]
            else:
                await self._firings.fire(schedule, latest)
        reason = "The daemon was not running, or the clock jumped."
        for group in [[due] for due in missed] if len(missed) <= _LISTED_ONE_BY_ONE else [missed]:
            self._firings.record(
                schedule, group[0], FiringStatus.MISSED, reason=reason, count=len(group)
            )
        schedule.next_at = None if schedule.paused else following
        self._store.journal.schedule(schedule)


def _needs_approval(run: RunStart | None, plan: PlanCreate | None) -> bool:
    return bool((run and run.autonomy) or (plan and (plan.autonomy or plan.steps is not None)))


def _timing(schedule: Schedule) -> Timing:
    return Timing(schedule.cron, schedule.every, schedule.timezone)


def _blank(schedule_id: str, *, deleted: bool = False) -> Schedule:
    return Schedule(
        id=schedule_id, title="", owner="", deleted=deleted, created_at=now(), updated_at=now()
    )
