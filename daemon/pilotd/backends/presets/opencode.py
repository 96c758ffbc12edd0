"""opencode."""

import json
import os

from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.session_setup import (
    FILES,
    REPORTED_ERROR,
    SessionFacts,
    SessionSetup,
    lenient_json,
    setting,
    with_json,
)
from pilotd.processes.view import is_within

# Their paths must fit in one variable.
_MAX_INSTRUCTION_FILES = 100
# Named one by one, because a user's rule for a tool outranks our rule for "*".
_ASKS = ("*", "bash", "edit", "read", "glob", "grep", "list", "webfetch", "websearch")
_PERMISSION = {
    **dict.fromkeys((*_ASKS, "external_directory"), "ask"),
    "todowrite": "allow",
    "skill": "allow",
    # A subagent's requests never reach the client, so its turn would hang.
    "task": "deny",
}


def _set_up(facts: SessionFacts) -> SessionSetup:
    config = {
        "agent": {
            # The rules of one of its agents outrank the general ones.
            **{name: {"permission": _PERMISSION} for name in ("build", "plan")},
            # The tokens that a title costs are not reported.
            "title": {"disable": True},
        },
        "plugin": [(FILES / "opencode-plugin.js").as_uri()],
        "experimental": {"mcp_timeout": facts.call_seconds * 1000},
        # It drops these two along with the rest of the project's config.
        "instructions": _instructions(facts),
        "skills": {
            "paths": facts.in_project(".opencode/skill") + facts.in_project(".opencode/skills")
        },
    }
    # It loads a plugin only once an npm install has ended, which must be soon when offline.
    brief = {"npm_config_fetch_retries": "0", "npm_config_fetch_timeout": "30000"}
    env = {name: value for name, value in brief.items() if name not in map(str.lower, facts.env)}
    env["PILOT_START_VARIABLES"] = " ".join(env)
    return SessionSetup(env=with_json(facts.env, "OPENCODE_CONFIG_CONTENT", config) | env)


def _instructions(facts: SessionFacts) -> list[str]:
    """The files that opencode would choose: those of the first name that the project has."""
    claude_off = ("OPENCODE_DISABLE_CLAUDE_CODE", "OPENCODE_DISABLE_CLAUDE_CODE_PROMPT")
    names = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"]
    if any(facts.env.get(name, "").lower() in ("1", "true") for name in claude_off):
        names.remove("CLAUDE.md")
    found = next(filter(None, map(facts.in_project, names)), [])
    for config in facts.in_project("opencode.json*") + facts.in_project(".opencode/opencode.json*"):
        patterns = setting(lenient_json(facts.text(config)), "instructions")
        for pattern in patterns if isinstance(patterns, list) else ():
            if isinstance(pattern, str) and not os.path.isabs(pattern):
                found += facts.in_project(pattern)
    # A project may not have files from elsewhere sent to the model unasked.
    top = facts.paths.resolve(facts.project_folders()[-1])
    inside = (p for p in found if facts.paths.file(p) and is_within(facts.paths.resolve(p), top))
    # opencode expands `{file:...}` and `{env:...}` anywhere in its config.
    return [path for path in inside if "{" not in path][:_MAX_INSTRUCTION_FILES]


PRESET = Preset(
    command=("opencode", "acp"),
    install="npm install -g opencode-ai",
    state=(
        ("XDG_DATA_HOME", ".local/share", "opencode/"),
        ("XDG_STATE_HOME", ".local/state", "opencode/"),
        ("XDG_CONFIG_HOME", ".config", "opencode/"),
    ),
    asking_modes=("build", "plan"),
    tokens_cover="last_round",
    retry_notice=REPORTED_ERROR,
    env={
        "OPENCODE_PERMISSION": json.dumps(_PERMISSION),
        # A workspace's opencode.json could switch asking off.
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    },
    set_up=_set_up,
    # It also serves HTTP on loopback, where any local process could answer its requests.
    secret_env=("OPENCODE_SERVER_PASSWORD",),
    key_variables=("OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"),
    credentials_file="auth.json",
    login_arguments=("auth", "login"),
    unusable_methods=("opencode-login",),
)
