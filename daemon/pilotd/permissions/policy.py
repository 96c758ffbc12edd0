"""What settles a request without a person. Pure: paths arrive here resolved."""

from dataclasses import dataclass
from pathlib import PurePath

from pilotd.config import Autonomy
from pilotd_protocol import ToolKind

# An edit here could run code at the next git command, or stop an agent from asking.
PROTECTED_NAMES = frozenset(
    {".git", ".agents", ".claude", ".codex", ".gemini", ".opencode", ".qwen", ".vibe"}
    | {".mcp.json", "opencode.json", "opencode.jsonc"}
)
_EDITS = (ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE)


@dataclass(frozen=True)
class Action:
    kind: ToolKind
    reads_only: bool
    # Empty when the agent did not say which files it will touch.
    paths: tuple[PurePath, ...]


@dataclass(frozen=True)
class Scope:
    autonomy: Autonomy
    workspace: PurePath
    # The daemon's own files, which a workspace such as a home folder can contain.
    private: tuple[PurePath, ...] = ()

    def holds(self, paths: tuple[PurePath, ...]) -> bool:
        return bool(paths) and all(
            path.is_relative_to(self.workspace) and not any(map(path.is_relative_to, self.private))
            for path in paths
        )


@dataclass(frozen=True)
class Verdict:
    allowed: bool
    rule: str


def judge(action: Action, scope: Scope) -> Verdict | None:
    """None sends the request to a person."""
    if scope.autonomy == "read_only" and not action.reads_only:
        return Verdict(False, "read_only")
    inside = scope.holds(action.paths)
    if action.reads_only and inside:
        return Verdict(True, "read_in_workspace")
    if scope.autonomy == "edit" and action.kind in _EDITS and inside:
        parts = (part for path in action.paths for part in path.relative_to(scope.workspace).parts)
        if PROTECTED_NAMES.isdisjoint(part.lower() for part in parts):
            return Verdict(True, "autonomy_edit")
    if scope.autonomy == "auto":
        return Verdict(True, "autonomy_auto")
    return None
