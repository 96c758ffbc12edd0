from pilotd.api.call import Call, method
from pilotd.api.paging import page_of
from pilotd_protocol import (
    Backend,
    BackendEngines,
    BackendRef,
    BackendState,
    Engine,
    Page,
    PageParams,
    methods,
)


@method(methods.BACKEND_LIST)
async def list_backends(call: Call, params: PageParams) -> Page[Backend]:
    catalog = call.services.catalog
    offered = (catalog.backends[name] for name in catalog.names() if name in catalog.backends)
    backends = (entry.describe() for entry in offered)
    return page_of(backends, lambda backend: backend.id, params, call.services.store.log.head)


@method(methods.BACKEND_GET)
async def get(call: Call, params: BackendRef) -> Backend:
    return call.services.catalog.backend(params.backend_id).describe()


@method(methods.BACKEND_CONNECT)
async def connect(call: Call, params: BackendRef) -> Backend:
    catalog = call.services.catalog
    entry = catalog.backend(params.backend_id)
    # A person who has raised the limit with the provider has no other way to say so.
    entry.slots.lift_limit()
    await entry.probe(catalog.limits, catalog.rules(entry.name))
    return entry.describe()


@method(methods.BACKEND_DISCONNECT)
async def disconnect(call: Call, params: BackendRef) -> Backend:
    entry = call.services.catalog.backend(params.backend_id)
    await call.services.controls.disconnect_backend(entry.name, call.principal)
    entry.known.state = BackendState.DISCONNECTED
    return entry.describe()


@method(methods.BACKEND_ENGINES)
async def engines(call: Call, params: BackendEngines) -> Page[Engine]:
    found = await call.services.catalog.backend(params.backend_id).ask(lambda s: s.engines())
    return page_of(found, lambda engine: engine.id, params, call.services.store.log.head)
