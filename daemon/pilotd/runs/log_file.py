"""What an agent wrote besides the protocol, in a file for each run."""

import os
from contextlib import suppress
from pathlib import Path

KEPT_BYTES = 256 * 1024


class LogFile:
    def __init__(self, folder: Path, run_id: str) -> None:
        self._path = folder / f"{run_id}.log"

    def write(self, data: bytes) -> None:
        # The log is a convenience, so a full disk does not fail the run.
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            with open(
                os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab"
            ) as f:
                f.write(data)
                size = f.tell()
            if size > 4 * KEPT_BYTES:
                self._path.write_bytes(self._tail())

    def read(self) -> str:
        try:
            return self._tail().decode(errors="replace")
        except FileNotFoundError:
            return ""

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def _tail(self) -> bytes:
        return self._path.read_bytes()[-KEPT_BYTES:]
