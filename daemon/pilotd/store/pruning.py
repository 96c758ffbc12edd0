"""Deleting old rows, a few at a time so that other commits are not held up.

An object's own row goes last, so the next pass finishes what a crash cut short.
"""

import json
from datetime import UTC, datetime

from pilotd.store.log import EventLog
from pilotd.store.reader import Reader
from pilotd.store.writer import META, Writer

_ROWS_AT_ONCE = 2000
_OBJECTS_AT_ONCE = 50
_AMONG = "IN (SELECT value FROM json_each(?))"


_EMPTY_THREAD = """updated < ? AND NOT EXISTS (
    SELECT 1 FROM json_each(CAST(threads.body AS TEXT), '$.members') AS member
    WHERE member.value IN (SELECT id FROM runs) OR member.value IN (SELECT id FROM plans)
)"""


class Pruner:
    def __init__(self, reader: Reader, writer: Writer, event_log: EventLog) -> None:
        self._reader = reader
        self._writer = writer
        self._log = event_log

    async def old_plans(self, before: float) -> list[str]:
        """Plans that ended before a time, and have no changes left to apply."""
        return await self._ids("SELECT id FROM plans WHERE settled < ?", before)

    async def old_runs(self, before: float) -> list[str]:
        """Runs that ended before a time, and belong to no plan."""
        return await self._ids("SELECT id FROM runs WHERE ended < ? AND plan_id IS NULL", before)

    async def runs_of(self, plan_id: str) -> list[str]:
        return await self._ids("SELECT id FROM runs WHERE plan_id = ?", plan_id)

    async def delete_runs(self, ids: list[str]) -> None:
        for start in range(0, len(ids), _OBJECTS_AT_ONCE):
            some = json.dumps(ids[start : start + _OBJECTS_AT_ONCE])
            await self._delete_events(f"run_id {_AMONG}", some)
            await self._delete("items", f"run_id {_AMONG}", some)
            answers = f"object_id IN (SELECT id FROM permissions WHERE run_id {_AMONG})"
            for table, where in (
                ("idempotency", answers),
                ("idempotency", f"object_id {_AMONG}"),
                ("permissions", f"run_id {_AMONG}"),
                ("views", f"run_id {_AMONG}"),
                ("runs", f"id {_AMONG}"),
            ):
                self._writer.execute(f"DELETE FROM {table} WHERE {where}", some)
            await self._writer.committed()

    async def delete_plan(self, plan_id: str) -> None:
        await self._delete_events("plan_id = ?", plan_id)
        for table, column in (
            ("steps", "plan_id"),
            ("spending", "plan_id"),
            ("idempotency", "object_id"),
            ("views", "run_id"),
            ("plans", "id"),
        ):
            self._writer.execute(f"DELETE FROM {table} WHERE {column} = ?", plan_id)
        await self._writer.committed()

    async def delete_the_rest(self, before: float) -> None:
        old = "created < ? AND status != 'running'"
        self._writer.execute(
            f"DELETE FROM idempotency WHERE object_id IN (SELECT id FROM firings WHERE {old})",
            before,
        )
        await self._delete("firings", old, before)
        await self._delete_events(
            "run_id IS NULL AND plan_id IS NULL AND json_extract(CAST(body AS TEXT), '$.time') < ?",
            f"{datetime.fromtimestamp(before, UTC):%Y-%m-%dT%H:%M:%S.%f}",
        )
        await self._delete("threads", _EMPTY_THREAD, before)
        self._writer.execute("DELETE FROM grants WHERE NOT active")
        await self._writer.committed()
        await self._shrink()

    async def _shrink(self) -> None:
        """Give the freed pages back to the file system."""
        [(free,)] = await self._reader.rows("PRAGMA freelist_count")
        for _ in range(0, free, _ROWS_AT_ONCE):
            self._writer.shrink(_ROWS_AT_ONCE)
            await self._writer.committed()

    async def _delete_events(self, where: str, value: object) -> None:
        [(last,)] = await self._reader.rows(f"SELECT max(seq) FROM events WHERE {where}", value)
        if last is not None:
            self._log.prune(last)
            self._writer.put(META, ("pruned", self._log.pruned))
            await self._delete("events", where, value)

    async def _delete(self, table: str, where: str, value: object) -> None:
        some = f"SELECT rowid FROM {table} WHERE {where} LIMIT"
        while await self._reader.rows(f"{some} 1", value):
            self._writer.execute(
                f"DELETE FROM {table} WHERE rowid IN ({some} {_ROWS_AT_ONCE})", value
            )
            await self._writer.committed()

    async def _ids(self, sql: str, value: object) -> list[str]:
        return [object_id for (object_id,) in await self._reader.rows(sql, value)]
