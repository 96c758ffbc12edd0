"""What we know about particular agents, as data."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Preset:
    command: tuple[str, ...]
    install: str
    # Makes the agent ask before it acts. It goes over the daemon's own environment.
    env: Mapping[str, str] = field(default_factory=dict)
    # Variables that get a fresh secret for each process.
    secret_env: tuple[str, ...] = ()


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
        # It also serves HTTP on loopback, where any local process could answer its requests.
        secret_env=("OPENCODE_SERVER_PASSWORD",),
    ),
}
