"""Permission requests."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Struct

from pilotd_protocol.base import KeyedParams, OpenEnum, PageParams, Params, Seq, doc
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


class Permission(Struct, kw_only=True):
    """An agent's request to do one thing."""

    id: str
    seq: Seq = 0
    run_id: str
    plan_id: str | None
    step_id: str | None
    backend: str
    kind: ToolKind
    title: str
    preview: Annotated[str, doc("The command, the diff or the arguments. May be shortened.")]
    detail: PermissionDetail
    options: list[PermissionOption]
    status: PermissionStatus = PermissionStatus.PENDING
    deadline: Annotated[datetime, doc("When the answer becomes no.")]
    decided_by: Decider | None = None
    principal: Annotated[str | None, doc("Whose token gave the answer.")] = None
    rule: Annotated[str | None, doc("The rule that settled it, or why it was withdrawn.")] = None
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
    remember: Annotated[Literal["once"], doc("How long the answer holds.")] = "once"
