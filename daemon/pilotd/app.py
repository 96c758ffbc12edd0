"""The one place where the parts are wired together."""

import signal
import socket
from pathlib import Path

import anyio

from pilotd.api.call import Services
from pilotd.api.handshake import Gate
from pilotd.api.server import bind, serve_api, url_of
from pilotd.backends.catalog import Catalog
from pilotd.config import Config
from pilotd.logs import log
from pilotd.permissions.broker import Broker
from pilotd.plans.service import Plans
from pilotd.runs.service import Runs
from pilotd.state_folder import StateFolder
from pilotd.store.database import Store, open_store
from pilotd.workspaces.launcher import Launcher
from pilotd_protocol import __version__
from pilotd_protocol.base import now

_LAST_COMMIT_SECONDS = 10


class Daemon:
    def __init__(self, config: Config, config_path: Path | None, folder: StateFolder) -> None:
        self._config = config
        self._config_path = config_path
        self._folder = folder

    async def run(self, address: tuple[str, int] | None) -> None:
        with self._folder.held(), bind(address) as listener:
            async with open_store(self._folder.database) as store:
                gate = Gate(self._folder.token(), self._config.allowed_origins)
                async with anyio.create_task_group() as writing:
                    writing.start_soon(store.writer.run, name="writer")
                    await self._serve(store, listener, gate)
                    with anyio.move_on_after(_LAST_COMMIT_SECONDS):
                        await store.journal.committed()
                    writing.cancel_scope.cancel()
        log.info("daemon.stopped")

    async def _serve(self, store: Store, listener: socket.socket, gate: Gate) -> None:
        """Stopping ends the runs' processes. The next start records that, as after a crash."""
        journal, queries = store.journal, store.queries
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with anyio.create_task_group() as tasks:
                launcher = Launcher(journal, queries)
                catalog = Catalog(self._config, launcher)
                private = (self._folder.path, *filter(None, [self._config_path]))
                broker = Broker(journal, queries, tuple(path.resolve() for path in private))
                runs = Runs(journal, queries, catalog, broker, launcher, tasks)
                plans = Plans(journal, queries, runs, catalog)
                await broker.recover()
                await runs.recover()
                await plans.recover()
                await journal.committed()
                services = Services(
                    store=store,
                    catalog=catalog,
                    broker=broker,
                    runs=runs,
                    plans=plans,
                    state_dir=self._folder.path,
                    config_path=self._config_path,
                    started_at=now(),
                )
                await tasks.start(serve_api, listener, gate, services, name="api")
                url = url_of(listener)
                self._folder.announce(url)
                log.info("daemon.ready", url=url, version=__version__, state_dir=self._folder.path)
                log.info("daemon.stopping", signal=(await anext(signals)).name)
                tasks.cancel_scope.cancel()
