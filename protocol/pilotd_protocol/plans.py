"""Plans: steps that run in dependency order once a person approves them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from pilotd_protocol.base import (
    Contained,
    Cursor,
    Files,
    IdempotencyKey,
    KeyedParams,
    OpenEnum,
    Params,
    SearchParams,
    Seq,
    WaitParams,
    Workspace,
    doc,
)
from pilotd_protocol.changes import Changes, Checkpoint, Copy
from pilotd_protocol.deliveries import Deliver, Delivery, DeliveryState
from pilotd_protocol.errors import Failure
from pilotd_protocol.pending import Pending

Notes = Annotated[str, Meta(max_length=20_000)]
SeenRevision = Annotated[int, doc("The revision that the person saw.")]
_Verify = Annotated[str | None, doc("A shell command that must exit 0 after the last step.")]
_Reviewer = Annotated[
    str | None, doc("The profile that reviews each agent's step that names none.")
]
_MaxParallel = Annotated[int, doc("Steps that may run at once.", ge=1, le=256)]


class PlanStatus(OpenEnum):
    """`completed`, `failed`, `rejected` and `cancelled` are final."""

    DRAFTING = "drafting"
    PROPOSED = "proposed"
    RUNNING = "running"
    WAITING_USER = "waiting_user"
    COMPLETED = "completed"
    FAILED = "failed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


class StepStatus(OpenEnum):
    """`blocked` means that a dependency failed or was cancelled."""

    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"


class StepSpec(Struct, kw_only=True):
    """What a step is to do: the part that a person approves."""

    id: str
    title: str
    instruction: Annotated[str | None, doc("What the agent is told. Default: the title.")] = None
    tool_hint: Annotated[str | None, doc("The tools likely needed. It grants nothing.")] = None
    depends_on: Annotated[list[str], doc("Steps that must complete first.")] = []
    command: Annotated[str | None, doc("A shell command to run in place of an agent.")] = None
    skill: Annotated[str | None, doc("A skill for the agent to run.")] = None
    input: Annotated[
        dict[str, Any], doc("The skill's. A file may be relative to the workspace.")
    ] = {}
    parameters: dict[str, Any] = {}
    check: Annotated[str | None, doc("A shell command that must exit 0 afterwards.")] = None
    profile: Annotated[str | None, doc("Default: the plan's.")] = None
    review: Annotated[str | None, doc("A profile whose agent must accept the step's diff.")] = None


class Review(Struct, kw_only=True, frozen=True):
    """What a reviewer made of a step's diff."""

    run_id: str
    profile: str
    accepted: bool
    findings: str


class Step(StepSpec, kw_only=True):
    """A step and how far it has come."""

    seq: Seq = 0
    plan_id: str = ""
    status: StepStatus = StepStatus.PENDING
    run_id: Annotated[str | None, doc("The run of the latest attempt.")] = None
    attempts: int = 0
    iterations: Annotated[int, doc("Model rounds used of the plan's `max_iterations`.")] = 0
    summary: Annotated[str | None, doc("The agent's report, or a command's last lines.")] = None
    error: Failure | None = None
    checkpoint: Checkpoint | None = None
    guidance: Annotated[str | None, doc("What a retry is told of the attempt before.")] = None
    retry_at: Annotated[
        datetime | None, doc("It is pending until then, because of the limit in `error`.")
    ] = None
    fallback: Annotated[str | None, doc("The profile that took over from its own.")] = None
    changed_files: Annotated[list[str], doc("The first 50 that its failed attempts changed.")] = []
    can_continue: Annotated[bool, doc("Whether `plan.resolve` can `continue` it.")] = False
    continues: Annotated[str | None, doc("The run whose conversation it goes on with.")] = None
    cut_off: Annotated[bool, doc("Whether it was a restart that ended that run.")] = False
    reviews: Annotated[list[Review], doc("The last ten, oldest first.")] = []
    completed_at: datetime | None = None


class StepInput(Step, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A step as a client sends it. Progress is ignored, so a step can be read and sent back."""


class Approval(Struct, frozen=True):
    """Who approved which revision."""

    revision: int
    by: str
    time: datetime
    autonomy: Annotated[
        str | None, doc("What it was approved to work with, if not as its profiles say.")
    ] = None


class Decision(Struct, kw_only=True, frozen=True):
    """What followed a failure, and why."""

    step_id: Annotated[str | None, doc("Null if it was the planner that failed.")]
    attempt: int
    action: Annotated[
        str, doc("`retry`, `continue`, `wait`, `fallback`, `adapt`, `escalate` or `abort`.")
    ]
    reason: str
    by: Annotated[str, doc("`daemon`, `planner`, or whose token decided.")]
    time: datetime


class Difference(Struct, kw_only=True, frozen=True):
    """One thing that a revision changed. Long texts are shortened."""

    step_id: Annotated[str | None, doc("Null for the plan's `setup`, `verify` and `notes`.")]
    title: Annotated[str | None, doc("The step's.")]
    field: Annotated[str, doc("A field's name, or `step` for a step that was added or removed.")]
    before: str | None
    after: str | None


class Revised(Struct, kw_only=True, frozen=True):
    """What a revision changed from the one before it, and why."""

    by: Annotated[str, doc("`planner`, or whose token edited it.")]
    reason: Annotated[str | None, doc("The planner's, or what it was asked to change.")]
    failures: Annotated[list[str], doc("What had failed, in words. The first 10.")]
    differences: Annotated[list[Difference], doc("The first 100.")]
    total_differences: int


class Budget(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """The most that a plan may spend. Tokens and cost count only as agents report them."""

    seconds: Annotated[float, Meta(gt=0)] | None = None
    tokens: Annotated[int, Meta(gt=0)] | None = None
    cost: Annotated[float, Meta(gt=0)] | None = None


class Spent(Struct, kw_only=True, frozen=True):
    """What a plan's runs have used. Null means unknown, not zero."""

    seconds: Annotated[float, doc("Time during which any of them was working.")] = 0
    tokens: int | None = None
    cost: float | None = None
    lower_bound: Annotated[bool, doc("An agent left some tokens out of its reports.")] = False


class Param(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A value that a plan is given each time it is used."""

    name: Annotated[str, doc("Text uses it as `{{name}}`, and commands as `$name`.")]
    description: str | None = None
    default: Annotated[
        str | int | float | bool | None, doc("Without one, an argument must be given.")
    ] = None


class Comment(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A remark on a plan's changes."""

    path: Annotated[str, doc("Relative to the workspace.", min_length=1, max_length=4096)]
    line: Annotated[
        Annotated[int, Meta(ge=1)] | None, doc("In the file as the plan left it. Default: no line.")
    ] = None
    text: Annotated[str, Meta(min_length=1, max_length=20_000)]


class Plan(Struct, kw_only=True):
    """A goal and its steps."""

    id: str
    seq: Seq = 0
    title: str
    goal: str | None
    status: PlanStatus
    status_seq: Annotated[
        int, doc("The `seq` at which it or its delivery last changed status.")
    ] = 0
    final: bool = False
    pending: Annotated[list[Pending], doc("What the plan and its runs need from a person.")] = []
    actions: Annotated[list[str], doc("The `plan.*` methods that it allows now.")] = []
    warnings: Annotated[list[str], doc("What to show beside an approval, and at the end.")] = []
    revision: Annotated[int, doc("Rises with each change of steps. 0 until there are any.")] = 0
    approvals: list[Approval] = []
    decisions: list[Decision] = []
    steps: list[Step] = []
    profile: str | None
    workspace: str
    schedule_id: Annotated[str | None, doc("The schedule that started it.")] = None
    wait_limit: Annotated[float | None, doc("The longest that it waits for a person.")] = None
    max_parallel: int
    max_iterations: int
    isolation: str
    autonomy: Annotated[str | None, doc("It goes over the autonomy of its profiles.")] = None
    contained: Annotated[bool, doc("All its runs are, by `autonomy` or by a profile's.")] = False
    can_contain: Annotated[
        bool, doc("Whether approving it with the autonomy `contained` is possible, and changes it.")
    ] = False
    notes: Annotated[str | None, doc("What every agent's step is told.")] = None
    copy: Copy | None = None
    changes: Changes = Changes.NONE
    setup: Annotated[str | None, doc("A shell command that runs before the first step.")] = None
    leave_out: Annotated[list[str], doc("Patterns of files that stay out of the copy.")] = []
    pool: Annotated[str | None, doc("Where its runs work. It goes over its profiles' own.")] = None
    pools: Annotated[list[str], doc("All that its runs would use, by `pool` or a profile's.")] = []
    send: Annotated[list[str], doc("Patterns of ignored files that travel to a pool.")] = []
    setup_status: Annotated[StepStatus | None, doc("Null if there is no `setup`.")] = None
    setup_run_id: str | None = None
    verify: _Verify = None
    verify_status: Annotated[StepStatus | None, doc("Null if there is no `verify`.")] = None
    verify_run_id: str | None = None
    review: _Reviewer = None
    deliver: Deliver | None = None
    delivery: Delivery | None = None
    params: list[Param] = []
    arguments: Annotated[dict[str, str], doc("The value of each of its `params`.")] = {}
    files: Annotated[list[str], doc("The daemon's copies of the attached files.")] = []
    parent_id: Annotated[str | None, doc("The plan that it follows up.")] = None
    from_step: Annotated[str | None, doc("The parent's step after which it starts.")] = None
    comments: list[Comment] = []
    history: Annotated[str | None, doc("What its agents are told of the plans before it.")] = None
    overlaps: Annotated[
        list[str],
        doc("The files where the parent's changes overlap the user's. A step settles them."),
    ] = []
    on_failure: str
    budget: Budget = field(default_factory=Budget)
    spent: Spent = field(default_factory=Spent)
    deciding_on: Annotated[str | None, doc("The failed step that the planner is judging.")] = None
    planner_run_id: Annotated[str | None, doc("The latest planner run.")] = None
    feedback: Annotated[str | None, doc("What the planner was last asked to change.")] = None
    revised: Annotated[Revised | None, doc("Set from a second revision until its approval.")] = None
    cancelling: Annotated[bool, doc("Cancelled, and waiting for its runs to stop.")] = False
    error: Annotated[Failure | None, doc("Why the plan, or its last planner run, failed.")] = None
    created_at: datetime
    updated_at: datetime
    finished_at: datetime | None = None

    @property
    def delivering(self) -> bool:
        """It has completed, and its delivery is under way."""
        return self.delivery is not None and self.delivery.state is DeliveryState.PENDING


class PlanDefinition(Params, kw_only=True):
    """What a plan file holds."""

    goal: Annotated[str | None, doc("What to achieve. Without `steps`, a planner drafts them.")] = (
        None
    )
    steps: list[StepInput] | None = None
    title: Annotated[str | None, doc("Default: the start of the goal.")] = None
    profile: Annotated[
        str | None, doc("Default: the daemon's default profile, if an agent is needed.")
    ] = None
    max_parallel: _MaxParallel = 1
    max_iterations: Annotated[
        Annotated[int, Meta(ge=1)] | None, doc("Lowers the daemon's cap for each step.")
    ] = None
    isolation: Annotated[
        Literal["copy", "none", "per_step"] | UnsetType,
        doc(
            "Whether steps share a private copy, each get one, or work in the workspace. Default: "
            "`per_step` for a goal with `max_parallel` above 1, and otherwise `copy`."
        ),
    ] = UNSET
    setup: Annotated[
        str | None,
        doc("A shell command to run first. Default: that of `pilotd.toml`. Empty text means none."),
    ] = None
    leave_out: Annotated[
        Annotated[list[str], Meta(max_length=1000)] | None,
        doc("Untracked files not to copy, as in .gitignore. Default: those of `pilotd.toml`."),
    ] = None
    on_failure: Annotated[
        Literal["auto", "escalate", "fail"],
        doc("Who decides what follows a failed step: the daemon and planner, a person, or nobody."),
    ] = "auto"
    budget: Budget | None = None
    notes: Annotated[Notes | None, doc("What every agent's step is told.")] = None
    autonomy: Contained = None
    verify: Annotated[
        str | None,
        doc("A shell command to pass last. Default: that of `pilotd.toml`. Empty text means none."),
    ] = None
    review: _Reviewer = None
    deliver: Deliver | None = None
    params: Annotated[list[Param], Meta(max_length=100)] = []
    files: Files = []
    pool: Annotated[
        str | None, doc("A pool of the config, to work on. Default: that of each step's profile.")
    ] = None
    send: Annotated[
        Annotated[list[str], Meta(max_length=1000)] | None,
        doc("Patterns of ignored files that travel to a pool. Default: those of `pilotd.toml`."),
    ] = None


class PlanCreate(PlanDefinition, kw_only=True):
    """The parameters of `plan.create`."""

    workspace: Workspace
    arguments: Annotated[dict[str, str | int | float | bool], doc("Values for `params`.")] = {}
    idempotency_key: IdempotencyKey = None


class PlanRef(Params, kw_only=True):
    plan_id: str


class PlanList(SearchParams, kw_only=True):
    status: PlanStatus | None = None


class PlanWait(WaitParams, kw_only=True):
    plan_id: str


class PlanApprove(KeyedParams, kw_only=True):
    plan_id: str
    revision: SeenRevision
    autonomy: Contained = None


class PlanEdit(KeyedParams, kw_only=True):
    plan_id: str
    revision: SeenRevision
    steps: Annotated[list[StepInput], doc("The new list. Completed steps are kept regardless.")]
    setup: Annotated[str | None, doc("Default: as it is. Empty text removes it.")] = None
    notes: Annotated[Notes | None, doc("Likewise.")] = None
    verify: Annotated[str | None, doc("Likewise.")] = None


class PlanRevise(KeyedParams, kw_only=True):
    plan_id: str
    revision: SeenRevision
    feedback: Annotated[str, doc("What the planner should change.", min_length=1)]


class PlanResolve(KeyedParams, kw_only=True):
    plan_id: str
    action: Annotated[
        Literal["retry", "continue", "adapt", "abort"],
        doc(
            "`retry` renews the iterations, `continue` does so in the same conversation, "
            "`adapt` asks the planner, `abort` fails the plan."
        ),
    ]
    step_id: Annotated[str | None, doc("Default: every step that failed.")] = None
    guidance: Annotated[str | None, doc("Told to the retried step, or to the planner.")] = None
    budget: Annotated[Budget | None, doc("Replaces the plan's budget.")] = None
    refresh: Annotated[
        bool, doc("With `retry` or `continue`: first bring the user's newer changes into the copy.")
    ] = False
    interaction_id: Annotated[
        str | None, doc("The pending failure that this answers. If it is settled, this is refused.")
    ] = None


class PlanFollowUp(KeyedParams, kw_only=True):
    plan_id: str
    feedback: Annotated[
        str | None, doc("What to do next. Without `steps`, a planner drafts them.")
    ] = None
    steps: list[StepInput] | None = None
    comments: Annotated[list[Comment], Meta(max_length=200)] = []
    from_step: Annotated[str | None, doc("Start from just after this step, not from the end.")] = (
        None
    )
    refresh: Annotated[bool, doc("Start on the user's folder as it is now.")] = False
    title: str | None = None
    profile: Annotated[str | None, doc("Default: the parent's, as for the other settings.")] = None
    max_parallel: _MaxParallel | None = None
    verify: Annotated[str | None, doc("Empty text means none.")] = None
    files: Files = []


class PlanMarkSeen(Params, kw_only=True):
    plan_id: str
    seq: Annotated[Cursor | None, doc("The `seq` of the plan that was shown. Default: now.")] = None


class PlanReport(Struct, kw_only=True):
    """What a plan did, for a person to read."""

    plan_id: str
    markdown: str
