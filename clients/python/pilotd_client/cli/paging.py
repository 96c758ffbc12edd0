"""Reading lists and files that the daemon hands out in pieces."""

import base64
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from pilotd_client import AsyncClient
from pilotd_protocol import Page

T = TypeVar("T")

_PAGE = 1000


async def gather(
    read: Callable[..., Awaitable[Page[T]]], limit: int | None = None, **filters: Any
) -> Page[T]:
    """Up to `limit` items, or all of them, as one page with the first page's `seq`."""

    def wanted(held: int) -> int:
        return _PAGE if limit is None else min(_PAGE, limit - held)

    whole = await read(limit=wanted(0), **filters)
    while whole.next_cursor is not None and (count := wanted(len(whole.items))):
        page = await read(cursor=whole.next_cursor, limit=count, **filters)
        whole.items += page.items
        whole.next_cursor = page.next_cursor
    return whole


async def file_pieces(client: AsyncClient, work_id: str, path: str) -> AsyncIterator[bytes]:
    """Of a run's workspace, or as a plan has left it."""
    read = client.plan.read_file if work_id.startswith("plan_") else client.run.read_file
    offset: int | None = 0
    while offset is not None:
        piece = await read(work_id, path=path, offset=offset)
        offset = piece.next_offset
        yield (
            base64.b64decode(piece.content)
            if piece.encoding == "base64"
            else piece.content.encode()
        )
