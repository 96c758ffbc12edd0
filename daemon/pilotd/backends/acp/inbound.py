"""What an agent sends unasked, passed on to the run in the order that it was written."""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

import anyio.abc
import anyio.lowlevel
import msgspec

from pilotd.backends.acp import wire
from pilotd.backends.acp.elicitation import Elicitation, elicitation_result
from pilotd.backends.acp.peer import Peer
from pilotd.backends.acp.settings import SessionSettings
from pilotd.backends.acp.turn_failures import TurnFailures
from pilotd.backends.acp.usage import Meter
from pilotd.backends.interface import Answer, Ask, SessionListener, SessionSpec, ToolUpdate
from pilotd.backends.json_paths import dig
from pilotd.backends.presets.preset import Dialect
from pilotd.logs import log
from pilotd.masking import StreamMask
from pilotd.text import headline
from pilotd_protocol import ItemKind, SlashCommand, Todo, ToolKind

T = TypeVar("T")

MAX_OPEN_REQUESTS = 64
MAX_TODOS, MAX_COMMANDS = 200, 200
_NOISE_LINES_LOGGED = 20
_TEXT_KINDS = {"agent_message_chunk": ItemKind.MESSAGE, "agent_thought_chunk": ItemKind.THOUGHT}

_stream_of = attrgetter(
    "params.session_id", "params.update.session_update", "params.update.message_id"
)
_text_of = attrgetter("params.update.content.text")
_decode_update = msgspec.json.Decoder(wire.SessionUpdate).decode


class _Refusal(Exception):
    """The code and message of an error reply."""


class Inbound:
    def __init__(
        self,
        spec: SessionSpec,
        listener: SessionListener,
        dialect: Dialect,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self.peer = Peer(self, spec.limits.max_agent_line_bytes)
        self.wait_for_room = listener.wait_for_room
        self.session_id: str | None = None
        self.settings = SessionSettings()
        self.meter = Meter(dialect, spec.usage, spec.counted_elsewhere)
        # A resumed session repeats its history, which the transcript already has.
        self.replaying = spec.session_id is not None
        self.replayed = 0
        self.configured = False
        self.failures = TurnFailures(
            dialect, spec.limits, listener, tasks, self.cancel_turn, self.peer.fail
        )
        self._spec = spec
        self._listener = listener
        self._dialect = dialect
        self._tasks = tasks
        self._chunks: list[str] = []
        self._chunks_of: tuple[ItemKind, str | None] = (ItemKind.MESSAGE, None)
        self._asks: dict[object, Ask] = {}
        self._noise_lines = 0
        self._mask = StreamMask()

    async def message(self, message: wire.Envelope) -> None:
        try:
            if message.id is msgspec.UNSET:
                self._notification(message)
            else:
                await self._request(message)
        except _Refusal as refusal:
            self._refuse(message, *refusal.args)
        except (msgspec.DecodeError, RecursionError) as error:
            self._note_noise(f"{message.method}: {error}".encode())
            self._refuse(message, -32602, "Invalid params")

    def chunks(self, chunks: list[wire.Chunk]) -> None:
        for (session_id, name, message_id), alike in groupby(chunks, _stream_of):
            if session_id == self.session_id:
                self._text(_TEXT_KINDS[name], message_id, map(_text_of, alike))

    def flush(self) -> None:
        if self._chunks:
            text, self._chunks = self._mask("".join(self._chunks)), []
            is_thought = self._chunks_of[0] is ItemKind.THOUGHT
            (self.failures.thought if is_thought else self.failures.message)(text)
            self.meter.responded = True
            self._listener.text(self._chunks_of[0], text, self._chunks_of[1])

    async def noise(self, line: bytes) -> None:
        self._note_noise(line)
        await anyio.lowlevel.checkpoint()

    def _note_noise(self, line: bytes) -> None:
        self._listener.log(line[:2000] + b"\n")
        self._noise_lines += 1
        if self._noise_lines <= _NOISE_LINES_LOGGED:
            text = line[:200].decode(errors="replace")
            # Once there is a session, it may be a piece of a prompt or an answer.
            shown = {"line" if self.session_id is None else "text": text}
            log.warning("agent.noise", run_id=self._spec.run_id, **shown)

    def cancel_turn(self) -> None:
        self.peer.send(method="session/cancel", params={"sessionId": self.session_id})

    def publish_settings(self) -> None:
        """Until the session has the run's settings, its own would overwrite them."""
        if self.configured:
            self._listener.settings(self.settings.current, self.settings.choices)

    def _notification(self, message: wire.Envelope) -> None:
        if message.method == "session/update":
            notification = _decode_update(message.params)
            # An update can arrive in the same read as the reply that names the session.
            is_commands = notification.update.session_update == "available_commands_update"
            if notification.session_id == self.session_id or (is_commands and not self.session_id):
                self._update(notification.update, message)
        elif message.method == "$/cancel_request":
            request_id = msgspec.json.decode(message.params, type=wire.CancelRequest).request_id
            if ask := self._asks.get(request_id):
                ask.withdraw("withdrawn_by_agent")
        elif message.method == self._dialect.retry_notice:
            self.flush()
            self.failures.retrying(wire.retried_error(msgspec.json.decode(message.params)))

    def _update(self, update: wire.Update, message: wire.Envelope) -> None:
        name = update.session_update
        if name == "available_commands_update":
            self._other_update(name, update, message)
        elif self.replaying:
            self.replayed += 1
        elif name in _TEXT_KINDS and (image := wire.block_image(update.content)):
            self.flush()
            self._listener.image(image)
        elif kind := _TEXT_KINDS.get(name):
            self._text(kind, update.message_id, [wire.block_text(update.content)])
            if update.meta and self._dialect.tokens_cover == "chunk":
                self.meter.count(dig(update.meta, "usage"))
                self._listener.usage(self.meter.usage)
        else:
            self.flush()
            self._listener.alive()
            self._other_update(name, update, message)

    def _text(self, kind: ItemKind, message_id: str | None, pieces: Iterable[str]) -> None:
        if self.replaying:
            self.replayed += 1
            return
        if (kind, message_id) != self._chunks_of:
            self.flush()
            self._chunks_of = kind, message_id
        self._chunks += pieces

    def _other_update(self, name: str, update: wire.Update, message: wire.Envelope) -> None:
        def fields(type_: type[T]) -> T:
            return msgspec.convert(msgspec.json.decode(message.params)["update"], type_)

        if name in ("tool_call", "tool_call_update"):
            self.meter.responded = self.meter.called_tools = True
            self.failures.responded()
            self._listener.tool(self._tool_update(update, announced=name == "tool_call"))
        elif name == "usage_update":
            is_mark = self.meter.updated(fields(wire.UsageUpdate))
            self._listener.usage(self.meter.usage)
            if is_mark:
                self._listener.round_mark()
        elif name == "plan":
            entries = fields(wire.TodoList).entries[:MAX_TODOS]
            self._listener.todos(
                [Todo(entry.content[:1000], entry.status[:20]) for entry in entries]
            )
        elif name == "config_option_update":
            self.settings.learn(fields(wire.Offer))
            self.publish_settings()
        elif name == "current_mode_update":
            self.settings.note("mode", fields(wire.Modes).current_mode_id)
            self.publish_settings()
        elif name == "available_commands_update":
            listed = fields(wire.CommandList).available_commands[:MAX_COMMANDS]
            self._listener.commands(list(map(_slash_command, listed)))
        elif name == "session_info_update":
            self.failures.session_info(update.meta)
            if isinstance(update.title, str):
                self._listener.title(update.title)

    def _tool_update(self, call: wire.ToolCall, *, announced: bool = False) -> ToolUpdate:
        update = wire.tool_update(call, announced=announced)
        in_title = self._dialect.command_in_title and update.kind is ToolKind.EXECUTE
        if in_title and update.title and update.input is None:
            update.input = {"command": update.title}
        return update

    async def _request(self, message: wire.Envelope) -> None:
        if message.method == "session/request_permission":
            request = msgspec.json.decode(message.params, type=wire.PermissionRequest)
            self._admit(message, request.session_id)
            call = self._tool_update(request.tool_call)
            ask = await self._listener.permission(call, wire.once_options(request.options))
            render = wire.permission_result
        elif message.method == "elicitation/create":
            question = msgspec.json.decode(message.params, type=Elicitation)
            self._admit(message, question.session_id)
            text = "\n".join(filter(None, (question.message, question.url)))
            ask, render = self._listener.question(text, question.fields()), elicitation_result
        else:
            raise _Refusal(-32601, "Method not found")
        # It was noted in order with the updates. Only the wait for an answer gets its own task.
        self._asks[message.id] = ask
        self._tasks.start_soon(self._answer, message.id, ask, render)

    def _admit(self, message: wire.Envelope, session_id: str | None) -> None:
        if session_id is None or session_id != self.session_id:
            raise _Refusal(-32002, "Unknown session")
        if message.id in self._asks:
            raise _Refusal(-32600, "A request with this id is still open")
        if len(self._asks) >= MAX_OPEN_REQUESTS:
            raise _Refusal(-32603, "Too many open requests")
        self.flush()

    async def _answer(self, request_id: object, ask: Ask, render: Callable[[Answer], Any]) -> None:
        answer = await ask.answer()
        del self._asks[request_id]
        self.peer.send(id=request_id, result=render(answer))

    def _refuse(self, message: wire.Envelope, code: int, text: str) -> None:
        if message.id is not msgspec.UNSET:
            self.peer.send(id=message.id, error={"code": code, "message": text})


def _slash_command(command: wire.Command) -> SlashCommand:
    hint = headline(command.input.hint, 80) if command.input else None
    return SlashCommand(command.name[:100], headline(command.description, 120), hint)
