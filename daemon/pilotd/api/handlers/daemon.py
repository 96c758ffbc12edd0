import os
from typing import Any

from pilotd.api.call import Call, method
from pilotd.logs import log
from pilotd.store.queries import position
from pilotd_protocol import (
    API_VERSION,
    METHODS,
    ClientHello,
    DaemonStatus,
    Hello,
    NoParams,
    Page,
    PageParams,
    Profile,
    __version__,
    methods,
    openrpc_document,
)


@method(methods.CLIENT_HELLO)
async def hello(call: Call, params: ClientHello) -> Hello:
    log.debug("client.hello", name=(params.name or "")[:100], principal=call.principal)
    return Hello(
        api_version=API_VERSION,
        version=__version__,
        features=sorted({*METHODS, *(name.partition(".")[0] for name in METHODS)}),
        log_id=call.services.store.log.id,
        max_request_bytes=call.services.catalog.limits.max_request_bytes,
        seq=call.services.store.log.head,
    )


@method(methods.DAEMON_STATUS)
async def status(call: Call, params: NoParams) -> DaemonStatus:
    services = call.services
    return DaemonStatus(
        version=__version__,
        pid=os.getpid(),
        started_at=services.started_at,
        state_dir=str(services.state_dir),
        config_path=str(services.config_path) if services.config_path else None,
        active_runs=len(services.runs.live),
        storage_error=services.store.writer.error,
        seq=services.store.log.head,
    )


@method(methods.PROFILE_LIST)
async def list_profiles(call: Call, params: PageParams) -> Page[Profile]:
    catalog = call.services.catalog
    default = catalog.default()
    profiles = [
        Profile(id=s.name, backend=s.backend_name, autonomy=s.autonomy, default=s.name == default)
        for s in map(catalog.setup, sorted(catalog.names()))
    ]
    start = position(params) or 0
    end = start + params.limit
    more = str(end) if end < len(profiles) else None
    return Page(items=profiles[start:end], next_cursor=more, seq=call.services.store.log.head)


@method(methods.RPC_DISCOVER)
async def discover(call: Call, params: NoParams) -> dict[str, Any]:
    return openrpc_document()
