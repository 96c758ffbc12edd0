"""The parts of ACP that we read. Unknown fields and kinds are ignored."""

from typing import Any

import msgspec
from msgspec import Struct

from pilotd.backends.interface import ToolUpdate
from pilotd_protocol import Diff, PermissionOption, ToolKind

PROTOCOL_VERSION = 1
AUTH_REQUIRED = -32000
# Deeper arguments could be stored, yet fail to decode inside a page or in a client.
MAX_INPUT_DEPTH = 32


class Wire(Struct, rename="camel", kw_only=True):
    pass


class Envelope(Struct):
    id: int | str | msgspec.UnsetType | None = msgspec.UNSET
    method: str | None = None
    params: msgspec.Raw = msgspec.Raw(b"null")
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: Any = None


class Location(Wire):
    path: str


class ToolCall(Wire):
    tool_call_id: str = ""
    name: str | None = None
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    content: Any = None
    locations: list[Location] | None = None
    raw_input: Any = None
    raw_output: Any = None


class Update(ToolCall, kw_only=True):
    session_update: str
    message_id: str | None = None


class SessionUpdate(Wire):
    session_id: str
    update: Update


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


class Initialized(Wire):
    protocol_version: int
    agent_info: AgentInfo | None = None


class NewSession(Wire):
    session_id: str


class PromptResult(Wire):
    stop_reason: str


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


def tool_update(call: ToolCall, *, announced: bool = False) -> ToolUpdate:
    parts = call.content if isinstance(call.content, list) else []
    parts = [part for part in parts if isinstance(part, dict)]
    texts = [block_text(part.get("content")) for part in parts if part.get("type") == "content"]
    if not texts and call.raw_output is not None:
        raw = _shallow(call.raw_output)
        texts = [raw if isinstance(raw, str) else msgspec.json.encode(raw).decode()]
    kind = None if call.kind is None else ToolKind(call.kind)
    return ToolUpdate(
        id=call.tool_call_id,
        announced=announced,
        name=call.name,
        title=call.title,
        kind=kind if kind is None or kind.known else ToolKind.OTHER,
        status=call.status,
        input=_shallow(call.raw_input),
        paths=[location.path for location in call.locations or ()] or None,
        diffs=[_diff(part) for part in parts if part.get("type") == "diff"] or None,
        result="\n".join(texts) if texts else None,
    )


def once_options(options: list[Option]) -> list[PermissionOption]:
    """An "always" answer would take later decisions away from the broker, so none is offered."""
    decisions = {"allow_once": "allow", "reject_once": "deny"}
    return [
        PermissionOption(option.option_id, option.name, decisions[option.kind])
        for option in options
        if option.kind in decisions
    ]


def _diff(part: dict[str, Any]) -> Diff:
    path, old, new = (
        value if isinstance(value := part.get(key), str) else None
        for key in ("path", "oldText", "newText")
    )
    return Diff(path or "", old, new or "")


def _shallow(value: Any, depth: int = MAX_INPUT_DEPTH) -> Any:
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return "[nested too deeply]"
    if isinstance(value, list):
        return [_shallow(inner, depth - 1) for inner in value]
    return {key: _shallow(inner, depth - 1) for key, inner in value.items()}
