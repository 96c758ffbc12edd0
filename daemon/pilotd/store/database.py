"""Opening the database."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import aiosqlite
import anyio
import psutil

from pilotd.errors import CannotStart
from pilotd.store.journal import Journal
from pilotd.store.log import EventLog
from pilotd.store.migrations import APPLICATION_ID, MIGRATIONS
from pilotd.store.queries import Queries
from pilotd.store.reader import Reader
from pilotd.store.views import Views
from pilotd.store.writer import Table, Writer

_MORE_THAN_IS_EVER_UNSYNCED = 1_000_000


@dataclass(frozen=True)
class Store:
    writer: Writer
    journal: Journal
    log: EventLog
    queries: Queries
    views: Views


@asynccontextmanager
async def open_store(path: Path) -> AsyncIterator[Store]:
    """The caller runs `store.writer.run`."""
    try:
        _migrate(path, _stored_version(path))
    except (sqlite3.Error, OSError) as error:
        raise CannotStart(
            f"cannot open the database {path}: {error}. Restore it, or use another --state-dir."
        ) from None
    async with _connect(path) as writing, _connect(path) as reading:
        await reading.execute_fetchall("PRAGMA query_only = ON")
        reader = Reader(reading)
        log = await EventLog.open(reader)
        writer = Writer(writing, log)
        journal = Journal(writer, log.head + await _seq_to_skip(reader, writer))
        yield Store(writer, journal, log, Queries(reader, log), Views(reader, writer))


async def _seq_to_skip(reader: Reader, writer: Writer) -> int:
    """A power cut can take back streamed events that a client saw. Their numbers stay used."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        boot = str(psutil.boot_time())
    [(last_boot, unfinished)] = await reader.rows(
        "SELECT (SELECT value FROM meta WHERE key = 'boot'), count(*) FROM runs WHERE final = 0"
    )
    writer.put(Table("meta", ("key",), ("value",)), ("boot", boot))
    return _MORE_THAN_IS_EVER_UNSYNCED if unfinished and last_boot != boot else 0


def _stored_version(path: Path) -> int:
    if not path.exists():
        return 0
    # Read-only: closing an ordinary connection would checkpoint a file that we may refuse.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        owner = database.execute("PRAGMA application_id").fetchone()[0]
        tables = database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
    if version > len(MIGRATIONS):
        raise CannotStart(
            f"{path} was written by a newer pilotd (format {version}; this one reads up to "
            f"{len(MIGRATIONS)}). It was left untouched. Upgrade pilotd, or use another "
            "--state-dir."
        )
    if tables and owner != APPLICATION_ID:
        raise CannotStart(f"{path} is not a pilotd database. Use another --state-dir.")
    return version


def _migrate(path: Path, version: int) -> None:
    if not path.exists():
        path.touch(mode=0o600)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            database.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")


@asynccontextmanager
async def _connect(path: Path) -> AsyncIterator[aiosqlite.Connection]:
    connection = await aiosqlite.connect(path, isolation_level=None)
    try:
        yield connection
    finally:
        # A connection left open hangs the interpreter at exit.
        with anyio.CancelScope(shield=True):
            await connection.close()
