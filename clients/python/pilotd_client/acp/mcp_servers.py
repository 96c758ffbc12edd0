"""The editor's MCP servers. They run beside the editor, and the daemon is lent their tools."""

import re
import zlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec import Struct

from pilotd_client import AsyncClient, RpcError
from pilotd_protocol import ToolCall

if TYPE_CHECKING:
    import mcp

_START_SECONDS = 30
_CALL_SECONDS = 600
_WORD_CHARS = 24


class _Pair(Struct):
    name: str
    value: str


class McpServer(Struct):
    """As ACP names one."""

    name: str
    type: str = "stdio"
    command: str = ""
    args: list[str] = []
    env: list[_Pair] = []
    url: str = ""
    headers: list[_Pair] = []


class EditorTools:
    """The tools of one folder's servers."""

    def __init__(self, client: AsyncClient, servers: list[McpServer], workspace: str) -> None:
        self.servers = servers
        self._client = client
        self._workspace = workspace
        self._starting = [(server, anyio.Event()) for server in servers]
        self._problems: list[str] = []
        self._closed = anyio.Event()

    async def lend(self) -> None:
        """Until `close`."""
        async with anyio.create_task_group() as tasks:
            for server, started in self._starting:
                tasks.start_soon(self._serve, server, started)

    async def ready(self) -> list[str]:
        """An agent reads its tools only as it starts. Returns what has gone wrong, once."""
        for _, started in self._starting:
            await started.wait()
        problems, self._problems = self._problems, []
        return problems

    def close(self) -> None:
        self._closed.set()

    async def _serve(self, server: McpServer, started: anyio.Event) -> None:
        try:
            with anyio.fail_after(_START_SECONDS) as starting:
                async with _connected(server, self._workspace) as peer, AsyncExitStack() as loans:
                    async for tool in _tools_of(peer):
                        await self._lend_one(server, peer, tool, loans)
                    starting.deadline = float("inf")
                    started.set()
                    await self._closed.wait()
        # A server can fail in any way, and the session must go on without it.
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            cause = "it did not answer in time" if isinstance(error, TimeoutError) else error
            self._problems.append(f'The editor\'s MCP server "{server.name}" is not used: {cause}')
        finally:
            started.set()

    async def _lend_one(
        self, server: McpServer, peer: "mcp.Client", tool: "mcp.Tool", loans: AsyncExitStack
    ) -> None:
        # A tool that only reads the web would still be a way out for contained work.
        hints = tool.annotations
        is_harmless = hints and hints.read_only_hint and hints.open_world_hint is False
        try:
            loan = await self._client.lend(
                partial(_call, peer, tool.name),
                host=word(server.name),
                name=word(tool.name),
                description=(tool.description or tool.name)[:4000],
                input_schema=tool.input_schema,
                writes=not is_harmless,
                timeout=_CALL_SECONDS,
                workspace=self._workspace,
            )
        except RpcError as error:
            self._problems.append(f'The tool "{tool.name}" of "{server.name}" is not used: {error}')
        else:
            loans.push_async_callback(loan.close)


def word(name: str) -> str:
    """A name that the daemon takes. One that loses letters ends in a checksum, to stay apart."""
    plain = re.sub(r"[- .]", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).lower()
    kept = re.sub(r"^[^a-z]+|[^a-z0-9_]", "", plain)
    if kept and kept == plain and len(kept) <= _WORD_CHARS:
        return kept
    return f"{kept[: _WORD_CHARS - 5] or 'x'}_{zlib.crc32(name.encode()) & 0xFFFF:04x}"


@asynccontextmanager
async def _connected(server: McpServer, folder: str) -> AsyncIterator["mcp.Client"]:
    # The SDK takes a second to load, and most sessions have no server.
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

    headers = {pair.name: pair.value for pair in server.headers}
    async with AsyncExitStack() as stack:
        if server.type == "http":
            http = httpx2.AsyncClient(headers=headers, timeout=_CALL_SECONDS)
            await stack.enter_async_context(http)
            peer = Client(streamable_http_client(server.url, http_client=http))
        elif server.type == "sse":
            peer = Client(sse_client(server.url, headers))
        else:
            env = {pair.name: pair.value for pair in server.env}
            peer = Client(
                StdioServerParameters(command=server.command, args=server.args, env=env, cwd=folder)
            )
        yield await stack.enter_async_context(peer)


async def _tools_of(peer: "mcp.Client") -> AsyncIterator["mcp.Tool"]:
    cursor = None
    while True:
        page = await peer.list_tools(cursor=cursor)
        for tool in page.tools:
            yield tool
        if not (cursor := page.next_cursor):
            return


async def _call(peer: "mcp.Client", name: str, call: ToolCall) -> object:
    result = await peer.call_tool(name, call.arguments)
    text = "\n".join(
        part.text if part.type == "text" else f"[{part.type} left out]" for part in result.content
    )
    if result.is_error:
        raise RuntimeError(text)
    return text or result.structured_content or ""
