"""The event log and its subscriptions."""

from datetime import datetime
from typing import Annotated

from msgspec import Struct

from pilotd_protocol.base import Cursor, OpenEnum, PageParams, Params, doc
from pilotd_protocol.errors import ErrorKind
from pilotd_protocol.permissions import Grant, Permission
from pilotd_protocol.plans import Plan, Spent, Step
from pilotd_protocol.runs import Run
from pilotd_protocol.schedules import Firing, Schedule
from pilotd_protocol.transcript import Item


class EventType(OpenEnum):
    """Each carries a whole object to upsert, except `item.delta`, which appends text, and
    `plan.spent`, which replaces that field of its plan."""

    RUN_UPDATED = "run.updated"
    PLAN_UPDATED = "plan.updated"
    PLAN_SPENT = "plan.spent"
    STEP_UPDATED = "step.updated"
    PERMISSION_UPDATED = "permission.updated"
    GRANT_UPDATED = "grant.updated"
    SCHEDULE_UPDATED = "schedule.updated"
    FIRING_UPDATED = "firing.updated"
    ITEM_ADDED = "item.added"
    ITEM_UPDATED = "item.updated"
    ITEM_DELTA = "item.delta"


class EventData(Struct, kw_only=True, omit_defaults=True):
    """The object that the event's type names; `item_id` and `text` for `item.delta`."""

    run: Run | None = None
    plan: Plan | None = None
    spent: Spent | None = None
    step: Step | None = None
    permission: Permission | None = None
    grant: Grant | None = None
    schedule: Schedule | None = None
    firing: Firing | None = None
    item: Item | None = None
    item_id: str | None = None
    text: str | None = None


class Event(Struct, kw_only=True):
    """One committed change."""

    seq: Annotated[int, doc("Rises across the whole daemon, and across restarts.")]
    time: datetime
    type: EventType
    run_id: str | None
    plan_id: str | None
    data: EventData


class EventSubscribe(Params, kw_only=True):
    after: Annotated[Cursor | None, doc("0 replays everything. Default: from now.")] = None
    run_id: str | None = None
    plan_id: Annotated[str | None, doc("The plan's events and those of its runs.")] = None
    types: list[EventType] | None = None
    log_id: Annotated[str | None, doc("The log that `after` belongs to, if known.")] = None
    allow_gaps: Annotated[bool, doc("Go on even if later events have been pruned.")] = False


class Subscribed(Struct, kw_only=True):
    """A new subscription."""

    subscription_id: str
    seq: Annotated[int, doc("Events come from after this position.")]
    log_id: str


class EventUnsubscribe(Params, kw_only=True):
    subscription_id: str


class EventList(PageParams, kw_only=True):
    after: Cursor = 0
    run_id: str | None = None
    plan_id: str | None = None
    types: list[EventType] | None = None


class EventBatch(Struct, kw_only=True):
    """Events of one subscription, in order."""

    subscription_id: str
    events: list[Event]
    through_seq: Annotated[int, doc("Nothing at or below this is still to come.")]


class EventClosed(Struct, kw_only=True):
    """The daemon ended a subscription."""

    subscription_id: str
    kind: ErrorKind
