"""How to run each real agent offline: a scratch HOME, no telemetry, and the scripted model."""

import json

from tests.support.tools import OPENCODE_PACKAGE, installed


def opencode(daemon, model_url, **settings):
    """Puts opencode on the daemon's PATH, so that the preset alone makes it a backend."""
    program = installed("opencode", "node_modules", OPENCODE_PACKAGE, "bin/opencode")
    (daemon.root / "bin/opencode").symlink_to(program)
    folder = daemon.root / "home/.config/opencode"
    # With these two in place, it does not try to install its plugin package.
    (folder / "node_modules").mkdir(parents=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (folder / "package-lock.json").write_text(json.dumps(lock))
    model = {"limit": {"context": 128000, "output": 4096}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model_url}/v1", "apiKey": "dummy"},
        "models": {"m1": model, "m2": model},
    }
    config = {
        "autoupdate": False,
        "share": "disabled",
        "enabled_providers": ["scripted"],
        "model": "scripted/m1",
        "small_model": "scripted/m1",
        "provider": {"scripted": provider},
    }
    (folder / "opencode.json").write_text(json.dumps(config | settings))
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
    daemon.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"NO_BROWSER": "1"}
