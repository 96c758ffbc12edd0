"""The state folder: its lock, its token and the file that says where the daemon listens."""

import errno
import fcntl
import hashlib
import os
import secrets
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from pilotd.errors import CannotStart
from pilotd.masking import TOKEN_PREFIX
from pilotd_protocol.discovery import ENDPOINT_FILE, LOCK_FILE, TOKEN_FILE, Endpoint

_LOCK_TRIES = 10
_RESERVE_BYTES = 16 << 20


class StateFolder:
    def __init__(self, path: Path) -> None:
        # Resolved, because paths in a plan's copy are judged with their links followed.
        self.path = path = path.resolve()
        self.database = path / "pilotd.db"
        self.copies = path / "copies"
        self.caches = path / "caches"
        self.work = path / "work"
        self.logs = path / "runs"
        self.keys = path / "keys"
        self.workers = path / "workers"
        # It holds what was found, and makes the next start check the whole database.
        self.damage_note = path / "damaged"
        self._reserve = path / "reserve"
        self._identities: dict[Path, os.stat_result] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other daemons out. The kernel frees the lock however this process ends."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = os.open(self.path / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            # A full disk may clear, so exit in the way that makes a service manager try again.
            if error.errno == errno.ENOSPC:
                raise
            raise CannotStart(
                f"cannot use {self.path} as the state folder: {error.strerror}. "
                "Choose another with --state-dir."
            ) from None
        try:
            self._lock(lock)
            (self.path / ENDPOINT_FILE).unlink(missing_ok=True)
            self._identities = {self.path / LOCK_FILE: os.fstat(lock)}
            try:
                yield
            finally:
                # In a folder that was replaced, it may be another daemon's.
                if self.loss() is None:
                    (self.path / ENDPOINT_FILE).unlink(missing_ok=True)
        finally:
            os.close(lock)

    @contextmanager
    def database_open(self) -> Iterator[None]:
        """Within the block, `loss` also looks at the database's files."""
        files = self.database, Path(f"{self.database}-wal")
        self._identities |= {path: path.stat() for path in files}
        try:
            yield
        finally:
            for path in files:
                del self._identities[path]

    def loss(self) -> str | None:
        """What has become of the files that the daemon holds open, if they are no longer there."""
        for path, known in self._identities.items():
            try:
                now = path.stat()
            except (FileNotFoundError, NotADirectoryError):
                return f"{path} was deleted"
            except OSError as error:
                return f"{path} cannot be reached ({error.strerror})"
            if not os.path.samestat(known, now):
                return f"{path} was replaced"
            if path == self.database and not now.st_size:
                return f"{path} was emptied"
        return None

    def note_damage(self, found: str) -> None:
        with suppress(OSError):
            self.damage_note.write_text(found)

    def noted_damage(self) -> str | None:
        with suppress(OSError):
            return f"{self.database}: {self.damage_note.read_text()}"
        return None

    def was_used(self) -> bool:
        """Whether it shows that a daemon has had a database here."""
        holds_work = any(any(folder.glob("*")) for folder in (self.copies, self.work, self.logs))
        has_token = self.database.exists() and (self.path / TOKEN_FILE).exists()
        return holds_work or has_token or self._reserve.exists()

    def way_to_restore(self) -> str:
        return (
            f"Restore a backup with `pilotctl --state-dir {shlex.quote(str(self.path))} daemon "
            "restore BACKUP`, which keeps the present files. Or move the folder away to start anew."
        )

    def token(self) -> str:
        path = self.path / TOKEN_FILE
        if path.exists() and (token := path.read_text(errors="replace").strip()):
            path.chmod(0o600)
            return token
        token = new_token()
        write_private(path, token.encode())
        return token

    def announce(self, url: str, certificate: str | None) -> None:
        endpoint = Endpoint(url, os.getpid(), certificate)
        write_private(self.path / ENDPOINT_FILE, msgspec.json.encode(endpoint))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def reserve_space(self) -> None:
        """Set disk space aside, so that a cancel can be recorded after a step fills the disk."""
        with suppress(OSError):
            if not self._reserve.exists() and (free := self.free_bytes()) > _RESERVE_BYTES // 4:
                with open(os.open(self._reserve, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    os.posix_fallocate(file.fileno(), 0, min(_RESERVE_BYTES, free // 4))

    def release_space(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def _lock(self, descriptor: int) -> None:
        # Clients take the lock for an instant to see whether a daemon runs.
        for _ in range(_LOCK_TRIES):
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
        raise CannotStart(
            f"another pilotd is already running on {self.path}. "
            "Stop it with `pilotctl daemon stop`, or choose another --state-dir."
        )


def new_token() -> str:
    return f"{TOKEN_PREFIX}{secrets.token_urlsafe(32)}"


def write_private(path: Path, content: bytes) -> None:
    """Replace a file whole, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def cache_name(origin: str) -> str:
    """Of a project's folder in `caches`."""
    return hashlib.sha256(os.fsencode(origin)).hexdigest()[:16]
