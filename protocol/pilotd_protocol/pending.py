"""What a run or plan needs from a person."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Struct, field

from pilotd_protocol.base import OpenEnum, PageParams, doc, now


class PendingKind(OpenEnum):
    """What answers it: `approval`, `plan.approve`; `failure`, `plan.resolve`; `permission`,
    `permission.decide`; `question`, `run.reply`; `reconnect`, `run.connect`; `auth`,
    `auth.start`. Only `inbox.list` has the others: `changes`, an apply or a discard; `failed`,
    `mark_seen`."""

    APPROVAL = "approval"
    FAILURE = "failure"
    PERMISSION = "permission"
    QUESTION = "question"
    RECONNECT = "reconnect"
    AUTH = "auth"
    CHANGES = "changes"
    FAILED = "failed"


class Choice(Struct, frozen=True):
    """One of several values."""

    id: str
    label: str


class FormField(Struct, kw_only=True, frozen=True):
    """One thing that a question asks for."""

    name: str
    label: str
    description: str | None = None
    type: Annotated[str, doc("`string`, `integer`, `number`, `boolean` or `array` (of options).")]
    required: bool = False
    options: Annotated[list[Choice], doc("If there are any, the value must be their id.")] = []
    minimum: float | None = None
    maximum: float | None = None
    default: Annotated[Any, doc("The value that a form starts with.")] = None


class FileSlot(Struct, kw_only=True, frozen=True):
    """A file that is asked for."""

    name: str
    required: bool = True
    hint: str | None = None
    accept: Annotated[str | None, doc("Suffixes, separated by commas.")] = None


class AuthKind(OpenEnum):
    """How a person signs in: in a browser, by pasting, with a file, or in a terminal."""

    BROWSER = "browser"
    SECRET = "secret"
    FILE = "file"
    TERMINAL = "terminal"


class AuthMethod(Struct, frozen=True):
    """One way to sign in."""

    id: str
    kind: AuthKind
    label: str
    description: str = ""


class Pending(Struct, kw_only=True, frozen=True):
    """One thing that waits for a person."""

    id: Annotated[str, doc("Never reused. It is the `permission_id` or `interaction_id`, if any.")]
    kind: PendingKind
    message: str
    run_id: str | None = None
    plan_id: str | None = None
    step_id: str | None = None
    workspace: Annotated[str | None, doc("The user's folder.")] = None
    permission_id: str | None = None
    interaction_id: str | None = None
    revision: Annotated[int | None, doc("The revision to approve.")] = None
    options: Annotated[list[Choice], doc("Quick replies: pass an id as `option_id`.")] = []
    fields: Annotated[list[FormField], doc("The form of a question asked in mid-turn.")] = []
    files: Annotated[list[FileSlot], doc("The `files` to reply with, in order.")] = []
    methods: Annotated[list[AuthMethod], doc("The ways to sign in.")] = []
    created_at: datetime = field(default_factory=now)
    deadline: Annotated[datetime | None, doc("When the daemon stops waiting.")] = None


class InboxList(PageParams, kw_only=True):
    include: Annotated[
        list[Literal["changes", "failures"]],
        doc("Adds changes that wait to be applied, and failures that this viewer has not seen."),
    ] = []
