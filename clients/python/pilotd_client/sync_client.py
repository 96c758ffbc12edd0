"""The blocking client: the async one, on a thread of its own."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, TypeVar

import anyio.to_thread
from anyio.from_thread import BlockingPortal, start_blocking_portal

from pilotd_client.async_client import AsyncClient, connect_async
from pilotd_client.generated import Namespaces
from pilotd_client.lending import AsyncLoan
from pilotd_client.subscription import AsyncSubscription
from pilotd_protocol import Event, Method, ToolCall

R = TypeVar("R")


class Subscription:
    """Yields each event once and in order, across lost connections and restarts."""

    def __init__(self, portal: BlockingPortal, inner: AsyncSubscription) -> None:
        self._portal = portal
        self._inner = inner
        self._batch: Iterator[Event] = iter(())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        event = next(self._batch, None)
        if event is None:
            self._batch = iter(self._portal.call(self._inner.next_batch))
            return next(self._batch)
        return event

    def close(self) -> None:
        self._batch = iter(())
        self._portal.call(self._inner.close)


class Loan:
    """A tool that is on offer until it is closed, or its client is."""

    def __init__(self, portal: BlockingPortal, inner: AsyncLoan) -> None:
        self.tool = inner.tool
        self._portal = portal
        self._inner = inner

    def close(self) -> None:
        self._portal.call(self._inner.close)


class Client(Namespaces):
    """Each method of the API is an attribute: `client.plan.approve(plan_id, revision=1)`."""

    def __init__(self, portal: BlockingPortal, inner: AsyncClient) -> None:
        super().__init__(self._invoke)
        self._portal = portal
        self._inner = inner

    def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Call any method, with plain JSON values in and out."""
        return self._portal.call(self._inner.call, method, params)

    def subscribe(
        self,
        *,
        after: int | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
        types: Sequence[str] | None = None,
    ) -> Subscription:
        """Use as `with client.subscribe(...) as events: for event in events`."""

        async def begin() -> AsyncSubscription:
            inner = self._inner.subscribe(after=after, run_id=run_id, plan_id=plan_id, types=types)
            return await inner.__aenter__()

        return Subscription(self._portal, self._portal.call(begin))

    def lend(
        self,
        handler: Callable[[ToolCall], Any],
        *,
        host: str,
        name: str,
        description: str,
        input_schema: Mapping[str, Any] | None = None,
        writes: bool = True,
        timeout: float = 60,
        workspace: str | os.PathLike[str] | None = None,
    ) -> Loan:
        """Offer `handler` to runs as the tool `HOST_NAME`. It is called on a worker thread."""
        lending = partial(
            self._inner.lend,
            lambda call: anyio.to_thread.run_sync(handler, call, abandon_on_cancel=True),
            host=host,
            name=name,
            description=description,
            input_schema=input_schema,
            writes=writes,
            timeout=timeout,
            workspace=workspace,
        )
        return Loan(self._portal, self._portal.call(lending))

    def _invoke(self, method: Method[Any, R], params: dict[str, Any]) -> R:
        # The two clients are one unit, and the SDK's users should not see this method.
        result: R = self._portal.call(self._inner._invoke, method, params)  # noqa: SLF001
        return result


@contextmanager
def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    viewer: str | None = None,
    reconnect_timeout: float = 60,
    ca_file: str | os.PathLike[str] | None = None,
) -> Iterator[Client]:
    """Like `connect_async`, for code without an event loop."""
    opening = connect_async(
        url,
        token=token,
        state_dir=state_dir,
        viewer=viewer,
        reconnect_timeout=reconnect_timeout,
        ca_file=ca_file,
    )
    with start_blocking_portal() as portal:
        context = portal.wrap_async_context_manager(opening)
        inner = context.__enter__()
        try:
            yield Client(portal, inner)
        finally:
            # The caller's exception stays on this thread: KeyboardInterrupt would stop the loop.
            context.__exit__(None, None, None)
