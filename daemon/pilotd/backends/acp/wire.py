"""The parts of ACP that we read. Unknown fields and kinds are ignored."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from pilotd.backends.acp.failures import AgentError
from pilotd.backends.interface import Answer, ToolUpdate, shallow
from pilotd.backends.json_paths import dig
from pilotd_protocol import Diff, PermissionOption, ToolKind

PROTOCOL_VERSION = 1
Count = Annotated[int, Meta(ge=0, le=2**48)]


class Wire(Struct, rename="camel", kw_only=True):
    pass


class Envelope(Struct):
    id: int | str | msgspec.UnsetType | None = msgspec.UNSET
    method: str | None = None
    params: msgspec.Raw = msgspec.Raw(b"null")
    # Empty if it is missing.
    result: msgspec.Raw = msgspec.Raw(b"")
    error: Any = None


class ToolCall(Wire):
    """Loosely typed, so that one odd field does not lose the news that a call has ended."""

    tool_call_id: str = ""
    name: Any = None
    title: Any = None
    kind: Any = None
    status: Any = None
    content: Any = None
    locations: Any = None
    raw_input: Any = None
    raw_output: Any = None
    meta: Any = field(default=None, name="_meta")


class Update(ToolCall, kw_only=True):
    session_update: str
    message_id: str | None = None


class SessionUpdate(Wire):
    session_id: str
    update: Update


class _Text(Wire, gc=False):
    text: str


class _TextUpdate(Wire, gc=False):
    session_update: Literal["agent_message_chunk", "agent_thought_chunk"]
    content: _Text
    message_id: str | None = None
    meta: None = field(default=None, name="_meta")


class _TextParams(Wire, gc=False):
    session_id: str
    update: _TextUpdate


class Chunk(Wire, gc=False, forbid_unknown_fields=True):
    """A whole message that brings nothing but text."""

    jsonrpc: str
    method: Literal["session/update"]
    params: _TextParams


class Option(Wire):
    option_id: str
    kind: str
    name: str = ""


class PermissionRequest(Wire):
    session_id: str
    tool_call: ToolCall
    options: list[Option]


class AgentInfo(Wire):
    name: str = ""
    version: str = ""


class AuthMethod(Wire):
    id: Annotated[str, Meta(max_length=200)]
    name: str = ""
    description: str | None = None
    type: str = "agent"
    args: list[str] = []
    env: dict[str, str] = {}


class Initialized(Wire):
    protocol_version: int
    agent_info: AgentInfo | None = None
    agent_capabilities: Any = None
    auth_methods: Any = None

    def ways_to_sign_in(self) -> list[AuthMethod]:
        """The agent's sign-in methods. A malformed entry is skipped."""
        found = []
        for method in _objects(self.auth_methods)[:20]:
            with suppress(msgspec.ValidationError):
                found.append(msgspec.convert(method, AuthMethod))
        return [method for method in found if method.type in ("agent", "terminal")]


class Mode(Wire):
    id: str
    name: str = ""


class Modes(Wire):
    current_mode_id: str
    available_modes: list[Mode] = []


class Model(Wire):
    model_id: str
    name: str = ""


class Models(Wire):
    current_model_id: str
    available_models: list[Model] = []


class ConfigValue(Wire):
    """A value, or a group of them."""

    value: str = ""
    name: str = ""
    options: "list[ConfigValue] | None" = None


class ConfigOption(Wire):
    id: str
    name: str = ""
    description: str | None = None
    category: str | None = None
    current_value: Any = None
    options: list[ConfigValue] = []


class Offer(Wire):
    config_options: list[ConfigOption] | None = None
    modes: Modes | None = None
    models: Models | None = None


class NewSession(Offer, kw_only=True):
    session_id: Annotated[str, Meta(max_length=1000)]


class Cost(Wire):
    amount: Annotated[float, Meta(ge=0, le=1e15)]
    currency: str = ""


class UsageUpdate(Wire):
    used: Count | None = None
    size: Count | None = None
    cost: Cost | None = None
    meta: Any = field(default=None, name="_meta")


class Tokens(Wire):
    input_tokens: Count
    output_tokens: Count
    total_tokens: Count | None = None


class TodoEntry(Wire):
    content: str
    status: str = "pending"


class TodoList(Wire):
    entries: list[TodoEntry]


class CommandInput(Wire):
    hint: str = ""


class Command(Wire):
    name: str
    description: str = ""
    input: CommandInput | None = None


class CommandList(Wire):
    available_commands: list[Command]


class CancelRequest(Wire):
    request_id: int | str | None


class PromptResult(Wire):
    stop_reason: str
    usage: Any = None


def retried_error(notice: Any) -> AgentError:
    """The provider's error in an agent's notice of a retry."""
    # Mistral Vibe has a field of its own for the status, and writes it as text.
    status = re.fullmatch(r"HTTP (\d{3})", str(dig(notice, "detail")))
    return AgentError(code=int(status[1]) if status else None, data=notice)


def permission_result(answer: Answer) -> dict[str, Any]:
    if answer.outcome == "answered":
        return {"outcome": {"outcome": "selected", "optionId": answer.value}}
    return {"outcome": {"outcome": "cancelled"}}


def block_text(block: Any) -> str:
    """A content block as text. Media is named, not carried."""
    if not isinstance(block, dict):
        return ""
    if isinstance(text := block.get("text"), str):
        return text
    resource = block.get("resource")
    if isinstance(resource, dict) and isinstance(text := resource.get("text"), str):
        return text
    words = (block.get(key) for key in ("type", "uri", "mimeType"))
    return f"[{' '.join(word for word in words if isinstance(word, str))}]"


def block_image(block: Any) -> str | None:
    """The data of a content block that is an image."""
    return _text(dig(block, "data")) if dig(block, "type") == "image" else None


def tool_update(call: ToolCall, *, announced: bool = False) -> ToolUpdate:
    parts = _objects(call.content)
    texts = [block_text(part.get("content")) for part in parts if part.get("type") == "content"]
    printed = dig(call.meta, "terminal_output_delta", "data")
    in_terminal = printed or dig(call.meta, "terminal_exit")
    if not texts and not in_terminal and call.raw_output is not None:
        raw = shallow(call.raw_output)
        texts = [raw if isinstance(raw, str) else msgspec.json.encode(raw).decode()]
    kind = None if call.kind is None else ToolKind(str(call.kind))
    return ToolUpdate(
        id=call.tool_call_id,
        announced=announced,
        name=_tool_name(call),
        title=_text(call.title),
        kind=kind
        if kind is None or (kind.known and kind is not ToolKind.NETWORK)
        else ToolKind.OTHER,
        status=_text(call.status),
        input=shallow(call.raw_input),
        paths=[_text(place.get("path")) or "" for place in _objects(call.locations)] or None,
        diffs=[_diff(part) for part in parts if part.get("type") == "diff"] or None,
        result="\n".join(texts) if texts else None,
        more_result=_text(printed),
        images=[image for part in parts if (image := block_image(part.get("content")))],
    )


def once_options(options: list[Option]) -> list[PermissionOption]:
    """An "always" answer would take later decisions away from the broker, so none is offered."""
    decisions = {"allow_once": "allow", "reject_once": "deny"}
    return [
        PermissionOption(option.option_id, option.name, decisions[option.kind])
        for option in options
        if option.kind in decisions
    ]


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _tool_name(call: ToolCall) -> str | None:
    """Few agents use the standard field."""
    if mcp := dig(call.meta, "gemini-cli", "mcp"):
        return f"{dig(mcp, 'server_name')}_{dig(mcp, 'tool_name')}"
    return _text(call.name or dig(call.meta, "toolName") or dig(call.meta, "tool_name"))


def _objects(value: Any) -> list[dict[str, Any]]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def _diff(part: dict[str, Any]) -> Diff:
    path, old, new = (_text(part.get(key)) for key in ("path", "oldText", "newText"))
    return Diff(path or "", old, new or "")
