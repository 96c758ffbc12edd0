"""Providers' limits outlast a restart: the runs that met them say when they reset."""

from pilotd.backends.catalog import Catalog
from pilotd.store.queries import Queries
from pilotd_protocol import PageParams
from pilotd_protocol.base import now


async def restore_limits(catalog: Catalog, queries: Queries) -> None:
    """Call this before runs are taken over, which changes their errors."""
    latest = PageParams(limit=100)
    failed, open_ = (
        await queries.runs(latest, status="failed"),
        await queries.runs(latest, final=False),
    )
    for run in (*failed.items, *open_.items):
        limit, backend = run.error, catalog.backends.get(run.backend)
        if backend and limit and limit.retry_at and limit.retry_at > now():
            # A later run that got its turn shows that a person lifted the limit.
            others = (await queries.runs(latest, backend=run.backend)).items
            if not any(other.turns and other.created_at > run.updated_at for other in others):
                backend.slots.note_failure(limit)
