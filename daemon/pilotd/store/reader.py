"""The read connection. Each query is one statement, and so sees one committed state."""

from collections.abc import Callable
from typing import Any, cast

import aiosqlite

from pilotd.store.integrity import is_damage
from pilotd_protocol import ErrorKind, RpcError

Row = tuple[Any, ...]

# A page or a frame of events holds about this much, and always at least one entry.
PAGE_BYTES = 512 * 1024


class Reader:
    def __init__(self, connection: aiosqlite.Connection, way_to_restore: str) -> None:
        self.on_damage: Callable[[str], None] = lambda _: None
        self._connection = connection
        self._way_to_restore = way_to_restore

    async def rows(self, sql: str, *values: Any) -> list[Row]:
        try:
            return cast("list[Row]", await self._connection.execute_fetchall(sql, values))
        except aiosqlite.DatabaseError as error:
            if not is_damage(error):
                raise
            self.on_damage(f"it is damaged ({error})")
            message = f"The database is damaged. Stop the daemon. {self._way_to_restore}"
            raise RpcError(ErrorKind.UNAVAILABLE, message) from None

    async def page(
        self,
        table: str,
        columns: str,
        conditions: dict[str, Any],
        limit: int,
        *,
        key: str = "n",
        size: str = "length(body)",
        descending: bool = False,
    ) -> tuple[list[Row], int | None]:
        """Rows within the byte budget, and the key to go on from if more follow.

        `conditions` maps SQL with one `?` to its value, and skips None.
        """
        given = {sql: value for sql, value in conditions.items() if value is not None}
        source = f"FROM {table} WHERE {' AND '.join(given) or 1}"
        order = f"ORDER BY {key} {'DESC' if descending else ''}"
        # Sizes first, so that no more bodies are loaded than fit.
        sizes = await self.rows(
            f"SELECT {key}, {size} {source} {order} LIMIT ?", *given.values(), limit + 1
        )
        keys: list[int] = []
        total = 0
        for row_key, row_size in sizes[:limit]:
            total += row_size
            if keys and total > PAGE_BYTES:
                break
            keys.append(row_key)
        if not keys:
            return [], None
        rows = await self.rows(
            f"SELECT {columns} {source} AND {key} BETWEEN ? AND ? {order}",
            *given.values(),
            min(keys),
            max(keys),
        )
        if not rows:
            # They have changed since, and an empty page would pass for an empty list.
            options: dict[str, Any] = {"key": key, "size": size, "descending": descending}
            return await self.page(table, columns, conditions, limit, **options)
        return rows, keys[-1] if len(keys) < len(sizes) else None
