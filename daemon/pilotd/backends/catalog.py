"""The backends and profiles on offer: those of the config, and agents found on PATH."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import anyio
import msgspec

from pilotd.backends.acp.driver import AcpDriver
from pilotd.backends.interface import SETTINGS, Driver, Greeting, Settings
from pilotd.backends.presets import PRESETS
from pilotd.config import (
    Autonomy,
    BackendConfig,
    Config,
    Limits,
    McpServerConfig,
    ProfileConfig,
    check_config,
)
from pilotd.logs import log
from pilotd.workspaces.launcher import Launcher
from pilotd_protocol import Backend, BackendState, Choices, ErrorKind, Failure, RpcError
from pilotd_protocol.decoding import BadInput, convert, suggestion


class BackendEntry:
    """A backend's driver, its slots (first come, first served) and what it last showed."""

    def __init__(self, name: str, config: BackendConfig, launcher: Launcher) -> None:
        preset = config.preset or (name if name in PRESETS else None)
        self.name = name
        self.driver: Driver = AcpDriver(name, config, PRESETS.get(preset or ""), launcher)
        self.slots = anyio.Semaphore(config.max_runs)
        self.probing = anyio.Lock()
        self.known = Backend(id=name, kind=config.kind, preset=preset, max_runs=config.max_runs)

    def check_mode(self, mode: str, autonomy: Autonomy) -> None:
        if autonomy != "auto" and not self.driver.keeps_asking(mode):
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
            state=self.known.state if self.driver.installed() else BackendState.MISSING,
            active_runs=self.known.max_runs - self.slots.value,
            queued_runs=self.slots.statistics().tasks_waiting,
        )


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
        return {name: getattr(self.profile, name) for name in SETTINGS}


class Catalog:
    def __init__(self, config: Config, launcher: Launcher) -> None:
        self.limits = config.limits
        self._file = self._config = config
        self._saved: dict[str, dict[str, Any]] = {}
        entries = {name: BackendConfig() for name in PRESETS} | config.backends
        self.backends = {name: BackendEntry(name, c, launcher) for name, c in entries.items()}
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
        found = [name for name in PRESETS if self.backends[name].driver.installed()]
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
