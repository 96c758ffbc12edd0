"""One ACP conversation: our requests to the agent, and its messages to the run."""

from typing import Any, TypeVar

import anyio.abc
import msgspec

from pilotd.backends.acp import wire
from pilotd.backends.acp.peer import AgentRefused, Peer, protocol_error
from pilotd.backends.interface import Host, Job, Question
from pilotd.errors import RunFailed
from pilotd.logs import log
from pilotd_protocol import FailureKind, ItemKind, __version__

T = TypeVar("T")

MAX_OPEN_REQUESTS = 64
_NOISE_LINES_LOGGED = 20
_TEXT_KINDS = {"agent_message_chunk": ItemKind.MESSAGE, "agent_thought_chunk": ItemKind.THOUGHT}
_STOPS = {
    "refusal": "The model refused to go on.",
    "max_tokens": "The model reached its token limit.",
    "max_turn_requests": "The agent reached its own limit on model requests.",
}

_decode_update = msgspec.json.Decoder(wire.SessionUpdate).decode


class AcpSession:
    def __init__(self, job: Job, host: Host, tasks: anyio.abc.TaskGroup) -> None:
        self.peer = Peer(self, job.limits.max_agent_line_bytes)
        self.room = host.room
        self._job = job
        self._host = host
        self._tasks = tasks
        self._id: str | None = None
        self._chunks: list[str] = []
        self._chunks_of: tuple[ItemKind, str | None] = (ItemKind.MESSAGE, None)
        self._open_requests = 0
        self._noise_lines = 0

    async def begin(self) -> None:
        capabilities = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        hello = await self._request(
            "initialize",
            wire.Initialized,
            protocolVersion=wire.PROTOCOL_VERSION,
            clientCapabilities=capabilities,
            clientInfo={"name": "pilotd", "version": __version__},
        )
        if hello.protocol_version != wire.PROTOCOL_VERSION:
            raise protocol_error(f"The agent speaks ACP version {hello.protocol_version}.")
        session = await self._request(
            "session/new", wire.NewSession, cwd=self._job.workspace, mcpServers=[]
        )
        self._id = session.session_id
        info = hello.agent_info or wire.AgentInfo()
        self._host.connected(f"{info.name} {info.version}".strip()[:200] or None, self._id)

    async def prompt(self, text: str) -> bool:
        prompt = [{"type": "text", "text": text}]
        result = await self._request(
            "session/prompt", wire.PromptResult, sessionId=self._id, prompt=prompt
        )
        if result.stop_reason in _STOPS:
            hint = "Narrow the task, or try another model."
            raise RunFailed(FailureKind.AGENT_ERROR, _STOPS[result.stop_reason], hint)
        return result.stop_reason != "cancelled"

    def cancel(self) -> None:
        self.peer.send(method="session/cancel", params={"sessionId": self._id})

    def message(self, message: wire.Envelope) -> None:
        try:
            if message.id is msgspec.UNSET:
                if message.method == "session/update":
                    self._update(_decode_update(message.params))
            elif message.method == "session/request_permission":
                self._ask(message)
            else:
                self._refuse(message, -32601, "Method not found")
        except (msgspec.DecodeError, RecursionError) as error:
            self.noise(f"{message.method}: {error}".encode())
            if message.id is not msgspec.UNSET:
                self._refuse(message, -32602, "Invalid params")

    def flush(self) -> None:
        if self._chunks:
            chunks, self._chunks = self._chunks, []
            self._host.text(self._chunks_of[0], "".join(chunks), self._chunks_of[1])

    def noise(self, line: bytes) -> None:
        self._noise_lines += 1
        if self._noise_lines <= _NOISE_LINES_LOGGED:
            text = line[:200].decode(errors="replace")
            log.warning("agent.noise", run_id=self._job.run_id, line=text)

    def _update(self, notification: wire.SessionUpdate) -> None:
        if notification.session_id != self._id:
            return
        update = notification.update
        if kind := _TEXT_KINDS.get(update.session_update):
            if (kind, update.message_id) != self._chunks_of:
                self.flush()
                self._chunks_of = kind, update.message_id
            self._chunks.append(wire.block_text(update.content))
            return
        self.flush()
        if update.session_update in ("tool_call", "tool_call_update"):
            self._host.tool(
                wire.tool_update(update, announced=update.session_update == "tool_call")
            )
        else:
            self._host.alive()

    def _ask(self, message: wire.Envelope) -> None:
        request = msgspec.json.decode(message.params, type=wire.PermissionRequest)
        if request.session_id != self._id:
            self._refuse(message, -32002, "Unknown session")
            return
        if self._open_requests >= MAX_OPEN_REQUESTS:
            self._refuse(message, -32603, "Too many open permission requests")
            return
        self.flush()
        # Noted now, in order with the updates. Only the wait for an answer gets its own task.
        question = self._host.permission(
            wire.tool_update(request.tool_call), wire.once_options(request.options)
        )
        self._open_requests += 1
        self._tasks.start_soon(self._answer, message.id, question)

    async def _answer(self, request_id: object, question: Question) -> None:
        option = await question.answer()
        self._open_requests -= 1
        selected = {"outcome": "selected", "optionId": option}
        outcome = {"outcome": "cancelled"} if option is None else selected
        self.peer.send(id=request_id, result={"outcome": outcome})

    def _refuse(self, message: wire.Envelope, code: int, text: str) -> None:
        self.peer.send(id=message.id, error={"code": code, "message": text})

    async def _request(self, method: str, type_: type[T], **params: Any) -> T:
        try:
            return msgspec.json.decode(await self.peer.request(method, params), type=type_)
        except (msgspec.DecodeError, RecursionError) as error:
            raise protocol_error(f"The agent's answer to {method} is malformed: {error}") from None
        except AgentRefused as error:
            if error.code == wire.AUTH_REQUIRED:
                raise RunFailed(
                    FailureKind.AUTH_REQUIRED,
                    f"The agent is not signed in: {error}",
                    "Sign in to the agent as the user that runs the daemon.",
                ) from None
            raise RunFailed(
                FailureKind.AGENT_ERROR,
                f"The agent refused {method}: {error}",
                "Check the agent's sign-in, model and provider.",
            ) from None
