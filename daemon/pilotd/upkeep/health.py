"""Whether the daemon can take on work."""

from contextlib import suppress
from functools import partial

import anyio
import anyio.to_thread

from pilotd.backends.catalog import Catalog
from pilotd.logs import log
from pilotd.runs.registry import Runs
from pilotd.state_folder import StateFolder
from pilotd.store.database import CHECKED_AT_START, Store
from pilotd.store.integrity import find_damage
from pilotd_protocol import ErrorKind, RpcError

# The writer tries again each second.
_RECOVERY_SECONDS = 3
_NEARLY_FULL_BYTES = 4 << 20


class Health:
    def __init__(self, folder: StateFolder, store: Store, catalog: Catalog, runs: Runs) -> None:
        self.damage: str | None = None
        self._folder = folder
        self._writer = store.writer
        self._checking = anyio.Lock()
        store.reader.on_damage = store.writer.on_damage = self._note_damage
        self._catalog = catalog
        self._runs = runs

    def problem(self) -> str | None:
        """In words that anyone may read."""
        if self._runs.stopping:
            return "The daemon is stopping."
        if self._folder.loss():
            return "The state folder was deleted or replaced."
        if self.damage:
            return "The database is damaged. See `pilotctl doctor`."
        if self._writer.error is not None:
            return f"The database cannot be written ({self._writer.error})."
        # The rest is kept for the work that is under way.
        if self._folder.free_bytes() < self._catalog.limits.min_free_bytes:
            return "The state folder's disk is full: less than limits.min_free_bytes is free."
        return None

    def admit_work(self) -> None:
        if problem := self.problem():
            lasting = self._runs.stopping or self.damage
            kind = ErrorKind.UNAVAILABLE if lasting else ErrorKind.OVERLOADED
            raise RpcError(kind, f"{problem} No new work is taken.")
        self._folder.reserve_space()

    async def make_room(self) -> None:
        """Before a call that leads to more room, and has to be recorded first."""
        if self._folder.free_bytes() < _NEARLY_FULL_BYTES:
            self._folder.release_space()
            with anyio.move_on_after(_RECOVERY_SECONDS):
                await self._writer.committed()

    async def check_database(self) -> None:
        """Read all of it, and set `damage` if there is any. Raises OSError."""
        async with self._checking:
            find = partial(find_damage, self._folder.database, in_use=True)
            if found := await anyio.to_thread.run_sync(find, abandon_on_cancel=True):
                self._note_damage(found)

    async def finish_checking(self) -> None:
        """Check what the start has left out."""
        with suppress(OSError):
            if self._folder.database.stat().st_size > CHECKED_AT_START:
                await self.check_database()

    def _note_damage(self, found: str) -> None:
        if found != self.damage:
            self.damage = found
            log.error("store.damaged", error=found)
            self._folder.note_damage(found)
