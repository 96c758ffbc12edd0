"""What we know about particular agents. docs/agents.md says what each cannot be made to do."""

import json
from collections.abc import Mapping
from pathlib import Path

from pilotd.backends.presets.preset import Preset

_HERE = Path(__file__).parent

# Named one by one, because a user's rule for a tool outranks our rule for "*".
_OPENCODE_ASKS = ("*", "bash", "edit", "read", "glob", "grep", "list", "webfetch", "websearch")
_OPENCODE_PERMISSION = {
    **dict.fromkeys((*_OPENCODE_ASKS, "external_directory"), "ask"),
    "todowrite": "allow",
    # A subagent's requests never reach the client, so its turn would hang.
    "task": "deny",
}

_CLAUDE_ASKS = ["Bash", "Edit", "Write", "NotebookEdit", "Read", "WebFetch", "WebSearch", "mcp__*"]

PRESETS: Mapping[str, Preset] = {
    "opencode": Preset(
        command=("opencode", "acp"),
        install="npm install -g opencode-ai",
        state=(
            ("XDG_DATA_HOME", ".local/share", "opencode/"),
            ("XDG_STATE_HOME", ".local/state", "opencode/"),
            ("XDG_CONFIG_HOME", ".config", "opencode/"),
        ),
        asking_modes=("build", "plan"),
        tokens_cover="last_round",
        env={
            "OPENCODE_PERMISSION": json.dumps(_OPENCODE_PERMISSION),
            # A workspace's opencode.json could switch asking off.
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        },
        # The rules of one of its agents outrank the general ones.
        json_env={
            "OPENCODE_CONFIG_CONTENT": {
                "agent": {name: {"permission": _OPENCODE_PERMISSION} for name in ("build", "plan")}
            }
        },
        # It also serves HTTP on loopback, where any local process could answer its requests.
        secret_env=("OPENCODE_SERVER_PASSWORD",),
        key_variables=("OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"),
        credentials_file="auth.json",
        login_arguments=("auth", "login"),
        unusable_methods=("opencode-login",),
    ),
    "claude": Preset(
        command=("claude-agent-acp",),
        install="npm install -g @agentclientprotocol/claude-agent-acp",
        state=(("CLAUDE_CONFIG_DIR", ".claude", ""), ("CLAUDE_CONFIG_DIR", "", ".claude.json")),
        asking_modes=("default", "plan"),
        session_meta={
            "claudeCode": {
                "options": {
                    "settings": {"permissions": {"ask": _CLAUDE_ASKS}},
                    # All of a subagent's rounds would pass as one open call.
                    "disallowedTools": ["Task", "Agent"],
                }
            }
        },
        cost_covers="process",
        key_variables=("ANTHROPIC_API_KEY",),
        credentials_file=".credentials.json",
    ),
    "codex": Preset(
        command=("codex-acp",),
        install="npm install -g @agentclientprotocol/codex-acp",
        state=(("CODEX_HOME", ".codex", ""),),
        nests_sandbox=True,
        mcp_in_background=True,
        asking_modes=("read-only",),
        env={"INITIAL_AGENT_MODE": "read-only"},
        round_sign="calls_then_mark",
        round_mark="usage_update",
        # After a 429 it puts the error in its text and ends the turn as if all were well.
        failed_turn=(("codex", "threadStatus", "type"), "systemError"),
        key_variables=("OPENAI_API_KEY",),
        key_method="api-key",
        credentials_file="auth.json",
    ),
    "gemini": Preset(
        command=("gemini", "--acp"),
        install="npm install -g @google/gemini-cli",
        state=(("GEMINI_CLI_HOME", "", ".gemini/"),),
        asking_modes=("default", "plan"),
        # This tier outranks the user's and the workspace's rules.
        arguments=("--admin-policy", str(_HERE / "gemini-policy.toml")),
        round_sign="mark_then_calls",
        round_mark="usage_update",
        command_in_title=True,
        auth_codes=(401,),
        key_variables=("GEMINI_API_KEY",),
        key_method="gemini-api-key",
        credentials_file="oauth_creds.json",
        unusable_methods=("vertex-ai", "gateway"),
    ),
    "qwen": Preset(
        command=("qwen", "--acp"),
        install="npm install -g @qwen-code/qwen-code",
        state=(("QWEN_HOME", ".qwen", ""),),
        asking_modes=("default", "plan"),
        # Its `ask` rules are joined with the user's, and outrank any `allow`.
        env={"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(_HERE / "qwen-settings.json")},
        round_sign="calls_then_mark",
        round_mark="usage_update",
        tokens_cover="chunk",
        key_variables=("OPENAI_API_KEY",),
        key_method="openai",
        credentials_file="oauth_creds.json",
        mcp_in_background=True,
    ),
    "vibe": Preset(
        command=("vibe-acp",),
        install="uv tool install mistral-vibe",
        state=(("VIBE_HOME", ".vibe", ""),),
        asking_modes=("ask", "plan"),
        env={
            "VIBE_DEFAULT_AGENT": "ask",
            "VIBE_BYPASS_TOOL_PERMISSIONS": "false",
            **{f"VIBE_TOOLS__{tool}__PERMISSION": "ask" for tool in ("BASH", "WRITE_FILE", "EDIT")},
        },
        round_mark="token_rise",
        tokens_cover="session",
        auth_codes=(-31002,),
        mcp_over_http=True,
        retry_notice="_session/retrying",
        key_variables=("MISTRAL_API_KEY",),
        credentials_file=".env",
    ),
}
