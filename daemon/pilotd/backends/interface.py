"""The interface between a run and an agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from anyio.abc import TaskStatus
from msgspec import Struct

from pilotd.backends.dialog import Dialog
from pilotd.config import Limits, McpServerConfig
from pilotd.placement.interface import Placement
from pilotd.processes.launch import Confinement
from pilotd.tools.tool import ToolEndpoint
from pilotd_protocol import (
    AuthMethod,
    Choice,
    Choices,
    Diff,
    FormField,
    ItemKind,
    PermissionOption,
    Reply,
    SlashCommand,
    Todo,
    ToolKind,
    Usage,
)
from pilotd_protocol.decoding import BadInput, suggestion

# How tool calls relate to the marks that an agent sends once for each model response.
RoundSign = Literal["open_calls", "mark_then_calls", "calls_then_mark"]
# Values for `model`, `effort` and `mode`, and under `options` a table of the agent's others.
Settings = Mapping[str, Any]
# In the order that they are applied: the efforts on offer depend on the model.
SETTINGS = ("model", "effort", "mode")


# Deeper arguments could be stored, yet fail to decode inside a page or in a client.
MAX_INPUT_DEPTH = 32


def shallow(value: Any, depth: int = MAX_INPUT_DEPTH) -> Any:
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return "[nested too deeply]"
    if isinstance(value, list):
        return [shallow(inner, depth - 1) for inner in value]
    return {key: shallow(inner, depth - 1) for key, inner in value.items()}


def settings_in(source: object) -> dict[str, Any]:
    """The settings that a run or a request has values for."""
    return {name: value for name in (*SETTINGS, "options") if (value := getattr(source, name))}


def option_value(name: str, value: str | bool, choices: Choices) -> str | bool:
    """A value in the type that its option takes, as a command line has only text. Or BadInput."""
    offered = {option.id: option for option in choices.options}
    if name not in offered:
        raise BadInput(f'The agent has no option "{name[:100]}". {suggestion(name, offered)}')
    text = str(value).lower() if isinstance(value, bool) else value
    if offered[name].values:
        check_choice(f'value of "{name}"', text, offered[name].values)
        return text
    if text not in ("true", "false"):
        raise BadInput(f'The option "{name}" takes true or false.')
    return text == "true"


def check_choice(name: str, value: str, choices: list[Choice]) -> None:
    offered = [choice.id for choice in choices]
    if value not in offered:
        raise BadInput(f'The agent has no {name} "{value[:100]}". {suggestion(value, offered)}')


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
    more_result: str | None = None
    # In base64 as they arrive. The run then puts their files' paths here.
    images: list[str] = []


@dataclass(frozen=True)
class Greeting:
    """What an agent says of itself when its session opens."""

    name: str | None
    version: str | None
    session_id: str
    resumable: bool
    choices: Choices


@dataclass(frozen=True)
class Answer:
    """`value` is an option's id for a permission, and the fields for a question."""

    outcome: Literal["answered", "declined", "cancelled"]
    value: Any = None


class Ask(Protocol):
    """A request of the agent's that its run has recorded."""

    async def answer(self) -> Answer: ...

    def withdraw(self, why: str) -> None: ...


class SessionListener(Protocol):
    """Takes all that an agent sends during a session, in order."""

    def text(self, kind: ItemKind, text: str, message_id: str | None) -> None: ...

    def image(self, encoded: str) -> None:
        """An image in the agent's answer, in base64."""

    def tool(self, update: ToolUpdate) -> None: ...

    async def permission(self, call: ToolUpdate, options: list[PermissionOption]) -> Ask: ...

    def question(self, message: str, fields: list[FormField]) -> Ask: ...

    def round_mark(self) -> None:
        """The model has responded once more."""

    def usage(self, usage: Usage) -> None: ...

    def todos(self, todos: list[Todo]) -> None: ...

    def settings(self, current: Settings, choices: Choices) -> None: ...

    def commands(self, commands: list[SlashCommand]) -> None: ...

    def title(self, title: str) -> None: ...

    def notice(self, text: str) -> None:
        """Something for the transcript that is no sign of progress."""

    def log(self, data: bytes) -> None: ...

    def alive(self) -> None:
        """The agent showed some other sign of work."""

    def lost(self) -> None:
        """The agent has gone, or can no longer be talked to."""

    async def wait_for_room(self) -> None:
        """Wait until the store can take more."""


@dataclass(frozen=True)
class SessionSpec:
    """Where and how an agent's session is opened."""

    placement: Placement
    run_id: str
    workspace: str
    limits: Limits
    # None if it runs outside the sandbox.
    confinement: Confinement | None
    mcp_servers: Mapping[str, McpServerConfig] = field(default_factory=dict)
    tools: ToolEndpoint | None = None
    # A virtual environment to put first on PATH.
    python: str | None = None
    # A folder that the daemon's environment must not lead into.
    avoided: str | None = None
    # Whether the run has had an agent before, from which its settings partly come.
    restarts: bool = False
    # To continue a conversation.
    session_id: str | None = None
    usage: Usage = field(default_factory=Usage)
    # What earlier runs have used in the same conversation.
    counted_elsewhere: Sequence[Usage] = ()


class Session(Protocol):
    """One conversation. Its awaitable methods raise RunFailed."""

    @property
    def broken(self) -> bool: ...

    async def begin(self, settings: Settings) -> Greeting: ...

    async def configure(self, settings: Settings) -> None:
        """Raises BadInput for a value that is not on offer."""

    async def prompt(self, message: Reply) -> bool:
        """Run one turn. Returns False if it was cancelled."""

    def cancel(self) -> None:
        """Ask the turn to stop."""


class Driver(Protocol):
    """An agent that the daemon starts, and takes turns with."""

    @property
    def round_sign(self) -> RoundSign: ...

    def installed(self) -> bool: ...

    def keeps_asking(self, mode: str) -> bool: ...

    def auth_methods(self) -> list[AuthMethod]:
        """Those that the agent declares are known once it has been started."""

    async def sign_in(self, dialog: Dialog, spec: SessionSpec) -> None:
        """Return on success, or raise RunFailed."""

    async def serve(
        self, spec: SessionSpec, listener: SessionListener, *, task_status: TaskStatus[Session]
    ) -> None:
        """Keep a session until cancelled, then free all that it holds."""
