"""The code and files that a worker is sent, so that its version is always the daemon's."""

import base64
import json
import zlib
from dataclasses import asdict
from functools import cache
from pathlib import Path

from pilotd.worker.main import Action
from pilotd.worker.order import Order

PACKAGE = Path(__file__).parents[1]
_PROCESSES = (
    *("__init__", "bubblewrap", "caches", "command_line", "contained_mounts", "environment"),
    *("hidden_home", "launch", "listen_inside", "listen_request", "mounts", "needed_paths"),
    *("paths", "rewritten_files", "view"),
)
_PATTERNS = (
    *("__init__.py", "hosts.py", "removing.py", "safe_open.py", "worker/*.py"),
    *("proxy/__init__.py", "proxy/gate.py", "processes/login_profile.sh"),
    *(f"processes/{name}.py" for name in _PROCESSES),
    # Agents are pointed at these.
    *("tools/stdio_bridge.py", "backends/presets/files/*.*"),
)


@cache
def files() -> dict[str, str]:
    """They are read once, so an upgrade under a running daemon does not mix two versions later."""
    paths = (path for pattern in _PATTERNS for path in PACKAGE.glob(pattern))
    return {str(path.relative_to(PACKAGE.parent)): path.read_text("utf-8") for path in paths}


def bootstrap() -> str:
    return files()["pilotd/worker/bootstrap.py"]


def line_for(action: Action, order: Order) -> bytes:
    """What the bootstrap reads."""
    told = {"action": action, "order": asdict(order), "files": files()}
    return base64.b64encode(zlib.compress(json.dumps(told).encode(), 1)) + b"\n"
