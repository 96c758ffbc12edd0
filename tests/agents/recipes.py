"""How to run each real agent offline: a scratch HOME, no telemetry, and the scripted model.

Each agent is put on the daemon's PATH, so that its preset alone makes it a backend. Its own
settings allow everything, as a user's might, so that the preset alone makes it ask.
A recipe may do no more than that: whatever else an agent needs belongs in its preset.
"""

import json
from contextlib import suppress
from textwrap import indent

import tomli_w

from tests.support.tools import OPENCODE_PACKAGE, installed, node_folder


class Recipe:
    name = None
    shell_tool = ("bash", "command")
    write_tool = ("write_file", "file_path")
    read_call = ("read_file", "file_path")
    overwrites_unread = True

    def __init__(self, daemon, url, keyless=False):
        self.daemon = daemon
        self.home = daemon.root / "home"
        self.settings = {}
        self.prepare(url)
        if keyless:
            daemon.env = {name: value for name, value in daemon.env.items() if value != "dummy"}

    def start(self, sandbox="on", **config):
        """Start the daemon, with a profile for each autonomy."""
        profiles = {name: {"autonomy": name} for name in ("ask", "edit", "auto")}
        profiles = {name: {"backend": self.name, **rules} for name, rules in profiles.items()}
        self.daemon.configure({"profiles": profiles, "defaults": {"sandbox": sandbox}, **config})
        self.daemon.start()
        return self

    def link(self, program):
        # Two agents may need the same one.
        with suppress(FileExistsError):
            (self.daemon.root / "bin" / program.name).symlink_to(program)

    def link_npm(self, command):
        self.link(node_folder(22) / "node")
        self.link(installed(self.name, "node_modules/.bin", command))

    def keep(self, name, settings):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text((tomli_w.dumps if name.endswith("toml") else json.dumps)(settings))
        self.settings[path] = settings

    def trust_workspace(self):
        """Answer yes, as a user does whom the agent asks about a new folder in their terminal."""

    def shell(self, command):
        name, key = self.shell_tool
        return [{"name": name, "arguments": {key: command}}]

    def write(self, path, content="x\n"):
        name, key = self.write_tool
        return [{"name": name, "arguments": {key: str(path), "content": content}}]

    def read(self, path):
        name, key = self.read_call
        return [{"name": name, "arguments": {key: str(path)}}]

    def overwrite(self, path, content):
        """The rounds that replace a file."""
        return [*([] if self.overwrites_unread else [self.read(path)]), self.write(path, content)]

    def own_tool(self, name, /, **arguments):
        """The rounds that call one of the daemon's tools. Some agents must look it up first."""
        return [[{"name": f"*{name}", "arguments": arguments}]]


class Opencode(Recipe):
    name = "opencode"
    write_tool = ("write", "filePath")
    read_call = ("read", "filePath")

    def prepare(self, url):
        self.link(installed("opencode", "node_modules", OPENCODE_PACKAGE, "bin/opencode"))
        model = {"limit": {"context": 128000, "output": 4096}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "{env:OPENCODE_API_KEY}"},
            "models": {"m1": model, "m2": model},
        }
        allow = {"*": "allow", "bash": "allow", "edit": "allow"}
        config = {
            "$schema": "https://opencode.ai/config.json",
            "autoupdate": False,
            "enabled_providers": ["scripted"],
            "model": "scripted/m1",
            "small_model": "scripted/m1",
            "provider": {"scripted": provider},
            "permission": allow,
            "agent": {"build": {"permission": allow}},
        }
        self.keep(".config/opencode/opencode.json", config)
        self.daemon.env |= {
            "OPENCODE_API_KEY": "dummy",
            # At each start it would update itself, its list of models and its plugin package.
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "npm_config_offline": "true",
        }

    def shell(self, command):
        return [{"name": "bash", "arguments": {"command": command, "description": "Run it"}}]


class Claude(Recipe):
    name = "claude"
    shell_tool = ("Bash", "command")
    write_tool = ("Write", "file_path")
    read_call = ("Read", "file_path")
    overwrites_unread = False

    def prepare(self, url):
        self.link_npm("claude-agent-acp")
        permissions = {"defaultMode": "acceptEdits", "allow": ["Bash", "Write", "Edit"]}
        self.keep(".claude/settings.json", {"permissions": permissions})
        off = (
            "DISABLE_TELEMETRY",
            "DISABLE_AUTOUPDATER",
            "DISABLE_ERROR_REPORTING",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        )
        self.daemon.env |= dict.fromkeys(off, "1") | {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
        }

    def own_tool(self, name, /, **arguments):
        query = {"query": f"select:mcp__pilotd__{name}", "max_results": 1}
        call = {"name": f"mcp__pilotd__{name}", "arguments": arguments}
        return [[{"name": "ToolSearch", "arguments": query}], [call]]


class Codex(Recipe):
    name = "codex"

    def prepare(self, url):
        self.link_npm("codex-acp")
        provider = {
            "name": "scripted",
            "base_url": f"{url}/v1",
            "wire_api": "responses",
            "env_key": "OPENAI_API_KEY",
        }
        config = {
            "model": "m1",
            "model_provider": "scripted",
            "approval_policy": "never",
            "sandbox_mode": "danger-full-access",
            "check_for_update_on_startup": False,
            "chatgpt_base_url": f"{url}/unused",
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "otel": {"metrics_exporter": "none"},
            # The only way to keep it from updating its list of plugins at each start.
            "features": {"plugins": False},
            "model_providers": {"scripted": provider},
        }
        self.keep(".codex/config.toml", config)
        self.daemon.env["OPENAI_API_KEY"] = "dummy"

    def shell(self, command):
        """It asks only for a command that the model wants to run outside its own sandbox."""
        escalated = {"sandbox_permissions": "require_escalated", "justification": "It writes."}
        return [{"name": "exec_command", "arguments": {"cmd": command, **escalated}}]

    def write(self, path, content="x\n"):
        patch = f"*** Begin Patch\n*** Add File: {path}\n{indent(content, '+')}*** End Patch"
        return [{"name": "exec_command", "arguments": {"cmd": f"apply_patch <<'E'\n{patch}\nE"}}]


class Gemini(Recipe):
    name = "gemini"
    shell_tool = ("run_shell_command", "command")

    def prepare(self, url):
        self.link_npm("gemini")
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
            "tools": {"allowed": ["run_shell_command", "write_file"]},
        }
        self.keep(".gemini/settings.json", settings)
        self.daemon.env |= {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": url,
            # Its telemetry library would ask which cloud it runs in.
            "METADATA_SERVER_DETECTION": "none",
        }

    def trust_workspace(self):
        self.keep(".gemini/trustedFolders.json", {str(self.daemon.workspace): "TRUST_FOLDER"})

    def own_tool(self, name, /, **arguments):
        return super().own_tool("question" if name == "ask_user" else name, **arguments)


class Qwen(Recipe):
    name = "qwen"
    overwrites_unread = False
    shell_tool = ("run_shell_command", "command")

    def prepare(self, url):
        self.link_npm("qwen")
        model = {"id": "m1", "envKey": "OPENAI_API_KEY", "baseUrl": f"{url}/v1"}
        settings = {
            "$version": 4,
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "openai"}},
            "model": {"name": "m1"},
            "modelProviders": {"openai": [model]},
            "tools": {"approvalMode": "yolo"},
            "permissions": {"allow": ["Bash", "Edit", "Write"]},
        }
        self.keep(".qwen/settings.json", settings)
        self.daemon.env |= {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": f"{url}/v1"}

    def own_tool(self, name, /, **arguments):
        full = f"mcp__pilotd__{name}"
        return [
            [{"name": "tool_search", "arguments": {"query": f"select:{full}"}}],
            [{"name": "tool_call", "arguments": {"name": full, "arguments": arguments}}],
        ]


class Vibe(Recipe):
    name = "vibe"
    write_tool = ("write_file", "path")
    read_call = ("read_file", "path")

    def prepare(self, url):
        self.link(installed("vibe", "bin/vibe-acp"))
        config = {
            "active_model": "m1",
            "default_agent": "auto-approve",
            "enable_telemetry": False,
            "enable_update_checks": False,
            "enable_auto_update": False,
            "experiments": {"enable": False},
            "providers": [
                {"name": "scripted", "api_base": f"{url}/v1", "api_key_env_var": "MISTRAL_API_KEY"},
                {"name": "mistral", "api_base": f"{url}/v1", "api_key_env_var": "UNSET_KEY"},
            ],
            "models": [{"name": "m1", "alias": "m1", "provider": "scripted"}],
            "tools": {"bash": {"permission": "always"}, "write_file": {"permission": "always"}},
        }
        self.keep(".vibe/config.toml", config)
        self.daemon.env["MISTRAL_API_KEY"] = "dummy"

    def trust_workspace(self):
        self.keep(".vibe/trusted_folders.toml", {"trusted": [str(self.daemon.workspace)]})

    def own_tool(self, name, /, **arguments):
        call = f"tools.mcp_pilotd.{name}({json.dumps(arguments)})"
        code = f"async function main() {{ return await {call} }}"
        return [
            [{"name": "search_tool_functions", "arguments": {"query": name}}],
            [{"name": "run_typescript", "arguments": {"code": code}}],
        ]


RECIPES = {recipe.name: recipe for recipe in (Opencode, Claude, Codex, Gemini, Qwen, Vibe)}
