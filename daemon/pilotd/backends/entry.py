"""What all configured backends have in common."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from pilotd.backends.dialog import Dialog, SignInCount
from pilotd.backends.interface import Driver, Settings
from pilotd.backends.jobs import JobServer
from pilotd.backends.keys import Keys
from pilotd.backends.slots import Slots
from pilotd.config import Autonomy, BackendConfig, Limits, ProfileConfig
from pilotd_protocol import AuthMethod, Backend, BackendState, Check, ErrorKind, Failure, RpcError

T = TypeVar("T")

TOOLS_NOT_LISTED = (
    "The agent never asked for the daemon's tools, so it cannot load or save skills, ask you a "
    "question, or use lent tools."
)


class BackendEntry(ABC):
    """A backend, its slots, and what is `known` of its state."""

    # Whether it has skills of its own, besides those that the daemon gives it.
    has_skills = False
    # False if its work is done on a server, which no permission or sandbox of ours reaches.
    runs_in_sandbox = True
    # What starts it, if the daemon does that.
    program: str | None = None

    def __init__(self, name: str, config: BackendConfig, limits: Limits, keys: Keys) -> None:
        self.name = name
        self.slots = Slots(name)
        self.sign_ins = SignInCount()
        self.keys = keys
        self.configure(config, limits)

    def configure(self, config: BackendConfig, limits: Limits) -> None:
        """Put a config in force. Processes that are running keep what they were started with."""
        self.config = config
        # Whether its latest agent asked for the daemon's tools. None until that is known.
        self.lists_tools: bool | None = None
        self.slots.resize(config.max_runs, getattr(config, "max_waiting_runs", 0))
        self.known = Backend(id=self.name, kind="acp", preset=None, max_runs=config.max_runs)

    @property
    def installed(self) -> bool:
        return True

    @property
    def default_settings(self) -> Settings:
        return {}

    @abstractmethod
    def require_agent(self) -> Driver:
        """Its agent. Raises RpcError if it takes no prompts."""

    @abstractmethod
    def require_server(self) -> JobServer:
        """Its server. Raises BadInput if it has none."""

    @abstractmethod
    async def probe(self, limits: Limits, rules: ProfileConfig) -> None:
        """Try the backend once, and leave the outcome in `known`."""

    @abstractmethod
    async def auth_methods(self, limits: Limits, rules: ProfileConfig) -> list[AuthMethod]:
        """The ways to sign in that need no run."""

    @abstractmethod
    async def sign_in(self, dialog: Dialog, limits: Limits, rules: ProfileConfig) -> None:
        """Carry out a sign-in. Returns on success, or raises RunFailed."""

    def takes_secret_for(self, method: AuthMethod) -> bool:
        """Whether a sign-in by this method may start with a secret."""
        return True

    async def diagnose(self, limits: Limits, rules: ProfileConfig) -> Failure | None:
        """What keeps it from working, for `doctor`. May raise RpcError."""
        await self.probe(limits, rules)
        return self.known.error

    def warning(self) -> Check | None:
        """What `doctor` should say of a backend that starts, if anything."""
        if limit := self.slots.limit:
            return Check(f"backend {self.name}", "warning", limit.message, limit.hint)
        if self.lists_tools is False:
            hint = "Check that its settings allow MCP servers, and read a run's log."
            return Check(f"backend {self.name}", "warning", TOOLS_NOT_LISTED, hint)
        return None

    async def ask(self, request: Callable[[JobServer], Awaitable[T]]) -> T:
        """Send a request to its server on a client's behalf."""
        return await request(self.require_server())

    def check_mode(self, mode: str, autonomy: Autonomy) -> None:
        if not self.require_agent().keeps_asking(mode) and autonomy != "auto":
            raise RpcError(
                ErrorKind.FORBIDDEN,
                f'In the mode "{mode[:100]}" the agent may act without asking, which needs a '
                f'profile with autonomy "auto". If it does ask, add the mode to '
                f"backends.{self.name}.asking_modes in the config.",
            )

    def failed(self, failure: Failure) -> None:
        self.known.state, self.known.error = BackendState.ERROR, failure

    def describe(self) -> Backend:
        return msgspec.structs.replace(
            self.known,
            state=self.known.state if self.installed else BackendState.MISSING,
            active_runs=len(self.slots.holders),
            queued_runs=len(self.slots.queue),
            limit=self.slots.limit,
        )
