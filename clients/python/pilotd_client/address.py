"""Where the daemon is."""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pilotd_client.errors import ConnectionFailed, NotRunning, Unauthorized
from pilotd_protocol.discovery import ENDPOINT_FILE, LOCK_FILE, TOKEN_FILE, Endpoint, state_folder


@dataclass(frozen=True)
class Address:
    url: str | None
    token: str | None
    folder: Path

    @classmethod
    def of(
        cls, url: str | None, token: str | None, state_dir: str | os.PathLike[str] | None
    ) -> "Address":
        """Arguments outrank the environment."""
        if url is None and state_dir is not None:
            return cls(None, token, state_folder(state_dir))
        url = url or os.environ.get("PILOTD_URL") or None
        token = token or (os.environ.get("PILOTD_TOKEN") if url else None)
        return cls(url, token, state_folder(state_dir))

    def resolve(self) -> tuple[str, str]:
        """The URL and token as of now: a restarted daemon may have another port."""
        if self.url is not None:
            # The local token is never sent to a URL that someone typed.
            if not self.token:
                raise Unauthorized(f"A token is needed for {self.url}. Set PILOTD_TOKEN.")
            return self.url, self.token.strip()
        endpoint = self.endpoint()
        return endpoint.url, self.token or self._read(TOKEN_FILE).decode(errors="replace").strip()

    def endpoint(self) -> Endpoint:
        # The file outlives a crash, and its port may be another program's by now.
        if not self.held():
            raise NotRunning(
                f"No daemon is running on {self.folder}. Start one with `pilotctl daemon start`."
            )
        try:
            return msgspec.json.decode(self._read(ENDPOINT_FILE), type=Endpoint)
        except msgspec.DecodeError:
            raise ConnectionFailed(f"{self.folder / ENDPOINT_FILE} is damaged.") from None

    def held(self) -> bool:
        try:
            with open(self.folder / LOCK_FILE, "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        except OSError as error:
            raise ConnectionFailed(f"Cannot read {self.folder}: {error.strerror}.") from None
        return False

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            raise NotRunning(f"The daemon on {self.folder} is not ready yet.") from None
        except OSError as error:
            raise ConnectionFailed(f"Cannot read {self.folder / name}: {error.strerror}.") from None
