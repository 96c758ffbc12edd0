"""What a run is to do. An executor is made from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pilotd.backends.catalog import ResolvedProfile
from pilotd.backends.interface import Settings
from pilotd.errors import RunFailed
from pilotd.runs.answers import Contract
from pilotd.store.journal import new_id
from pilotd.workspaces.access import CopyAccess
from pilotd_protocol import RunKind


@dataclass(frozen=True)
class Command:
    line: str


@dataclass(frozen=True)
class Task:
    """A prompt whose answer must fit a contract, and becomes the run's result."""

    prompt: str
    contract: Contract[Any]
    # Raises RunFailed if an answer that fits says that the work failed.
    require_success: Callable[[Any], None] = lambda _: None
    # Picks a method to save as a skill from an answer, if the answer can carry one.
    learned: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class SkillCall:
    skill: str
    input: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    scope: str | None = None
    # What an agent is told before the skill's own task.
    preface: str = ""


@dataclass(frozen=True)
class Chat:
    first_message: str


Work = Command | Task | SkillCall | Chat


@dataclass(frozen=True)
class Objection:
    """Why work that has passed its check is not done yet."""

    failure: RunFailed
    # What to tell an agent that has rounds left. Without it, the run's processes must end, and
    # `Supervisor.prepare` then says what to tell.
    prompt: str | None = None


class Supervisor(Protocol):
    """What a plan does before a step's work, and after its check. Both raise RunFailed."""

    async def prepare(self) -> str:
        """Make the workspace ready, while no process runs there. Returns what to tell an agent."""

    async def objection(self, begin_waiting: Callable[[str], None]) -> Objection | None:
        """It calls `begin_waiting`, with what for, before it waits for another run."""


@dataclass(frozen=True, kw_only=True)
class Owner:
    """What a run belongs to."""

    plan_id: str | None = None
    step_id: str | None = None
    schedule_id: str | None = None
    # The longest that it waits for a person.
    wait_limit: float | None = None


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    id: str = field(default_factory=lambda: new_id("run"))
    kind: RunKind
    title: str
    work: Work
    # Only a command can do without one.
    profile: ResolvedProfile | None
    owner: Owner
    # The user's folder, and the folder to work in. With neither, the run gets an empty one.
    project: str | None
    workspace: str | None
    copy: CopyAccess | None = None
    # A shell command that must exit 0 after the work.
    check: str | None = None
    supervisor: Supervisor | None = None
    # For the environment of its commands.
    variables: Mapping[str, str] = field(default_factory=dict)
    max_iterations: int | None = None
    interactive: bool = False
    # These go over the profile's.
    settings: Settings = field(default_factory=dict)
    # Attached to the first message.
    files: list[str] = field(default_factory=list)
    # Likewise, in base64.
    images: list[str] = field(default_factory=list)
    # False if its title is only the start of its prompt.
    titled: bool = True
    # Seconds to wait for a failing provider before the work begins.
    delay: float = 0
    # The run whose conversation it goes on with.
    continues: str | None = None
    # Its prompt is whole, so a new conversation will do if that one is lost.
    may_begin_anew: bool = False
    in_contained_plan: bool = False
    # It or its plan has the autonomy `contained`, which goes over the profile's.
    works_unasked: bool = False
    # Its plan's, which goes over its profile's.
    plans_pool: str | None = None
    # The plan's setup, if that has completed, and what stays out of the plan's copy.
    setup: str | None = None
    leave_out: Sequence[str] = ()

    @property
    def pool(self) -> str | None:
        if self.profile is None:
            return self.plans_pool
        on_server = not self.profile.backend.runs_in_sandbox
        return None if on_server else self.plans_pool or self.profile.rules.pool

    @property
    def contained(self) -> bool:
        by_profile = self.profile is not None and self.profile.rules.autonomy == "contained"
        return self.in_contained_plan or self.works_unasked or by_profile

    @property
    def standalone(self) -> bool:
        """Whether a person controls it, rather than a plan."""
        return self.owner.plan_id is None

    @property
    def required_profile(self) -> ResolvedProfile:
        assert self.profile is not None
        return self.profile
