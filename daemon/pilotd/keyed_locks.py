"""A lock for each key, kept only while it is in use."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import anyio


class _Entry:
    """The wrapper allows a weak reference."""

    def __init__(self) -> None:
        self.lock = anyio.Lock()


class KeyedLocks:
    def __init__(self) -> None:
        self._in_use: WeakValueDictionary[str, _Entry] = WeakValueDictionary()

    @asynccontextmanager
    async def held(self, key: str) -> AsyncIterator[None]:
        entry = self._in_use.setdefault(key, _Entry())
        async with entry.lock:
            yield
