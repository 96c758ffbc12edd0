import os
from typing import Any

import anyio.to_thread

from pilotd.api.call import Call, method
from pilotd.api.paging import page_of
from pilotd.logs import log
from pilotd_protocol import (
    API_VERSION,
    METHODS,
    Backup,
    ClientHello,
    DaemonBackup,
    DaemonPrune,
    DaemonStatus,
    Diagnosis,
    Hello,
    InboxList,
    NoParams,
    Notice,
    NotificationTest,
    Page,
    Pending,
    Pruned,
    Reloaded,
    TokenScope,
    UsageRequest,
    UsageSummary,
    __version__,
    methods,
    openrpc_document,
)


@method(methods.CLIENT_HELLO)
async def hello(call: Call, params: ClientHello) -> Hello:
    log.debug("client.hello", name=(params.name or "")[:100], principal=call.principal)
    if params.viewer is not None:
        call.viewer.name(call.principal, params.viewer)
    return Hello(
        api_version=API_VERSION,
        version=__version__,
        features=sorted({*METHODS, *(name.partition(".")[0] for name in METHODS)}),
        log_id=call.services.store.log.id,
        principal=call.principal,
        scopes=[scope for scope in TokenScope if scope in call.caller.scopes],
        max_request_bytes=call.services.catalog.limits.max_request_bytes,
        home=os.path.expanduser("~"),
        seq=call.services.store.log.head,
    )


@method(methods.DAEMON_STATUS)
async def status(call: Call, params: NoParams) -> DaemonStatus:
    services = call.services
    return DaemonStatus(
        version=__version__,
        pid=os.getpid(),
        started_at=services.started_at,
        state_dir=str(services.folder.path),
        config_path=str(path) if (path := services.config.in_use) else None,
        stopping=services.runs.stopping,
        active_runs=len(services.runs.live),
        storage_error=services.store.writer.error,
        deliveries=sorted(services.catalog.config.deliveries),
        seq=services.store.log.head,
    )


@method(methods.DAEMON_RELOAD)
async def reload(call: Call, params: NoParams) -> Reloaded:
    return call.services.reload()


@method(methods.DAEMON_DOCTOR)
async def doctor(call: Call, params: NoParams) -> Diagnosis:
    return await call.services.doctor.examine()


@method(methods.DAEMON_BACKUP)
async def backup(call: Call, params: DaemonBackup) -> Backup:
    return await call.services.backups.make(params.path)


@method(methods.DAEMON_PRUNE)
async def prune(call: Call, params: DaemonPrune) -> Pruned:
    return await call.services.retention.prune(params.days)


@method(methods.NOTIFICATION_TEST)
async def test_notification(call: Call, params: NotificationTest) -> Notice:
    return await call.services.notifier.test(params.name)


@method(methods.INBOX_LIST)
async def inbox(call: Call, params: InboxList) -> Page[Pending]:
    waiting, seq = await call.services.store.inbox.read(params.include, call.viewer.key)
    return page_of(waiting, lambda p: f"{p.created_at:%Y%m%d%H%M%S%f}.{p.id}", params, seq)


@method(methods.USAGE_SUMMARY)
async def usage(call: Call, params: UsageRequest) -> UsageSummary:
    return await call.services.store.usage.summary(params)


@method(methods.RPC_DISCOVER)
async def discover(call: Call, params: NoParams) -> dict[str, Any]:
    return await anyio.to_thread.run_sync(openrpc_document)
