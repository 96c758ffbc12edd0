"""A stream of events that resumes by itself."""

from collections import deque
from functools import partial
from typing import Any, Self

import anyio
import msgspec

from pilotd_client.connection import Connection
from pilotd_client.link import Link, LinkLost
from pilotd_protocol import Event, EventBatch, EventClosed, RpcError, Subscribed

# Past this the subscription lets go, and later resumes from the daemon's log.
BUFFERED_BYTES = 8 << 20


class AsyncSubscription:
    """Yields each event once and in order, across lost connections and restarts."""

    def __init__(self, connection: Connection, params: dict[str, Any]) -> None:
        self._connection = connection
        # A replay from the start passes through what has been pruned, also when it resumes.
        self._params = params | ({"allow_gaps": True} if params["after"] == 0 else {})
        self._attached: tuple[Link, str] | None = None
        self._events: deque[Event] = deque()
        self._batches: deque[msgspec.Raw] = deque()
        self._buffered = 0
        self._arrived = anyio.Event()
        self._error: RpcError | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        await self._attach()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._closed:
            if self._events:
                return self._events.popleft()
            if self._batches:
                self._unpack(self._batches.popleft())
            elif self._error:
                raise self._error
            elif self._attached is None:
                await self._attach()
            else:
                self._arrived = anyio.Event()
                await self._arrived.wait()
        raise StopAsyncIteration

    async def next_batch(self) -> list[Event]:
        """Wait for an event, and return it with those that came with it. Empty once closed."""
        first = await anext(self, None)
        rest, self._events = self._events, deque()
        return [] if first is None else [first, *rest]

    def close(self) -> None:
        self._closed = True
        self.detach()

    def deliver(self, method: str, params: msgspec.Raw) -> None:
        if method == "event.batch":
            self._batches.append(params)
            self._buffered += len(params)
            self._arrived.set()
            if self._buffered > BUFFERED_BYTES:
                self.detach()
        elif method == "event.closed":
            kind = msgspec.json.decode(params, type=EventClosed).kind
            self._error = RpcError(kind, f"The daemon ended the subscription: {kind}.")
            self.detach()

    def detach(self) -> None:
        if self._attached is not None:
            (link, name), self._attached = self._attached, None
            del link.receivers[name]
            if link.alive:
                params = {"subscription_id": name}
                self._connection.tasks.start_soon(link.notify, "event.unsubscribe", params)
        self._arrived.set()

    def _unpack(self, params: msgspec.Raw) -> None:
        batch = msgspec.json.decode(params, type=EventBatch)
        self._buffered -= len(params)
        self._events += batch.events
        self._params["after"] = batch.through_seq

    async def _attach(self) -> None:
        while True:
            link = await self._connection.link()
            try:
                await link.request("event.subscribe", self._params, partial(self._adopt, link))
                return
            except LinkLost:
                continue

    def _adopt(self, link: Link, result: msgspec.Raw) -> None:
        subscribed = msgspec.json.decode(result, type=Subscribed)
        self._params |= {"after": subscribed.seq, "log_id": subscribed.log_id}
        self._attached = link, subscribed.subscription_id
        link.receivers[subscribed.subscription_id] = self
