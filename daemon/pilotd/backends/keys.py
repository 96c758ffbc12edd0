"""The keys that people gave at sign-in: a file for each backend, readable by its owner alone."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec

from pilotd.logs import log
from pilotd.masking import known_secrets
from pilotd.state_folder import write_private


class Keys:
    def __init__(self, folder: Path, backend: str) -> None:
        self._path = folder / f"{quote(backend, safe='')}.json"
        self.variables: dict[str, str] = {}
        try:
            with suppress(FileNotFoundError):
                self.variables = msgspec.json.decode(self._path.read_bytes(), type=dict[str, str])
        except (OSError, msgspec.DecodeError):
            log.warning("auth.keys_unreadable", backend=backend, path=self._path)
        known_secrets.add(*self.variables.values())

    def set(self, variable: str, key: str) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        write_private(self._path, msgspec.json.encode(self.variables | {variable: key}))
        self.variables[variable] = key

    def forget(self) -> None:
        self._path.unlink(missing_ok=True)
        self.variables = {}
