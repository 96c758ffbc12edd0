"""The scheduler's input (events) and output (actions)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pilotd.errors import RunFailed
from pilotd.plans.state import Attempt
from pilotd_protocol import Decision, Failure, Step


@dataclass(frozen=True)
class Draft:
    """Ask the planner for steps."""

    feedback: str | None = None


@dataclass(frozen=True)
class Propose:
    """Make these steps, which come from `graph.revise`, the next revision."""

    steps: list[Step]
    by: str = ""
    # The plan's settings before an edit changed them.
    earlier: Mapping[str, str | None] | None = None


@dataclass(frozen=True)
class Approve:
    by: str
    autonomy: str | None = None


@dataclass(frozen=True)
class Reject:
    pass


@dataclass(frozen=True)
class Cancel:
    by: str


@dataclass(frozen=True)
class Resolve:
    """A person's decision on failed steps. With no steps, it is on the setup or the planner."""

    action: Literal["retry", "continue", "adapt", "abort"]
    steps: Sequence[Step]
    guidance: str | None
    by: str


@dataclass(frozen=True)
class Expire:
    """Nobody answered by the deadline."""


@dataclass(frozen=True)
class OutOfTime:
    """The budget's seconds are used up."""


@dataclass(frozen=True)
class LimitLifted:
    """These steps need wait no longer."""

    step_ids: Sequence[str]


@dataclass(frozen=True)
class Fault:
    """The daemon failed at handling an earlier event."""

    failure: Failure


@dataclass(frozen=True)
class Started:
    """An attempt has its `run_id`."""

    attempt: Attempt
    profile: str | None
    # Whether that is a fallback, taken since the step's own provider has set a limit.
    fell_back: bool = False


@dataclass(frozen=True)
class Ended:
    """An attempt has its `result`. With no `run_id`, it could not be started."""

    attempt: Attempt


@dataclass(frozen=True)
class Advance:
    """Go on with a running plan. Send it after any other event, until it gives no actions."""

    daemon_stopping: bool = False


Event = (
    Draft
    | Propose
    | Approve
    | Reject
    | Cancel
    | Resolve
    | Expire
    | OutOfTime
    | LimitLifted
    | Fault
    | Started
    | Ended
    | Advance
)


@dataclass(frozen=True)
class Start:
    """Start the attempt's run, and answer with `Started` or `Ended`."""

    attempt: Attempt


@dataclass(frozen=True)
class Stop:
    """Make a run end. `Ended` follows when it has."""

    run_id: str
    reason: RunFailed


@dataclass(frozen=True)
class Wake:
    """Send `Advance` at this time."""

    at: datetime


@dataclass(frozen=True)
class SaveStep:
    """`step` is a copy, since the same event may change the step again."""

    step: Step


@dataclass(frozen=True)
class SavePlan:
    new_status: bool = False


@dataclass(frozen=True)
class LogDecision:
    decision: Decision


Action = Start | Stop | Wake | SaveStep | SavePlan | LogDecision
