"""Finding and reading the config file, and the credentials that it names."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pilotd.config import (
    AgentConfig,
    Config,
    DeliveryConfig,
    KubernetesPool,
    McpServerConfig,
    NotificationConfig,
    ProfileConfig,
    Section,
    ServerConfig,
    SshPool,
)
from pilotd.config.checking import check_config, check_known
from pilotd.masking import known_secrets
from pilotd_protocol.decoding import BadInput, convert, decode_text, decode_toml

_BACKEND_KINDS: dict[str, type[Section]] = {"acp": AgentConfig, "skill-runner": ServerConfig}
_POOL_KINDS: dict[str, type[Section]] = {"ssh": SshPool, "kubernetes": KubernetesPool}
# For an entry with no `kind`: a key, the kind if it has that, and the kind otherwise.
_USUAL_KINDS = {"backends": ("url", "skill-runner", "acp"), "pools": ("image", "kubernetes", "ssh")}


@dataclass(frozen=True)
class ConfigSource:
    path: Path
    # A named file must exist. The default one need not.
    named: bool
    credentials: Path
    presets: Collection[str]

    @classmethod
    def find(cls, given: str | None, presets: Collection[str]) -> "ConfigSource":
        named = given or os.environ.get("PILOTD_CONFIG")
        if named:
            path = Path(named).expanduser().absolute()
        else:
            import platformdirs

            path = platformdirs.user_config_path("pilotd") / "config.toml"
            # systemd names the folder, and joins several with colons.
            if folders := os.environ.get("CONFIGURATION_DIRECTORY"):
                path = Path(folders.partition(":")[0], "config.toml")
        folder = os.environ.pop("CREDENTIALS_DIRECTORY", None) or path.with_name("credentials")
        return cls(path, bool(named), Path(folder), presets)

    @property
    def in_use(self) -> Path | None:
        return self.path if self.named or os.path.lexists(self.path) else None

    def private_files(self, config: Config) -> list[Path]:
        """The files that no run or client may read.

        Under systemd there are two folders of credentials: its copies, and the originals.
        """
        keys = [b.client_key for b in config.backends.values() if isinstance(b, ServerConfig)]
        keys.append(config.tls.key if config.tls else None)
        keys.append(config.backups.folder if config.backups else None)
        named = [Path(os.path.expanduser(key)) for key in keys if key]
        return [self.path, self.credentials, self.path.with_name("credentials"), *named]

    def load(self) -> Config:
        """Read and check the config. Raises BadInput."""
        if self.in_use is None:
            return Config()
        try:
            data = decode_toml(decode_text(self.path.read_bytes()))
            data = {key: self._with_credentials(value, key) for key, value in data.items()}
            # Validated one by one first, because msgspec's errors leave out a table's name.
            _validate_each(data, "backends", _BACKEND_KINDS)
            _validate_each(data, "profiles", ProfileConfig)
            _validate_each(data, "mcp_servers", McpServerConfig)
            _validate_each(data, "notifications", NotificationConfig)
            _validate_each(data, "deliveries", DeliveryConfig)
            _validate_each(data, "pools", _POOL_KINDS)
            config = convert(data, Config)
            check_config(config, self.presets)
        except OSError as error:
            raise BadInput(f"{self.path}: cannot read the config: {error.strerror}.") from None
        except BadInput as error:
            raise BadInput(f"{self.path}: {error}") from None
        return config

    def _with_credentials(self, value: Any, at: str) -> Any:
        """Replace each `{ credential = "NAME" }` with the text of that file."""
        if not isinstance(value, dict):
            return value
        if value.keys() != {"credential"} or at.endswith((".env", ".headers")):
            return {
                key: self._with_credentials(inner, f"{at}.{key}") for key, inner in value.items()
            }
        name = value["credential"]
        if not isinstance(name, str) or "/" in name or not name.isprintable():
            raise BadInput(f"{at}: a credential is the name of a file in {self.credentials}.")
        path = self.credentials / name
        try:
            text = decode_text(path.read_bytes()).strip()
        except (OSError, BadInput) as error:
            cause = getattr(error, "strerror", error)
            raise BadInput(
                f"{at}: cannot read the credential {path}: {cause}. "
                f"Under systemd, add LoadCredential={name}:FILE to the unit."
            ) from None
        if at.startswith("tls.") or at.endswith((".ca_file", ".client_cert", ".client_key")):
            return str(path)
        known_secrets.add(text)
        return text


def _validate_each(
    data: dict[str, Any], table: str, types: type[Section] | Mapping[str, type[Section]]
) -> None:
    """Check each entry of a table. Among several types, its `kind` chooses."""
    entries = data.get(table)
    for name, entry in entries.items() if isinstance(entries, dict) else ():
        if not isinstance(entry, dict):
            raise BadInput(f"{table}.{name}: put this key under a heading like [{table}.NAME].")
        type_ = types
        if isinstance(type_, Mapping):
            key, with_it, without = _USUAL_KINDS[table]
            kind = str(entry.setdefault("kind", with_it if key in entry else without))
            check_known(f"{table}.{name}.kind", kind, type_)
            type_ = type_[kind]
        convert(entry, type_, at=f"{table}.{name}")
