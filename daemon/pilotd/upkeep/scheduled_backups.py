"""The backups that `[backups]` of the config asks for. Their names say when they were made."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.backends.catalog import Catalog
from pilotd.config import BackupConfig
from pilotd.logs import log
from pilotd.removing import remove_tree
from pilotd.storable import storable
from pilotd.upkeep.backups import Backups
from pilotd.upkeep.health import Health
from pilotd_protocol import Check, ErrorKind, RpcError
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

# So that a reload or a change of the clock is noticed.
_LONGEST_SLEEP = 10
_RETRY_SECONDS = 600


class ScheduledBackups:
    def __init__(self, backups: Backups, catalog: Catalog, health: Health, log_id: str) -> None:
        # Another daemon may share the config, and must not take these for its own.
        self._name = f"pilotd-%Y%m%dT%H%M%SZ-{log_id[:8]}"
        self._backups = backups
        self._catalog = catalog
        self._health = health
        self._error: str | None = None

    async def keep_making(self) -> None:
        while True:
            config, pause = self._catalog.config.backups, float(_LONGEST_SLEEP)
            try:
                pause = min(pause, await self._make_if_due(config)) if config else pause
                self._error = None
            except Exception as error:
                self._error = storable(str(error))
                is_fault = not isinstance(error, RpcError | BadInput | OSError)
                log.error("backup.failed", error=self._error, exc_info=is_fault)
                pause = min((config and config.seconds) or pause, _RETRY_SECONDS)
            await anyio.sleep(pause)

    def check(self) -> Check | None:
        if (config := self._catalog.config.backups) is None:
            return None
        if self._error:
            hint = "Check backups.folder. A system unit can write only to its --writable folders."
            return Check("backups", "error", self._error, hint)
        newest = max(self._made(config).values(), default=None)
        return Check("backups", "ok", storable(f"The newest is {newest or 'being made'}."))

    async def _make_if_due(self, config: BackupConfig) -> float:
        """Returns the seconds until the next."""
        run, every = anyio.to_thread.run_sync, max(1, config.seconds or 0)
        ages = [(now() - time).total_seconds() for time in await run(self._made, config)]
        if (age := min((age for age in ages if age >= 0), default=every)) < every:
            return every - age
        # Backups of a damaged database must not push out the good ones.
        await self._health.check_database()
        if self._health.damage:
            raise RpcError(ErrorKind.UNAVAILABLE, "None is made, since the database is damaged.")
        folder = Path(os.path.expanduser(config.folder))
        await anyio.Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        new = folder / now().strftime(self._name)
        await self._backups.make(str(new))
        older = sorted(set((await run(self._made, config)).values()) - {new}, reverse=True)
        # A crash leaves the draft of a backup.
        for path in (*older[config.keep - 1 :], *folder.glob(f".pilotd-*-{self._name[-8:]}.*")):
            await run(remove_tree, path)
        return every

    def _made(self, config: BackupConfig) -> dict[datetime, Path]:
        """Blocks."""
        found = {}
        for path in Path(os.path.expanduser(config.folder)).glob("pilotd-*"):
            with suppress(ValueError):
                found[datetime.strptime(path.name, self._name).replace(tzinfo=UTC)] = path
        return found
