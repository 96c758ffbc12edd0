"""Which runs may work on a backend now: `max_runs` of them, and none during a provider's limit."""

from collections.abc import Callable
from datetime import datetime
from typing import Protocol

import anyio

from pilotd_protocol import Failure
from pilotd_protocol.base import now

# A sleep does not count the time for which the machine was suspended.
_LONGEST_SLEEP = 60


class Holder(Protocol):
    @property
    def waits_for_person(self) -> bool: ...


class Slots:
    """First come, first served.

    A holder that waits for a person makes room for another, up to `max_waiting` of them, since
    each keeps its process. It goes on at once when it is answered, even above `max_runs`.
    """

    def __init__(self, backend: str) -> None:
        self.holders: set[Holder] = set()
        self.queue: list[Holder] = []
        # Hears of a new limit, and of one that a person has lifted.
        self.on_limit: Callable[[Failure | None], None] = lambda _: None
        self._backend = backend
        self._max_runs = self._max_waiting = 0
        self._limit: Failure | None = None
        self._changed = anyio.Event()

    @property
    def limit(self) -> Failure | None:
        """The provider's limit, until it resets."""
        limit = self._limit
        return limit if limit and limit.retry_at and limit.retry_at > now() else None

    def resize(self, max_runs: int, max_waiting: int) -> None:
        self._max_runs, self._max_waiting = max_runs, max_waiting
        self.look_again()

    def note_failure(self, failure: Failure) -> None:
        """Start no run before the failure's reset time, if it has one."""
        known = self._resets_at()
        if failure.retry_at and not (known and known > failure.retry_at):
            self._limit = failure
            self.on_limit(failure)
            self.look_again()

    def lift_limit(self) -> None:
        self._limit = None
        self.on_limit(None)
        self.look_again()

    async def take(self, holder: Holder, tell: Callable[[str], None]) -> None:
        """Wait for a slot. `tell` is given the reason for the wait, whenever that may be new."""
        self.queue.append(holder)
        try:
            while reason := self._obstacle(holder):
                tell(reason)
                with anyio.move_on_after(seconds_to_sleep(self._resets_at())):
                    await self._changed.wait()
            self.holders.add(holder)
        finally:
            self.queue.remove(holder)
            self.look_again()

    def take_if_free(self, holder: Holder) -> None:
        if not self.queue and self._working() < self._max_runs:
            self.holders.add(holder)

    def release(self, holder: Holder) -> None:
        self.holders.discard(holder)
        self.look_again()

    def look_again(self) -> None:
        if self.queue:
            self._changed.set()
            self._changed = anyio.Event()

    def _resets_at(self) -> datetime | None:
        return limit.retry_at if (limit := self.limit) else None

    def _working(self) -> int:
        waiting = sum(holder.waits_for_person for holder in self.holders)
        return len(self.holders) - min(waiting, self._max_waiting)

    def _obstacle(self, holder: Holder) -> str | None:
        name = f'the backend "{self._backend}"'
        if reset := self._resets_at():
            return f"The provider's limit on {name} to reset, at {reset:%Y-%m-%d %H:%M:%S} UTC."
        if self.queue[0] is holder and self._working() < self._max_runs:
            return None
        waiting = sum(other.waits_for_person for other in self.holders)
        if waiting >= self._max_runs + self._max_waiting:
            return f"A slot of {name}. All its runs wait for a person's answer."
        return f"A slot of {name}, whose max_runs is {self._max_runs}."


def seconds_to_sleep(until: datetime | None) -> float | None:
    """How long to sleep before looking at the time again. None means for ever."""
    return None if until is None else min((until - now()).total_seconds(), _LONGEST_SLEEP)
