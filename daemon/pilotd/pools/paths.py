"""The files of a node, as `placement.interface.RunPaths`."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
import anyio.from_thread
import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.pools.worker import Worker
from pilotd.processes.view import FileFacts, View

T = TypeVar("T")

_MAX_READ_BYTES = 256 << 20
# Their own, so that a cut link cannot take the threads of other work.
_THREADS = anyio.CapacityLimiter(256)


@dataclass(frozen=True)
class NodePaths:
    """The view's `seen` is the workspace on the node, and its `disk` the daemon's folder."""

    view: View
    worker: Worker

    async def ask(self, question: Callable[[], T], *, is_slight: bool = True) -> T:
        return await anyio.to_thread.run_sync(question, limiter=_THREADS, abandon_on_cancel=True)

    def expand_user(self, path: str) -> str:
        return re.sub(r"^~(?=/|$)", lambda _: self.worker.node.home, path)

    def resolve(self, path: str) -> str:
        return str(self._call("resolve", path))

    def locate(self, path: str) -> str:
        return self.view.on_disk(self.resolve(path))

    def file(self, path: str) -> FileFacts | None:
        with suppress(OSError):
            if facts := self._call("file", path):
                return FileFacts(**facts)
        return None

    def read(self, path: str) -> bytes:
        try:
            anyio.from_thread.run(self.worker.download, path, data := io.BytesIO(), _MAX_READ_BYTES)
        except RunFailed as error:
            raise OSError(None, str(error)) from None
        return data.getvalue()

    def glob(self, pattern: str, folder: str) -> Iterator[str]:
        with suppress(OSError):
            yield from self._call("glob", pattern, folder)

    def walk(self, folder: str, enters: Callable[[str], bool]) -> Iterator[list[str]]:
        with suppress(OSError):
            inner, files = self._call("listed", folder)
            yield [os.path.join(folder, name) for name in sorted(files)]
            for name in sorted(filter(enters, inner)):
                yield from self.walk(os.path.join(folder, name), enters)

    def _call(self, name: str, *arguments: object) -> Any:
        """If the worker is lost, its runs are being stopped for that, so any answer will do."""
        try:
            return anyio.from_thread.run(self.worker.call, name, *arguments)
        except RunFailed as error:
            raise OSError(None, str(error)) from None
