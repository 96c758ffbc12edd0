"""A run's place among the `max_runs` of its backend."""

from contextlib import suppress

import anyio

from pilotd.backends.entry import BackendEntry
from pilotd.runs.record import RunRecord


class Slot:
    def __init__(self, backend: BackendEntry, record: RunRecord) -> None:
        self.held = False
        self._slots = backend.slots
        self._record = record

    async def take(self) -> None:
        if not self.held:
            await self._slots.acquire_on_behalf_of(self)
            self.held = True
            if self._record.held_back:
                await anyio.sleep_forever()

    def take_if_free(self) -> None:
        """For work that is under way whether or not it has a slot."""
        with suppress(anyio.WouldBlock):
            if not self.held:
                self._slots.acquire_on_behalf_of_nowait(self)
                self.held = True

    def release(self) -> None:
        if self.held:
            self.held = False
            self._slots.release_on_behalf_of(self)
