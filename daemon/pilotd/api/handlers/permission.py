from pilotd.api.call import Call, method
from pilotd_protocol import (
    Explanation,
    Page,
    Permission,
    PermissionDecide,
    PermissionExplain,
    PermissionList,
    PermissionRef,
    methods,
)


@method(methods.PERMISSION_GET)
async def get(call: Call, params: PermissionRef) -> Permission:
    return await call.services.store.queries.permission(params.permission_id)


@method(methods.PERMISSION_LIST)
async def list_permissions(call: Call, params: PermissionList) -> Page[Permission]:
    queries = call.services.store.queries
    await queries.require(run_id=params.run_id, plan_id=params.plan_id)
    return await queries.permissions(
        params, status=params.status, run_id=params.run_id, plan_id=params.plan_id
    )


@method(methods.PERMISSION_DECIDE)
async def decide(call: Call, params: PermissionDecide) -> Permission:
    return await call.services.broker.decide(params, call.principal)


@method(methods.PERMISSION_EXPLAIN)
async def explain(call: Call, params: PermissionExplain) -> Explanation:
    profile = call.services.catalog.profile(params.profile)
    workspace = call.services.catalog.path_policy.workspace(params.workspace)
    return await call.services.broker.explain(profile.name, profile.rules, workspace, params)
