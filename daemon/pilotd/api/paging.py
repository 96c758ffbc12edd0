"""Pages of lists that are not in the store."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from pilotd_protocol import Page, PageParams

T = TypeVar("T")


def page_of(items: Iterable[T], key: Callable[[T], str], params: PageParams, seq: int) -> Page[T]:
    """One page, in key order. The cursor is the last key, so a change shifts no later page."""
    rest = [item for item in sorted(items, key=key) if key(item) > (params.cursor or "")]
    shown = rest[: params.limit]
    return Page(items=shown, next_cursor=key(shown[-1]) if rest != shown else None, seq=seq)
