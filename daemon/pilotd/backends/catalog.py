"""The backends and profiles on offer: those of the config, and agents found on PATH."""

import shutil
from dataclasses import dataclass

import anyio
import msgspec

from pilotd.backends.acp.backend import AcpBackend
from pilotd.backends.interface import Backend
from pilotd.backends.presets import PRESETS
from pilotd.config import Autonomy, BackendConfig, Config, Limits, ProfileConfig
from pilotd.workspaces.launcher import Launcher
from pilotd_protocol import ErrorKind, RpcError
from pilotd_protocol.decoding import suggestion


@dataclass(frozen=True)
class Setup:
    """A profile, with the defaults filled in."""

    name: str
    backend_name: str
    backend: Backend
    slots: anyio.Semaphore
    autonomy: Autonomy
    limits: Limits


class Catalog:
    def __init__(self, config: Config, launcher: Launcher) -> None:
        self.limits = config.limits
        self._config = config
        settings = {name: BackendConfig() for name in PRESETS} | config.backends
        self._backends = {
            name: (AcpBackend(name, entry, launcher), anyio.Semaphore(entry.max_runs))
            for name, entry in settings.items()
        }

    def names(self) -> list[str]:
        # Looked up each time, so that an agent installed later needs no restart.
        found = [name for name, preset in PRESETS.items() if shutil.which(preset.command[0])]
        return list(dict.fromkeys([*self._config.profiles, *self._config.backends, *found]))

    def default(self) -> str | None:
        """The configured default, else the first backend's own profile."""
        backends = (name for name in self.names() if name in self._backends)
        return self._config.default_profile or next(backends, None)

    def setup(self, name: str | None) -> Setup:
        name = self.default() if name is None else name
        if name is None or name not in self.names():
            raise RpcError(ErrorKind.NOT_FOUND, self._explain_missing(name))
        profile = self._config.profiles.get(name, ProfileConfig())
        backend = profile.backend or name
        overrides = {
            key: value
            for key in Limits.__struct_fields__
            if (value := getattr(profile, key, None)) is not None
        }
        limits = msgspec.structs.replace(self.limits, **overrides)
        return Setup(name, backend, *self._backends[backend], profile.autonomy, limits)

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
