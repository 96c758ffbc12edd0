"""The form of a preset."""

import os
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pilotd.backends.interface import RoundSign
from pilotd.backends.presets.providers import Providers
from pilotd.backends.presets.session_setup import SessionFacts, SessionSetup


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How an agent speaks ACP. The defaults are for one that we do not know."""

    # The modes in which it asks before it acts. A session is put in the first if need be.
    asking_modes: tuple[str, ...] = ()
    session_meta: Mapping[str, Any] = field(default_factory=dict)
    round_sign: RoundSign = "open_calls"
    # What comes once for each model response, and so shows rounds that have no tool call.
    round_mark: Literal["usage_update", "token_rise"] | None = None
    # The tools whose calls stay open while a subagent makes calls of its own.
    enclosing_tools: tuple[str, ...] = ()
    tokens_cover: Literal["turn", "last_round", "session", "chunk"] = "turn"
    # True if it makes model calls, such as for a title, whose tokens it does not report.
    omits_tokens: bool = False
    cost_covers: Literal["session", "process"] = "session"
    # A path in an update's `_meta`, and the value there which says that the turn has failed.
    failed_turn: tuple[tuple[str, ...], str] | None = None
    auth_codes: tuple[int, ...] = ()
    # True if it writes the provider's HTTP status at the start of an error's `data.details`.
    status_in_details: bool = False
    # The notification in which it tells of a provider's error that it will retry.
    retry_notice: str | None = None
    # The words with which it refuses a prompt while it is still ending a cancelled turn.
    busy_error: str | None = None
    command_in_title: bool = False
    # True if it can, and does not say so.
    mcp_over_http: bool = False
    # True if it would start a turn before its MCP servers have answered, and so without them.
    mcp_in_background: bool = False
    # True if the preset names the daemon's MCP server in the agent's settings, as ACP has no
    # place for a timeout, and the session must not name it again.
    tools_in_settings: bool = False


@dataclass(frozen=True, kw_only=True)
class Preset(Dialect):
    command: tuple[str, ...]
    install: str
    # Where it keeps its sessions and sign-in, which the sandbox leaves writable. Each is a
    # variable that can move it (if any), the default for that, and a path from there.
    state: tuple[tuple[str, str, str], ...]
    # The names of JSON files in `state` that it saves through a temporary file beside them.
    rewritten: tuple[str, ...] = ()
    nests_sandbox: bool = False
    # Makes the agent ask before it acts. It goes over the daemon's own environment.
    env: Mapping[str, str] = field(default_factory=dict)
    # What depends on the session. It may read files, and raise RunFailed.
    set_up: Callable[[SessionFacts], SessionSetup] = lambda _: SessionSetup()
    # The next five are for contained work. Its model's and sign-in's hosts, as in `allow_hosts`.
    hosts: tuple[str, ...] = ()
    # Those for telemetry and catalogues, which are refused without asking.
    unneeded_hosts: tuple[str, ...] = ()
    # Patterns for its own variables among the daemon's.
    variables: tuple[str, ...] = ()
    # Its settings, as in `state`. They stay read-only, since they say which hosts it may reach.
    settings: tuple[tuple[str, str, str], ...] = ()
    # It is given the first of those.
    providers: Callable[[SessionFacts, str], Providers] = lambda *_: Providers()
    # The agent's own names for the daemon's tools, where it would drop ours.
    tool_names: Mapping[str, str] = field(default_factory=dict)
    # The seconds after which it gives up on a tool's call, if no setting can raise that.
    call_limit: float | None = None
    # Variables that get a fresh secret for each process.
    secret_env: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    # The agent's method that makes it use the key from there.
    key_method: str | None = None
    # In the first of `state`.
    credentials_file: str | None = None
    # The agent's method that makes it use that file, and the variables that the method needs.
    file_method: str | None = None
    file_method_env: Mapping[str, str] = field(default_factory=dict)
    # Follow the program's name.
    login_arguments: tuple[str, ...] = ()
    # Methods that it lists, and cannot carry out through `authenticate` alone.
    unusable_methods: tuple[str, ...] = ()

    def state_paths(self, env: Mapping[str, str]) -> list[str]:
        return _paths(self.state, env)

    def settings_paths(self, env: Mapping[str, str]) -> list[str]:
        return _paths(self.settings, env)

    def environment(self, configured: Mapping[str, str]) -> dict[str, str]:
        """What to add to the daemon's environment. `configured` is the backend's `env`."""
        return {
            **self.env,
            **{key: secrets.token_urlsafe() for key in self.secret_env},
            **configured,
        }


def _paths(places: tuple[tuple[str, str, str], ...], env: Mapping[str, str]) -> list[str]:
    home = env.get("HOME") or os.path.expanduser("~")
    return [
        os.path.join(env.get(variable) or os.path.join(home, default), rest)
        for variable, default, rest in places
    ]
