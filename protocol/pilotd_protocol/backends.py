"""Backends, and what their agents offer."""

from typing import Annotated

from msgspec import Struct, field

from pilotd_protocol.base import OpenEnum, PageParams, Params, doc
from pilotd_protocol.errors import Failure
from pilotd_protocol.pending import Choice


class AgentOption(Struct, kw_only=True, frozen=True):
    """A setting of the agent's own, other than its mode, model and effort."""

    id: str
    label: str
    description: str = ""
    values: Annotated[list[Choice], doc("Empty if it is a switch, which takes true or false.")]


class Choices(Struct, kw_only=True, frozen=True):
    """What `run.configure` can pick from. A list is empty if the agent has no such setting."""

    modes: list[Choice] = []
    models: list[Choice] = []
    efforts: list[Choice] = []
    options: list[AgentOption] = []


class BackendState(OpenEnum):
    """`missing`: its program is not installed. `idle`: not started yet. `connected` and `error`
    say how its last start, or its server's last answer, went.
    `disconnected`: a person let go of it."""

    MISSING = "missing"
    IDLE = "idle"
    CONNECTED = "connected"
    ERROR = "error"
    DISCONNECTED = "disconnected"


class Backend(Struct, kw_only=True):
    """An agent that runs can use. What it offers is known once it has been started."""

    id: Annotated[str, doc("Its name.")]
    kind: str
    preset: str | None
    state: BackendState = BackendState.IDLE
    agent: str | None = None
    version: str | None = None
    url: Annotated[str | None, doc("This and the next two are a Skill-Runner's.")] = None
    engine: str | None = None
    model: str | None = None
    choices: Choices = field(default_factory=Choices)
    max_runs: int
    active_runs: Annotated[int, doc("Runs that hold one of its slots.")] = 0
    queued_runs: int = 0
    limit: Annotated[
        Failure | None, doc("Its provider's limit. No run starts before its `retry_at`.")
    ] = None
    error: Failure | None = None


class EngineModel(Struct, kw_only=True, frozen=True):
    """A model of an engine."""

    id: str
    label: str
    efforts: list[str]


class Engine(Struct, kw_only=True, frozen=True):
    """An agent program on a Skill-Runner server."""

    id: str
    version: Annotated[str | None, doc("Null if it is not installed there.")]
    models: Annotated[list[EngineModel], doc("Empty if it is not installed.")]


class BackendEngines(PageParams, kw_only=True):
    backend_id: str


class BackendRef(Params, kw_only=True):
    backend_id: str
