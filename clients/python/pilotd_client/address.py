"""Where the daemon is."""

import fcntl
import os
import ssl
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
    ca_file: str | os.PathLike[str] | None = None

    @classmethod
    def of(
        cls,
        url: str | None,
        token: str | None,
        state_dir: str | os.PathLike[str] | None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> "Address":
        """Arguments outrank the environment."""
        if url is None and state_dir is not None:
            return cls(None, token, state_folder(state_dir))
        url = url or os.environ.get("PILOTD_URL") or None
        token = token or (os.environ.get("PILOTD_TOKEN") if url else None)
        return cls(url, token, state_folder(state_dir), ca_file or os.environ.get("PILOTD_CA_FILE"))

    def resolve(self) -> tuple[str, str, ssl.SSLContext | None]:
        """The URL, token and trust as of now: a restarted daemon may have another port."""
        if self.url is not None:
            # The local token is never sent to a URL that someone typed.
            if not self.token:
                raise Unauthorized(f"A token is needed for {self.url}. Set PILOTD_TOKEN.")
            return self.url, self.token.strip(), self._trust(self.url, None)
        endpoint = self.endpoint()
        token = self.token or self._read(TOKEN_FILE).decode(errors="replace").strip()
        return endpoint.url, token, self._trust(endpoint.url, endpoint.certificate)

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

    def _trust(self, url: str, pinned: str | None) -> ssl.SSLContext | None:
        if not url.startswith("wss:"):
            return None
        try:
            context = ssl.create_default_context(
                cafile=None if pinned else self.ca_file, cadata=pinned
            )
        except OSError as error:
            raise ConnectionFailed(f"Cannot use {self.ca_file} as a CA file: {error}.") from None
        if pinned:
            context.check_hostname, context.verify_flags = False, ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            raise NotRunning(f"The daemon on {self.folder} is not ready yet.") from None
        except OSError as error:
            raise ConnectionFailed(f"Cannot read {self.folder / name}: {error.strerror}.") from None
