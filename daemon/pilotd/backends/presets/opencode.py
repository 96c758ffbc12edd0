"""opencode."""

import json
import os

from pilotd.backends.json_paths import dig
from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.providers import Providers, parts_of, read_settings
from pilotd.backends.presets.session_setup import (
    REPORTED_ERROR,
    SessionFacts,
    SessionSetup,
    lenient_json,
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
_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_KEYS = ("OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY")
# The variable for each one's key, and its hosts. opencode has these built in.
_KNOWN_PROVIDERS = {
    "anthropic": ("ANTHROPIC_API_KEY", "api.anthropic.com console.anthropic.com"),
    "openai": ("OPENAI_API_KEY", "api.openai.com chatgpt.com auth.openai.com"),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", "generativelanguage.googleapis.com"),
    "github-copilot": ("", "*.githubcopilot.com"),
    "openrouter": ("OPENROUTER_API_KEY", "openrouter.ai"),
    "deepseek": ("DEEPSEEK_API_KEY", "api.deepseek.com"),
    "groq": ("GROQ_API_KEY", "api.groq.com"),
    "mistral": ("MISTRAL_API_KEY", "api.mistral.ai"),
    "xai": ("XAI_API_KEY", "api.x.ai"),
}


def _set_up(facts: SessionFacts) -> SessionSetup:
    config = {
        "agent": {
            # The rules of one of its agents outrank the general ones.
            **{name: {"permission": _PERMISSION} for name in ("build", "plan")},
            # The tokens that a title costs are not reported.
            "title": {"disable": True},
        },
        "plugin": [(facts.files / "opencode-plugin.js").as_uri()],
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
        patterns = dig(lenient_json(facts.text(config)), "instructions")
        for pattern in patterns if isinstance(patterns, list) else ():
            if isinstance(pattern, str) and not os.path.isabs(pattern):
                found += facts.in_project(pattern)
    # A project may not have files from elsewhere sent to the model unasked.
    top = facts.paths.resolve(facts.project_folders()[-1])
    inside = (p for p in found if facts.paths.file(p) and is_within(facts.paths.resolve(p), top))
    # opencode expands `{file:...}` and `{env:...}` anywhere in its config.
    return [path for path in inside if "{" not in path][:_MAX_INSTRUCTION_FILES]


def _providers(facts: SessionFacts, folder: str) -> Providers:
    """Those that its settings name, that it is signed in to, or that it has a key for."""
    files = [os.path.join(folder, name) for name in _CONFIG_FILES]
    layers = [
        read_settings(facts, path) for path in (*files, facts.env.get("OPENCODE_CONFIG")) if path
    ]
    layers.append(lenient_json(facts.env.get("OPENCODE_CONFIG_CONTENT", "")))
    names = {*read_settings(facts, os.path.join(facts.state, "auth.json"))}
    names |= {
        name for name, (key, _) in _KNOWN_PROVIDERS.items() if key in _KEYS and key in facts.env
    }
    for layer in layers:
        names |= {*described} if isinstance(described := dig(layer, "provider"), dict) else set()
        names |= {str(dig(layer, key)).partition("/")[0] for key in ("model", "small_model")}
    chosen = [_KNOWN_PROVIDERS[name] for name in sorted(names & _KNOWN_PROVIDERS.keys())]
    return Providers(
        settings=tuple(parts_of(layer, "provider") for layer in layers),
        hosts=tuple(host for _, hosts in chosen for host in hosts.split()),
        variables=tuple(key for key, _ in chosen if key),
    )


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
    hosts=("opencode.ai",),
    unneeded_hosts=("models.dev", "*.opencode.ai"),
    variables=("OPENCODE_*",),
    settings=(("XDG_CONFIG_HOME", ".config", "opencode/"),),
    providers=_providers,
    # It also serves HTTP on loopback, where any local process could answer its requests.
    secret_env=("OPENCODE_SERVER_PASSWORD",),
    key_variables=_KEYS,
    credentials_file="auth.json",
    login_arguments=("auth", "login"),
    unusable_methods=("opencode-login",),
)
