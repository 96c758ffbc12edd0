"""Codex, through its ACP adapter."""

import ast
from typing import Any

from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.providers import Providers, parts_of, read_settings
from pilotd.backends.presets.session_setup import (
    SessionFacts,
    SessionSetup,
    lenient_json,
    with_json,
)
from pilotd.config import OWN_SERVER
from pilotd.errors import RunFailed
from pilotd_protocol import FailureKind

# Each calls the model outside the rounds that the session reports.
_UNCOUNTED = ("multi_agent", "multi_agent_v2", "goals", "memories")


def _set_up(facts: SessionFacts) -> SessionSetup:
    # The adapter trusts every workspace, and no setting outranks a rule.
    for path in facts.in_project(".codex/rules/*.rules"):
        if not _only_restricts(facts.text(path, otherwise="unreadable()")):
            raise RunFailed(
                FailureKind.START_FAILED,
                f"{path} may let Codex run commands outside its sandbox without asking.",
                'Keep only rules whose decision is "prompt" or "forbidden" there. '
                "A profile's allow_commands can do what the others did.",
            )
    config: dict[str, Any] = {
        "features": dict.fromkeys(_UNCOUNTED, False),
        # A model's entry in its catalogue turns subagents on whatever the features say.
        "agents": {"enabled": False},
    }
    if facts.tools:
        http = facts.tools.http
        server = {"url": http.url, "http_headers": http.headers}
        config["mcp_servers"] = {OWN_SERVER: {**server, "tool_timeout_sec": facts.call_seconds}}
    return SessionSetup(env=with_json(facts.env, "CODEX_CONFIG", config))


def _only_restricts(rules: str) -> bool:
    """Rules are written in Starlark, which Python can parse. One with no decision allows."""
    try:
        calls = [node for node in ast.walk(ast.parse(rules)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    restricting = {"decision='prompt'", "decision='forbidden'"}
    return all(restricting & {*map(ast.unparse, call.keywords)} for call in calls)


def _providers(facts: SessionFacts, settings: str) -> Providers:
    layers = read_settings(facts, settings), lenient_json(facts.env.get("CODEX_CONFIG", ""))
    keys = ("model_providers", "openai_base_url", "chatgpt_base_url")
    return Providers(settings=tuple(parts_of(layer, *keys) for layer in layers))


PRESET = Preset(
    command=("codex-acp",),
    install="npm install -g @agentclientprotocol/codex-acp",
    state=(("CODEX_HOME", ".codex", ""),),
    nests_sandbox=True,
    mcp_in_background=True,
    tools_in_settings=True,
    asking_modes=("read-only",),
    env={"INITIAL_AGENT_MODE": "read-only"},
    set_up=_set_up,
    hosts=("api.openai.com", "chatgpt.com", "auth.openai.com"),
    unneeded_hosts=("*.chatgpt.com", "*.sentry.io"),
    variables=("OPENAI_*", "CODEX_*"),
    settings=(("CODEX_HOME", ".codex", "config.toml"),),
    providers=_providers,
    omits_tokens=True,
    round_sign="calls_then_mark",
    round_mark="usage_update",
    # After a 429 it puts the error in its text and ends the turn as if all were well.
    failed_turn=(("codex", "threadStatus", "type"), "systemError"),
    key_variables=("OPENAI_API_KEY",),
    key_method="api-key",
    credentials_file="auth.json",
)
