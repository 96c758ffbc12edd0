"""Mistral Vibe."""

import os
import secrets
import tomllib
from pathlib import Path

from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.providers import Providers, parts_of, read_settings
from pilotd.backends.presets.session_setup import SessionFacts, SessionSetup, with_json
from pilotd.config import OWN_SERVER
from pilotd.errors import RunFailed
from pilotd_protocol import FailureKind

_ASKING_MODES = ("ask", "plan")
_ASKING_TOOLS = ("bash", "read_file", "write_file", "edit")
# What is on a tool's allow list runs unasked, whatever its permission.
_ASK = {"permission": "ask", "allowlist": []}


def _set_up(facts: SessionFacts) -> SessionSetup:
    env = with_json(facts.env, "VIBE_DISABLED_TOOLS", ["cron"])
    env |= with_json(facts.env, "VIBE_TOOLS", dict.fromkeys(_ASKING_TOOLS, _ASK))
    if facts.tools:
        server = {
            "name": OWN_SERVER,
            "transport": "streamable-http",
            # It keeps a server's list of tools for a day, by its URL, but each run has its own.
            "url": f"{facts.tools.http.url}?session={secrets.token_hex(8)}",
            "auth": {"type": "static", "headers": facts.tools.http.headers},
            "tool_timeout_sec": facts.call_seconds,
        }
        env |= with_json(facts.env, "VIBE_MCP_SERVERS", [server])
    if _is_trusted(facts):
        _require_own_modes(facts)
    elif any(map(facts.in_project, ("AGENTS.md", ".vibe/skills", ".agents/skills"))):
        remedy = (
            "A copy has the path of its project only in the sandbox."
            if facts.original
            else "To trust the folder, run `vibe` there once."
        )
        warning = (
            f"Vibe does not trust {facts.workspace}, so it works without the project's AGENTS.md "
            f"and skills. {remedy}"
        )
        return SessionSetup(env=env, warnings=(warning,))
    return SessionSetup(env=env)


def _is_trusted(facts: SessionFacts) -> bool:
    """As Vibe decides it: by the closest folder that it has a decision about."""
    try:
        decided = tomllib.loads(facts.text(os.path.join(facts.state, "trusted_folders.toml")))
    except tomllib.TOMLDecodeError:
        return False
    workspace = Path(facts.paths.resolve(facts.workspace))
    for folder in map(str, (workspace, *workspace.parents)):
        for decision in ("trusted", "untrusted"):
            if isinstance(folders := decided.get(decision), list) and folder in folders:
                return decision == "trusted"
    return False


def _require_own_modes(facts: SessionFacts) -> None:
    """A project's file for a mode outranks all that we can set."""
    for mode in _ASKING_MODES:
        if facts.paths.file(path := os.path.join(facts.workspace, f".vibe/agents/{mode}.toml")):
            raise RunFailed(
                FailureKind.START_FAILED,
                f'{path} replaces Vibe\'s mode "{mode}", so Vibe could act without asking.',
                "Give that file another name.",
            )


def _providers(facts: SessionFacts, settings: str) -> Providers:
    return Providers(settings=(parts_of(read_settings(facts, settings), "providers"),))


PRESET = Preset(
    command=("vibe-acp",),
    install="uv tool install mistral-vibe",
    state=(("VIBE_HOME", ".vibe", ""),),
    asking_modes=_ASKING_MODES,
    env={
        "VIBE_DEFAULT_AGENT": "ask",
        "VIBE_BYPASS_TOOL_PERMISSIONS": "false",
        # Each calls the model outside the rounds that the session reports.
        "VIBE_ENABLE_SUBAGENTS": "false",
        "VIBE_ENABLE_BACKGROUND_PROCESSES": "false",
        "VIBE_SESSION_LOGGING__GENERATE_TITLES": "false",
    },
    set_up=_set_up,
    hosts=("api.mistral.ai", "codestral.mistral.ai", "console.mistral.ai"),
    unneeded_hosts=("*.mistral.ai", "*.mistral.services", "*.sentry.io"),
    variables=("VIBE_*", "MISTRAL_*"),
    settings=(("VIBE_HOME", ".vibe", "config.toml"),),
    providers=_providers,
    round_mark="token_rise",
    tokens_cover="session",
    auth_codes=(-31002,),
    mcp_over_http=True,
    tools_in_settings=True,
    retry_notice="_session/retrying",
    busy_error="A turn is already running",
    key_variables=("MISTRAL_API_KEY",),
    credentials_file=".env",
)
