"""The one place where the parts are wired together."""

import signal
import socket
from pathlib import Path

import anyio

from pilotd.api.call import Services
from pilotd.api.handshake import Gate
from pilotd.api.server import bind, serve_api, url_of
from pilotd.auth.service import SignIns
from pilotd.backends.catalog import Catalog
from pilotd.config import AgentConfig, Config
from pilotd.errors import CannotStart
from pilotd.logs import log
from pilotd.permissions.broker import Broker
from pilotd.plans.service import Plans
from pilotd.runs.controls import RunControls
from pilotd.runs.remote.watch import watch_servers
from pilotd.runs.service import Runs
from pilotd.skills.secrets import secret_values
from pilotd.skills.service import Skills
from pilotd.state_folder import StateFolder
from pilotd.store.database import Store, open_store
from pilotd.tools.server import ToolServer
from pilotd.workspaces.copies import Copies
from pilotd.workspaces.launcher import Launcher
from pilotd.workspaces.sandbox import Sandbox
from pilotd_protocol import __version__
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

_LAST_COMMIT_SECONDS = 10
# nohup has asked for SIGHUP to be ignored, if it is.
_HANGUP = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, *_HANGUP)


class Daemon:
    def __init__(self, config: Config, config_path: Path | None, folder: StateFolder) -> None:
        self._config = config
        self._config_path = config_path
        self._folder = folder
        own_files = (folder.path, *filter(None, [config_path]))
        self._private = tuple(path.resolve() for path in own_files)

    async def run(self, address: tuple[str, int] | None) -> None:
        with self._folder.held(), bind(address) as listener:
            async with open_store(self._folder.database) as store:
                sandbox = Sandbox(self._private, self._folder.caches)
                launcher = Launcher(store.journal, store.queries, sandbox)
                try:
                    catalog = Catalog(self._config, launcher, self._folder.keys)
                except BadInput as error:
                    raise CannotStart(f"{self._config_path}: {error}") from None
                gate = Gate(self._folder.token(), self._config.allowed_origins)
                async with anyio.create_task_group() as writing:
                    writing.start_soon(store.writer.run, name="writer")
                    await self._serve(store, launcher, catalog, listener, gate)
                    with anyio.move_on_after(_LAST_COMMIT_SECONDS):
                        await store.journal.committed()
                    writing.cancel_scope.cancel()
        log.info("daemon.stopped")

    def _secrets(self) -> dict[str, str]:
        """What no learned skill may hold, besides the secrets of the daemon's environment."""
        known = {"the daemon's token": self._folder.token()}
        for backend in self._config.backends.values():
            known |= secret_values(backend.env if isinstance(backend, AgentConfig) else {})
        for server in self._config.mcp_servers.values():
            known |= secret_values(server.env | server.headers)
        return known

    async def _serve(
        self,
        store: Store,
        launcher: Launcher,
        catalog: Catalog,
        listener: socket.socket,
        gate: Gate,
    ) -> None:
        """Stopping ends the runs' processes. The next start records that, as after a crash."""
        journal, queries = store.journal, store.queries
        with anyio.open_signal_receiver(*_STOP_SIGNALS) as signals:
            async with anyio.create_task_group() as tasks:
                private = self._private
                broker = Broker(journal, queries, private)
                catalog.restore(await queries.profiles())
                folder, tools = self._folder, ToolServer(tasks)
                skills = Skills(
                    folder.path, self._config.skills_folder, self._secrets(), journal, queries
                )
                runs = Runs(
                    journal, queries, catalog, broker, launcher, skills, tools, folder, tasks
                )
                copies = Copies(self._folder.copies, launcher, private, catalog.limits)
                plans = Plans(journal, queries, runs, catalog, copies, broker.grants, tasks)
                await launcher.end_leftovers()
                await store.views.forget_connections()
                await broker.recover()
                await runs.recover()
                await plans.recover()
                await journal.committed()
                tasks.start_soon(watch_servers, catalog, journal, queries, name="servers")
                services = Services(
                    store=store,
                    catalog=catalog,
                    broker=broker,
                    runs=runs,
                    controls=RunControls(runs),
                    plans=plans,
                    skills=skills,
                    sign_ins=SignIns(catalog, runs, tasks),
                    private=private,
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
