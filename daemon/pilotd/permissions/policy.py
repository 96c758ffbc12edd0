"""What settles a request without a person. Pure: paths arrive here resolved."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Literal

from pilotd.config import BUILTIN_TOOLS, OWN_SERVER, Autonomy, ProfileConfig
from pilotd.hosts import Address
from pilotd.permissions import commands, prefixes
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
class Verdict:
    outcome: Literal["allow", "deny", "ask"]
    rule: str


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
    # All that the line might run, wrappers opened.
    runs: Sequence[Command] = ()
    # Whether a word of the line could name a path that is not in `mentions`.
    unclear: bool = False
    lent: Literal["read", "write"] | None = None
    # For a connection: where it leads, and what becomes of it if no rule or grant says otherwise.
    address: Address | None = None
    by_default: Verdict | None = None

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
    # Whether its sandbox hides the home folder, and reaches the network only through the broker.
    contained: bool = False
    # The MCP servers that run outside the sandbox.
    outside_servers: Collection[str] = ()

    def contains(self, paths: ResolvedPaths) -> bool:
        return paths is not None and all(path.is_relative_to(self.workspace) for path in paths)

    def holds(self, paths: ResolvedPaths) -> bool:
        return self.contains(paths) and not self.exposes(paths or ())

    def holds_unprotected(self, paths: ResolvedPaths) -> bool:
        names = (path.relative_to(self.workspace).parts for path in paths or ())
        return self.holds(paths) and all(
            PROTECTED_NAMES.isdisjoint(map(str.lower, n)) for n in names
        )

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


def judge(action: Action, scope: Scope) -> Verdict:
    if action.address is not None:
        return _by_address(action, action.address, scope)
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
    # Such a sandbox is mounted read-only, so no command can do more than read.
    harmless = action.reads_only or (scope.contained and action.line is not None)
    if scope.autonomy == "read_only" and not harmless:
        return Verdict("deny", "read_only")
    if grant := _grant(action, scope, "allow"):
        return Verdict("allow", f"grant: {grant.id}")
    # A doubt about a deny rule outranks all but a person's word on this very request.
    if denial:
        return denial
    if rule := _allow_rule(action, scope):
        return Verdict("allow", rule)
    if grant := _grant_of_edits(action, scope, "allow"):
        return Verdict("allow", f"grant: {grant.id}")
    return _by_autonomy(action, scope)


def wider_subjects(action: Action, scope: Scope) -> dict[str, GrantSubject]:
    """What an answer could be remembered for, beside the very same call. By `match`."""
    if _is_ordinary_edit(action, scope):
        return {"kind": GrantSubject(kind=ToolKind.EDIT, match="kind")}
    found = {prefixes.prefix_of(p.command) for p in action.parts if not _only_reads(p, scope)}
    if len(found) == 1 and (words := found.pop()) and _stays_inside(action, scope):
        return {"prefix": GrantSubject(kind=action.kind, command=" ".join(words), match="prefix")}
    return {}


def by_deny_rules(action: Action, scope: Scope) -> Verdict | None:
    """`ask` if a rule might apply, and that cannot be told."""
    rules, doubt = scope.rules, None
    if grant := _grant(action, scope, "deny") or _grant_of_edits(action, scope, "deny"):
        return Verdict("deny", f"grant: {grant.id}")
    denied = {rule: f"deny_commands: {rule}" for rule in rules.deny_commands}
    denied |= _prefix_grants(scope, "deny")
    for pattern in rules.deny_tools:
        if fnmatchcase(action.tool.lower(), pattern.lower()):
            return Verdict("deny", f"deny_tools: {pattern}")
    for path in action.mentions if rules.deny_paths else ():
        if found := scope.rule_for(path, rules.deny_paths):
            return Verdict("deny", f"deny_paths: {found}")
    if action.line is None:
        unnamed_files = action.paths is None and action.kind in (*READS, *EDITS)
        unnamed_command = action.kind is ToolKind.EXECUTE
        if (unnamed_files and rules.deny_paths) or (unnamed_command and denied):
            return Verdict("ask", "not_understood")
        return None
    if action.unclear and rules.deny_paths:
        doubt = Verdict("ask", "not_understood")
    for command in action.runs if denied else ():
        for rule, name in denied.items():
            match = commands.denies(rule, command)
            if match:
                return Verdict("deny", name)
            if match is None:
                doubt = Verdict("ask", "not_understood")
    return doubt


def _by_address(action: Action, address: Address, scope: Scope) -> Verdict:
    rules, default = scope.rules, action.by_default
    if entry := address.entry_in(rules.deny_hosts):
        return Verdict("deny", f"deny_hosts: {entry}")
    if grant := _grant(action, scope, "deny"):
        return Verdict("deny", f"grant: {grant.id}")
    if default and default.outcome == "allow":
        return default
    if entry := address.entry_in(rules.allow_hosts):
        return Verdict("allow", f"allow_hosts: {entry}")
    if address.is_private:
        return Verdict("deny", "private_address")
    if grant := _grant(action, scope, "allow"):
        return Verdict("allow", f"grant: {grant.id}")
    return default or Verdict("ask", "other_host")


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


def _grant_of_edits(action: Action, scope: Scope, decision: str) -> Grant | None:
    matching = (g for g in scope.grants if (g.decision, g.subject.match) == (decision, "kind"))
    # A denial is broad, and so also covers the edits that an allowance would not.
    broadly = decision == "deny" and action.kind in EDITS
    return next(matching, None) if broadly or _is_ordinary_edit(action, scope) else None


def _prefix_grants(scope: Scope, decision: str) -> dict[str, str]:
    """Each prefix, and the name of its grant as a rule."""
    return {
        grant.subject.command: f"grant: {grant.id}"
        for grant in scope.grants
        if grant.subject.command and (grant.decision, grant.subject.match) == (decision, "prefix")
    }


def _is_ordinary_edit(action: Action, scope: Scope) -> bool:
    return action.kind in EDITS and scope.holds_unprotected(action.paths)


def _only_reads(part: Part, scope: Scope) -> bool:
    return part.reads_only and scope.holds(part.paths)


def _stays_inside(action: Action, scope: Scope) -> bool:
    """Whether a line runs in the workspace, and names no path but ordinary ones there."""
    named = tuple(path for path in action.mentions if path != PurePath("/dev/null"))
    return scope.contains(action.paths) and scope.holds_unprotected(named)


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
    used, grants = [], []
    granted = _prefix_grants(scope, "allow")
    for part in action.parts:
        if rule := next(
            (r for r in rules.allow_commands if commands.allows(r, part.command)), None
        ):
            used.append(rule)
        elif not _only_reads(part, scope):
            prefix = next((p for p in granted if prefixes.is_covered(part.command, p)), None)
            if prefix is None:
                return None
            grants.append(granted[prefix])
    if grants:
        return grants[0] if _stays_inside(action, scope) else None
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
    if scope.autonomy == "edit" and _is_ordinary_edit(action, scope):
        return Verdict("allow", "autonomy_edit")
    if scope.contained and scope.autonomy in ("contained", "read_only"):
        tool = _word_characters(action.tool) if action.line is None else ""
        if action.kind not in (*READS, *EDITS) and any(
            _word_characters(server) in tool for server in scope.outside_servers
        ):
            return Verdict("ask", "outside_server")
        return Verdict("allow", "autonomy_contained")
    return Verdict("allow" if scope.autonomy == "auto" else "ask", f"autonomy_{scope.autonomy}")


def _word_characters(name: str) -> str:
    """Agents replace the other characters of a server's name, each in its own way."""
    return re.sub(r"[\W_]", "", name.lower())


@lru_cache(maxsize=1024)
def _spec(pattern: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines([f"/{pattern[2:]}" if pattern.startswith("./") else pattern])
