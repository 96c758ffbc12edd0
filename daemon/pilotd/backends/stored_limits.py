"""Providers' limits outlast a restart."""

from pilotd.backends.catalog import Catalog
from pilotd.store.database import Store


async def restore_limits(catalog: Catalog, store: Store) -> None:
    """Put the stored limits in force, and store every change of one from now on."""
    for name, limit in (await store.queries.provider_limits()).items():
        if backend := catalog.backends.get(name):
            backend.slots.note_failure(limit)
    catalog.limit_listeners.append(store.journal.provider_limit)
