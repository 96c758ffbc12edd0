from pilotd.api.call import Call, method
from pilotd.api.waiting import wait_for
from pilotd_protocol import (
    Item,
    Page,
    Run,
    RunList,
    RunRef,
    RunStart,
    RunTranscript,
    RunWait,
    methods,
)


@method(methods.RUN_START)
async def start(call: Call, params: RunStart) -> Run:
    return call.services.runs.chat(params)


@method(methods.RUN_GET)
async def get(call: Call, params: RunRef) -> Run:
    return await call.services.store.queries.run(params.run_id)


@method(methods.RUN_LIST)
async def list_runs(call: Call, params: RunList) -> Page[Run]:
    queries = call.services.store.queries
    await queries.require(plan_id=params.plan_id)
    return await queries.runs(params, status=params.status, plan_id=params.plan_id)


@method(methods.RUN_TRANSCRIPT)
async def transcript(call: Call, params: RunTranscript) -> Page[Item]:
    queries = call.services.store.queries
    await queries.require(run_id=params.run_id)
    return await queries.transcript(params, run_id=params.run_id)


@method(methods.RUN_WAIT)
async def wait(call: Call, params: RunWait) -> Run:
    store = call.services.store
    return await wait_for(store.log, store.queries.run, params.run_id, params)


@method(methods.RUN_CANCEL)
async def cancel(call: Call, params: RunRef) -> Run:
    return await call.services.runs.cancel(params.run_id, call.principal)
