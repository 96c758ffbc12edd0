"""Runs: one conversation with one backend."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Struct, field

from pilotd_protocol.backends import Choices
from pilotd_protocol.base import (
    Contained,
    Cursor,
    Files,
    KeyedParams,
    OpenEnum,
    PageParams,
    Params,
    SearchParams,
    Seq,
    WaitParams,
    Workspace,
    doc,
)
from pilotd_protocol.changes import Changes, Copy
from pilotd_protocol.errors import Failure
from pilotd_protocol.pending import Choice, FileSlot, Pending
from pilotd_protocol.skills import Artifact, Source

# The `waiting_for` of a run that has its slot. It soon passes, so clients may leave it out.
AGENT_STARTING = "The agent to start."

Images = Annotated[
    list[str], doc("PNG, JPEG, GIF or WebP files to show the agent, each in base64.", max_length=20)
]
Options = Annotated[dict[str, str | bool], doc("Values for the agent's `choices.options`, by id.")]


class RunKind(OpenEnum):
    """What a run is for."""

    CHAT = "chat"
    SKILL = "skill"
    PLANNER = "planner"
    STEP = "step"
    SETUP = "setup"
    VERIFY = "verify"
    REVIEW = "review"


class RunStatus(OpenEnum):
    """`queued` lasts until the agent has started. `completed`, `failed`, `cancelled` are final."""

    QUEUED = "queued"
    RUNNING = "running"
    WAITING_USER = "waiting_user"
    WAITING_PERMISSION = "waiting_permission"
    WAITING_AUTH = "waiting_auth"
    DISCONNECTED = "disconnected"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Usage(Struct, kw_only=True, frozen=True):
    """What the agent has reported. Null means unknown, not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    lower_bound: Annotated[bool, doc("The agent left some tokens out of its reports.")] = False
    context_used: Annotated[int | None, doc("Tokens in the model's context now.")] = None
    context_limit: int | None = None
    cost: float | None = None
    currency: str | None = None


class Todo(Struct, frozen=True):
    """An entry of the agent's own to-do list, which is not a pilotd plan."""

    text: str
    status: Annotated[str, doc("`pending`, `in_progress` or `completed`.")]


class Reply(Struct, frozen=True):
    """A message that has not been sent to the agent yet."""

    text: str
    files: list[str] = []
    label: Annotated[str | None, doc("What to show for it, if an option was chosen.")] = None
    from_daemon: bool = False
    in_transcript: Annotated[bool, doc("It was sent before, and refused for a sign-in.")] = False


class SlashCommand(Struct, frozen=True):
    """A command of the agent's own. To use it, reply with `/name` and any arguments."""

    name: str
    description: str
    hint: Annotated[str | None, doc("What its arguments are, if it takes any.")] = None


class TurnSummary(Struct, frozen=True):
    """The start of a prompt and of its answer."""

    prompt: str
    answer: str


class Validation(Struct, frozen=True):
    """How the latest structured answer fared."""

    status: Annotated[str, doc("`valid`, `invalid`, or `pending` for a question.")]
    repairs: Annotated[int, doc("Repairs asked for in this run.")]
    errors: list[str]


class Question(Struct, kw_only=True, frozen=True):
    """What a skill asked at the end of its turn."""

    message: str
    kind: Annotated[str, doc("`open_text`, `choose_one`, `confirm` or `upload_files`.")]
    options: list[Choice]
    files: list[FileSlot] = []


class RunPlacement(Struct, kw_only=True, frozen=True):
    """Where a run works, if not on the daemon's machine."""

    pool: str
    node: Annotated[str | None, doc("Null until it has a worker.")] = None


class Run(Struct, kw_only=True):
    """One conversation with one backend."""

    id: str
    seq: Seq = 0
    kind: RunKind
    title: str
    agent_title: Annotated[
        str | None, doc("The agent's title for it. A chat that was given no title takes this one.")
    ] = None
    summary: Annotated[str, doc("One line: the latest answer, or the error.")] = ""
    status: RunStatus = RunStatus.QUEUED
    status_seq: Annotated[int, doc("The `seq` at which the status last changed.")] = 0
    waiting_for: Annotated[str | None, doc("Why it is still `queued`.")] = None
    final: bool = False
    pending: Annotated[list[Pending], doc("What the run needs from a person now.")] = []
    actions: Annotated[list[str], doc("The `run.*` methods that can change it now.")] = []
    interactive: Annotated[bool, doc("Whether it waits for a reply after each turn.")] = False
    profile: Annotated[str | None, doc("Null for a command that runs without one.")]
    backend: str
    workspace: Annotated[str, doc("Where it works: the user's folder, or a plan's copy of it.")]
    origin: Annotated[str, doc("The user's folder.")]
    plan_id: str | None = None
    step_id: str | None = None
    schedule_id: Annotated[str | None, doc("The schedule that started it.")] = None
    wait_limit: Annotated[float | None, doc("The longest that it waits for a person.")] = None
    agent: Annotated[str | None, doc("The name and version that the agent gave.")] = None
    session_id: Annotated[str | None, doc("The agent's own id for the conversation.")] = None
    engine: Annotated[str | None, doc("The engine that a Skill-Runner uses.")] = None
    request_id: Annotated[str | None, doc("A Skill-Runner's id for the job.")] = None
    connected: Annotated[bool, doc("Whether it has a process, or a server that answers.")] = False
    resumable: Annotated[bool, doc("Whether a new process can continue the conversation.")] = False
    seen_at: Annotated[
        str | None, doc("The path at which the run itself sees `workspace`, if that is another.")
    ] = None
    placement: Annotated[RunPlacement | None, doc("Null on the daemon's machine.")] = None
    sandboxed: bool = False
    sandbox_reason: Annotated[str | None, doc("Why it is not sandboxed.")] = None
    contained: Annotated[
        bool, doc("Its sandbox hides the home folder, and the broker settles its connections.")
    ] = False
    continues: Annotated[str | None, doc("The run whose conversation it goes on with.")] = None
    isolation: Annotated[str, doc("`copy` if it has a copy of its own, as only a chat can.")] = (
        "none"
    )
    autonomy: Annotated[str | None, doc("A chat's own, which goes over its profile's.")] = None
    copy: Copy | None = None
    changes: Changes = Changes.NONE
    warnings: Annotated[list[str], doc("What to know about its copy.")] = []
    handover: Annotated[str | None, doc("What the agent said last, if it met its cap.")] = None
    mode: str | None = None
    model: str | None = None
    effort: str | None = None
    options: Options = {}
    choices: Choices = field(default_factory=Choices)
    commands: Annotated[list[SlashCommand], doc("Listed only for an interactive chat.")] = []
    usage: Usage = field(default_factory=Usage)
    seconds: Annotated[float | None, doc("Time at work, up to its last change of status.")] = None
    todos: list[Todo] = []
    queued_replies: list[Reply] = []
    turns: Annotated[int, doc("Prompts sent.")] = 0
    turn_unfinished: Annotated[bool, doc("The last turn is under way, or was cut off.")] = False
    interrupted: Annotated[bool, doc("A person stopped the last turn, so it awaits a reply.")] = (
        False
    )
    recent_turns: list[TurnSummary] = []
    iterations: int = 0
    max_iterations: Annotated[int | None, doc("Null if the run has no cap.")] = None
    output_text: Annotated[str, doc("The last answer, or what a command printed.")] = ""
    output_truncated: Annotated[
        bool, doc("Whether `output_text` is only the end. The transcript has all of it.")
    ] = False
    result: Annotated[
        Any, doc("The structured answer. A skill's over 256 KiB is only in its file.")
    ] = None
    result_path: Annotated[str | None, doc("A skill's result, for `run.read_file`.")] = None
    artifacts: list[Artifact] = []
    skill: str | None = None
    dependencies: Annotated[list[str], doc("The Python packages that the skill declares.")] = []
    question: Question | None = None
    skills_offered: Annotated[list[str], doc("The skills that its first prompt listed.")] = []
    skills_saved: list[str] = []
    validation: Validation | None = None
    error: Annotated[Failure | None, doc("Why it, its last turn or a reconnect failed.")] = None
    created_at: datetime
    updated_at: datetime
    finished_at: datetime | None = None
    archived: Annotated[bool | None, doc("For this viewer. Null in events.")] = None
    attention: Annotated[
        bool | None, doc("The status changed since this viewer marked it seen. Null in events.")
    ] = None
    seen_seq: Annotated[
        int | None, doc("This viewer's mark: a `status_seq` above it is news. Null in events.")
    ] = None
    draft: Annotated[str | None, doc("This viewer's unsent text. Null in events.")] = None


class RunStart(KeyedParams, kw_only=True, omit_defaults=True):
    """The parameters of `run.start`."""

    prompt: Annotated[str | None, doc("What to ask the agent. Give this or `skill`.")] = None
    skill: Annotated[str | None, doc("The name of a skill to run.")] = None
    scope: Source = None
    input: Annotated[dict[str, Any], doc("The skill's inputs. A file is an absolute path.")] = {}
    parameters: dict[str, Any] = {}
    workspace: Annotated[
        Workspace | None, doc("The folder to work in. A skill without one gets its own.")
    ] = None
    profile: Annotated[str | None, doc("Default: the daemon's default profile.")] = None
    title: Annotated[str | None, doc("Default: the start of the prompt.")] = None
    interactive: Annotated[
        bool, doc("A chat waits for replies until `run.finish`. A skill may ask.")
    ] = False
    files: Files = []
    images: Images = []
    mode: Annotated[str | None, doc("Default: the profile's, as for model and effort.")] = None
    model: str | None = None
    effort: str | None = None
    options: Options = {}
    isolation: Annotated[
        Literal["none", "copy"] | None,
        doc(
            "Whether a chat works in a private copy. Default: no, unless it continues one that did."
        ),
    ] = None
    autonomy: Contained = None
    continues: Annotated[
        str | None, doc("A chat that has ended. This one gets its history, folder and changes.")
    ] = None


class RunReply(KeyedParams, kw_only=True):
    run_id: str
    text: str | None = None
    option_id: Annotated[str | None, doc("One of the pending question's `options`.")] = None
    fields: Annotated[dict[str, Any] | None, doc("Values for the question's `fields`.")] = None
    decline: Annotated[bool, doc("Refuse to answer a question asked in mid-turn.")] = False
    files: Files = []
    images: Images = []
    interaction_id: Annotated[
        str | None, doc("The question that this answers. If it is settled, the reply is refused.")
    ] = None


class RunConfigure(Params, kw_only=True):
    run_id: str
    mode: str | None = None
    model: str | None = None
    effort: str | None = None
    options: Options = {}


class RunDisconnect(Params, kw_only=True):
    run_id: str
    withdraw: Annotated[bool, doc("Take back the replies that have not been sent.")] = False


class RunWithdraw(Params, kw_only=True):
    run_id: str
    text: Annotated[str | None, doc("That of one of `queued_replies`. Default: all.")] = None


class RunConnect(KeyedParams, kw_only=True):
    run_id: str


class RunArchive(Params, kw_only=True):
    run_id: str
    archived: bool = True


class RunMarkSeen(Params, kw_only=True):
    run_id: str
    seq: Annotated[Cursor | None, doc("The `seq` of the run that was shown. Default: now.")] = None


class RunSaveDraft(Params, kw_only=True):
    run_id: str
    text: Annotated[str, doc("Empty text clears the draft.", max_length=100_000)]


class RunRef(Params, kw_only=True):
    run_id: str


class RunList(SearchParams, kw_only=True):
    status: RunStatus | None = None
    plan_id: str | None = None
    backend: str | None = None
    final: Annotated[bool | None, doc("Only finished runs, or only unfinished ones.")] = None
    archived: Annotated[bool, doc("This viewer's archived runs, in place of the others.")] = False
    standalone: Annotated[bool, doc("Only runs that belong to no plan.")] = False


class RunTranscript(PageParams, kw_only=True):
    run_id: str


class RunWait(WaitParams, kw_only=True):
    run_id: str
