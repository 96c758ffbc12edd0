"""ACP's methods."""

from typing import Any

import anyio.abc
from msgspec import Struct

from pilotd_client import AsyncClient
from pilotd_client.acp.editor import Editor, Json
from pilotd_client.acp.feed import Screen
from pilotd_client.acp.mcp_servers import EditorTools, McpServer
from pilotd_client.acp.prompts import Block, Prompt
from pilotd_client.acp.session import Session
from pilotd_client.acp.settings import FirstSettings
from pilotd_protocol import ErrorKind, RpcError, Thread, __version__
from pilotd_protocol.decoding import BadInput, convert

_HELLO = {
    "protocolVersion": 1,
    "agentInfo": {"name": "pilotd", "version": __version__},
    "agentCapabilities": {
        "loadSession": True,
        "mcpCapabilities": {"http": True, "sse": True},
        "promptCapabilities": {"embeddedContext": True, "image": True},
        "sessionCapabilities": {"list": {}, "resume": {}},
    },
    "authMethods": [],
}


class _Params(Struct, rename="camel"):
    session_id: str = ""
    cwd: str | None = None
    cursor: str | None = None
    mcp_servers: list[McpServer] = []
    prompt: list[Block] = []
    config_id: str = ""
    value: Any = None


class Agent:
    def __init__(
        self, client: AsyncClient, editor: Editor, profile: str | None, tasks: anyio.abc.TaskGroup
    ) -> None:
        self._client = client
        self._editor = editor
        self._profile = profile
        self._tasks = tasks
        self._sessions: dict[str, Session] = {}
        self._tools: dict[str, EditorTools] = {}

    async def handle(self, method: str, given: Json) -> Json:
        if method == "initialize":
            return _HELLO
        params, threads = (
            convert(given, _Params) if method.startswith("session/") else _Params(),
            self._client.thread,
        )
        match method:
            case "session/new":
                # A profile that does not exist is better heard of now than at the first prompt.
                settings = await FirstSettings.of(self._client, self._profile)
                thread = await threads.create(workspace=params.cwd or "")
                return {
                    "sessionId": thread.id,
                    **await self._open(thread, settings, params, replay=False),
                }
            case "session/load" | "session/resume":
                thread = await threads.get(params.session_id)
                settings = await FirstSettings.of(self._client, self._profile)
                return await self._open(thread, settings, params, replay=method == "session/load")
            case "session/list":
                page = await threads.list(workspace=params.cwd, cursor=params.cursor)
                sessions = [
                    {
                        "sessionId": t.id,
                        "cwd": t.workspace,
                        "title": t.title,
                        "updatedAt": t.updated_at,
                    }
                    for t in page.items
                ]
                return {"sessions": sessions, "nextCursor": page.next_cursor}
            case "session/prompt":
                if not (prompt := Prompt.of(params.prompt)).words:
                    raise BadInput("The prompt is empty.")
                return {"stopReason": await self._session(params).prompt(prompt)}
            case "session/cancel":
                self._session(params).cancel()
                return {}
            case "session/set_config_option":
                session = self._session(params)
                return {
                    "configOptions": await session.configure(params.config_id, str(params.value))
                }
        raise RpcError(ErrorKind.METHOD_NOT_FOUND, f"No method {method[:100]}.")

    async def _open(
        self, thread: Thread, settings: FirstSettings, params: _Params, *, replay: bool
    ) -> Json:
        if old := self._sessions.pop(thread.id, None):
            old.close()
        screen = Screen(self._editor, thread.id)
        tools = self._tools_of(params.mcp_servers, thread.workspace)
        session = Session(self._client, screen, thread, self._profile, settings, tools, self._tasks)
        await session.load(replay=replay)
        self._sessions[thread.id] = session
        self._tasks.start_soon(session.open)
        return {"configOptions": session.options}

    def _tools_of(self, servers: list[McpServer], workspace: str) -> EditorTools:
        """An editor never closes a session, so those of one folder share their servers."""
        known = self._tools.get(workspace)
        if known is not None and known.servers == servers:
            return known
        if known is not None:
            known.close()
        tools = self._tools[workspace] = EditorTools(self._client, servers, workspace)
        self._tasks.start_soon(tools.lend)
        return tools

    def _session(self, params: _Params) -> Session:
        if params.session_id not in self._sessions:
            raise RpcError(ErrorKind.NOT_FOUND, "That session is not open. Load it first.")
        return self._sessions[params.session_id]
