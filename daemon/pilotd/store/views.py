"""What each viewer keeps about a run: archived or not, last seen, and a draft.

Of a plan it keeps only when it was last seen, under the plan's id.
"""

from typing import Literal

import msgspec

from pilotd.store.reader import Reader
from pilotd.store.writer import Table, Writer
from pilotd_protocol import Run

_TABLES = {
    column: Table("views", ("viewer", "run_id"), (column,))
    for column in ("archived", "seen", "draft")
}


class Views:
    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._reader = reader
        self._writer = writer

    def set(
        self, viewer: str, run_id: str, column: Literal["archived", "seen", "draft"], value: object
    ) -> None:
        self._writer.put(_TABLES[column], (viewer, run_id, value))

    def forget(self, viewer: str) -> None:
        self._writer.delete(_TABLES["seen"], viewer)

    async def forget_connections(self) -> None:
        sql = "SELECT DISTINCT viewer FROM views WHERE viewer GLOB 'connection:*'"
        for (viewer,) in await self._reader.rows(sql):
            self.forget(viewer)

    async def overlay(self, viewer: str, runs: list[Run]) -> None:
        """Set each run's fields for this viewer. They change in place, so pass copies."""
        rows = await self._reader.rows(
            "SELECT run_id, archived, seen, draft FROM views "
            "WHERE viewer = ? AND run_id IN (SELECT value FROM json_each(?))",
            viewer,
            msgspec.json.encode([run.id for run in runs]).decode(),
        )
        kept = {run_id: rest for run_id, *rest in rows}
        for run in runs:
            archived, seen, run.draft = kept.get(run.id, (False, 0, ""))
            run.archived, run.attention = bool(archived), run.status_seq > seen
            run.seen_seq = seen
