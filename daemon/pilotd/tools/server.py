"""The MCP server that runs share. A run's token opens its own tools, and nothing else."""

import gc
import importlib
import secrets
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

import anyio
import anyio.abc
import anyio.to_thread

from pilotd.config import McpServerConfig
from pilotd.logs import log
from pilotd.tools.tool import RunTools, Tool, ToolEndpoint

_BRIDGE = Path(__file__).with_name("stdio_bridge.py")
_Serve = Callable[[socket.socket, Mapping[str, RunTools]], Awaitable[None]]


class ToolServer:
    def __init__(self, tasks: anyio.abc.TaskGroup) -> None:
        self._tasks = tasks
        self._starting = anyio.Lock(fast_acquire=True)
        self._url: str | None = None
        self._by_token: dict[str, RunTools] = {}

    async def open(self, tools: Callable[[], Sequence[Tool]]) -> ToolEndpoint:
        """Serve one run's tools. The SDK is loaded first, since agents do not wait for it."""
        async with self._starting:
            if self._url is None:
                # It costs a second and tens of megabytes, which a daemon with no agent is spared.
                http = await anyio.to_thread.run_sync(importlib.import_module, "pilotd.tools.http")
                # Or each full collection would hold the loop for the SDK's many objects.
                gc.freeze()
                self._url = self._listen(http.serve)
        url, token = self._url, secrets.token_urlsafe(32)
        self._by_token[token] = served = RunTools(tools)
        return ToolEndpoint(
            http=McpServerConfig(url=url, headers={"Authorization": f"Bearer {token}"}),
            stdio=McpServerConfig(
                command=[sys.executable, "-I", "-S", str(_BRIDGE), url], env={"TOOLS_TOKEN": token}
            ),
            listed=lambda: served.listed.wait(),
            expect_listing=served.expect_listing,
            close=lambda: self._by_token.pop(token, None),
            adapt=served.adapt,
        )

    def _listen(self, serve: _Serve) -> str:
        listener = socket.create_server(("127.0.0.1", 0))
        # Or a response's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._tasks.start_soon(self._serve, serve, listener, name="tools")
        return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

    async def _serve(self, serve: _Serve, listener: socket.socket) -> None:
        with listener:
            try:
                await serve(listener, self._by_token)
            except Exception:
                log.exception("tools.server_failed")
        self._url = None
