from itertools import islice

from pilotd.api.call import Call, method
from pilotd.schedules import timing
from pilotd.schedules.service import Caller
from pilotd.schedules.timing import Timing
from pilotd_protocol import (
    Firing,
    Page,
    PageParams,
    Schedule,
    ScheduleCreate,
    ScheduleHistory,
    SchedulePreview,
    ScheduleRef,
    ScheduleTrigger,
    ScheduleUpdate,
    Times,
    TokenScope,
    methods,
)


@method(methods.SCHEDULE_CREATE)
async def create(call: Call, params: ScheduleCreate) -> Schedule:
    return await call.services.schedules.create(params, _caller(call))


@method(methods.SCHEDULE_GET)
async def get(call: Call, params: ScheduleRef) -> Schedule:
    return await call.services.store.queries.schedule(params.schedule_id)


@method(methods.SCHEDULE_LIST)
async def list_schedules(call: Call, params: PageParams) -> Page[Schedule]:
    return await call.services.store.queries.schedules(params)


@method(methods.SCHEDULE_UPDATE)
async def update(call: Call, params: ScheduleUpdate) -> Schedule:
    return await call.services.schedules.update(params, _caller(call))


@method(methods.SCHEDULE_DELETE)
async def delete(call: Call, params: ScheduleRef) -> Schedule:
    return await call.services.schedules.delete(params.schedule_id)


@method(methods.SCHEDULE_TRIGGER)
async def trigger(call: Call, params: ScheduleTrigger) -> Firing:
    return await call.services.schedules.trigger(params.schedule_id, _caller(call))


@method(methods.SCHEDULE_HISTORY)
async def history(call: Call, params: ScheduleHistory) -> Page[Firing]:
    queries = call.services.store.queries
    await queries.schedule(params.schedule_id)
    return await queries.firings(params, schedule_id=params.schedule_id)


@method(methods.SCHEDULE_PREVIEW)
async def preview(call: Call, params: SchedulePreview) -> Times:
    times = Timing.of(params.cron, params.every, params.timezone).after(
        params.after or timing.now()
    )
    return Times(list(islice(times, params.count)))


def _caller(call: Call) -> Caller:
    def require_approval() -> None:
        call.caller.require([TokenScope.APPROVE], "A schedule with steps or an autonomy")

    return Caller(call.principal, require_approval)
