"""What a call would touch: the part of judging that needs the disk. It blocks."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from pathlib import PurePath

from pilotd.hosts import Address
from pilotd.permissions import commands, shell
from pilotd.permissions.inspection import strings_at
from pilotd.permissions.policy import EDITS, READS, Action, Part, ResolvedPaths, Verdict
from pilotd.permissions.reading import operands_if_reading
from pilotd.placement.interface import RunPaths
from pilotd.storable import storable
from pilotd_protocol import GrantSubject, PermissionDetail, ToolKind

_MAX_PATHS = 1000
_MAX_MENTIONS = 4000
_MAX_FOLDERS = 16
_SLIGHT_CHARS = 300
_PATTERN_KEYS = ("pattern", "include", "glob")


def action_of(kind: ToolKind, detail: PermissionDetail, workspace: str, disk: RunPaths) -> Action:
    if detail.command is not None:
        return _command_action(detail, detail.command, workspace, disk)
    named = detail.paths
    if kind is ToolKind.SEARCH:
        patterns = strings_at(detail.input, _PATTERN_KEYS)
        named = [*(named or ["."]), *(p for p in patterns if p.startswith(("/", "~")) or ".." in p)]
    elif kind is ToolKind.THINK:
        named = named or ["."]
    paths = _resolve(disk, named, [workspace]) or None
    subject = None
    if paths:
        relative = sorted({_relative(path, workspace) for path in paths})
        tool = None if kind in (*READS, *EDITS) else detail.tool
        subject = GrantSubject(kind=kind, paths=relative, tool=tool)
    elif kind not in (*READS, *EDITS, ToolKind.EXECUTE) or _is_tool_call(detail):
        subject = GrantSubject(kind=kind, tool=detail.tool)
    return Action(kind, detail.tool, paths, _mentions(disk, named, [workspace]), subject=subject)


def is_slight(detail: PermissionDetail) -> bool:
    """Whether judging it takes less time than crossing to a thread would."""
    texts = [detail.command or "", *detail.paths, *strings_at(detail.input, _PATTERN_KEYS)]
    texts += (f"{diff.old_text}{diff.new_text}" for diff in detail.diffs)
    if sum(map(len, texts)) >= _SLIGHT_CHARS or re.search(r"[*?[]|\bcd\b", texts[0]):
        return False
    # Quotes and backslashes can stand inside a program's name.
    words = re.findall(r"\w+", re.sub(r"['\"\\]", "", texts[0]))
    return sum(word in commands.RUN_WORDS for word in words) <= 1


def connection_to(address: Address, by_default: Verdict | None = None) -> Action:
    subject = GrantSubject(kind=ToolKind.NETWORK, address=str(address))
    return Action(
        ToolKind.NETWORK, "network", None, subject=subject, address=address, by_default=by_default
    )


def _is_tool_call(detail: PermissionDetail) -> bool:
    """Codex gives its MCP calls the kind of a command."""
    return isinstance(detail.input, dict) and {"server", "tool"} <= detail.input.keys()


def _command_action(detail: PermissionDetail, text: str, workspace: str, disk: RunPaths) -> Action:
    line = shell.parse(text)
    start = os.path.join(workspace, disk.expand_user(detail.folder or "."))
    # A `cd` may fail, so a later command may run in any of these.
    folders, parts, words = [start], [], list(line.files)
    for command in line.commands:
        operands = operands_if_reading(command) if line.plain else None
        # Past that many folders, no path is vouched for.
        known = folders if len(folders) <= _MAX_FOLDERS else []
        paths = _resolve(disk, _expand(disk, operands or (), known), known) if known else None
        parts.append(Part(command, operands is not None, paths))
        words += _may_name_files(command) if operands is None else operands
        if known and len(command) == 2 and command[0].text == "cd":
            target = disk.expand_user(command[1].text.replace("\0", ""))
            folders += [os.path.join(folder, target) for folder in folders]
            folders = folders[: _MAX_FOLDERS + 1]
    runs, own = commands.everything_run(line), set(line.commands)
    wrapped = (run for run in runs if run not in own)
    words += (word for run in wrapped for word in _may_name_files(run))
    # A path can follow `--option=`, `-o` or git's `REVISION:`.
    tails = (re.split(r"[=:]|^-\w+(?=[/.~])", word.text, maxsplit=1)[-1] for word in words)
    mentioned = [
        *dict.fromkeys([*detail.paths, *_expand(disk, dict.fromkeys(words), folders), *tails])
    ]
    too_many = len(mentioned) * len(folders) > _MAX_MENTIONS or len(folders) > _MAX_FOLDERS
    in_folders = _resolve(disk, [*detail.paths, *folders], [workspace])
    folder = _relative(PurePath(os.path.normpath(start)), workspace)
    return Action(
        ToolKind.EXECUTE,
        detail.tool,
        in_folders if len(folders) <= _MAX_FOLDERS else None,
        _mentions(disk, mentioned, folders),
        line,
        tuple(parts) if line.plain else (),
        GrantSubject(kind=ToolKind.EXECUTE, command=text, paths=[folder]),
        runs=runs,
        unclear=too_many or not line.understood or not all(_is_path(word) for word in words),
    )


def _may_name_files(command: shell.Command) -> list[shell.Word]:
    return [word for before, word in pairwise(command) if before.text not in ("-m", "--message")]


def _is_path(word: shell.Word) -> bool:
    return word.known or bool(re.fullmatch(r"~(/[\w./-]*)?", word.text))


def _expand(disk: RunPaths, words: Iterable[shell.Word], folders: Sequence[str]) -> list[str]:
    names = []
    for word in words:
        names.append(word.text)
        # Older shells let `.*` match `..`, and a pattern of many levels can take long to try.
        deep = word.text.count("*") > 4
        if word.wildcard and (deep or re.search(r"/\.[^/]*[*?[]", f"/{word.text}")):
            names.append("")
        if word.wildcard and not deep and "\0" not in "".join(folders):
            for folder in folders:
                names += islice(disk.glob(word.text, folder), _MAX_PATHS + 1)
    return names


def _resolve(disk: RunPaths, names: Sequence[str], folders: Sequence[str]) -> ResolvedPaths:
    """Follow links and `..`. If any name cannot be understood, none is vouched for."""
    odd = any(not name or name.startswith("~") or len(name) > 4096 for name in names)
    if odd or len(names) > _MAX_PATHS:
        return None
    try:
        joined = (os.path.join(folder, name) for folder in folders for name in names)
        return tuple(PurePath(disk.resolve(path)) for path in joined)
    except (OSError, ValueError):
        return None


def _mentions(disk: RunPaths, names: Sequence[str], folders: Sequence[str]) -> tuple[PurePath, ...]:
    found: list[PurePath] = []
    for name in list(dict.fromkeys(names))[: _MAX_MENTIONS // len(folders)]:
        if name and "\0" not in name:
            name = disk.expand_user(name)
            found += (PurePath(os.path.normpath(os.path.join(folder, name))) for folder in folders)
            found += _resolve(disk, [name], folders) or ()
    return tuple(found)


def _relative(path: PurePath, workspace: str) -> str:
    """So that a grant made in one copy of a workspace holds in the next."""
    text = str(path.relative_to(workspace) if path.is_relative_to(workspace) else path)
    return storable(text)
