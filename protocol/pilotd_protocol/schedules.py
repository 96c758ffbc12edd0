"""Schedules: timers that start runs and plans."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pilotd_protocol.base import KeyedParams, OpenEnum, PageParams, Params, Seq, doc
from pilotd_protocol.plans import PlanCreate
from pilotd_protocol.runs import RunStart

Cron = Annotated[str | None, doc("Five fields, as in Debian's cron. Give this or `every`.")]
Every = Annotated[float | str | None, doc("Seconds, or text such as `90s`, `15m`, `6h`, `1d`.")]
Zone = Annotated[str | None, doc("An IANA name, for `cron`. Default: UTC.")]


class FiringStatus(OpenEnum):
    """`running` becomes `completed`, `failed` or `cancelled` with its run or plan. The others
    started nothing: `skipped` for an overlap, `missed` while down, `refused` for an error."""

    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    MISSED = "missed"
    REFUSED = "refused"


class Firing(Struct, kw_only=True):
    """One time at which a schedule was due, and what came of it."""

    id: str
    seq: Seq = 0
    schedule_id: str
    due_at: datetime
    count: Annotated[int, doc("Above 1, it stands for that many missed ones from `due_at`.")] = 1
    triggered_by: Annotated[str | None, doc("Whose token ran it by hand.")] = None
    status: FiringStatus
    reason: str | None = None
    run_id: str | None = None
    plan_id: str | None = None
    created_at: datetime


class Schedule(Struct, kw_only=True):
    """Work that starts by itself."""

    id: str
    seq: Seq = 0
    title: str
    cron: str | None = None
    every: Annotated[float | None, doc("Seconds.")] = None
    timezone: str = "UTC"
    run: RunStart | None = None
    plan: PlanCreate | None = None
    overlap: str = "skip"
    missed: str = "run_once"
    max_failures: int = 3
    wait_limit: float = 43_200
    paused: bool = False
    pause_reason: Annotated[str | None, doc("Set if the daemon paused it.")] = None
    failures: Annotated[int, doc("Firings in a row that failed or were refused.")] = 0
    next_at: Annotated[datetime | None, doc("Null while it is paused.")] = None
    owner: Annotated[str, doc("Whose token last set it going, and so approves its steps.")]
    warnings: Annotated[list[str], doc("Why its work may not get done unattended.")] = []
    deleted: bool = False
    created_at: datetime
    updated_at: datetime


class ScheduleCreate(KeyedParams, kw_only=True):
    cron: Cron = None
    every: Every = None
    timezone: Zone = None
    run: Annotated[RunStart | None, doc("As for `run.start`. Give this or `plan`.")] = None
    plan: Annotated[
        PlanCreate | None, doc("As for `plan.create`. Its `steps` are approved by this call.")
    ] = None
    title: str | None = None
    paused: bool | None = None
    overlap: Annotated[
        Literal["skip", "allow"] | None, doc("While the last firing goes on. Default: `skip`.")
    ] = None
    missed: Annotated[
        Literal["run_once", "skip"] | None, doc("After downtime. Default: `run_once`.")
    ] = None
    max_failures: Annotated[
        Annotated[int, Meta(ge=1)] | None, doc("It pauses after this many in a row. Default: 3.")
    ] = None
    wait_limit: Annotated[
        Annotated[float, Meta(gt=0, le=366 * 86_400)] | None,
        doc("The longest that its work waits for a person, in seconds. Default: 12 hours."),
    ] = None


class ScheduleUpdate(ScheduleCreate, kw_only=True):
    schedule_id: Annotated[str, doc("What is left out stays as it is.")]


class ScheduleRef(Params, kw_only=True):
    schedule_id: str


class ScheduleTrigger(KeyedParams, kw_only=True):
    schedule_id: str


class ScheduleHistory(PageParams, kw_only=True):
    schedule_id: str


class SchedulePreview(Params, kw_only=True):
    cron: Cron = None
    every: Every = None
    timezone: Zone = None
    after: Annotated[Annotated[datetime, Meta(tz=True)] | None, doc("Default: now.")] = None
    count: Annotated[int, Meta(ge=1, le=10_000)] = 5


class Times(Struct):
    """When a schedule would fire."""

    times: list[datetime]
