"""The one task that writes. All that was queued while it wrote goes into its next commit."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import aiosqlite
import anyio

from pilotd.logs import log
from pilotd.store.log import Entry, EventLog
from pilotd.store.reader import Row

# Producers of streamed output pause while this much is waiting to be written.
QUEUED_BYTES = 2 << 20
_ROWS_PER_STATEMENT = 500
_RETRY_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Table:
    """Rows are upserted on the `key` columns, which come first."""

    name: str
    key: tuple[str, ...]
    values: tuple[str, ...]

    def upsert(self, rows: Sequence[Row]) -> Iterator[tuple[str, list[Any]]]:
        columns = (*self.key, *self.values)
        marks = f"({','.join('?' * len(columns))})"
        changes = ",".join(f"{column}=excluded.{column}" for column in self.values)
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            some = rows[start : start + _ROWS_PER_STATEMENT]
            yield (
                f"INSERT INTO {self.name} ({','.join(columns)}) "
                f"VALUES {','.join([marks] * len(some))} "
                f"ON CONFLICT ({','.join(self.key)}) DO UPDATE SET {changes}",
                list(chain.from_iterable(some)),
            )


META = Table("meta", ("key",), ("value",))
_EVENTS = Table("events", Entry._fields[:1], Entry._fields[1:])


class _Batch:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.rows: dict[Table, dict[Row, Row]] = {}
        self.deletions: list[tuple[str, list[Any]]] = []
        self.size = 0
        self.synced = False
        self.pages_to_free = 0
        self.filled = anyio.Event()
        self.committed = anyio.Event()


class Writer:
    """Queueing never awaits, so what a task queues between two awaits is one transaction."""

    def __init__(self, connection: aiosqlite.Connection, event_log: EventLog) -> None:
        self.error: str | None = None
        self._connection = connection
        self._log = event_log
        self._open = _Batch()
        self._last: _Batch | None = None
        self._synced: bool | None = None

    def append(self, entry: Entry, *, synced: bool) -> None:
        batch = self._batch()
        batch.entries.append(entry)
        batch.size += len(entry.body)
        batch.synced |= synced

    def put(self, table: Table, row: Row) -> None:
        self._batch().rows.setdefault(table, {})[row[: len(table.key)]] = row

    def sync(self) -> None:
        """For a change that has no event to say so."""
        self._batch().synced = True

    def delete(self, table: Table, *key: Any) -> None:
        """Delete the rows whose key starts with these values."""
        batch = self._batch()
        for other, rows in batch.rows.items():
            if other.name == table.name:
                batch.rows[other] = {k: row for k, row in rows.items() if k[: len(key)] != key}
        where = " AND ".join(f"{column} = ?" for column in table.key[: len(key)])
        batch.deletions.append((f"DELETE FROM {table.name} WHERE {where}", list(key)))

    def execute(self, sql: str, *values: Any) -> None:
        """For deleting rows that nothing else is writing."""
        self._batch().deletions.append((sql, list(values)))

    def shrink(self, pages: int) -> None:
        self._batch().pages_to_free = pages

    async def committed(self) -> None:
        """Wait until all that is queued now has been committed."""
        if self._last is not None:
            await self._last.committed.wait()

    async def room(self) -> None:
        if self._open.size > QUEUED_BYTES:
            await self.committed()

    async def run(self) -> None:
        # Otherwise the write-ahead log keeps the size of its busiest moment.
        await self._connection.execute_fetchall(f"PRAGMA journal_size_limit = {8 << 20}")
        while True:
            await self._open.filled.wait()
            batch, self._open = self._open, _Batch()
            await self._commit(batch)
            # Commit first: a client must never hold an event that a crash could take back.
            self._log.publish(batch.entries)
            batch.committed.set()
            if self._last is batch:
                self._last = None

    def _batch(self) -> _Batch:
        if self._last is not self._open:
            self._last = self._open
            self._open.filled.set()
        return self._open

    async def _commit(self, batch: _Batch) -> None:
        """Memory is ahead of the file, so a batch that fails is kept and tried again."""
        while True:
            try:
                # Cancelling does not stop a statement, and would leave its transaction open.
                with anyio.CancelScope(shield=True):
                    await self._write(batch)
                break
            except sqlite3.OperationalError as error:
                if self.error is None:
                    log.error("store.write_failed", error=str(error))
                self.error = str(error)
                with suppress(sqlite3.OperationalError):
                    await self._connection.rollback()
                await anyio.sleep(_RETRY_SECONDS)
        if self.error is not None:
            self.error = None
            log.info("store.write_recovered")

    async def _write(self, batch: _Batch) -> None:
        execute = self._connection.execute_fetchall
        if batch.synced != self._synced:
            await execute(f"PRAGMA synchronous = {'FULL' if batch.synced else 'NORMAL'}")
            self._synced = batch.synced
        statements = [*batch.deletions, *_EVENTS.upsert(batch.entries)]
        for table, rows in batch.rows.items():
            statements += table.upsert(list(rows.values()))
        # Streamed text is one statement, and so one hop to the database's thread.
        if len(statements) > 1:
            statements = [("BEGIN IMMEDIATE", []), *statements, ("COMMIT", [])]
        for sql, values in statements:
            await execute(sql, values)
        if batch.pages_to_free:
            # As a statement, it would be stepped once, and so free one page.
            with suppress(sqlite3.OperationalError):
                await self._connection.executescript(
                    f"PRAGMA incremental_vacuum({batch.pages_to_free})"
                )
