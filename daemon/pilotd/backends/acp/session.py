"""One ACP conversation: what we ask of the agent."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any, TypeVar

import anyio

from pilotd.backends.acp import wire
from pilotd.backends.acp.inbound import Inbound
from pilotd.backends.acp.prompts import content_blocks, is_image
from pilotd.backends.acp.requests import greet, request
from pilotd.backends.interface import SETTINGS, Greeting, SessionListener, SessionSpec, Settings
from pilotd.backends.json_paths import dig
from pilotd.backends.presets.preset import Dialect
from pilotd.config import OWN_SERVER, McpServerConfig
from pilotd.errors import RunFailed
from pilotd.placement.interface import Placement
from pilotd.processes.view import View
from pilotd_protocol import FailureKind, Reply
from pilotd_protocol.decoding import BadInput

T = TypeVar("T")

# Nothing marks the end of a replay, and some of it can follow the reply.
_REPLAY_QUIET = 0.25
# An agent that never asks for the tools goes on without them. One that does gives no sign of
# having read the answer.
_TOOLS_WAIT, _TOOLS_SETTLE = 10, 0.25
_BUSY_PAUSE = 0.1
_SET_OPTION = "session/set_config_option"
_STOPS = {
    "refusal": "The model refused to go on.",
    "max_tokens": "The model reached its token limit.",
    "max_turn_requests": "The agent reached its own limit on model requests.",
}


class AcpSession:
    def __init__(
        self,
        spec: SessionSpec,
        listener: SessionListener,
        dialect: Dialect,
        inbound: Inbound,
        keeps_asking: Callable[[str], bool],
        greeted: Callable[[wire.Initialized], None],
    ) -> None:
        self._spec = spec
        self._listener = listener
        self._dialect = dialect
        self._inbound = inbound
        self._peer = inbound.peer
        self._keeps_asking = keeps_asking
        self._greeted = greeted
        self._takes_images = False
        self._cancelled = False

    @property
    def broken(self) -> bool:
        return self._peer.failure is not None

    async def begin(self, settings: Settings) -> Greeting:
        hello = await greet(self._peer)
        self._greeted(hello)
        ways_back = [
            method
            for method, path in (
                ("session/resume", ("sessionCapabilities", "resume")),
                ("session/load", ("loadSession",)),
            )
            if dig(hello.agent_capabilities, *path) not in (None, False)
        ]
        can = partial(dig, hello.agent_capabilities)
        self._takes_images = can("promptCapabilities", "image") is True
        http = self._dialect.mcp_over_http or can("mcpCapabilities", "http") is True
        servers = {}
        for name, server in self._spec.mcp_servers.items():
            if http or server.command:
                servers[name] = server
            else:
                self._listener.notice(
                    f'The agent works without the MCP server "{name}", since it cannot use one '
                    "over HTTP. Give that server a command in place of its url."
                )
        if tools := self._spec.tools:
            tools.expect_listing()
            if not self._dialect.tools_in_settings:
                servers[OWN_SERVER] = tools.http if http else tools.stdio
        session_id = await self._open(ways_back, servers)
        try:
            await self._restore({**settings, "mode": settings.get("mode") or self._safe_mode()})
        except BadInput as error:
            hint = "Change the run's or the profile's setting. `pilotctl backends` lists choices."
            raise RunFailed(FailureKind.START_FAILED, str(error), hint) from None
        if tools and self._dialect.mcp_in_background:
            with anyio.move_on_after(_TOOLS_WAIT):
                await tools.listed()
                await anyio.sleep(_TOOLS_SETTLE)
        self._inbound.configured = True
        self._inbound.publish_settings()
        info = hello.agent_info or wire.AgentInfo()
        agent, version = info.name[:100] or None, info.version[:100] or None
        return Greeting(agent, version, session_id, bool(ways_back), self._inbound.settings.choices)

    async def configure(self, settings: Settings) -> None:
        known = self._inbound.settings
        try:
            for name in SETTINGS:
                if (value := settings.get(name)) and value != known.current[name]:
                    method, params = known.request(name, value)
                    offer = await self._in_session(method, wire.Offer | None, **params)
                    known.note(name, value)
                    known.learn(offer or wire.Offer())
            for name, value in settings.get("options", {}).items():
                if value != known.current["options"].get(name):
                    params = known.option_request(name, value)
                    offer = await self._in_session(_SET_OPTION, wire.Offer | None, **params)
                    known.note_option(name, params["value"])
                    known.learn(offer or wire.Offer())
        finally:
            self._inbound.publish_settings()

    async def prompt(self, message: Reply) -> bool:
        inbound = self._inbound
        inbound.replaying = self._cancelled = False
        blocks, result, error = await self._blocks(message), None, None
        inbound.failures.begin_turn()
        try:
            result = await self._send_prompt(blocks)
        except RunFailed as refusal:
            error = refusal
        finally:
            error = inbound.failures.end_turn(error)
            whole = result is not None and result.stop_reason != "cancelled"
            inbound.meter.turn_ended(result and result.usage, whole=whole)
            self._listener.usage(inbound.meter.usage)
        if error is not None:
            raise error
        assert result is not None
        if result.stop_reason in _STOPS:
            hint = "Narrow the task, or try another model."
            raise RunFailed(FailureKind.AGENT_ERROR, _STOPS[result.stop_reason], hint)
        return whole

    def cancel(self) -> None:
        self._cancelled = True
        self._inbound.cancel_turn()

    async def _send_prompt(self, blocks: list[dict[str, Any]]) -> wire.PromptResult:
        """Sent again while the agent is still ending a turn that it has already answered."""
        busy, grace = self._dialect.busy_error, self._spec.limits.cancel_grace
        deadline = anyio.current_time() + grace
        while True:
            try:
                result: wire.PromptResult = await self._in_session(
                    "session/prompt", wire.PromptResult, prompt=blocks
                )
                return result
            except RunFailed as error:
                if not (busy and busy in str(error)) or anyio.current_time() > deadline:
                    raise
                await anyio.sleep(_BUSY_PAUSE)
                if self._cancelled:
                    raise

    async def _blocks(self, message: Reply) -> list[dict[str, Any]]:
        placement = self._spec.placement
        await placement.provide(message.files)
        files, paths = [*map(placement.path_of, message.files)], placement.paths(View())
        there = Reply(placement.with_own_paths(message.text), files)
        read = partial(content_blocks, there, paths, self._takes_images)
        blocks = await paths.ask(read) if files else read()
        for block in blocks:
            if block["type"] == "resource_link" and is_image(PurePath(block["name"])):
                why = (
                    "is too large, or damaged"
                    if self._takes_images
                    else "is one that it cannot see"
                )
                self._listener.notice(
                    f"The agent got only a link: the image {block['name']} {why}."
                )
        return blocks

    async def _restore(self, settings: Settings) -> None:
        """A run keeps every option that its agent showed, but a new process may offer others."""
        if not self._spec.restarts:
            return await self.configure(settings)
        await self.configure({**settings, "options": {}})
        for name, value in settings.get("options", {}).items():
            try:
                await self.configure({"options": {name: value}})
            except BadInput as error:
                self._listener.notice(f"A setting is no longer on offer. {error}")

    def _safe_mode(self) -> str | None:
        """Some agents start in a mode in which they do not ask."""
        mode: str | None = self._inbound.settings.current["mode"]
        if mode is None or not self._dialect.asking_modes or self._keeps_asking(mode):
            return None
        return self._dialect.asking_modes[0]

    async def _open(self, ways_back: list[str], mcp: dict[str, McpServerConfig]) -> str:
        inbound, spec = self._inbound, self._spec
        servers = [await _mcp_server(spec.placement, name, server) for name, server in mcp.items()]
        params: dict[str, Any] = {"cwd": spec.workspace, "mcpServers": servers}
        if self._dialect.session_meta:
            params["_meta"] = self._dialect.session_meta
        if spec.session_id is None:
            session = await self._request("session/new", wire.NewSession, **params)
            inbound.session_id = session.session_id
            inbound.settings.learn(session)
            return session.session_id
        inbound.session_id = spec.session_id
        cause = "It can neither resume nor load a session."
        for method in ways_back:
            try:
                offer = await self._in_session(method, wire.Offer | None, **params)
            except RunFailed as error:
                if error.failure.kind is not FailureKind.AGENT_ERROR:
                    raise
                cause = error.failure.message
                continue
            inbound.settings.learn(offer or wire.Offer())
            seen = -1
            while seen != inbound.replayed:
                seen = inbound.replayed
                await anyio.sleep(_REPLAY_QUIET)
            return spec.session_id
        raise RunFailed(
            FailureKind.RESUME_FAILED,
            f"The agent could not continue the conversation. {cause}",
            "Connect again, or cancel this run and start another.",
        )

    async def _in_session(self, method: str, type_: Any, **params: Any) -> Any:
        return await self._request(method, type_, sessionId=self._inbound.session_id, **params)

    async def _request(self, method: str, type_: type[T], **params: Any) -> T:
        return await request(self._peer, method, type_, params, self._dialect)


async def _mcp_server(placement: Placement, name: str, server: McpServerConfig) -> dict[str, Any]:
    def pairs(values: dict[str, str]) -> list[dict[str, str]]:
        return [{"name": key, "value": value} for key, value in values.items()]

    if server.command is None:
        return {"type": "http", "name": name, "url": server.url, "headers": pairs(server.headers)}
    program, *arguments = server.command
    found = await placement.find_program(program)
    if found is None:
        raise RunFailed(
            FailureKind.START_FAILED,
            f'The MCP server "{name}" needs "{program}", which is not on PATH '
            f"({placement.search_path}).",
            f"Install it, or change mcp_servers.{name}.command in the config.",
        )
    return {"name": name, "command": found, "args": arguments, "env": pairs(server.env)}
