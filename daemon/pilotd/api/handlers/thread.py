from pilotd.api.call import Call, method
from pilotd_protocol import Page, Thread, ThreadAdd, ThreadCreate, ThreadList, ThreadRef, methods
from pilotd_protocol.decoding import BadInput


@method(methods.THREAD_CREATE)
async def create(call: Call, params: ThreadCreate) -> Thread:
    return call.services.store.threads.create(
        call.services.catalog.path_policy.workspace(params.workspace)
    )


@method(methods.THREAD_GET)
async def get(call: Call, params: ThreadRef) -> Thread:
    return await call.services.store.threads.get(params.thread_id)


@method(methods.THREAD_ADD)
async def add(call: Call, params: ThreadAdd) -> Thread:
    store, name = call.services.store, params.run_id or params.plan_id
    if name is None or (params.run_id and params.plan_id):
        raise BadInput('Give either a "run_id" or a "plan_id".')
    title = (
        (await store.queries.run(name)).title
        if params.run_id
        else (await store.queries.plan(name)).title
    )
    return await store.threads.add(params.thread_id, name, title)


@method(methods.THREAD_LIST)
async def list_threads(call: Call, params: ThreadList) -> Page[Thread]:
    workspace = call.optional_workspace(params.workspace)
    return await call.services.store.threads.page(params, workspace)
