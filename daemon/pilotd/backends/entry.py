"""What all configured backends have in common."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import msgspec

from pilotd.backends.dialog import Dialog, SignInCount
from pilotd.backends.interface import Driver, Settings
from pilotd.backends.jobs import JobServer
from pilotd.backends.keys import Keys
from pilotd.config import Autonomy, BackendConfig, Limits, ProfileConfig
from pilotd_protocol import AuthMethod, Backend, BackendState, ErrorKind, Failure, RpcError

T = TypeVar("T")


class BackendEntry(ABC):
    """A backend, its slots (first come, first served) and what is `known` of its state."""

    # Whether it has skills of its own, besides those that the daemon gives it.
    has_skills = False

    def __init__(self, name: str, config: BackendConfig, limits: Limits, keys: Keys) -> None:
        self.name = name
        self.slots = anyio.CapacityLimiter(config.max_runs)
        self.sign_ins = SignInCount()
        self.keys = keys
        self.configure(config, limits)

    def configure(self, config: BackendConfig, limits: Limits) -> None:
        """Put a config in force. Processes that are running keep what they were started with."""
        self.config = config
        self.slots.total_tokens = config.max_runs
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
            active_runs=self.slots.borrowed_tokens,
            queued_runs=self.slots.statistics().tasks_waiting,
        )
