"""The one place where the parts are wired together."""

import os
import signal
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.abc

from pilotd.api.call import Services
from pilotd.api.listener import Listener, bind
from pilotd.api.server import serve_api
from pilotd.api.tokens import Tokens
from pilotd.auth.service import SignIns
from pilotd.backends.catalog import Catalog
from pilotd.backends.stored_limits import restore_limits
from pilotd.config import Config
from pilotd.config.source import ConfigSource
from pilotd.errors import CannotStart
from pilotd.event_loop import keep_ticking
from pilotd.logs import log
from pilotd.notifications.notifier import Notifier
from pilotd.path_policy import PathPolicy
from pilotd.permissions.broker import Broker
from pilotd.placement.local import LocalPlacement
from pilotd.plans.delivering import Deliveries
from pilotd.plans.families import Families
from pilotd.plans.follow_ups import FollowUps
from pilotd.plans.preparing import Preparation
from pilotd.plans.registry import LivePlans
from pilotd.plans.report import Reports
from pilotd.plans.service import Plans
from pilotd.pools.service import Pools
from pilotd.processes.launcher import Launcher
from pilotd.processes.sandbox import Sandbox
from pilotd.reloading import Reloader
from pilotd.runs.chat_copies import ChatCopies
from pilotd.runs.controls import RunControls
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.registry import Runs
from pilotd.runs.skill_runner.watch import watch_servers
from pilotd.runs.standalone import StandaloneRuns
from pilotd.schedules.firings import Firings
from pilotd.schedules.service import Schedules
from pilotd.service_manager import ServiceManager
from pilotd.skills.service import Skills
from pilotd.state_folder import StateFolder
from pilotd.store.database import Store, open_store, prepare_database
from pilotd.tools.loans import Loans
from pilotd.tools.server import ToolServer
from pilotd.upkeep.backups import Backups
from pilotd.upkeep.doctor import Doctor
from pilotd.upkeep.health import Health
from pilotd.upkeep.restoring import follow_move
from pilotd.upkeep.retention import Retention
from pilotd.upkeep.scheduled_backups import ScheduledBackups
from pilotd.workspaces.copies import Copies
from pilotd_protocol import __version__
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

_LAST_COMMIT_SECONDS = 10
_CLEANUP_SECONDS = 30


class Daemon:
    def __init__(
        self, source: ConfigSource, config: Config, folder: StateFolder, *, makes_backups: bool
    ) -> None:
        self._makes_backups = makes_backups
        self._source = source
        self._config = config
        self._folder = folder
        self._manager = ServiceManager()
        self._services: Services | None = None

    async def run(self, address: tuple[str, int] | None) -> None:
        with self._folder.held(), self._manager.activated_socket() or bind(address) as bound:
            listener = Listener(bound, self._config)
            prepare_database(self._folder)
            follow_move(self._folder)
            async with open_store(self._folder) as store:
                tasks = anyio.create_task_group()
                placement, catalog = self._backends(store, tasks)
                async with anyio.create_task_group() as writing:
                    writing.start_soon(store.writer.run, name="writer")
                    writing.start_soon(store.writer.watch_files, name="state folder")
                    writing.start_soon(keep_ticking, name="clock")
                    writing.start_soon(self._manager.feed_watchdog, name="watchdog")
                    with anyio.open_signal_receiver(
                        signal.SIGTERM, signal.SIGINT, signal.SIGHUP
                    ) as signals:
                        async with tasks:
                            tasks.start_soon(self._obey, signals, tasks, name="signals")
                            await self._start(store, placement, catalog, listener, tasks)
                        store.journal.stopped()
                        with anyio.move_on_after(_LAST_COMMIT_SECONDS):
                            await store.journal.committed()
                    writing.cancel_scope.cancel()
        log.info("daemon.stopped")

    def _backends(self, store: Store, tasks: anyio.abc.TaskGroup) -> tuple[LocalPlacement, Catalog]:
        folder, source = self._folder, self._source
        own = [folder.path, *source.private_files(self._config)]
        private = tuple(Path(os.path.realpath(path)) for path in own)
        launcher = Launcher(store.journal, store.queries, Sandbox(private, folder.caches), tasks)
        placement = LocalPlacement(launcher, ToolServer(tasks), private)
        path_policy = PathPolicy(private, (folder.copies, folder.work))
        try:
            return placement, Catalog(self._config, placement, folder.keys, path_policy)
        except BadInput as error:
            raise CannotStart(f"{source.path}: {error}") from None

    async def _start(
        self,
        store: Store,
        placement: LocalPlacement,
        catalog: Catalog,
        listener: Listener,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        journal, queries, folder = store.journal, store.queries, self._folder
        launcher = placement.launcher
        broker = Broker(journal, queries, catalog.path_policy.private)
        skills = Skills(folder.path, journal, queries)
        copies = Copies(folder.copies, launcher, catalog.path_policy.private, catalog.limits)
        pools = Pools(lambda: catalog.config, placement, journal, folder, tasks)
        reloader = Reloader(self._source, folder, listener, catalog, skills, copies, pools)
        loans = Loans()
        pools.jobs.remove_leftovers()
        runs = Runs(
            RunDependencies(
                journal=journal,
                queries=queries,
                catalog=catalog,
                broker=broker,
                placement=placement,
                pools=pools,
                copies=copies,
                skills=skills,
                loans=loans,
                state=folder,
            )
        )
        chat_copies = ChatCopies(runs, copies, pools, journal, tasks)
        standalone = StandaloneRuns(runs, catalog, store, chat_copies, tasks)
        preparation = Preparation(catalog, placement, pools, copies)
        live_plans = LivePlans(store, runs, catalog, copies, preparation, broker.grants, tasks)
        families, reports = Families(live_plans, store, tasks), Reports(live_plans, queries)
        plans = Plans(live_plans, families, runs, catalog, copies, preparation, folder)
        notifier = Notifier(store, catalog, launcher, reports, tasks)
        health = Health(folder, store, catalog, runs)
        backups = Backups(folder, journal)
        scheduled_backups = ScheduledBackups(backups, catalog, health, store.log.id)
        firings = Firings(store, standalone, plans, notifier, health.admit_work, tasks)
        services = Services(
            store=store,
            catalog=catalog,
            broker=broker,
            runs=runs,
            standalone=standalone,
            placement=placement,
            controls=RunControls(runs, catalog.path_policy),
            plans=plans,
            follow_ups=FollowUps(plans, live_plans, families, catalog, copies, preparation),
            deliveries=Deliveries(live_plans, families, reports, catalog, store, tasks),
            reports=reports,
            skills=skills,
            sign_ins=SignIns(catalog, runs, tasks),
            schedules=Schedules(store, catalog, runs, standalone, plans, firings, tasks),
            notifier=notifier,
            tokens=Tokens(folder.token(), await queries.tokens(), journal),
            loans=loans,
            health=health,
            doctor=Doctor(
                self._source,
                catalog,
                placement,
                pools,
                health,
                copies.git,
                folder,
                scheduled_backups,
            ),
            retention=Retention(store, catalog, runs, copies, folder),
            backups=backups,
            reload=reloader.reload,
            folder=folder,
            config=self._source,
            started_at=now(),
        )
        # This logs a sandbox that is missing.
        placement.sandbox_problem()
        folder.reserve_space()
        await _recover(services, launcher, live_plans, copies.owners())
        tasks.start_soon(watch_servers, catalog, journal, queries, name="servers")
        tasks.start_soon(services.retention.keep_pruning, name="retention")
        await tasks.start(serve_api, listener, services, name="api")
        folder.announce(listener.url, listener.certificate)
        self._services = services
        self._manager.notify("READY=1", f"STATUS=Listening on {listener.url}")
        log.info("daemon.ready", url=listener.url, version=__version__, state_dir=folder.path)
        tasks.start_soon(health.finish_checking, name="integrity")
        if self._makes_backups:
            tasks.start_soon(scheduled_backups.keep_making, name="backups")

    async def _obey(
        self, signals: AsyncIterator[signal.Signals], tasks: anyio.abc.TaskGroup
    ) -> None:
        async for received in signals:
            services = self._services
            if received is signal.SIGHUP:
                if services is not None and not services.runs.stopping:
                    self._manager.reloading()
                    try:
                        with suppress(BadInput):
                            services.reload()
                    except Exception:
                        log.exception("config.failed")
                    self._manager.notify("READY=1")
                continue
            patient = services and received is signal.SIGTERM and not services.runs.stopping
            grace = services.catalog.limits.shutdown_grace if services and patient else 0
            log.info("daemon.stopping", signal=received.name, grace=grace)
            extension = int((grace + _CLEANUP_SECONDS) * 1e6)
            self._manager.notify("STOPPING=1", f"EXTEND_TIMEOUT_USEC={extension}")
            tasks.start_soon(_stop, services, grace, tasks.cancel_scope)


async def _recover(
    services: Services, launcher: Launcher, plans: LivePlans, copies: list[str]
) -> None:
    store = services.store
    services.catalog.restore(await store.queries.profiles())
    if not store.rebooted:
        await launcher.end_leftovers()
    await store.views.forget_connections()
    await services.notifier.listen()
    await services.broker.recover()
    await restore_limits(services.catalog, store)
    await plans.recover("stop" if store.was_stopped else "crash", copies)
    await services.deliveries.recover()
    await services.standalone.recover(copies)
    services.runs.recovered.set()
    await services.schedules.recover()
    await store.journal.committed()
    services.notifier.resume()


async def _stop(services: Services | None, grace: float, everything: anyio.CancelScope) -> None:
    """Stop the daemon and its runs' processes. The next start records that, as after a crash."""
    if services is not None and grace:
        with anyio.move_on_after(grace):
            await services.runs.wind_down()
            await services.deliveries.wind_down()
            await services.store.journal.committed()
    everything.cancel()
