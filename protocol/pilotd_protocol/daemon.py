"""The daemon itself, and its profiles."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pilotd_protocol.access import TokenScope
from pilotd_protocol.base import Params, Seq, doc


class NoParams(Params):
    pass


class ClientHello(Params, kw_only=True):
    name: Annotated[str | None, doc("The client's name, for the daemon's log.")] = None
    viewer: Annotated[
        Annotated[str, Meta(min_length=1, max_length=200)] | None,
        doc("Keeps archive, seen marks and drafts under this name, beyond the connection."),
    ] = None


class Hello(Struct, kw_only=True):
    """What this daemon can do."""

    api_version: int
    version: str
    features: Annotated[list[str], doc("The namespaces and methods that it serves.")]
    log_id: Annotated[str, doc("Changes if the database is replaced.")]
    principal: Annotated[str, doc("The name of the caller's token.")]
    scopes: list[TokenScope]
    max_request_bytes: Annotated[int, doc("A larger frame closes the connection with 1009.")]
    home: Annotated[str | None, doc("The daemon's home folder, for a client to expand `~`.")] = None
    seq: Seq


class DaemonStatus(Struct, kw_only=True):
    """How the daemon is doing."""

    version: str
    pid: int
    started_at: datetime
    state_dir: str
    config_path: Annotated[str | None, doc("Null if it runs without a config file.")]
    active_runs: int
    stopping: Annotated[bool, doc("It takes no new work, and waits for steps to finish.")]
    storage_error: Annotated[str | None, doc("Why the database cannot be written now.")]
    deliveries: Annotated[list[str], doc("The names that a delivery's `to` can have.")] = []
    seq: Seq


class ProfileRef(Params, kw_only=True):
    name: str


class Profile(Struct, kw_only=True):
    """A backend, and what its agent may do. The manual explains the keys."""

    id: Annotated[str, doc("Its name.")]
    name: str
    default: Annotated[bool, doc("Whether it serves calls that name no profile.")]
    editable: Annotated[bool, doc("False if it comes from the config.")]
    backend: str
    autonomy: Annotated[str, doc("`read_only`, `ask`, `edit`, `contained` or `auto`.")]
    mode: str | None
    model: str | None
    effort: str | None
    options: dict[str, str | bool] = {}
    fallback: Annotated[list[str], doc("Profiles for its steps while its provider is out.")] = []
    mcp_servers: list[str]
    skills: Annotated[list[str], doc("The library skills that its runs are offered.")]
    load_skills: bool
    save_learned_skills: bool
    sandbox: str | None
    network: bool | None
    allow_commands: list[str]
    allow_paths: list[str]
    allow_tools: list[str]
    deny_commands: list[str]
    deny_paths: list[str]
    deny_tools: list[str]
    allow_hosts: list[str] = []
    deny_hosts: list[str] = []
    memory_limit: Annotated[int | None, doc("The bytes that each of its runs may hold.")] = None
    process_limit: Annotated[int | None, doc("The processes and threads of each run.")] = None
    pool: Annotated[str | None, doc("Where its runs work. Null is beside the daemon.")] = None


class ProfileSave(Params, kw_only=True):
    name: Annotated[
        str, doc("Keys that are left out stay as they are.", min_length=1, max_length=100)
    ]
    backend: str | None = None
    autonomy: Literal["read_only", "ask", "edit", "contained", "auto"] | None = None
    mode: str | None = None
    model: str | None = None
    effort: str | None = None
    options: dict[str, str | bool] | None = None
    fallback: list[str] | None = None
    mcp_servers: Annotated[list[str] | None, doc("Names from the config.")] = None
    skills: list[str] | None = None
    load_skills: bool | None = None
    save_learned_skills: bool | None = None
    sandbox: Literal["auto", "on", "off"] | None = None
    network: bool | None = None
    allow_commands: list[str] | None = None
    allow_paths: list[str] | None = None
    allow_tools: list[str] | None = None
    deny_commands: list[str] | None = None
    deny_paths: list[str] | None = None
    deny_tools: list[str] | None = None
    allow_hosts: list[str] | None = None
    deny_hosts: list[str] | None = None
    memory_limit: Annotated[int | str | None, doc("Bytes, or a size such as `2G`.")] = None
    process_limit: int | None = None
    pool: Annotated[str | None, doc("A name from the config.")] = None
