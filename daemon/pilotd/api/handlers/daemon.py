import os
from typing import Any

from pilotd.api.call import Call, method
from pilotd.api.paging import page_of
from pilotd.logs import log
from pilotd_protocol import (
    API_VERSION,
    METHODS,
    ClientHello,
    DaemonStatus,
    Hello,
    NoParams,
    Page,
    PageParams,
    Pending,
    __version__,
    methods,
    openrpc_document,
)


@method(methods.CLIENT_HELLO)
async def hello(call: Call, params: ClientHello) -> Hello:
    log.debug("client.hello", name=(params.name or "")[:100], principal=call.principal)
    if params.viewer is not None:
        call.viewer.name(params.viewer)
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


@method(methods.INBOX_LIST)
async def inbox(call: Call, params: PageParams) -> Page[Pending]:
    waiting, seq = await call.services.store.queries.inbox()
    return page_of(waiting, lambda p: f"{p.created_at:%Y%m%d%H%M%S%f}.{p.id}", params, seq)


@method(methods.RPC_DISCOVER)
async def discover(call: Call, params: NoParams) -> dict[str, Any]:
    return openrpc_document()
