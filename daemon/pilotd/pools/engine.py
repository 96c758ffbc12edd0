"""What places workers on nodes."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from msgspec import Struct

from pilotd.config import PoolConfig
from pilotd.worker.order import Order

# What `Link.carry` needs: a way to receive, and a way to send.
Connection = tuple[Callable[[], Awaitable[bytes]], Callable[[bytes], Awaitable[None]]]


class Job(Struct, kw_only=True):
    """One worker, with all that a later daemon needs to remove it."""

    order: Order
    # The plan or the run that it works for.
    owner: str
    pool: str
    config: PoolConfig
    # Empty where the engine chooses.
    node: str
    contained: bool
    # The nodes that have failed lately, for an engine that chooses.
    avoided: list[str] = []


class Unreachable(Exception):
    """The engine or the node does not answer. A worker there may still be at work."""


class Ended(Exception):
    """The worker and its processes are known to have ended, or never to have started."""

    def __init__(self, cause: str, *, out_of_memory: bool = False) -> None:
        super().__init__(cause)
        self.out_of_memory = out_of_memory


class Engine(Protocol):
    """It serves one job. Its methods raise Unreachable and Ended, with a cause for a person."""

    async def submit(self) -> None: ...

    def connection(self, tell: Callable[[str], None]) -> AbstractAsyncContextManager[Connection]:
        """Watch the job's status until its worker connects. `tell` hears what it waits for."""

    async def cancel(self) -> bool:
        """Remove all that the job left. Returns whether its processes are known to have ended."""


def last_words(lines: Sequence[str]) -> str:
    return " ".join(line.strip() for line in lines[-3:])[-500:].rstrip(".")
