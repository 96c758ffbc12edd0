"""Whether the daemon can take on work."""

import anyio

from pilotd.backends.catalog import Catalog
from pilotd.runs.registry import Runs
from pilotd.state_folder import StateFolder
from pilotd.store.writer import Writer
from pilotd_protocol import ErrorKind, RpcError

# The writer tries again each second.
_RECOVERY_SECONDS = 3
_NEARLY_FULL_BYTES = 4 << 20


class Health:
    def __init__(self, folder: StateFolder, writer: Writer, catalog: Catalog, runs: Runs) -> None:
        self._folder = folder
        self._writer = writer
        self._catalog = catalog
        self._runs = runs

    def problem(self) -> str | None:
        """In words that anyone may read."""
        if self._runs.stopping:
            return "The daemon is stopping."
        if self._writer.error is not None:
            return f"The database cannot be written ({self._writer.error})."
        # The rest is kept for the work that is under way.
        if self._folder.free_bytes() < self._catalog.limits.min_free_bytes:
            return "The state folder's disk is full: less than limits.min_free_bytes is free."
        return None

    def admit_work(self) -> None:
        if problem := self.problem():
            kind = ErrorKind.UNAVAILABLE if self._runs.stopping else ErrorKind.OVERLOADED
            raise RpcError(kind, f"{problem} No new work is taken.")
        self._folder.reserve_space()

    async def make_room(self) -> None:
        """Before a call that leads to more room, and has to be recorded first."""
        if self._folder.free_bytes() < _NEARLY_FULL_BYTES:
            self._folder.release_space()
            with anyio.move_on_after(_RECOVERY_SECONDS):
                await self._writer.committed()
