"""`pilotd.toml`: a project's defaults for its plans."""

import os
from pathlib import Path

from msgspec import Struct

from pilotd.path_policy import PathPolicy
from pilotd_protocol.decoding import BadInput, convert, decode_text, decode_toml

NAME = "pilotd.toml"
_LARGEST = 1 << 20


class ProjectDefaults(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    setup: str | None = None
    verify: str | None = None
    leave_out: list[str] | None = None
    send: list[str] | None = None


def read_defaults(workspace: str, path_policy: PathPolicy) -> ProjectDefaults:
    """Raises BadInput."""
    path = Path(workspace, NAME)
    if not os.path.lexists(path):
        return ProjectDefaults()
    path_policy.check(NAME, str(path))
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST:
            raise BadInput("it is not a file of at most 1 MiB.")
        return convert(decode_toml(decode_text(path.read_bytes())), ProjectDefaults)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
