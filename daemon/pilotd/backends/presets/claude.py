"""Claude Code, through its ACP adapter."""

from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.providers import Providers, parts_of, read_settings
from pilotd.backends.presets.session_setup import SessionFacts, SessionSetup

_ASKS = ["Bash", "Edit", "Write", "NotebookEdit", "Read", "WebFetch", "WebSearch", "mcp__*"]
_ASKS += ["EnterWorktree", "ExitWorktree"]
# All of a subagent's rounds would pass as one open call, and the others start turns of their own.
_UNCOUNTED = ["Task", "Agent", "Workflow", "ListAgents", "SendMessage", "Monitor", "ScheduleWakeup"]
_SETTINGS = {"permissions": {"ask": _ASKS}, "autoDreamEnabled": False}


def _set_up(facts: SessionFacts) -> SessionSetup:
    timeouts = ("MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT")
    return SessionSetup(env=dict.fromkeys(timeouts, str(facts.call_seconds * 1000)))


def _providers(facts: SessionFacts, settings: str) -> Providers:
    return Providers(settings=(parts_of(read_settings(facts, settings), "env"),))


PRESET = Preset(
    command=("claude-agent-acp",),
    install="npm install -g @agentclientprotocol/claude-agent-acp",
    state=(("CLAUDE_CONFIG_DIR", ".claude", ""), ("CLAUDE_CONFIG_DIR", "", ".claude.json")),
    rewritten=(".claude.json",),
    asking_modes=("default", "plan"),
    env={
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        "CLAUDE_CODE_DISABLE_CRON": "1",
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
    },
    set_up=_set_up,
    hosts=(
        "api.anthropic.com",
        "platform.claude.com",
        "claude.com",
        "claude.ai",
        "console.anthropic.com",
    ),
    unneeded_hosts=("*.anthropic.com", "*.claude.ai", "*.datadoghq.com", "*.sentry.io"),
    variables=("ANTHROPIC_*", "CLAUDE_*", "DISABLE_*", "MAX_THINKING_TOKENS"),
    settings=(
        ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
        ("CLAUDE_CONFIG_DIR", "", ".claude.json"),
    ),
    providers=_providers,
    session_meta={
        "claudeCode": {
            "options": {"settings": _SETTINGS, "disallowedTools": _UNCOUNTED},
            "emitRawSDKMessages": [{"type": "system", "subtype": "api_retry"}],
        }
    },
    retry_notice="_claude/sdkMessage",
    # A skill can ask to run in a subagent, which no setting forbids.
    enclosing_tools=("Skill",),
    omits_tokens=True,
    cost_covers="process",
    key_variables=("ANTHROPIC_API_KEY",),
    credentials_file=".credentials.json",
)
