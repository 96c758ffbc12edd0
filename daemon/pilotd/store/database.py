"""Opening the database."""

import errno
import shutil
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import aiosqlite
import anyio
import psutil

from pilotd.errors import CannotStart
from pilotd.state_folder import StateFolder
from pilotd.store.inbox import Inbox
from pilotd.store.integrity import find_damage, open_untouched
from pilotd.store.journal import Journal
from pilotd.store.log import EventLog
from pilotd.store.migrations import APPLICATION_ID, MIGRATIONS
from pilotd.store.pruning import Pruner
from pilotd.store.queries import Queries
from pilotd.store.reader import Reader
from pilotd.store.threads import Threads
from pilotd.store.usage import UsageTotals
from pilotd.store.views import Views
from pilotd.store.writer import META, WriteConnection, Writer

_MORE_THAN_IS_EVER_UNSYNCED = 1_000_000
# Checking more would delay the start. Of a larger file, the transcripts are checked just after it.
CHECKED_AT_START = 16 << 20


@dataclass(frozen=True)
class Store:
    writer: Writer
    reader: Reader
    journal: Journal
    log: EventLog
    queries: Queries
    views: Views
    threads: Threads
    inbox: Inbox
    usage: UsageTotals
    pruner: Pruner
    rebooted: bool
    was_stopped: bool


def prepare_database(folder: StateFolder) -> None:
    """Check the database, and migrate it if need be. One that is refused is untouched. Blocks."""
    path = folder.database
    try:
        size = path.stat().st_size if path.exists() else 0
        is_whole = size <= CHECKED_AT_START or folder.damage_note.exists()
        fault = find_damage(path, with_bulk=is_whole) if size else None
        version = stored_version(path) if size and not fault else 0
        if not (fault or is_whole) and version < len(MIGRATIONS):
            fault = find_damage(path)
        if not (fault or version) and folder.was_used():
            fault = (
                f"it is {'empty' if path.exists() else 'missing'}, but the folder has been in use"
            )
        if fault:
            raise CannotStart(
                f"cannot open the database {path}: {fault}. It was left untouched. "
                + folder.way_to_restore()
            )
        folder.damage_note.unlink(missing_ok=True)
        _migrate(path, version)
    except (sqlite3.Error, OSError) as error:
        if shutil.disk_usage(path.parent).free < 1 << 20:
            raise OSError(errno.ENOSPC, f"The disk of {path} is full") from None
        raise CannotStart(f"cannot open the database {path}: {error}.") from None


@asynccontextmanager
async def open_store(folder: StateFolder) -> AsyncIterator[Store]:
    """Open a database that has been prepared. The caller must run `store.writer.run`."""
    path = folder.database
    async with _connect(path, WriteConnection) as writing, _connect(path) as reading:
        await reading.execute_fetchall("PRAGMA query_only = ON")
        reader = Reader(reading, folder.way_to_restore())
        reader.on_damage = folder.note_damage
        log = await EventLog.open(reader)
        writer = Writer(writing, log, folder.loss)
        rebooted = await _note_boot(reader, writer)
        # A power cut can lose streamed events that a client saw, so skip their numbers.
        cut = rebooted and await reader.rows("SELECT 1 FROM runs WHERE final = 0 LIMIT 1")
        journal = Journal(writer, log.head + (_MORE_THAN_IS_EVER_UNSYNCED if cut else 0))
        stopped = bool(await reader.rows("SELECT 1 FROM meta WHERE key = 'stopped' AND value"))
        writer.put(META, ("stopped", False))
        queries, pruner = Queries(reader, log), Pruner(reader, writer, log)
        views, threads = Views(reader, writer), Threads(reader, writer, log)
        inbox, usage = Inbox(reader, log), UsageTotals(reader)
        parts = writer, reader, journal, log, queries, views, threads, inbox, usage, pruner
        with folder.database_open():
            yield Store(*parts, rebooted, stopped)


def copy_database(source: Path, target: Path) -> int:
    """Copy the database, under a new log id, and return the number of its last event. Blocks."""
    try:
        with closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as database:
            database.execute("VACUUM INTO ?", [str(target)])
        with closing(sqlite3.connect(target)) as copy, copy:
            copy.execute("UPDATE meta SET value = lower(hex(randomblob(16))) WHERE key = 'log_id'")
            # A daemon that opens the copy must not end the processes that are recorded in it.
            copy.execute("UPDATE meta SET value = 'a backup' WHERE key = 'boot'")
            return int(copy.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()[0])
    except sqlite3.Error as error:
        raise OSError(0, str(error)) from None


async def _note_boot(reader: Reader, writer: Writer) -> bool:
    """Whether the machine has restarted since the database was last used."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        boot = str(psutil.boot_time())
    rebooted = await reader.rows("SELECT value FROM meta WHERE key = 'boot'") != [(boot,)]
    writer.put(META, ("boot", boot))
    if rebooted:
        writer.execute("DELETE FROM processes")
    return rebooted


def stored_version(path: Path) -> int:
    """Raises CannotStart for a database that this release cannot use."""
    with open_untouched(path) as database:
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
        if version == 0:
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")
        database.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            database.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")


@asynccontextmanager
async def _connect(
    path: Path, factory: type[sqlite3.Connection] = sqlite3.Connection
) -> AsyncIterator[aiosqlite.Connection]:
    connection = await aiosqlite.connect(path, isolation_level=None, factory=factory)
    try:
        yield connection
    finally:
        # A connection left open hangs the interpreter at exit.
        with anyio.CancelScope(shield=True):
            await connection.close()
