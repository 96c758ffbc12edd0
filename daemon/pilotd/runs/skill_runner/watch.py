"""Keeps each server's state current, and cancels the jobs that no run wants any more."""

from contextlib import suppress

import anyio

from pilotd.backends.catalog import Catalog
from pilotd.backends.entry import BackendEntry
from pilotd.backends.jobs import NoAnswer
from pilotd.backends.server_backend import ServerBackend
from pilotd.logs import log
from pilotd.runs.skill_runner.job import end_stray
from pilotd.store.journal import Journal
from pilotd.store.queries import Queries
from pilotd_protocol import BackendState

_POLLS_BETWEEN_LOOKS = 5
_WITHOUT_SERVERS = 2


async def watch_servers(catalog: Catalog, journal: Journal, queries: Queries) -> None:
    # A stray is left alone for one round, in case it is still being created.
    seen: dict[str, list[str]] = {}

    async def look(backend: BackendEntry) -> None:
        try:
            if backend.known.state is not BackendState.DISCONNECTED:
                await backend.probe(catalog.limits, catalog.rules(backend.name))
            known, seen[backend.name] = (
                seen.get(backend.name, ()),
                await queries.stray_jobs(backend.name),
            )
            with suppress(NoAnswer):
                for stray in (stray for stray in seen[backend.name] if stray in known):
                    await end_stray(backend, journal, stray)
        except Exception:
            log.exception("backend.watch_failed", backend=backend.name)

    while True:
        intervals = []
        async with anyio.create_task_group() as tasks:
            for backend in catalog.backends.values():
                if isinstance(backend, ServerBackend):
                    intervals.append(backend.require_server().config.poll_interval)
                    tasks.start_soon(look, backend)
        await anyio.sleep(min(intervals, default=_WITHOUT_SERVERS) * _POLLS_BETWEEN_LOOKS)
