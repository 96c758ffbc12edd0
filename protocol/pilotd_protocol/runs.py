"""Runs: one conversation with one backend."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Struct

from pilotd_protocol.base import (
    KeyedParams,
    OpenEnum,
    PageParams,
    Params,
    Seq,
    WaitParams,
    Workspace,
    doc,
)
from pilotd_protocol.errors import Failure
from pilotd_protocol.pending import Pending


class RunKind(OpenEnum):
    """What a run is for."""

    CHAT = "chat"
    PLANNER = "planner"
    STEP = "step"


class RunStatus(OpenEnum):
    """`completed`, `failed` and `cancelled` are final."""

    QUEUED = "queued"
    RUNNING = "running"
    WAITING_PERMISSION = "waiting_permission"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Run(Struct, kw_only=True):
    """One conversation with one backend."""

    id: str
    seq: Seq = 0
    kind: RunKind
    title: str
    status: RunStatus = RunStatus.QUEUED
    final: bool = False
    pending: Annotated[list[Pending], doc("What the run needs from a person now.")] = []
    profile: Annotated[str | None, doc("Null for a command that runs without one.")]
    backend: str
    workspace: str
    plan_id: str | None = None
    step_id: str | None = None
    agent: Annotated[str | None, doc("The name and version that the agent gave.")] = None
    session_id: Annotated[str | None, doc("The agent's own id for the conversation.")] = None
    sandboxed: bool = False
    iterations: int = 0
    max_iterations: Annotated[int | None, doc("Null if the run has no cap.")] = None
    output_text: Annotated[str, doc("The last answer, or what a command printed.")] = ""
    output_truncated: Annotated[
        bool, doc("Whether `output_text` is only the end. The transcript has all of it.")
    ] = False
    result: Annotated[Any, doc("The structured answer of a planner or a step.")] = None
    error: Failure | None = None
    created_at: datetime
    updated_at: datetime
    finished_at: datetime | None = None


class RunStart(KeyedParams, kw_only=True):
    prompt: Annotated[str, doc("What to ask the agent.", min_length=1)]
    workspace: Workspace
    profile: Annotated[str | None, doc("Default: the daemon's default profile.")] = None
    title: Annotated[str | None, doc("Default: the start of the prompt.")] = None


class RunRef(Params, kw_only=True):
    run_id: str


class RunList(PageParams, kw_only=True):
    status: RunStatus | None = None
    plan_id: str | None = None


class RunTranscript(PageParams, kw_only=True):
    run_id: str


class RunWait(WaitParams, kw_only=True):
    run_id: str
