"""Tools on loan to the daemon's runs, which are registered again after a lost connection."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import msgspec

from pilotd_client.connection import Connection
from pilotd_client.errors import ConnectionFailed
from pilotd_client.link import Link, LinkLost
from pilotd_protocol import LentTool, RpcError, ToolCall, ToolResult

# Returns text, or any JSON value, for the agent. An exception's message reaches the agent too.
ToolHandler = Callable[[ToolCall], Awaitable[Any]]
_RETRY_SECONDS = 5


class AsyncLoan:
    """A tool that is on offer until it is closed, or its client is."""

    def __init__(
        self, connection: Connection, params: dict[str, Any], handler: ToolHandler
    ) -> None:
        self._connection = connection
        self._params = params
        self._handler = handler
        self._keeping = anyio.CancelScope()
        self._link: Link | None = None
        self.tool: LentTool

    async def open(self) -> None:
        while self._link is None:
            with suppress(LinkLost):
                await self._register()
        self._connection.tasks.start_soon(self._keep)

    async def close(self) -> None:
        self._keeping.cancel()
        link, self._link = self._link, None
        if link is not None and link.alive:
            ref = {key: getattr(self.tool, key) for key in ("host", "name", "workspace")}
            with suppress(LinkLost, RpcError):
                await link.request("tool.unregister", ref)

    async def _register(self) -> None:
        link = await self._connection.link()
        await link.request("tool.register", self._params, partial(self._adopt, link))

    def _adopt(self, link: Link, result: msgspec.Raw) -> None:
        self.tool = tool = msgspec.json.decode(result, type=LentTool)
        self._link, link.tools[tool.host, tool.name, tool.workspace] = link, self._answer

    async def _keep(self) -> None:
        with self._keeping:
            while self._link is not None:
                await self._link.lost.wait()
                try:
                    await self._register()
                except (LinkLost, ConnectionFailed, RpcError):
                    await anyio.sleep(_RETRY_SECONDS)

    async def _answer(self, call: ToolCall) -> ToolResult:
        value = await self._handler(call)
        return ToolResult(
            text=value if isinstance(value, str) else msgspec.json.encode(value).decode()
        )
