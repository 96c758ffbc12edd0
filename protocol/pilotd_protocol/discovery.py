"""How a local client finds a daemon: the files in its state folder."""

import os
from pathlib import Path

from msgspec import Struct

ENDPOINT_FILE = "endpoint.json"
TOKEN_FILE = "token"
LOCK_FILE = "lock"


class Endpoint(Struct, frozen=True, omit_defaults=True):
    url: str
    pid: int
    # With TLS, what a local client trusts, whatever name it was issued for.
    certificate: str | None = None


def state_folder(given: str | os.PathLike[str] | None = None) -> Path:
    chosen = given or os.environ.get("PILOTD_STATE_DIR")
    if not chosen:
        import platformdirs

        chosen = platformdirs.user_state_dir("pilotd")
    return Path(chosen).expanduser().absolute()
