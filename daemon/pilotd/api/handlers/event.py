import msgspec

from pilotd.api.call import Call, method
from pilotd.store.log import Selection
from pilotd.store.queries import position
from pilotd_protocol import (
    Empty,
    ErrorKind,
    Event,
    EventList,
    EventSubscribe,
    EventUnsubscribe,
    Page,
    RpcError,
    Subscribed,
    methods,
)


@method(methods.EVENT_SUBSCRIBE)
async def subscribe(call: Call, params: EventSubscribe) -> Subscribed:
    event_log = call.services.store.log
    after = event_log.head if params.after is None else params.after
    if params.log_id not in (None, event_log.id):
        raise RpcError(ErrorKind.CURSOR_EXPIRED, "The database was replaced. Read afresh.")
    # What was pruned belonged to other objects than one that is still there.
    if not (params.allow_gaps or params.run_id or params.plan_id):
        _require_unpruned(call, after)
    name, start = call.subscriptions.open(after, await _selection(call, params, after))
    call.after_reply.append(start)
    return Subscribed(subscription_id=name, seq=after, log_id=event_log.id)


@method(methods.EVENT_UNSUBSCRIBE)
async def unsubscribe(call: Call, params: EventUnsubscribe) -> Empty:
    call.subscriptions.close(params.subscription_id)
    return Empty()


@method(methods.EVENT_LIST)
async def list_events(call: Call, params: EventList) -> Page[Event]:
    event_log = call.services.store.log
    after = position(params) or params.after
    if not (params.cursor or params.run_id or params.plan_id):
        _require_unpruned(call, after)
    selection = await _selection(call, params, after)
    head = event_log.head
    bodies, through = await event_log.read(after, selection, params.limit)
    events = [msgspec.json.decode(body, type=Event) for body in bodies]
    return Page(items=events, next_cursor=str(through) if through < head else None, seq=through)


def _require_unpruned(call: Call, after: int) -> None:
    if 0 < after < call.services.store.log.pruned:
        message = f"Events after {after} have been deleted for their age. Read afresh."
        raise RpcError(ErrorKind.CURSOR_EXPIRED, message)


async def _selection(call: Call, params: EventSubscribe | EventList, after: int) -> Selection:
    store = call.services.store
    if after > store.log.head:
        # A read can see a commit an instant before the log announces it.
        await store.journal.committed()
    if after > store.log.head:
        raise RpcError(
            ErrorKind.CURSOR_EXPIRED,
            f"The log ends at {store.log.head}, before {after}. Read afresh.",
        )
    await store.queries.require(run_id=params.run_id, plan_id=params.plan_id)
    types = None if params.types is None else frozenset(type_.value for type_ in params.types)
    return Selection(params.run_id, params.plan_id, types)
