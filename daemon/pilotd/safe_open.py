"""Opening a path in a folder that an agent can write."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def opened_beneath(root: Path, names: Iterable[str], *, create: bool = False) -> Iterator[int]:
    """Open the path that `names` spell out below `root`, and yield its descriptor.

    No link is followed, so an agent cannot swap one in after a check. With `create`, every name
    is a folder, and is made if it is missing.
    """
    flags = os.O_NOFOLLOW | os.O_NONBLOCK | (os.O_DIRECTORY if create else 0)
    descriptor = os.open(root, os.O_DIRECTORY if create else flags)
    try:
        for name in names:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            inner = os.open(name, flags, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)
