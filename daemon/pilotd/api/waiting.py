"""`run.wait` and `plan.wait`."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from pilotd.plans.transitions import has_ended
from pilotd.store.log import EventLog
from pilotd_protocol import Plan, Run
from pilotd_protocol.base import WaitParams

T = TypeVar("T", Run, Plan)


async def wait_for(
    event_log: EventLog, read: Callable[[str], Awaitable[T]], object_id: str, params: WaitParams
) -> T:
    with anyio.move_on_after(params.timeout):
        while True:
            # Watch first, so that a change during the read is not missed.
            watch = event_log.watch(object_id, attention=params.until == "attention")
            current = await read(object_id)
            if has_ended(current) or (params.until == "attention" and current.pending):
                return current
            # A large plan would otherwise stay in memory beside the next read.
            del current
            await watch.changed.wait()
    return await read(object_id)
