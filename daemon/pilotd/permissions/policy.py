"""What settles a request without a person. Pure: paths arrive here resolved."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Literal

from pilotd.config import BUILTIN_TOOLS, OWN_SERVER, Autonomy, ProfileConfig
from pilotd.permissions import commands
from pilotd.permissions.shell import Command, Line
from pilotd.tools.tool import ASK_USER_ALIAS
from pilotd_protocol import Grant, GrantSubject, ToolKind

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# An edit here could run code at the next git command, or stop an agent from asking.
PROTECTED_NAMES = frozenset(
    {".git", ".agents", ".claude", ".codex", ".gemini", ".opencode", ".qwen", ".vibe"}
    | {".mcp.json", "opencode.json", "opencode.jsonc"}
)
READS = (ToolKind.READ, ToolKind.SEARCH, ToolKind.THINK)
EDITS = (ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE)
# Each agent joins a server's name and a tool's in its own way.
_OWN_TOOL = re.compile(rf"(?:mcp_+)?{OWN_SERVER}(?:_+|\.|: )(\w+)")

# None if the agent did not say which files it will touch, or one of them cannot be resolved.
ResolvedPaths = tuple[PurePath, ...] | None


@dataclass(frozen=True)
class Part:
    """One command of a plain line."""

    command: Command
    reads_only: bool
    paths: ResolvedPaths


@dataclass(frozen=True)
class Action:
    kind: ToolKind
    tool: str
    # What the tool touches. For a command, the folders that it may run in.
    paths: ResolvedPaths
    # Every path that it names, as written and as resolved.
    mentions: tuple[PurePath, ...] = ()
    line: Line | None = None
    # Empty unless the line is plain.
    parts: tuple[Part, ...] = ()
    subject: GrantSubject | None = None
    # Whether a word of the line could name a path that is not in `mentions`.
    unclear: bool = False
    lent: Literal["read", "write"] | None = None

    @property
    def reads_only(self) -> bool:
        if self.line is None:
            return self.kind in READS
        return bool(self.parts) and all(part.reads_only for part in self.parts)


@dataclass(frozen=True)
class Scope:
    rules: ProfileConfig
    autonomy: Autonomy
    workspace: PurePath
    # The folder that the workspace is a copy of, or the workspace itself.
    origin: PurePath
    # The daemon's own files, which a workspace such as a home folder can contain.
    private: tuple[PurePath, ...] = ()
    grants: Sequence[Grant] = ()
    # The folders of the skills that the run was given.
    skills: Sequence[PurePath] = ()
    brokered_tools: Collection[str] = ()

    def contains(self, paths: ResolvedPaths) -> bool:
        return paths is not None and all(path.is_relative_to(self.workspace) for path in paths)

    def holds(self, paths: ResolvedPaths) -> bool:
        return self.contains(paths) and not self.exposes(paths or ())

    def exposes(self, paths: Iterable[PurePath]) -> bool:
        """A folder above a private one counts, since a search would descend into it."""
        around = [own for own in self.private if self.workspace.parent.is_relative_to(own)]
        return any(
            (path.is_relative_to(own) or own.is_relative_to(path))
            and not (own in around and path.is_relative_to(self.workspace))
            for path in paths
            for own in self.private
        )

    def rule_for(self, path: PurePath, patterns: Iterable[str]) -> str | None:
        """A relative pattern is read as in .gitignore, from the workspace."""
        inside = path.is_relative_to(self.workspace)
        relative = path.relative_to(self.workspace) if inside else None
        for pattern in patterns:
            subject = relative
            if pattern.startswith("/"):
                subject = path if relative is None else self.origin / relative
            name = str(subject).lstrip("/")
            if subject is not None and any(map(_spec(pattern).match_file, (name, f"{name}/"))):
                return pattern
        return None


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["allow", "deny", "ask"]
    rule: str


def judge(action: Action, scope: Scope) -> Verdict:
    denial = by_deny_rules(action, scope)
    if denial and denial.outcome == "deny":
        return denial
    if action.lent is not None:
        return _by_lender(action, scope)
    # These obey the profile's switches themselves, or come before the broker when they are called.
    if (
        action.line is None
        and action.kind not in (*READS, *EDITS)
        and (own := _OWN_TOOL.fullmatch(action.tool))
        and (own[1] in (*BUILTIN_TOOLS, ASK_USER_ALIAS) or own[1] in scope.brokered_tools)
    ):
        return Verdict("allow", "own_tool")
    if scope.autonomy == "read_only" and not action.reads_only:
        return Verdict("deny", "read_only")
    if grant := _grant(action, scope, "allow"):
        return Verdict("allow", f"grant: {grant.id}")
    # A doubt about a deny rule outranks all but a person's word on this very request.
    if denial:
        return denial
    if rule := _allow_rule(action, scope):
        return Verdict("allow", rule)
    return _by_autonomy(action, scope)


def by_deny_rules(action: Action, scope: Scope) -> Verdict | None:
    """`ask` if a rule might apply, and that cannot be told."""
    rules, doubt = scope.rules, None
    if grant := _grant(action, scope, "deny"):
        return Verdict("deny", f"grant: {grant.id}")
    for pattern in rules.deny_tools:
        if fnmatchcase(action.tool.lower(), pattern.lower()):
            return Verdict("deny", f"deny_tools: {pattern}")
    for path in action.mentions:
        if found := scope.rule_for(path, rules.deny_paths):
            return Verdict("deny", f"deny_paths: {found}")
    if action.line is None:
        unnamed_files = action.paths is None and action.kind in (*READS, *EDITS)
        unnamed_command = action.kind is ToolKind.EXECUTE
        if (unnamed_files and rules.deny_paths) or (unnamed_command and rules.deny_commands):
            return Verdict("ask", "not_understood")
        return None
    if action.unclear and rules.deny_paths:
        doubt = Verdict("ask", "not_understood")
    for command in commands.everything_run(action.line) if rules.deny_commands else ():
        for rule in rules.deny_commands:
            match = commands.denies(rule, command)
            if match:
                return Verdict("deny", f"deny_commands: {rule}")
            if match is None:
                doubt = Verdict("ask", "not_understood")
    return doubt


def _by_lender(action: Action, scope: Scope) -> Verdict:
    """Judge a lent tool. One that writes is never allowed by an autonomy or a wildcard."""
    if action.lent == "read":
        return Verdict("allow", "lent_read")
    if scope.autonomy == "read_only":
        return Verdict("deny", "read_only")
    if grant := _grant(action, scope, "allow"):
        return Verdict("allow", f"grant: {grant.id}")
    if action.tool in scope.rules.allow_tools:
        return Verdict("allow", f"allow_tools: {action.tool}")
    return Verdict("ask", "host_write")


def _grant(action: Action, scope: Scope, decision: str) -> Grant | None:
    matching = (g for g in scope.grants if (g.decision, g.subject) == (decision, action.subject))
    return next(matching, None)


def _allow_rule(action: Action, scope: Scope) -> str | None:
    rules = scope.rules
    for pattern in rules.allow_tools:
        # A built-in tool's name can be a title that the model wrote, so no wildcard may match it.
        general = action.line is None and action.kind not in (*READS, *EDITS)
        if action.tool == pattern or (general and fnmatchcase(action.tool, pattern)):
            return f"allow_tools: {pattern}"
    if action.line is None:
        if action.kind not in (*READS, *EDITS) or not action.paths or scope.exposes(action.paths):
            return None
        found = [scope.rule_for(path, rules.allow_paths) for path in action.paths]
        return f"allow_paths: {found[0]}" if all(found) else None
    used = []
    for part in action.parts:
        rule = next((r for r in rules.allow_commands if commands.allows(r, part.command)), None)
        if rule is None and not (part.reads_only and scope.holds(part.paths)):
            return None
        used += [rule] if rule else []
    if used and scope.contains(action.paths):
        return f"allow_commands: {', '.join(dict.fromkeys(used))}"
    return None


def _by_autonomy(action: Action, scope: Scope) -> Verdict:
    inside = scope.holds(action.paths) and all(scope.holds(part.paths) for part in action.parts)
    if action.reads_only and inside:
        return Verdict("allow", "read_in_workspace")
    in_skills = (any(map(path.is_relative_to, scope.skills)) for path in action.paths or ())
    if action.kind in READS and action.paths and all(in_skills):
        return Verdict("allow", "read_in_skill")
    if scope.autonomy == "edit" and action.kind in EDITS and inside:
        relative = (path.relative_to(scope.workspace) for path in action.paths or ())
        if PROTECTED_NAMES.isdisjoint(name.lower() for path in relative for name in path.parts):
            return Verdict("allow", "autonomy_edit")
    return Verdict("allow" if scope.autonomy == "auto" else "ask", f"autonomy_{scope.autonomy}")


@lru_cache(maxsize=1024)
def _spec(pattern: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines([f"/{pattern[2:]}" if pattern.startswith("./") else pattern])
