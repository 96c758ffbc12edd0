"""Which daemon a command talks to."""

import os
import shlex

from pilotd_client.address import Address
from pilotd_client.cli import units
from pilotd_client.errors import Unauthorized


def chosen_address(url: str | None, state_dir: str | None) -> Address:
    """The one that is named, else the user's own if there is one, else the system's."""
    own = Address.of(url, None, state_dir)
    if own.url or state_dir or os.environ.get("PILOTD_STATE_DIR"):
        return own
    unit = next((unit for unit in units.installed() if unit.system and unit.state_folder()), None)
    folder = unit and unit.state_folder()
    if not (unit and folder) or own.held() or units.installed_for(own.folder):
        return own
    if os.access(folder, os.X_OK) or not os.path.exists(folder):
        return Address.of(None, None, folder)
    host, port = unit.socket_address() or ("127.0.0.1", 7431)
    host = f"[{host}]" if ":" in host else host
    owner = ["sudo", "-u", unit.user(), "pilotctl", "token", "create", "NAME"]
    raise Unauthorized(
        f"This machine's pilotd runs as {unit.user()} ({unit.path}), and you need a token for it. "
        f"Have one made with `{shlex.join(owner)} --scopes read,run,approve`. "
        f"Then set PILOTD_TOKEN to it, and PILOTD_URL to the daemon's address, such as "
        f"ws://{host}:{port}. For a daemon of your own, set PILOTD_STATE_DIR={own.folder}."
    )
