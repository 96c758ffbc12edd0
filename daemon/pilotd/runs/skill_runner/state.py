"""What is stored of a job, in the same transaction as the changes that it leads to."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from pilotd.backends.jobs import JobOrder, JobQuestion
from pilotd.runs.spec import RunSpec, SkillCall
from pilotd_protocol import AuthMethod


class JobRequest(Struct, kw_only=True):
    """What was asked for."""

    skill: str
    scope: str | None = None
    input: dict[str, Any]
    parameters: dict[str, Any]
    interactive: bool = False
    # The folder whose learned skills count, and the one that relative inputs start from.
    project: str | None
    base: str | None = None


class Answer(Struct):
    """A person's reply, until the server has it. Each file is a slot and a path."""

    number: int
    key: str
    value: Any
    files: list[tuple[str, str]]


class ServerJob(Struct, kw_only=True):
    """One job on the server. A run replaces it with a new one where the server would hang."""

    # `creating` and `uploading` are stored before the request, whose answer may be lost.
    phase: Literal["new", "creating", "uploading", "started"] = "new"
    tag: str = ""
    id: str = ""
    cursor: int = 0
    # The transcript's item for each recent message, and the text of the last.
    messages: dict[str, tuple[str, datetime]] = {}
    last_message: str = ""
    # The last reply as the server will repeat it, and as the person saw it, if it was an option.
    chosen: tuple[str, str] | None = None
    # The id and text of an answer in raw JSON, until the server restates it for people.
    held: tuple[str, str] | None = None
    question: JobQuestion | None = None
    answer: Answer | None = None
    answered: int | None = None
    signing_in: bool = False
    # When a job that is still queued after a sign-in counts as hung.
    resume_by: datetime | None = None


class JobState(Struct, kw_only=True):
    task: JobRequest
    order: JobOrder | None = None
    # These names are stored.
    attempt: ServerJob
    attempts: int = 1
    methods: list[AuthMethod] = []

    @classmethod
    def of(cls, spec: RunSpec) -> "JobState":
        call = spec.work
        assert isinstance(call, SkillCall)
        request = JobRequest(
            skill=call.skill,
            scope=call.scope,
            input=call.input,
            parameters=call.parameters,
            interactive=spec.interactive,
            project=spec.project,
            base=None if spec.standalone else spec.workspace,
        )
        return cls(task=request, attempt=ServerJob())
