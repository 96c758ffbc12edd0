"""What an agent said of a tool call, put in one form for the policy and for a person."""

import difflib
import shlex
from typing import Any

import msgspec

from pilotd_protocol import Decider, Diff, Item, Permission, PermissionDetail, ToolKind

PREVIEW_CHARS = 20_000
_DIFFED_LINES = 2000
_PATH_KEYS = ("path", "filePath", "filepath", "file_path", "dir_path", "source", "destination")
_FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path")


def describe(call: Item) -> PermissionDetail:
    named = [*(call.paths or ()), *(diff.path for diff in call.diffs or ())]
    return PermissionDetail(
        tool=call.name or call.text,
        command=command_of(call),
        folder=next(iter(strings_at(call.input, _FOLDER_KEYS)), None),
        paths=list(dict.fromkeys([*named, *strings_at(call.input, _PATH_KEYS)])),
        diffs=call.diffs or [],
        input=call.input,
    )


def command_of(call: Item) -> str | None:
    if call.tool_kind is not ToolKind.EXECUTE or not isinstance(call.input, dict):
        return None
    command = call.input.get("command")
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return shlex.join(command)
    return command if isinstance(command, str) else None


def preview(detail: PermissionDetail, workspace: str) -> str:
    if detail.command is not None:
        elsewhere = detail.folder not in (None, ".", workspace)
        text = f"# in {detail.folder!r}\n{detail.command}" if elsewhere else detail.command
    elif detail.diffs:
        text = "\n".join(map(_unified, detail.diffs))
    elif detail.input:
        text = msgspec.json.format(msgspec.json.encode(detail.input)).decode()
    else:
        text = "\n".join(detail.paths) or detail.address or detail.tool
    if len(text) > PREVIEW_CHARS:
        return f"{text[:PREVIEW_CHARS]}\n[{len(text) - PREVIEW_CHARS} more characters not shown]"
    return text


def why_refused(permission: Permission) -> str:
    if permission.decided_by is Decider.RULE:
        return f"by the rule {permission.rule}"
    return "by a person" if permission.decided_by is Decider.PERSON else "nobody answered"


def strings_at(arguments: Any, keys: tuple[str, ...]) -> list[str]:
    if not isinstance(arguments, dict):
        return []
    return [value for key in keys if isinstance(value := arguments.get(key), str) and value]


def _unified(diff: Diff) -> str:
    old, new = (diff.old_text or "").splitlines(), diff.new_text.splitlines()
    # difflib is quadratic at worst, so it gets only what lies between the common ends.
    start = max(0, _shared_start(old, new) - 3)
    end = max(0, _shared_start(old[start:][::-1], new[start:][::-1]) - 3)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) + len(new) > _DIFFED_LINES:
        lines = [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        changes = list(difflib.unified_diff(old, new, lineterm=""))[3:]
        lines = ["..." if line.startswith("@@") else line for line in changes]
    return "\n".join([f"--- {diff.path}", f"+++ {diff.path}", *lines])


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
