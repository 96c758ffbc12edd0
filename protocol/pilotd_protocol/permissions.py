"""Permission requests."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Struct

from pilotd_protocol.base import KeyedParams, OpenEnum, PageParams, Params, Seq, Workspace, doc
from pilotd_protocol.transcript import Diff, ToolKind


class PermissionStatus(OpenEnum):
    """`withdrawn` means that the turn ended before anyone answered."""

    PENDING = "pending"
    ALLOWED = "allowed"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


class Decider(OpenEnum):
    """What settled a request. `daemon` means that its turn, or the daemon, stopped first."""

    RULE = "rule"
    PERSON = "person"
    DEADLINE = "deadline"
    DAEMON = "daemon"


class PermissionOption(Struct, frozen=True):
    """One answer that the agent offers. It holds for this request alone."""

    id: str
    label: str
    decision: Annotated[str, doc("`allow` or `deny`.")]


class PermissionDetail(Struct, kw_only=True):
    """All that the agent said about the call."""

    tool: str
    command: str | None = None
    folder: Annotated[str | None, doc("Where the command runs, if the agent said.")] = None
    paths: list[str] = []
    diffs: list[Diff] = []
    input: Any = None
    address: Annotated[str | None, doc("For the kind `network`: `host:port`.")] = None


class Permission(Struct, kw_only=True):
    """An agent's request to do one thing."""

    id: str
    seq: Seq = 0
    source: Annotated[str, doc("Who asked, in words.")]
    host: Annotated[str | None, doc("The application, if it is one that lent the tool.")] = None
    run_id: str
    plan_id: str | None
    step_id: str | None
    backend: str
    kind: ToolKind
    item_id: Annotated[str | None, doc("The transcript's tool call that it is about.")] = None
    title: str
    preview: Annotated[str, doc("The command, the diff or the arguments. May be shortened.")]
    detail: PermissionDetail
    options: list[PermissionOption]
    status: PermissionStatus = PermissionStatus.PENDING
    deadline: Annotated[datetime, doc("When the answer becomes no.")]
    decided_by: Decider | None = None
    principal: Annotated[str | None, doc("Whose token gave the answer.")] = None
    rule: Annotated[
        str | None, doc("The rule that settled it or sent it to a person, or why it was withdrawn.")
    ] = None
    remember: Annotated[str | None, doc("How long a person's answer holds.")] = None
    matches: Annotated[list[str], doc("The values of `match` that its answer may have.")] = []
    prefix: Annotated[str | None, doc("What `match: prefix` would remember.")] = None
    match: Annotated[str | None, doc("What a person's answer was remembered for.")] = None
    option_id: Annotated[str | None, doc("The option that the agent was given.")] = None
    created_at: datetime
    settled_at: datetime | None = None


class PermissionRef(Params, kw_only=True):
    permission_id: str


class PermissionList(PageParams, kw_only=True):
    run_id: str | None = None
    plan_id: str | None = None
    status: PermissionStatus | None = None


class PermissionDecide(KeyedParams, kw_only=True):
    permission_id: str
    decision: Literal["allow", "deny"]
    option_id: Annotated[str | None, doc("Needed when several options allow.")] = None
    remember: Annotated[
        Literal["once", "run", "plan", "workspace"],
        doc("How long the answer holds, for this profile and whatever `match` says."),
    ] = "once"
    match: Annotated[
        Literal["exact", "prefix", "kind"],
        doc("This very call, commands with the request's `prefix`, or all edits in the workspace."),
    ] = "exact"


class PermissionExplain(Params, kw_only=True):
    workspace: Workspace
    profile: Annotated[str | None, doc("Default: the daemon's default profile.")] = None
    command: Annotated[str | None, doc("Give one of command, read, edit, tool and address.")] = None
    read: Annotated[str | None, doc("A path.")] = None
    edit: Annotated[str | None, doc("A path.")] = None
    tool: Annotated[str | None, doc("A tool's name.")] = None
    address: Annotated[str | None, doc("`host:port`, as contained work would reach it.")] = None


class Explanation(Struct, kw_only=True):
    """What would happen to a request."""

    profile: str
    outcome: Annotated[str, doc("`allow`, `deny` or `ask`.")]
    rule: str


class GrantSubject(Struct, kw_only=True, frozen=True):
    """What a request must be for a grant to match it."""

    kind: ToolKind
    command: str | None = None
    paths: Annotated[
        list[str], doc("The files, or a command's folder. Relative if in the workspace.")
    ] = []
    tool: str | None = None
    address: Annotated[str | None, doc("For the kind `network`: `host:port`.")] = None
    match: Annotated[
        str,
        doc("`exact`; `prefix`, where `command` is the start of one; or `kind`, for all edits."),
    ] = "exact"


class Grant(Struct, kw_only=True):
    """An answer that the daemon remembers."""

    id: str
    seq: Seq = 0
    decision: Annotated[str, doc("`allow` or `deny`.")]
    subject: GrantSubject
    scope: Annotated[str, doc("`run`, `plan` or `workspace`.")]
    profile: str | None
    workspace: Annotated[str, doc("The user's folder, never a plan's copy of it.")]
    run_id: str | None
    plan_id: str | None
    permission_id: Annotated[str, doc("The request that was answered.")]
    principal: str
    created_at: datetime
    ended_at: Annotated[datetime | None, doc("When it was revoked, or its scope ended.")] = None


class GrantRef(Params, kw_only=True):
    grant_id: str


class GrantList(PageParams, kw_only=True):
    workspace: Workspace | None = None
