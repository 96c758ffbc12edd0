"""The backends and profiles on offer: those of the config, and agents found on PATH."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from pilotd.backends.agent_backend import AgentBackend
from pilotd.backends.entry import BackendEntry
from pilotd.backends.interface import SETTINGS, Settings
from pilotd.backends.keys import Keys
from pilotd.backends.presets import PRESETS
from pilotd.backends.server_backend import ServerBackend
from pilotd.config import (
    AgentConfig,
    BackendConfig,
    Config,
    Limits,
    McpServerConfig,
    ProfileConfig,
)
from pilotd.config.checking import check_config
from pilotd.logs import log
from pilotd.path_policy import PathPolicy
from pilotd.placement.local import LocalPlacement
from pilotd_protocol import ErrorKind, Failure, RpcError
from pilotd_protocol.decoding import BadInput, convert, suggestion


@dataclass(frozen=True)
class ResolvedProfile:
    """A profile, with the defaults filled in."""

    name: str
    rules: ProfileConfig
    backend: BackendEntry
    limits: Limits
    mcp_servers: Mapping[str, McpServerConfig]
    path_policy: PathPolicy

    @property
    def settings(self) -> Settings:
        given = self.backend.default_settings
        named = {name: getattr(self.rules, name) or given.get(name) for name in SETTINGS}
        return {**named, "options": dict(self.rules.options)}


class Catalog:
    def __init__(
        self, config: Config, local: LocalPlacement, keys: Path, path_policy: PathPolicy
    ) -> None:
        self.path_policy = path_policy
        self.backends: dict[str, BackendEntry] = {}
        # Each is given a backend's name, and its provider's new limit or None.
        self.limit_listeners: list[Callable[[str, Failure | None], None]] = []
        self._local = local
        self._keys = keys
        # Profiles saved over RPC: all that are stored, and those that fit the config.
        self._stored: dict[str, dict[str, Any]] = {}
        self._saved: dict[str, dict[str, Any]] = {}
        self.load(config)

    def load(self, config: Config) -> None:
        """Put a config in force. Raises BadInput, and then nothing has changed."""
        wanted = {**{name: AgentConfig() for name in PRESETS}, **config.backends}
        entries = {name: self._entry(name, entry, config.limits) for name, entry in wanted.items()}
        _check_modes(config, entries)
        for name, old in self.backends.items():
            # Its runs share the slots, the sign-ins and any new credentials with later ones.
            if name in entries and old.known.url == entries[name].known.url:
                if old.config != wanted[name]:
                    old.configure(wanted[name], config.limits)
                entries[name] = old
        self.config = self._config = config
        self.limits, self.backends, self._saved = config.limits, entries, {}
        self.path_policy.roots = tuple(
            Path(os.path.realpath(os.path.expanduser(p))) for p in config.workspace_roots
        )
        self.restore(self._stored)

    def rules(self, name: str | None) -> ProfileConfig:
        return self._config.profile(name)

    def editable(self, name: str) -> bool:
        return name not in self.config.profiles

    def restore(self, saved: dict[str, dict[str, Any]]) -> None:
        """Load saved profiles. One that does not fit the config stays stored, and is not used."""
        self._stored = dict(saved)
        # All at once, since one may name another as its fallback.
        with suppress(BadInput):
            self._adopt({name: saved[name] for name in saved if self.editable(name)})
        for name, settings in saved.items():
            try:
                self.save(name, settings)
            except (BadInput, RpcError) as error:
                log.warning("profile.unusable", profile=name, error=str(error))

    def save(self, name: str, changes: dict[str, Any]) -> dict[str, Any]:
        """Change a saved profile. Returns its settings, to be stored."""
        self._require_editable(name)
        self._adopt(self._saved | {name: self._saved.get(name, {}) | changes})
        self._stored[name] = self._saved[name]
        return self._saved[name]

    def forget(self, name: str) -> None:
        self._require_editable(name)
        if name not in self._saved:
            raise RpcError(ErrorKind.NOT_FOUND, f'No saved profile is named "{name[:100]}".')
        self._adopt({key: settings for key, settings in self._saved.items() if key != name})
        del self._stored[name]

    def _entry(self, name: str, config: BackendConfig, limits: Limits) -> BackendEntry:
        keys = Keys(self._keys, name)
        if not isinstance(config, AgentConfig):
            return ServerBackend(name, config, limits, keys)
        entry = AgentBackend(name, config, limits, keys, self._local)
        entry.slots.on_limit = partial(self._limit_changed, name)
        return entry

    def _limit_changed(self, backend: str, limit: Failure | None) -> None:
        for listener in self.limit_listeners:
            listener(backend, limit)

    def _require_editable(self, name: str) -> None:
        if not self.editable(name):
            raise RpcError(
                ErrorKind.FORBIDDEN, f'The profile "{name}" is in the config. Change it there.'
            )

    def _adopt(self, saved: dict[str, dict[str, Any]]) -> None:
        """Raises BadInput, and then nothing has changed."""
        profiles = {name: convert(settings, ProfileConfig) for name, settings in saved.items()}
        config = msgspec.structs.replace(self.config, profiles=self.config.profiles | profiles)
        check_config(config, PRESETS)
        _check_modes(config, self.backends)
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

    def profile(self, name: str | None) -> ResolvedProfile:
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
        return ResolvedProfile(
            name,
            profile,
            self.backends[profile.backend or name],
            msgspec.structs.replace(self.limits, **overrides),
            {server: self._config.mcp_servers[server] for server in profile.mcp_servers},
            self.path_policy,
        )

    def fallbacks(self, name: str | None) -> list[ResolvedProfile]:
        """The profiles that may take over from one, in order, less those that are not on offer."""
        names = self.rules(self.default() if name is None else name).fallback
        return [self.profile(other) for other in names if other in self.names()]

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


def _check_modes(config: Config, backends: Mapping[str, BackendEntry]) -> None:
    for name, profile in config.profiles.items():
        try:
            if profile.mode:
                backends[profile.backend or name].check_mode(profile.mode, profile.autonomy)
        except RpcError as error:
            raise BadInput(f"profiles.{name}.mode: {error}") from None
