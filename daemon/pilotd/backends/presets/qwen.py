"""Qwen Code."""

import json

from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.providers import Providers, parts_of, read_settings
from pilotd.backends.presets.session_setup import (
    ERROR_REPORTER,
    REPORTED_ERROR,
    SessionFacts,
    SessionSetup,
)
from pilotd.config import OWN_SERVER

_OVERRIDES, _DEFAULTS = "QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"


def _set_up(facts: SessionFacts) -> SessionSetup:
    # System settings outrank the user's and the workspace's, but an administrator's must stay.
    # As defaults, our lists are still joined with theirs, and an `ask` outranks any `allow`.
    administered = facts.paths.file(facts.env.get(_OVERRIDES) or "/etc/qwen-code/settings.json")
    env = {_DEFAULTS if administered else _OVERRIDES: str(facts.files / "qwen-settings.json")}
    if not administered:
        # It would look for them beside our file.
        env[_DEFAULTS] = facts.env.get(_DEFAULTS) or "/etc/qwen-code/system-defaults.json"
    options = facts.env.get("NODE_OPTIONS", "")
    env["NODE_OPTIONS"] = f"--import={(facts.files / ERROR_REPORTER).as_uri()} {options}".strip()
    if facts.tools is None:
        return SessionSetup(env=env)
    # Over stdio the token can stay out of the arguments, and discovery gets 30 s instead of 5.
    program, *arguments = facts.tools.stdio.command or []
    milliseconds = facts.call_seconds * 1000
    server = {"command": program, "args": arguments, "timeout": milliseconds}
    env |= facts.tools.stdio.env | {"QWEN_CODE_MCP_TOOL_IDLE_TIMEOUT_MS": str(milliseconds)}
    return SessionSetup(env=env, arguments=("--mcp-config", json.dumps({OWN_SERVER: server})))


def _providers(facts: SessionFacts, settings: str) -> Providers:
    return Providers(
        settings=(parts_of(read_settings(facts, settings), "modelProviders", "security"),)
    )


PRESET = Preset(
    command=("qwen", "--acp"),
    install="npm install -g @qwen-code/qwen-code",
    state=(("QWEN_HOME", ".qwen", ""),),
    asking_modes=("default", "plan"),
    set_up=_set_up,
    hosts=(
        *(f"dashscope{region}.aliyuncs.com" for region in ("", "-intl", "-us")),
        *("*.dashscope.aliyuncs.com", "chat.qwen.ai"),
    ),
    unneeded_hosts=("*.rum.aliyuncs.com",),
    variables=("QWEN_*", "OPENAI_*", "DASHSCOPE_*"),
    settings=(("QWEN_HOME", ".qwen", "settings.json"),),
    providers=_providers,
    round_sign="calls_then_mark",
    round_mark="usage_update",
    tokens_cover="chunk",
    retry_notice=REPORTED_ERROR,
    status_in_details=True,
    key_variables=("OPENAI_API_KEY",),
    key_method="openai",
    # That tier has ended.
    unusable_methods=("qwen-oauth",),
    mcp_in_background=True,
    tools_in_settings=True,
)
