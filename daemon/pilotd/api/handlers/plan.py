from pilotd.api.call import Call, method
from pilotd.api.waiting import wait_for
from pilotd.runs.spec import Owner
from pilotd_protocol import (
    FilePiece,
    Page,
    Plan,
    PlanApply,
    PlanApprove,
    PlanCreate,
    PlanDeliver,
    PlanDiff,
    PlanDiffRequest,
    PlanEdit,
    PlanFollowUp,
    PlanList,
    PlanMarkSeen,
    PlanReadFile,
    PlanRef,
    PlanReport,
    PlanResolve,
    PlanRevise,
    PlanWait,
    TokenScope,
    methods,
)


@method(methods.PLAN_CREATE)
async def create(call: Call, params: PlanCreate) -> Plan:
    if params.autonomy is not None:
        call.caller.require([TokenScope.APPROVE], "A plan with an autonomy")
    return await call.services.plans.create(params, Owner())


@method(methods.PLAN_GET)
async def get(call: Call, params: PlanRef) -> Plan:
    return await call.services.store.queries.plan(params.plan_id)


@method(methods.PLAN_LIST)
async def list_plans(call: Call, params: PlanList) -> Page[Plan]:
    return await call.services.store.queries.plans(params, status=params.status)


@method(methods.PLAN_WAIT)
async def wait(call: Call, params: PlanWait) -> Plan:
    store = call.services.store
    return await wait_for(store.log, store.queries.plan, params.plan_id, params)


@method(methods.PLAN_APPROVE)
async def approve(call: Call, params: PlanApprove) -> Plan:
    return await call.services.plans.approve(params, call.principal)


@method(methods.PLAN_EDIT)
async def edit(call: Call, params: PlanEdit) -> Plan:
    return await call.services.plans.edit(params, call.principal)


@method(methods.PLAN_REVISE)
async def revise(call: Call, params: PlanRevise) -> Plan:
    return await call.services.plans.revise(params.plan_id, params.revision, params.feedback)


@method(methods.PLAN_REJECT)
async def reject(call: Call, params: PlanRef) -> Plan:
    return await call.services.plans.reject(params.plan_id)


@method(methods.PLAN_CANCEL)
async def cancel(call: Call, params: PlanRef) -> Plan:
    return await call.services.plans.cancel(params.plan_id, call.principal)


@method(methods.PLAN_RESOLVE)
async def resolve(call: Call, params: PlanResolve) -> Plan:
    return await call.services.plans.resolve(params, call.principal)


@method(methods.PLAN_DIFF)
async def diff(call: Call, params: PlanDiffRequest) -> PlanDiff:
    return await call.services.plans.diff(params)


@method(methods.PLAN_READ_FILE)
async def read_file(call: Call, params: PlanReadFile) -> FilePiece:
    return await call.services.plans.read_file(params)


@method(methods.PLAN_APPLY)
async def apply(call: Call, params: PlanApply) -> Plan:
    return await call.services.plans.apply(params.plan_id, params.branch, params.snapshot)


@method(methods.PLAN_DISCARD)
async def discard(call: Call, params: PlanRef) -> Plan:
    return await call.services.plans.discard(params.plan_id)


@method(methods.PLAN_FOLLOW_UP)
async def follow_up(call: Call, params: PlanFollowUp) -> Plan:
    return await call.services.follow_ups.create(params)


@method(methods.PLAN_DELIVER)
async def deliver(call: Call, params: PlanDeliver) -> Plan:
    return await call.services.deliveries.by_hand(params)


@method(methods.PLAN_REPORT)
async def report(call: Call, params: PlanRef) -> PlanReport:
    return PlanReport(
        plan_id=params.plan_id, markdown=await call.services.reports.of(params.plan_id)
    )


@method(methods.PLAN_MARK_SEEN)
async def mark_seen(call: Call, params: PlanMarkSeen) -> Plan:
    store = call.services.store
    plan = await store.queries.plan(params.plan_id)
    seen = plan.seq if params.seq is None else params.seq
    store.views.set(call.viewer.marking(), plan.id, "seen", seen)
    return plan
