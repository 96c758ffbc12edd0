"""What we know about particular agents, as data."""

import json
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Preset:
    command: tuple[str, ...]
    install: str
    # Makes the agent ask before it acts. It goes over the daemon's own environment.
    env: Mapping[str, str] = field(default_factory=dict)
    # Variables that hold JSON settings. Ours are merged into what the user has put there.
    json_env: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # Variables that get a fresh secret for each process.
    secret_env: tuple[str, ...] = ()

    def environment(self, configured: Mapping[str, str]) -> dict[str, str]:
        """What to add to the daemon's environment. `configured` is the backend's `env`."""
        env = {**self.env, **{key: secrets.token_urlsafe() for key in self.secret_env}}
        env |= configured
        for key, ours in self.json_env.items():
            # Settings that we cannot read are the user's to keep.
            with suppress(ValueError):
                theirs = json.loads(env.get(key) or os.environ.get(key) or "{}")
                env[key] = json.dumps(_merged(theirs, ours))
        return env


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, Mapping)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


# Named one by one, because a user's rule for a tool outranks our rule for "*".
_OPENCODE_ASKS = ("*", "bash", "edit", "read", "glob", "grep", "list", "webfetch", "websearch")
_OPENCODE_PERMISSION = {
    **dict.fromkeys((*_OPENCODE_ASKS, "external_directory"), "ask"),
    "todowrite": "allow",
    # A subagent's requests never reach the client, so its turn would hang.
    "task": "deny",
}

PRESETS: Mapping[str, Preset] = {
    "opencode": Preset(
        command=("opencode", "acp"),
        install="npm install -g opencode-ai",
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
    ),
}
