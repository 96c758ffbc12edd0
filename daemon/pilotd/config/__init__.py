"""The keys of the config file."""

import base64
import os
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from pilotd_protocol.durations import parse_duration

MIB = 1 << 20
SHELL_BACKEND = "shell"
# Where a pod's worker keeps its files.
POD_FOLDER = "/pilotd"
# The MCP server of the daemon's own tools.
OWN_SERVER = "pilotd"
BUILTIN_TOOLS = LOAD_SKILL, SAVE_SKILL, ASK_USER = "load_skill", "save_skill", "ask_user"

# As in systemd, 1K is 1024.
_SIZE = re.compile(
    r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([KMGT]?)(?:i?B)?\s*", re.IGNORECASE | re.ASCII
)

Seconds = Annotated[float, Meta(gt=0, le=366 * 86_400)]
Count = Annotated[int, Meta(ge=1)]
Word = Annotated[str, Meta(min_length=1)]
Autonomy = Literal["read_only", "ask", "edit", "contained", "auto"]


class Section(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A table of the config. An unknown key is an error, as ignoring it could drop a safeguard."""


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
    provider_patience: Seconds = 120
    cancel_grace: Seconds = 5
    shutdown_grace: Annotated[float, Meta(ge=0, le=3600)] = 60
    min_free_bytes: Annotated[int, Meta(ge=0)] = 64 * MIB
    max_connections: Count = 256
    max_calls_in_flight: Count = 1024
    max_subscriptions: Count = 256
    max_request_bytes: Annotated[int, Meta(ge=1024)] = 16 * MIB
    max_agent_line_bytes: Annotated[int, Meta(ge=1024)] = 16 * MIB
    max_output_bytes: Annotated[int, Meta(ge=1024)] = 512 * MIB
    max_copy_bytes: Count = 2048 * MIB
    max_ignored_bytes: Annotated[int, Meta(ge=0)] = 2048 * MIB
    max_copy_files: Count = 200_000


class AgentConfig(Section, kw_only=True, frozen=True, tag_field="kind", tag="acp"):
    preset: str | None = None
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    env: dict[str, str] = {}
    max_runs: Count = 4
    max_waiting_runs: Annotated[int, Meta(ge=0)] = 16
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


class _Pool(Section, kw_only=True, frozen=True, tag_field="kind"):
    python: Word = "python3"
    env: dict[str, str] = {}
    lease: Annotated[float, Meta(ge=8, le=86_400)] = 60
    start_timeout: Seconds = 3600


class SshPool(_Pool, kw_only=True, frozen=True, tag="ssh"):
    hosts: Annotated[list[Word], Meta(min_length=1)]
    ssh_options: list[str] = []
    # For each host.
    max_runs: Count = 4
    folder: str = "~/.local/state/pilotd-worker"


class KubernetesPool(_Pool, kw_only=True, frozen=True, tag="kubernetes"):
    image: Word
    context: Word | None = None
    namespace: Word | None = None
    cpu: Word | Annotated[float, Meta(gt=0)] = "1"
    memory: Word = "2Gi"
    pod_template: dict[str, Any] = {}
    callback_url: str | None = None
    listen: str | None = None
    max_runs: Count = 100


PoolConfig = SshPool | KubernetesPool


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
    readable: list[str] = []
    pass_env: list[str] = []
    allow_hosts: list[str] = []
    deny_hosts: list[str] = []
    deny_commands: list[str] = []
    deny_paths: list[str] = []
    deny_tools: list[str] = []
    memory_limit: int | str | None = None
    process_limit: Annotated[int, Meta(ge=1, le=4_000_000)] | None = None

    @property
    def memory_bytes(self) -> int | None:
        """None also if the limit is no size."""
        found = _SIZE.fullmatch(str(self.memory_limit))
        return (
            int(float(found[1]) * 1024 ** " KMGT".index(found[2].upper() or " ")) if found else None
        )


class ProfileConfig(Safeguards, kw_only=True, frozen=True):
    backend: str | None = None
    pool: str | None = None
    autonomy: Autonomy = "ask"
    allow_commands: list[str] = []
    allow_paths: list[str] = []
    allow_tools: list[str] = []
    mode: str | None = None
    model: str | None = None
    effort: str | None = None
    options: dict[str, str | bool] = {}
    fallback: list[str] = []
    mcp_servers: list[str] = []
    skills: list[str] = []
    load_skills: bool = True
    save_learned_skills: bool = True
    startup_timeout: Seconds | None = None
    idle_timeout: Seconds | None = None
    run_timeout: Seconds | None = None
    permission_timeout: Seconds | None = None
    auth_timeout: Seconds | None = None


class TlsConfig(Section, kw_only=True, frozen=True):
    cert: str
    key: str


class NotificationConfig(Section, kw_only=True, frozen=True):
    url: str | None = None
    secret: str | None = None
    headers: dict[str, str] = {}
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    on: list[Literal["waiting", "failed", "finished"]] = field(
        default_factory=lambda: ["waiting", "failed"]
    )
    scheduled_only: bool = False
    delay: Annotated[float, Meta(ge=0, le=86_400)] = 0

    def signing_key(self) -> bytes:
        secret = self.secret or ""
        if secret.startswith("whsec_"):
            return base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        return secret.encode()


class DeliveryConfig(Section, kw_only=True, frozen=True):
    remote: Annotated[str, Meta(min_length=1)]
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    env: dict[str, str] = {}
    timeout: Seconds = 600


class BackupConfig(Section, kw_only=True, frozen=True):
    folder: str
    every: Seconds | str = 86_400
    keep: Count = 7

    @property
    def seconds(self) -> float | None:
        """None if `every` is no length of time."""
        return parse_duration(self.every) if isinstance(self.every, str) else self.every


class Config(Section, kw_only=True, frozen=True):
    listen: str | None = None
    tls: TlsConfig | None = None
    allow_plaintext: bool = False
    allowed_origins: list[str] = []
    workspace_roots: list[str] = []
    retention_days: Annotated[float, Meta(gt=0)] = 90
    backups: BackupConfig | None = None
    notifications: dict[str, NotificationConfig] = {}
    deliveries: dict[str, DeliveryConfig] = {}
    log_format: Literal["auto", "json", "console"] = "auto"
    log_prompts: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    default_profile: str | None = None
    skills_folder: str = "Pilot/Skills"
    limits: Limits = field(default_factory=Limits)
    backends: dict[str, BackendConfig] = {}
    pools: dict[str, PoolConfig] = {}
    profiles: dict[str, ProfileConfig] = {}
    mcp_servers: dict[str, McpServerConfig] = {}
    defaults: Safeguards = field(default_factory=Safeguards)

    def profile(self, name: str | None) -> ProfileConfig:
        """A profile with the defaults filled in. Pass None for a command that has no profile."""
        profile = self.profiles.get(name or "", ProfileConfig())
        merged: dict[str, Any] = {}
        for key in Safeguards.__struct_fields__:
            own, default = getattr(profile, key), getattr(self.defaults, key)
            merged[key] = (
                default + own if isinstance(own, list) else default if own is None else own
            )
        for key, paths in (merged | {"allow_paths": profile.allow_paths}).items():
            if key in ("writable", "readable", "allow_paths", "deny_paths"):
                merged[key] = [os.path.expanduser(path) for path in paths]
        return structs.replace(profile, **merged)
