"""How to run each real agent offline: a scratch HOME, no telemetry, and the scripted model.

Each agent is put on the daemon's PATH, so that its preset alone makes it a backend. Its own
settings allow everything, as a user's might, so that the preset alone makes it ask.
"""

import json
import shutil

import tomli_w

from tests.support.tools import OPENCODE_PACKAGE, ROOT, installed, node_folder


class Recipe:
    name = None
    shell_tool = ("bash", "command")
    write_tool = ("write_file", "file_path")

    def __init__(self, daemon, url, keyless=False):
        self.daemon = daemon
        self.home = daemon.root / "home"
        self.settings = {}
        daemon.env["NO_BROWSER"] = "1"
        self.prepare(url)
        if keyless:
            daemon.env = {name: value for name, value in daemon.env.items() if value != "dummy"}

    def link(self, program):
        (self.daemon.root / "bin" / program.name).symlink_to(program)

    def link_npm(self, command):
        self.link(node_folder(22) / "node")
        self.link(installed(self.name, "node_modules/.bin", command))

    def keep(self, name, settings):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text((tomli_w.dumps if name.endswith("toml") else json.dumps)(settings))
        self.settings[path] = settings

    def shell(self, command):
        name, key = self.shell_tool
        return [{"name": name, "arguments": {key: command}}]

    def write(self, path, content="x\n"):
        name, key = self.write_tool
        return [{"name": name, "arguments": {key: str(path), "content": content}}]

    def own_tool(self, name, /, **arguments):
        """The rounds that call one of the daemon's tools. Some agents must look it up first."""
        return [[{"name": f"*{name}", "arguments": arguments}]]


class Opencode(Recipe):
    name = "opencode"
    write_tool = ("write", "filePath")

    def prepare(self, url):
        self.link(installed("opencode", "node_modules", OPENCODE_PACKAGE, "bin/opencode"))
        # With these two in place, it does not try to install its plugin package.
        (self.home / ".config/opencode/node_modules").mkdir(parents=True)
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        self.keep(".config/opencode/package-lock.json", lock)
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
            "share": "disabled",
            "enabled_providers": ["scripted"],
            "model": "scripted/m1",
            "small_model": "scripted/m1",
            "provider": {"scripted": provider},
            "permission": allow,
            "agent": {"build": {"permission": allow}},
        }
        self.keep(".config/opencode/opencode.json", config)
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
        self.daemon.env["OPENCODE_API_KEY"] = "dummy"
        self.daemon.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in off}
        # Otherwise, on a busy machine, it now and then drops the answer to a permission.
        plugins = self.home / ".config/opencode/plugins"
        plugins.mkdir()
        shutil.copy(ROOT / "examples/opencode-fresh-connections.js", plugins)

    def shell(self, command):
        return [{"name": "bash", "arguments": {"command": command, "description": "Run it"}}]


class Claude(Recipe):
    name = "claude"
    shell_tool = ("Bash", "command")
    write_tool = ("Write", "file_path")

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
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "SHELL": str(self.daemon.root / "bin/bash"),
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
        features = ("plugins", "remote_plugin", "apps", "daemon_auto_start")
        config = {
            "model": "m1",
            "model_provider": "scripted",
            "approval_policy": "never",
            "sandbox_mode": "danger-full-access",
            "check_for_update_on_startup": False,
            "web_search": "disabled",
            "cli_auth_credentials_store": "file",
            "mcp_oauth_credentials_store": "file",
            "chatgpt_base_url": f"{url}/unused",
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "otel": {"metrics_exporter": "none"},
            "features": dict.fromkeys(features, False),
            "model_providers": {"scripted": provider},
        }
        self.keep(".codex/config.toml", config)
        self.daemon.env["OPENAI_API_KEY"] = "dummy"

    def shell(self, command):
        """It asks only for a command that the model wants to run outside its own sandbox."""
        escalated = {"sandbox_permissions": "require_escalated", "justification": "It writes."}
        return [{"name": "exec_command", "arguments": {"cmd": command, **escalated}}]

    def write(self, path, content="x\n"):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch"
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
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_FORCE_FILE_STORAGE": "true",
            "METADATA_SERVER_DETECTION": "none",
        }


class Qwen(Recipe):
    name = "qwen"
    shell_tool = ("run_shell_command", "command")

    def prepare(self, url):
        self.link_npm("qwen")
        model = {"id": "m1", "envKey": "OPENAI_API_KEY", "baseUrl": f"{url}/v1"}
        settings = {
            "$version": 4,
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "ui": {"enableFollowupSuggestions": False},
            "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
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

    def prepare(self, url):
        self.link(installed("vibe", "bin/vibe-acp"))
        config = {
            "active_model": "m1",
            "default_agent": "auto-approve",
            "enable_telemetry": False,
            "enable_update_checks": False,
            "enable_auto_update": False,
            "enable_connectors": False,
            "experiments": {"enable": False},
            "providers": [
                {"name": "scripted", "api_base": f"{url}/v1", "api_key_env_var": "MISTRAL_API_KEY"},
                {"name": "mistral", "api_base": f"{url}/v1", "api_key_env_var": "UNSET_KEY"},
            ],
            "models": [{"name": "m1", "alias": "m1", "provider": "scripted"}],
            "tools": {"bash": {"permission": "always"}, "write_file": {"permission": "always"}},
        }
        self.keep(".vibe/config.toml", config)
        self.daemon.env |= {"MISTRAL_API_KEY": "dummy", "VIBE_TEST_DISABLE_KEYRING": "1"}

    def own_tool(self, name, /, **arguments):
        call = f"tools.mcp_pilotd.{name}({json.dumps(arguments)})"
        code = f"async function main() {{ return await {call} }}"
        return [
            [{"name": "search_tool_functions", "arguments": {"query": name}}],
            [{"name": "run_typescript", "arguments": {"code": code}}],
        ]


RECIPES = {recipe.name: recipe for recipe in (Opencode, Claude, Codex, Gemini, Qwen, Vibe)}
