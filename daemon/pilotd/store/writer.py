"""The one task that writes to the database. What is queued during a commit goes into the next."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import aiosqlite
import anyio

from pilotd.errors import StateLost
from pilotd.logs import log
from pilotd.store.integrity import is_damage
from pilotd.store.log import Entry, EventLog
from pilotd.store.reader import Row

# Producers of streamed output pause while this much is waiting to be written.
QUEUED_BYTES = 1 << 20
# After a commit of this much streamed output, the next waits a moment for more. A flood then
# takes few commits and few frames, and a trickle is not held up.
_FLOOD_BYTES, _FLOOD_PAUSE = 16 << 10, 0.02
_ROWS_PER_STATEMENT = (256, 64, 16, 8, 4, 3, 2, 1)
_RETRY_SECONDS = _WATCH_SECONDS = 1.0


Statement = tuple[str, Sequence[Any]]


# In place of SQL, this tells `WriteConnection.executemany` that it is given whole statements.
_STATEMENTS = "-- statements"


class WriteConnection(sqlite3.Connection):
    """Runs many different statements in one call. Pass it to `aiosqlite.connect` as `factory`.

    aiosqlite crosses to its thread for each call, which costs more than most statements do.
    """

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> sqlite3.Cursor:
        if sql != _STATEMENTS:
            return super().executemany(sql, parameters)
        for statement, values in parameters:
            self.execute(statement, values)
        return self.cursor()


@dataclass(frozen=True, eq=False)
class Table:
    """Rows are upserted on the `key` columns, which come first. `fixed` ones never change."""

    name: str
    key: tuple[str, ...]
    values: tuple[str, ...]
    fixed: tuple[str, ...] = ()

    def upsert(self, rows: Sequence[Row]) -> Iterator[Statement]:
        start, marks, end = self._sql
        while rows:
            # Use few row counts: sqlite3 caches a statement for each, with its last values.
            count = next(count for count in _ROWS_PER_STATEMENT if count <= len(rows))
            some, rows = rows[:count], rows[count:]
            yield f"{start}{','.join([marks] * count)}{end}", list(chain.from_iterable(some))

    @cached_property
    def _sql(self) -> tuple[str, str, str]:
        columns = (*self.key, *self.values)
        # Setting a column rewrites its indexes, even to the same value.
        changes = (f"{name}=excluded.{name}" for name in self.values if name not in self.fixed)
        return (
            f"INSERT INTO {self.name} ({','.join(columns)}) VALUES ",
            f"({','.join('?' * len(columns))})",
            f" ON CONFLICT ({','.join(self.key)}) DO UPDATE SET {','.join(changes)}",
        )


META = Table("meta", ("key",), ("value",))
_EVENTS = Table("events", Entry._fields[:1], Entry._fields[1:])


class _Batch:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.rows: dict[Table, dict[Row, Row]] = {}
        self.deletions: list[Statement] = []
        self.last: list[Statement] = []
        self.size = 0
        self.synced = False
        self.awaited = False
        self.pages_to_free = 0
        self.filled = anyio.Event()
        self.committed = anyio.Event()


class Writer:
    """Queues changes and commits them. What a task queues between two awaits is one transaction."""

    def __init__(
        self, connection: aiosqlite.Connection, event_log: EventLog, loss: Callable[[], str | None]
    ) -> None:
        """`loss` says what has become of the database's files, if they are no longer there."""
        self.on_damage: Callable[[str], None] = lambda _: None
        self._loss = loss
        self.error: str | None = None
        self._connection = connection
        self._log = event_log
        self._open = _Batch()
        self._last: _Batch | None = None
        self._synced: bool | None = None
        self._pause: anyio.CancelScope | None = None

    def append(self, entry: Entry, *, synced: bool) -> None:
        batch = self._batch()
        batch.entries.append(entry)
        batch.size += len(entry.body)
        if synced:
            self.sync()

    def put(self, table: Table, row: Row) -> None:
        self._batch().rows.setdefault(table, {})[row[: len(table.key)]] = row

    def sync(self) -> None:
        """Sync the next commit to disk. A change with an event asks for that in `append`."""
        self._batch().synced = True
        self._skip_pause()

    def delete(self, table: Table, *key: Any) -> None:
        """Delete the rows whose key starts with these values."""
        batch = self._batch()
        for other, rows in batch.rows.items():
            if other.name == table.name:
                batch.rows[other] = {k: row for k, row in rows.items() if k[: len(key)] != key}
        where = " AND ".join(f"{column} = ?" for column in table.key[: len(key)])
        batch.deletions.append((f"DELETE FROM {table.name} WHERE {where}", list(key)))

    def execute(self, sql: str, *values: Any) -> None:
        """Queue a deletion. It runs before the batch's writes, so none may touch the same rows."""
        self._batch().deletions.append((sql, list(values)))

    def execute_last(self, sql: str, *values: Any) -> None:
        """Queue a statement that runs after the batch's writes, and so can read them."""
        self._batch().last.append((sql, list(values)))

    def shrink(self, pages: int) -> None:
        self._batch().pages_to_free = pages

    async def committed(self) -> None:
        """Wait until all that is queued now has been committed."""
        if self._last is not None:
            self._skip_pause()
            await self._last.committed.wait()

    async def wait_for_room(self) -> None:
        """Wait while the queue is full."""
        if self._open.size > QUEUED_BYTES:
            await self.committed()

    async def run(self) -> None:
        # Otherwise the write-ahead log keeps the size of its busiest moment.
        await self._connection.execute_fetchall(f"PRAGMA journal_size_limit = {8 << 20}")
        while True:
            await self._open.filled.wait()
            batch, self._open = self._open, _Batch()
            self._require_files()
            await self._commit(batch)
            self._require_files()
            # Commit first: a client must never hold an event that a crash could take back.
            batch.committed.set()
            self._log.publish(batch.entries)
            if self._last is batch:
                self._last = None
            if batch.size > _FLOOD_BYTES and not (batch.synced or self._open.awaited):
                with anyio.CancelScope() as self._pause:
                    await anyio.sleep(_FLOOD_PAUSE)
                self._pause = None

    async def watch_files(self) -> None:
        """Raises StateLost also while nothing is written."""
        while True:
            await anyio.sleep(_WATCH_SECONDS)
            self._require_files()

    def _require_files(self) -> None:
        # SQLite would go on committing to a file that no longer has a name.
        if loss := self._loss():
            raise StateLost(loss)

    def _skip_pause(self) -> None:
        self._open.awaited = self._last is self._open
        if self._pause is not None:
            self._pause.cancel()

    def _batch(self) -> _Batch:
        if self._last is not self._open:
            self._last = self._open
            self._open.filled.set()
        return self._open

    async def _commit(self, batch: _Batch) -> None:
        """Write a batch, trying until it succeeds: the objects in memory have already changed."""
        while True:
            try:
                await self._write(batch)
                break
            except sqlite3.OperationalError as error:
                if self.error is None:
                    log.error("store.write_failed", error=str(error))
                self.error, self._synced = str(error), None
                with suppress(sqlite3.OperationalError):
                    await self._connection.rollback()
                await anyio.sleep(_RETRY_SECONDS)
                self._require_files()
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                self.on_damage(f"it is damaged ({error})")
                raise StateLost(f"the database is damaged ({error})") from None
        if self.error is not None:
            self.error = None
            log.info("store.write_recovered")

    async def _write(self, batch: _Batch) -> None:
        """Write a batch as one transaction, which finishes even if this task is cancelled."""
        statements = [*batch.deletions, *_EVENTS.upsert(batch.entries)]
        for table, rows in batch.rows.items():
            statements += table.upsert(list(rows.values()))
        statements += batch.last
        if len(statements) > 1:
            statements = [("BEGIN IMMEDIATE", ()), *statements, ("COMMIT", ())]
        if batch.synced != self._synced:
            self._synced = batch.synced
            statements.insert(
                0, (f"PRAGMA synchronous = {'FULL' if batch.synced else 'NORMAL'}", ())
            )
        await self._connection.executemany(_STATEMENTS, statements)
        if batch.pages_to_free:
            # As a statement, it would be stepped once, and so free one page.
            with suppress(sqlite3.OperationalError):
                await self._connection.executescript(
                    f"PRAGMA incremental_vacuum({batch.pages_to_free})"
                )
