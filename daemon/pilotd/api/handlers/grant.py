from pilotd.api.call import Call, method
from pilotd_protocol import Grant, GrantList, GrantRef, Page, methods


@method(methods.GRANT_LIST)
async def list_grants(call: Call, params: GrantList) -> Page[Grant]:
    workspace = call.optional_workspace(params.workspace)
    return await call.services.store.queries.grants(params, workspace=workspace)


@method(methods.GRANT_REVOKE)
async def revoke(call: Call, params: GrantRef) -> Grant:
    return call.services.broker.grants.revoke(params.grant_id)
