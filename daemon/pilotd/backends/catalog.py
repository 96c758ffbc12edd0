"""The backends and profiles on offer: those of the config, and agents found on PATH."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import anyio
import msgspec

from pilotd.backends.acp.driver import AcpDriver
from pilotd.backends.dialog import SignInCount
from pilotd.backends.interface import SETTINGS, Driver, Greeting, Settings
from pilotd.backends.jobs import JobServer, NoAnswer, Refused
from pilotd.backends.keys import Keys
from pilotd.backends.presets import PRESETS
from pilotd.config import (
    AgentConfig,
    Autonomy,
    BackendConfig,
    Config,
    Limits,
    McpServerConfig,
    ProfileConfig,
    ServerConfig,
    check_config,
)
from pilotd.logs import log
from pilotd.workspaces.launcher import Launcher
from pilotd_protocol import Backend, BackendState, Choices, ErrorKind, Failure, RpcError
from pilotd_protocol.decoding import BadInput, convert, suggestion

T = TypeVar("T")


class BackendEntry:
    """A backend, its slots (first come, first served) and what it last showed.

    It has either a `driver`, for an agent, or a `server` of jobs.
    """

    def __init__(
        self, name: str, config: BackendConfig, limits: Limits, launcher: Launcher, keys: Path
    ) -> None:
        self.name = name
        self.slots = anyio.Semaphore(config.max_runs)
        self.probing = anyio.Lock()
        self.sign_ins = SignInCount()
        self.keys = Keys(keys, name)
        self.driver: Driver | None = None
        self.server: JobServer | None = None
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
            self.driver = AcpDriver(name, config, preset, launcher, self.keys)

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
            active_runs=self.known.max_runs - self.slots.value,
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


@dataclass(frozen=True)
class Setup:
    """A profile, with the defaults filled in."""

    name: str
    profile: ProfileConfig
    backend: BackendEntry
    limits: Limits
    mcp_servers: Mapping[str, McpServerConfig]

    @property
    def settings(self) -> Settings:
        given = self.backend.server.config if self.backend.server else None
        return {
            name: getattr(self.profile, name) or getattr(given, name, None) for name in SETTINGS
        }


class Catalog:
    def __init__(self, config: Config, launcher: Launcher, keys: Path) -> None:
        self.limits = config.limits
        self._file = self._config = config
        self._saved: dict[str, dict[str, Any]] = {}
        entries = {**{name: AgentConfig() for name in PRESETS}, **config.backends}
        self.backends = {
            name: BackendEntry(name, entry, config.limits, launcher, keys)
            for name, entry in entries.items()
        }
        self._adopt({})

    def rules(self, name: str | None) -> ProfileConfig:
        return self._config.profile(name)

    def editable(self, name: str) -> bool:
        return name not in self._file.profiles

    def restore(self, saved: dict[str, dict[str, Any]]) -> None:
        """One that no longer fits the config stays stored, and unused until it does."""
        for name, settings in saved.items():
            try:
                self.save(name, settings)
            except (BadInput, RpcError) as error:
                log.warning("profile.unusable", profile=name, error=str(error))

    def save(self, name: str, changes: dict[str, Any]) -> dict[str, Any]:
        """Returns the profile's settings, to be stored."""
        self._require_editable(name)
        self._adopt(self._saved | {name: self._saved.get(name, {}) | changes})
        return self._saved[name]

    def forget(self, name: str) -> None:
        self._require_editable(name)
        if name not in self._saved:
            raise RpcError(ErrorKind.NOT_FOUND, f'No saved profile is named "{name[:100]}".')
        self._adopt({key: settings for key, settings in self._saved.items() if key != name})

    def _require_editable(self, name: str) -> None:
        if not self.editable(name):
            raise RpcError(
                ErrorKind.FORBIDDEN, f'The profile "{name}" is in the config. Change it there.'
            )

    def _adopt(self, saved: dict[str, dict[str, Any]]) -> None:
        """Raises BadInput, and then nothing has changed."""
        profiles = {name: convert(settings, ProfileConfig) for name, settings in saved.items()}
        config = msgspec.structs.replace(self._file, profiles=self._file.profiles | profiles)
        check_config(config, PRESETS)
        for name, profile in config.profiles.items():
            try:
                if profile.mode:
                    self.backends[profile.backend or name].check_mode(
                        profile.mode, profile.autonomy
                    )
            except RpcError as error:
                raise BadInput(f"profiles.{name}.mode: {error}") from None
        self._config, self._saved = config, saved

    def backend(self, name: str) -> BackendEntry:
        if name not in self.backends:
            hint = suggestion(name, self.backends)
            raise RpcError(ErrorKind.NOT_FOUND, f'No backend is named "{name[:100]}". {hint}')
        return self.backends[name]

    def names(self) -> list[str]:
        # Looked up each time, so that an agent installed later needs no restart.
        found = [name for name in PRESETS if self.backends[name].installed]
        return list(dict.fromkeys([*self._config.backends, *found, *self._config.profiles]))

    def default(self) -> str | None:
        """The configured default, else the first backend's own profile."""
        backends = (name for name in self.names() if name in self.backends)
        return self._config.default_profile or next(backends, None)

    def setup(self, name: str | None) -> Setup:
        name = self.default() if name is None else name
        configured = name in self._config.profiles or name in self._config.backends
        if name is None or not (configured or name in self.names()):
            raise RpcError(ErrorKind.NOT_FOUND, self._explain_missing(name))
        profile = self._config.profile(name)
        overrides = {
            key: value
            for key in Limits.__struct_fields__
            if (value := getattr(profile, key, None)) is not None
        }
        return Setup(
            name,
            profile,
            self.backends[profile.backend or name],
            msgspec.structs.replace(self.limits, **overrides),
            {server: self._config.mcp_servers[server] for server in profile.mcp_servers},
        )

    def _explain_missing(self, name: str | None) -> str:
        if name is not None and name in PRESETS:
            preset = PRESETS[name]
            return (
                f'The profile "{name}" needs "{preset.command[0]}", which is not on the '
                f"daemon's PATH. Install it with `{preset.install}`, or set "
                f"backends.{name}.command in the config."
            )
        if name is not None and self.names():
            return f'No profile is named "{name[:100]}". {suggestion(name, self.names())}'
        unknown = "" if name is None else f'No profile is named "{name[:100]}". '
        return (
            f"{unknown}No agent was found on the daemon's PATH. Install one with "
            f"`{PRESETS['opencode'].install}` and sign in to it, or add a backend to the config."
        )
