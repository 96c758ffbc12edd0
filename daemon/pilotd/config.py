"""The config file."""

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field, structs

from pilotd.errors import CannotStart
from pilotd_protocol.decoding import BadInput, convert, decode_text, decode_toml, suggestion

MIB = 1 << 20
SHELL_BACKEND = "shell"
# The MCP server of the daemon's own tools.
OWN_SERVER = "pilotd"

Seconds = Annotated[float, Meta(gt=0, le=366 * 86_400)]
Count = Annotated[int, Meta(ge=1)]
Autonomy = Literal["read_only", "ask", "edit", "auto"]


class Section(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A misspelt key is an error, since ignoring it could drop a safeguard."""


class Limits(Section, kw_only=True, frozen=True):
    max_iterations: Count = 10
    startup_timeout: Seconds = 120
    idle_timeout: Seconds = 600
    run_timeout: Seconds = 3600
    permission_timeout: Seconds = 3600
    auth_timeout: Seconds = 86_400
    park_after: Seconds = 60
    abandon_after: Seconds = 7 * 86_400
    provider_retry_delay: Seconds = 30
    cancel_grace: Seconds = 5
    max_request_bytes: Annotated[int, Meta(ge=1024)] = 16 * MIB
    max_agent_line_bytes: Annotated[int, Meta(ge=1024)] = 16 * MIB
    max_output_bytes: Annotated[int, Meta(ge=1024)] = 512 * MIB
    max_copy_bytes: Count = 2048 * MIB
    max_copy_files: Count = 200_000


class AgentConfig(Section, kw_only=True, frozen=True, tag_field="kind", tag="acp"):
    preset: str | None = None
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    env: dict[str, str] = {}
    max_runs: Count = 4
    asking_modes: list[str] = []
    state: list[str] = []
    key_variables: list[Annotated[str, Meta(pattern=r"^\w+$")]] | None = None
    credentials_file: str | None = None
    login_command: Annotated[list[str], Meta(min_length=1)] | None = None


class ServerConfig(Section, kw_only=True, frozen=True, tag_field="kind", tag="skill-runner"):
    url: str
    engine: str = "codex"
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    max_runs: Count = 4
    cache: bool = False
    auto_reply_after: Count | None = None
    poll_interval: Seconds = 2
    resume_timeout: Seconds = 30
    username: str | None = None
    password: str | None = None
    headers: dict[str, str] = {}
    verify_tls: bool = True
    ca_file: str | None = None
    client_cert: str | None = None
    client_key: str | None = None


BackendConfig = AgentConfig | ServerConfig
_BACKEND_KINDS: dict[str, type[Section]] = {"acp": AgentConfig, "skill-runner": ServerConfig}


class McpServerConfig(Section, kw_only=True, frozen=True):
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}


class Safeguards(Section, kw_only=True, frozen=True):
    """What `[defaults]` sets for every run. A profile adds to its lists, and overrides the rest."""

    sandbox: Literal["auto", "on", "off"] | None = None
    network: bool | None = None
    writable: list[str] = []
    deny_commands: list[str] = []
    deny_paths: list[str] = []
    deny_tools: list[str] = []


class ProfileConfig(Safeguards, kw_only=True, frozen=True):
    backend: str | None = None
    autonomy: Autonomy = "ask"
    allow_commands: list[str] = []
    allow_paths: list[str] = []
    allow_tools: list[str] = []
    mode: str | None = None
    model: str | None = None
    effort: str | None = None
    mcp_servers: list[str] = []
    skills: list[str] = []
    load_skills: bool = True
    save_learned_skills: bool = True
    startup_timeout: Seconds | None = None
    idle_timeout: Seconds | None = None
    run_timeout: Seconds | None = None
    permission_timeout: Seconds | None = None
    auth_timeout: Seconds | None = None


class Config(Section, kw_only=True, frozen=True):
    listen: str | None = None
    allowed_origins: list[str] = []
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    default_profile: str | None = None
    skills_folder: str = "Pilot/Skills"
    limits: Limits = field(default_factory=Limits)
    backends: dict[str, BackendConfig] = {}
    profiles: dict[str, ProfileConfig] = {}
    mcp_servers: dict[str, McpServerConfig] = {}
    defaults: Safeguards = field(default_factory=Safeguards)

    def profile(self, name: str | None) -> ProfileConfig:
        """With the defaults filled in. None gives what governs a command that has no profile."""
        profile = self.profiles.get(name or "", ProfileConfig())
        merged: dict[str, Any] = {}
        for key in Safeguards.__struct_fields__:
            own, default = getattr(profile, key), getattr(self.defaults, key)
            merged[key] = (
                default + own if isinstance(own, list) else default if own is None else own
            )
        for key, paths in (merged | {"allow_paths": profile.allow_paths}).items():
            if key in ("writable", "allow_paths", "deny_paths"):
                merged[key] = [os.path.expanduser(path) for path in paths]
        return structs.replace(profile, **merged)


def find_config(given: str | None) -> Path | None:
    """A named file must exist. The default one need not."""
    if named := given or os.environ.get("PILOTD_CONFIG"):
        return Path(named).expanduser().absolute()
    import platformdirs

    default = platformdirs.user_config_path("pilotd") / "config.toml"
    return default if os.path.lexists(default) else None


def load_config(path: Path | None, presets: Collection[str]) -> Config:
    if path is None:
        return Config()
    try:
        data = decode_toml(decode_text(path.read_bytes()))
        # Validated one by one first, because msgspec's errors leave out a table's name.
        _validate_each(data, "backends", None)
        _validate_each(data, "profiles", ProfileConfig)
        _validate_each(data, "mcp_servers", McpServerConfig)
        config = convert(data, Config)
        check_config(config, presets)
    except OSError as error:
        raise CannotStart(f"{path}: cannot read the config: {error.strerror}.") from None
    except BadInput as error:
        raise CannotStart(f"{path}: {error}") from None
    return config


def parse_listen(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not (host and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise BadInput(f'"{address}" is not HOST:PORT. Write it like "127.0.0.1:7431".')
    return host.strip("[]"), int(port)


def _validate_each(data: dict[str, Any], table: str, type_: type[Section] | None) -> None:
    """With no type, each entry is a backend, and says which kind."""
    entries = data.get(table)
    for name, entry in entries.items() if isinstance(entries, dict) else ():
        if not isinstance(entry, dict):
            raise BadInput(f"{table}.{name}: put this key under a heading like [{table}.NAME].")
        if type_ is None:
            kind = str(entry.setdefault("kind", "skill-runner" if "url" in entry else "acp"))
            _check_choice(f"{table}.{name}.kind", kind, _BACKEND_KINDS)
        convert(entry, type_ or _BACKEND_KINDS[kind], at=f"{table}.{name}")


def check_config(config: Config, presets: Collection[str]) -> None:
    if config.listen is not None:
        try:
            parse_listen(config.listen)
        except BadInput as error:
            raise BadInput(f"listen: {error}") from None
    for name, backend in config.backends.items():
        if name == SHELL_BACKEND:
            raise BadInput(f"backends.{name}: this name is built in. Choose another.")
        if isinstance(backend, ServerConfig):
            _check_server(f"backends.{name}", backend)
            continue
        _check_folders(f"backends.{name}.state", backend.state)
        credentials = [backend.credentials_file] if backend.credentials_file else []
        _check_folders(f"backends.{name}.credentials_file", credentials)
        if backend.preset is not None:
            _check_choice(f"backends.{name}.preset", backend.preset, presets)
        elif backend.command is None and name not in presets:
            raise BadInput(
                f'backends.{name}: set command = ["program", "argument"], '
                f"or a preset ({', '.join(presets)})."
            )
    backends = [*config.backends, *(name for name in presets if name not in config.backends)]
    for name, profile in config.profiles.items():
        if profile.backend is None and name not in backends:
            raise BadInput(f'profiles.{name}: "backend" is required. {suggestion(name, backends)}')
        _check_choice(f"profiles.{name}.backend", profile.backend or name, backends)
        _check_rules(f"profiles.{name}", profile)
        for server in profile.mcp_servers:
            _check_choice(f"profiles.{name}.mcp_servers", server, config.mcp_servers)
    parts = Path(config.skills_folder).parts
    if not parts or {"/", ".."} & set(parts) or not config.skills_folder.isprintable():
        raise BadInput('skills_folder: name a folder inside the workspace, such as "Pilot/Skills".')
    _check_rules("defaults", config.defaults)
    for name, entry in config.mcp_servers.items():
        if name.startswith(OWN_SERVER):
            raise BadInput(
                f'mcp_servers.{name}: names that start with "{OWN_SERVER}" are built in.'
            )
        if (entry.command is None) == (entry.url is None):
            raise BadInput(f"mcp_servers.{name}: set either command or url.")
    if config.default_profile is not None:
        _check_choice("default_profile", config.default_profile, [*config.profiles, *backends])


def _check_server(table: str, server: ServerConfig) -> None:
    if not is_web_address(server.url) or {"@", "?", "#"} & set(server.url):
        raise BadInput(
            f'{table}.url: write it like "http://127.0.0.1:8000". '
            "Credentials go in username and password, or in headers."
        )
    if (server.username is None) != (server.password is None):
        raise BadInput(f"{table}: username and password go together.")
    if server.client_key and not server.client_cert:
        raise BadInput(f"{table}.client_key: it needs client_cert.")
    _check_headers(f"{table}.headers", server.headers)
    for key in ("ca_file", "client_cert", "client_key"):
        _check_folders(f"{table}.{key}", [path] if (path := getattr(server, key)) else [])


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(sound) and url.isprintable() and " " not in url


def _check_headers(key: str, headers: dict[str, str]) -> None:
    for name, value in headers.items():
        sound = value.isascii() and value.isprintable() and value == value.strip()
        if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and sound):
            raise BadInput(f"{key}.{name}: a header is plain ASCII, on one line.")


def _check_rules(table: str, rules: Safeguards) -> None:
    """A rule that can never match would be a safeguard that is silently missing."""
    _check_folders(f"{table}.writable", rules.writable)
    for key in ("allow_commands", "deny_commands"):
        for rule in getattr(rules, key, ()):
            lexer = shlex.shlex(rule, posix=False, punctuation_chars=True)
            try:
                sound = shlex.split(rule) and not any(word[0] in "();<>|&" for word in lexer)
            except ValueError:
                sound = False
            if not sound or "\xa0" in rule:
                raise BadInput(
                    f'{table}.{key}: {rule!r} is not one command. Write it like "git push *".'
                )
    for key in ("allow_paths", "deny_paths"):
        for rule in getattr(rules, key, ()):
            if rule != rule.strip() or rule[:1] in "!#" or ".." in rule.split("/") or "\\" in rule:
                raise BadInput(
                    f'{table}.{key}: {rule!r} is not a path pattern. Write it like "docs/".'
                )


def _check_folders(key: str, paths: list[str]) -> None:
    for path in paths:
        if not os.path.isabs(os.path.expanduser(path)):
            raise BadInput(f'{key}: "{path}" must be absolute, or start with ~.')


def _check_choice(key: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise BadInput(f'{key}: "{value}" is not known. {suggestion(value, choices)}')
