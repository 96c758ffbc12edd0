"""MCP over HTTP, through the official SDK."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anyio
import mcp_types as types
import uvicorn
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from pilotd.tools.padding import padded
from pilotd.tools.tool import Outcome, RunTools
from pilotd_protocol import __version__
from pilotd_protocol.decoding import suggestion

MAX_REQUEST_BYTES = 1 << 20

Context = ServerRequestContext[Any, Any]


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the daemon's."""
        yield


async def serve(listener: socket.socket, by_token: Mapping[str, RunTools]) -> None:
    def tools_of(request: Any) -> RunTools | None:
        return by_token.get(request.headers.get("authorization", "").removeprefix("Bearer "))

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        run_tools = tools_of(context.request) or RunTools()
        run_tools.listed.set()
        listed = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema)
            for tool in run_tools.refresh()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        run_tools = tools_of(context.request) or RunTools()
        run_tools.refresh()
        tools = run_tools.known
        if call.name in tools:
            outcome = await run_tools.caller(tools[call.name], call.arguments or {})
        else:
            outcome = Outcome(f"This run has no such tool. {suggestion(call.name, tools)}", True)
        content = types.TextContent(text=outcome.text)
        return types.CallToolResult(content=[content], is_error=outcome.failed)

    server = Server("pilotd", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    sessions = StreamableHTTPSessionManager(
        server,
        json_response=True,
        stateless=True,
        max_request_body_size=MAX_REQUEST_BYTES,
        json_cancel_on_disconnect=True,
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if "origin" in request.headers or tools_of(request) is None:
            await Response(status_code=403)(scope, receive, send)
        elif request.method != "POST":
            # There is no stream of notices to hold open.
            await Response(status_code=405, headers={"Allow": "POST"})(scope, receive, send)
        else:
            await padded(sessions.handle_request, scope, receive, send)

    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False)
    http = _Uvicorn(config)
    try:
        async with sessions.run():
            await http.serve([listener])
    finally:
        if http.started:
            with anyio.move_on_after(1, shield=True):
                await http.shutdown()
