"""What a run and a server of jobs know of each other."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol

from msgspec import Struct

from pilotd.backends.dialog import Submission, Takes
from pilotd.backends.interface import ToolUpdate
from pilotd.config import ServerConfig
from pilotd.errors import RunFailed
from pilotd_protocol import (
    AuthKind,
    AuthMethod,
    Engine,
    Failure,
    FailureKind,
    FileSlot,
    Question,
    Skill,
    Todo,
)

MAX_REPLY_FILES = 8
ADMIN_TERMINAL = AuthMethod(
    "terminal", AuthKind.TERMINAL, "The server's terminal", "It is on the server's admin page."
)


class NoAnswer(RunFailed):
    """A request that may succeed later. If it was `sent`, it may also have been carried out."""

    def __init__(
        self, message: str, hint: str, *, sent: bool, forbidden: bool = False, slow: bool = False
    ) -> None:
        super().__init__(FailureKind.UNREACHABLE, message, hint)
        self.sent = sent
        self.forbidden = forbidden
        # It came only after a timeout.
        self.slow = slow


class Refused(Exception):
    """The server's answer, which repeating the request will not change, unless it is `busy`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.unknown = status in (404, 410)
        self.stale = status == 409
        self.busy = status == 429


class JobOrder(Struct, kw_only=True):
    """A file input's value is its path in the archive of inputs."""

    # None if the skill is uploaded with the job.
    installed: str | None
    input: dict[str, Any]
    parameters: dict[str, Any]
    interactive: bool
    model: str | None
    effort: str | None
    seconds: float


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    state: Literal["queued", "running", "waiting_user", "waiting_auth", "ended"]
    # False while an upload is owed, and for a job that a full queue refused.
    admitted: bool
    # Changes whenever there may be more to read.
    mark: object
    # Whether a restart of the server ended it before it did anything that a new job would repeat.
    dropped: bool


@dataclass(frozen=True, kw_only=True)
class JobRecord:
    """One entry of a job's transcript. `shown` restates a message, and `rejected` voids one."""

    seq: int
    kind: Literal["thought", "tool", "message", "shown", "rejected", "reply", "notice", "other"]
    text: str = ""
    message_id: str = ""
    tool: ToolUpdate | None = None
    todos: list[Todo] | None = None


class JobQuestion(Struct, frozen=True):
    number: int
    question: Question
    # What each option's id stands for.
    values: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Challenge:
    """A sign-in that the server has begun."""

    id: str
    method: AuthMethod
    message: str
    takes: Takes | None
    url: str | None
    user_code: str | None
    files: list[FileSlot]
    error: str | None
    expires_at: datetime | None
    input_kind: str | None
    provider: str | None


@dataclass(frozen=True, kw_only=True)
class JobPrompt:
    """What a job waits for."""

    question: JobQuestion | None = None
    methods: list[AuthMethod] = field(default_factory=list)
    challenge: Challenge | None = None


@dataclass(frozen=True, kw_only=True)
class JobOutcome:
    failure: Failure | None
    result: Any
    artifacts: list[str]
    details: str


Take = Callable[[JobRecord], Awaitable[None]]


class JobServer(Protocol):
    """Its awaitable methods raise NoAnswer and Refused."""

    config: ServerConfig

    @property
    def admin_page(self) -> str: ...

    @property
    def engine_setting(self) -> str:
        """A sentence for any message about the engine, which the user may never have chosen."""

    async def greet(self) -> tuple[str, str | None]:
        """Its name and version."""

    async def engines(self) -> list[Engine]: ...

    async def skills(self) -> list[Skill]: ...

    async def skill(self, name: str) -> Skill: ...

    async def create(self, order: JobOrder, tag: str) -> tuple[str, bool]:
        """The job's id, and whether it waits for an upload."""

    async def find(self, skill: str, tag: str) -> str | None:
        """The job that was created with a tag."""

    async def upload(self, job: str, inputs: Path | None, package: Path | None) -> None: ...

    async def status(self, job: str) -> JobStatus: ...

    async def stream(
        self, job: str, after: int, take: Take, idle: Callable[[], Awaitable[bool]]
    ) -> None:
        """Return when the server hangs up, or when `idle` says to at a heartbeat."""

    async def history(self, job: str, after: int, take: Take) -> None: ...

    async def prompt(self, job: str) -> JobPrompt: ...

    async def reply(
        self, job: str, number: int, key: str, answer: Any, files: Sequence[tuple[str, Path]]
    ) -> None:
        """`files` pairs each file with its slot."""

    async def choose(self, job: str, method_id: str) -> None: ...

    async def submit(self, job: str, challenge: Challenge, submission: Submission) -> bool:
        """Whether that completed the sign-in."""

    async def outcome(self, job: str) -> JobOutcome:
        """That of a failed job has the engine's own words, if the server gives them."""

    async def download(self, job: str, file: BinaryIO, limit: int) -> None:
        """A zip that holds the artifacts."""

    async def cancel(self, job: str) -> None: ...
