"""One configured backend."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import anyio
import msgspec

from pilotd.backends.acp.driver import AcpDriver
from pilotd.backends.dialog import SignInCount
from pilotd.backends.interface import Driver, Greeting
from pilotd.backends.jobs import JobServer, NoAnswer, Refused
from pilotd.backends.keys import Keys
from pilotd.backends.presets import PRESETS
from pilotd.config import (
    Autonomy,
    BackendConfig,
    Limits,
    ServerConfig,
)
from pilotd.logs import log
from pilotd.processes.launcher import Launcher
from pilotd_protocol import Backend, BackendState, Choices, ErrorKind, Failure, RpcError
from pilotd_protocol.decoding import BadInput

T = TypeVar("T")


class BackendEntry:
    """A backend, its slots (first come, first served) and what it last showed.

    It has either a `driver`, for an agent, or a `server` of jobs.
    """

    def __init__(
        self, name: str, config: BackendConfig, limits: Limits, launcher: Launcher, keys: Path
    ) -> None:
        self.name = name
        self.slots = anyio.CapacityLimiter(config.max_runs)
        self.probing = anyio.Lock()
        self.sign_ins = SignInCount()
        self.keys = Keys(keys, name)
        self.driver: Driver | None = None
        self.server: JobServer | None = None
        self.config = config
        self._launcher = launcher
        self.configure(config, limits)

    def configure(self, config: BackendConfig, limits: Limits) -> None:
        """Processes that are running keep what they were started with."""
        name, self.config = self.name, config
        self.slots.total_tokens = config.max_runs
        self.known = known = Backend(id=name, kind="acp", preset=None, max_runs=config.max_runs)
        if isinstance(config, ServerConfig):
            # Its HTTP client is slow to import, and most daemons need none.
            from pilotd.backends.skill_runner.server import SkillRunner

            self.server = SkillRunner(name, config, limits, self._contacted)
            known.kind, known.url = "skill-runner", config.url
            known.engine, known.model = config.engine, config.model
        else:
            known.preset = config.preset or (name if name in PRESETS else None)
            preset = PRESETS.get(known.preset or "")
            self.driver = AcpDriver(name, config, preset, self._launcher, self.keys)

    @property
    def agent(self) -> Driver:
        return self.require_agent()

    def require_agent(self) -> Driver:
        if self.driver is None:
            raise RpcError(
                ErrorKind.INVALID_PARAMS,
                f'The backend "{self.name}" is a Skill-Runner: it runs skills, and has no prompts, '
                "planner or modes. Give a skill, or choose another profile.",
            )
        return self.driver

    @property
    def installed(self) -> bool:
        return self.driver is None or self.driver.installed()

    async def ask(self, request: Callable[[JobServer], Awaitable[T]]) -> T:
        """A request to its server on a client's behalf."""
        if self.server is None:
            raise BadInput(f'The backend "{self.name}" is not a Skill-Runner.')
        try:
            return await request(self.server)
        except NoAnswer as error:
            raise RpcError(ErrorKind.UNAVAILABLE, f"{error} {error.failure.hint}") from None
        except Refused as error:
            kind = ErrorKind.NOT_FOUND if error.unknown else ErrorKind.UNAVAILABLE
            raise RpcError(kind, f'The Skill-Runner "{self.name}" says: {error}.') from None

    def check_mode(self, mode: str, autonomy: Autonomy) -> None:
        if not self.agent.keeps_asking(mode) and autonomy != "auto":
            raise RpcError(
                ErrorKind.FORBIDDEN,
                f'In the mode "{mode[:100]}" the agent may act without asking, which needs a '
                f'profile with autonomy "auto". If it does ask, add the mode to '
                f"backends.{self.name}.asking_modes in the config.",
            )

    def started(self, greeting: Greeting, choices: Choices) -> None:
        known = self.known
        known.state, known.error = BackendState.CONNECTED, None
        known.agent, known.version, known.choices = greeting.name, greeting.version, choices

    def failed(self, failure: Failure) -> None:
        self.known.state, self.known.error = BackendState.ERROR, failure

    def describe(self) -> Backend:
        return msgspec.structs.replace(
            self.known,
            state=self.known.state if self.installed else BackendState.MISSING,
            active_runs=self.slots.borrowed_tokens,
            queued_runs=self.slots.statistics().tasks_waiting,
        )

    def _contacted(self, failure: Failure | None) -> None:
        was_down = self.known.error is not None
        if failure is None:
            self.known.state, self.known.error = BackendState.CONNECTED, None
        else:
            self.failed(failure)
        if failure is not None and not was_down:
            log.warning("backend.down", backend=self.name, error=failure.message)
        elif failure is None and was_down:
            log.info("backend.up", backend=self.name)
