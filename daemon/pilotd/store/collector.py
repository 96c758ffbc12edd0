"""Keeps Python's garbage collector from slowing the making of a large object."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For code that makes many lasting objects and does not await.

    Their number would set off a search of the whole heap, which holds up every client.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
