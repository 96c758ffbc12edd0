"""Our objects in ACP's shapes, and its prompts in ours. Pure."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from pilotd_client.acp.editor import Json
from pilotd_client.cli.terminal import shown
from pilotd_protocol import Choice, Diff, Item, Permission, Plan, Run, StepStatus

_STATUSES = {"pending", "in_progress", "completed"}
_SWITCH = [Choice("true", "On"), Choice("false", "Off")]
CATEGORIES = {"mode": "mode", "model": "model", "effort": "thought_level"}


def fenced(text: str, *, raw: bool = False) -> str:
    """Editors draw Markdown. In a fence, what a person approves shows exactly as it is."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}\n{text if raw else shown(text)}\n{fence}"


def chunk(kind: str, text: str, message_id: str | None = None) -> Json:
    content = {"type": "text", "text": text}
    named = {"messageId": message_id} if message_id else {}
    return {"sessionUpdate": f"{kind}_chunk", "content": content, **named}


def image_link(path: str, message_id: str) -> Json:
    """The file is on the daemon's machine."""
    content = {"type": "resource_link", "uri": f"file://{quote(path)}", "name": "image"}
    return {"sessionUpdate": "agent_message_chunk", "content": content, "messageId": message_id}


def tool_call(item: Item) -> Json:
    return {
        "toolCallId": item.id,
        "title": item.text or item.name or "tool",
        "kind": item.tool_kind if item.tool_kind and item.tool_kind.known else "other",
        "status": item.status if item.status in _STATUSES else "failed",
        "rawInput": item.input,
        "locations": _locations([*(item.paths or ()), *(diff.path for diff in item.diffs or ())]),
        "content": _content(item.diffs or [], item.result),
    }


def card(name: str, title: str, text: str, kind: str = "other", diffs: Iterable[Diff] = ()) -> Json:
    """A tool call that only carries a question."""
    content = _content(diffs, text)
    return {
        "toolCallId": name,
        "title": title,
        "kind": kind,
        "status": "pending",
        "content": content,
    }


def permission_card(request: Permission, name: str) -> Json:
    detail = request.detail
    title = f"{request.source}: {detail.command or request.title}"
    kind = "fetch" if request.kind == "network" else request.kind if request.kind.known else "other"
    shown_card = card(name, shown(title)[:300], "", kind)
    content = _content(detail.diffs, None if detail.diffs else request.preview)
    return shown_card | {
        "rawInput": detail.input,
        "content": content,
        "locations": _locations(detail.paths),
    }


def plan_entries(plan: Plan) -> Json:
    """ACP knows no failed entry, so the text says it."""
    statuses = {StepStatus.RUNNING: "in_progress", StepStatus.COMPLETED: "completed"}
    plain = (StepStatus.PENDING, *statuses)
    return _entries(
        (
            step.title + ("" if step.status in plain else f" ({step.status})"),
            statuses.get(step.status, ""),
        )
        for step in plan.steps
    )


def todo_entries(run: Run) -> Json:
    return _entries((todo.text, todo.status) for todo in run.todos)


def config_options(run: Run) -> list[Json]:
    """A switch is offered as a list of two, which every editor can show."""
    common = [
        setting(name, getattr(run, name), choices)
        for name in CATEGORIES
        if (choices := getattr(run.choices, f"{name}s")) and getattr(run, name)
    ]
    return common + [
        _select(option.id, option.label, run.options[option.id], option.values or _SWITCH)
        for option in run.choices.options
        if option.id in run.options
    ]


def setting(name: str, value: str, choices: list[Choice]) -> Json:
    return _select(name, name.capitalize(), value, choices) | {"category": CATEGORIES[name]}


def _select(name: str, label: str, value: str | bool, choices: list[Choice]) -> Json:
    return {
        "id": name,
        "name": label,
        "type": "select",
        "currentValue": str(value).lower() if isinstance(value, bool) else value,
        "options": [{"value": choice.id, "name": choice.label} for choice in choices],
    }


def _entries(pairs: Iterable[tuple[str, str]]) -> Json:
    entries = [
        {
            "content": text,
            "priority": "medium",
            "status": status if status in _STATUSES else "pending",
        }
        for text, status in pairs
    ]
    return {"sessionUpdate": "plan", "entries": entries}


def _locations(paths: Iterable[str]) -> list[Json]:
    return [{"path": path} for path in dict.fromkeys(paths) if path.startswith("/")]


def _content(diffs: Iterable[Diff], text: str | None) -> list[Json]:
    parts: list[Json] = [
        {"type": "diff", "path": diff.path, "oldText": diff.old_text, "newText": diff.new_text}
        for diff in diffs
    ]
    printed = {"type": "content", "content": {"type": "text", "text": fenced(text or "")}}
    return [*parts, printed] if text else parts
