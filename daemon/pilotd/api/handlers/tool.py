import anyio.to_thread

from pilotd.api.call import Call, method
from pilotd.api.paging import page_of
from pilotd.tools.loans import check_schema
from pilotd_protocol import (
    Empty,
    ErrorKind,
    LentTool,
    Page,
    PageParams,
    RpcError,
    ToolRef,
    ToolRegister,
    methods,
)


@method(methods.TOOL_REGISTER)
async def register(call: Call, params: ToolRegister) -> LentTool:
    if params.input_schema:
        await anyio.to_thread.run_sync(check_schema, params.input_schema)
    if call.callbacks.closed:
        raise RpcError(ErrorKind.INVALID_STATE, "The connection has closed.")
    params.workspace = call.optional_workspace(params.workspace)
    return call.services.loans.register(params, call.principal, call.callbacks.request)


@method(methods.TOOL_UNREGISTER)
async def unregister(call: Call, params: ToolRef) -> Empty:
    params.workspace = call.optional_workspace(params.workspace)
    call.services.loans.unregister(params, call.callbacks.request)
    return Empty()


@method(methods.TOOL_LIST)
async def list_tools(call: Call, params: PageParams) -> Page[LentTool]:
    tools, seq = call.services.loans.listed(), call.services.store.log.head
    return page_of(tools, lambda tool: f"{tool.id} {tool.workspace or ''}", params, seq)
