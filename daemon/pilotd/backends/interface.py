"""What a run and a backend know of each other."""

from dataclasses import dataclass
from typing import Any, Protocol

from anyio.abc import TaskStatus
from msgspec import Struct

from pilotd.config import Limits
from pilotd_protocol import Diff, ItemKind, PermissionOption, ToolKind


class ToolUpdate(Struct, kw_only=True):
    """News of one tool call. None means unchanged."""

    id: str
    announced: bool = False
    name: str | None = None
    title: str | None = None
    kind: ToolKind | None = None
    status: str | None = None
    input: Any = None
    paths: list[str] | None = None
    diffs: list[Diff] | None = None
    result: str | None = None


class Question(Protocol):
    """A permission request that the host has taken note of."""

    async def answer(self) -> str | None:
        """The id of the chosen option, or None if the turn is being cancelled."""


class Host(Protocol):
    """The run, as its backend sees it."""

    def text(self, kind: ItemKind, text: str, message_id: str | None) -> None: ...

    def tool(self, update: ToolUpdate) -> None: ...

    def permission(self, call: ToolUpdate, options: list[PermissionOption]) -> Question: ...

    def connected(self, agent: str | None, session_id: str) -> None: ...

    def alive(self) -> None:
        """The agent showed some other sign of work."""

    async def room(self) -> None:
        """Wait until the store can take more."""


@dataclass(frozen=True)
class Job:
    run_id: str
    workspace: str
    limits: Limits


class Session(Protocol):
    """One conversation. Its awaitable methods raise RunFailed."""

    async def begin(self) -> None: ...

    async def prompt(self, text: str) -> bool:
        """Run one turn. Returns False if it was cancelled."""

    def cancel(self) -> None:
        """Ask the turn to stop."""


class Backend(Protocol):
    async def serve(self, job: Job, host: Host, *, task_status: TaskStatus[Session]) -> None:
        """Keep a session until cancelled, then free all that it holds."""
