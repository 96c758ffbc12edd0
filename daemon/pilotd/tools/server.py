"""The MCP server that runs share. A run's token opens its own tools, and nothing else."""

import importlib
import secrets
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import anyio
import anyio.abc
import anyio.to_thread

from pilotd.backends.interface import ToolEndpoint
from pilotd.config import McpServerConfig
from pilotd.logs import log
from pilotd.tools.loans import Loans
from pilotd.tools.tool import RunTools, Tool

_BRIDGE = Path(__file__).with_name("stdio_bridge.py")


class ToolServer:
    def __init__(self, tasks: anyio.abc.TaskGroup) -> None:
        self.loans = Loans()
        self._tasks = tasks
        self._url: str | None = None
        self._by_token: dict[str, RunTools] = {}

    def open(self, tools: Callable[[], Sequence[Tool]]) -> tuple[str, ToolEndpoint]:
        """Returns a token, to `close` when the agent has gone."""
        url, token = self._url or self._listen(), secrets.token_urlsafe(32)
        self._by_token[token] = run_tools = RunTools(tools)
        return token, ToolEndpoint(
            http=McpServerConfig(url=url, headers={"Authorization": f"Bearer {token}"}),
            stdio=McpServerConfig(
                command=[sys.executable, "-I", "-S", str(_BRIDGE), url], env={"TOOLS_TOKEN": token}
            ),
            listed=lambda: run_tools.listed.wait(),
            expect_listing=run_tools.expect_listing,
        )

    def close(self, token: str) -> None:
        self._by_token.pop(token, None)

    def _listen(self) -> str:
        listener = socket.create_server(("127.0.0.1", 0))
        # Or a response's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self._tasks.start_soon(self._serve, listener, name="tools")
        return self._url

    async def _serve(self, listener: socket.socket) -> None:
        with listener:
            # The SDK costs a second and tens of megabytes, so it waits for a first caller.
            await anyio.wait_readable(listener)
            try:
                http = await anyio.to_thread.run_sync(importlib.import_module, "pilotd.tools.http")
                await http.serve(listener, self._by_token)
            except Exception:
                log.exception("tools.server_failed")
        self._url = None
