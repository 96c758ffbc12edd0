"""Pages of lists that are not in the store."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from pilotd.store.reader import PAGE_BYTES
from pilotd_protocol import Page, PageParams

T = TypeVar("T")


def page_of(items: Iterable[T], key: Callable[[T], str], params: PageParams, seq: int) -> Page[T]:
    """One page, in key order. The cursor is the last key, so a change shifts no later page."""
    rest = [item for item in sorted(items, key=key) if key(item) > (params.cursor or "")]
    shown: list[T] = []
    size = 0
    for item in rest[: params.limit]:
        if (size := size + len(msgspec.json.encode(item)) + 1) > PAGE_BYTES and shown:
            break
        shown.append(item)
    return Page(
        items=shown, next_cursor=key(shown[-1]) if len(rest) > len(shown) else None, seq=seq
    )
