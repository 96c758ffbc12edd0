"""A run's place among the `max_runs` of its backend."""

import anyio

from pilotd.backends.entry import BackendEntry
from pilotd.runs.record import RunRecord


class Slot:
    def __init__(self, backend: BackendEntry, record: RunRecord) -> None:
        self._slots = backend.slots
        self._record = record

    @property
    def held(self) -> bool:
        return self in self._slots.holders

    @property
    def waits_for_person(self) -> bool:
        return bool(self._record.run.pending)

    async def take(self) -> None:
        if not self.held:
            await self._slots.take(self, self._record.explain_wait)
            if self._record.held_back:
                self._record.explain_wait("The daemon to start again: it is stopping.")
                await anyio.sleep_forever()
            self._record.explain_wait(None)

    def take_if_free(self) -> None:
        """For work that is under way whether or not it has a slot."""
        self._slots.take_if_free(self)

    def release(self) -> None:
        if self.held:
            self._slots.release(self)
