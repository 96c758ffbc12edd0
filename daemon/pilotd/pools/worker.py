"""The daemon's end of one worker: its life, its link and the calls that go over that."""

import json
import pickle
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import anyio
import anyio.abc
import anyio.to_thread
import msgspec

from pilotd.errors import RunFailed, internal_failure
from pilotd.logs import log
from pilotd.pools.engine import Connection, Ended, Job, Unreachable
from pilotd.pools.jobs import LEASE_MARGIN, Jobs
from pilotd.pools.pacing import PacedReader, Turns
from pilotd.processes.launch import NotStarted
from pilotd.worker.link import WINDOW_BYTES, BadRecord, Channel, Kind, Link
from pilotd_protocol import FailureKind
from pilotd_protocol.durations import duration_text

_RECONNECT_SECONDS = 1
_PICKLE_PROTOCOL = 5


class Node(msgspec.Struct, frozen=True):
    """What a worker says of where it runs. The paths are those there."""

    node: str | None
    tree: str
    code: str
    provided: str
    pack: str
    taken: str
    python: str
    home: str
    environment: dict[str, str]
    tools_port: int
    sandbox_problem: str | None
    snapshots: list[str]


class Worker:
    """`changed` is called when it has begun, has ended, or waits for something else."""

    def __init__(self, job: Job, jobs: Jobs, turns: Turns, changed: Callable[[], None]) -> None:
        self.job = job
        self.link = Link(self._deliver)
        self._reader = PacedReader(turns)
        self.link.on_send = self._reader.hurry
        self.waiting_for = "Its worker to start."
        # Set once its processes are known to have ended. All calls then raise it.
        self.failure: RunFailed | None = None
        self.on_failure: list[Callable[[RunFailed], None]] = []
        # What serves a connection to each listener on the node, by the listener's name in JSON.
        self.listeners: dict[str, Callable[[Channel], Coroutine[Any, Any, None]]] = {}
        # Each process takes two.
        self.numbers = count(0, 2)
        self.tasks = anyio.create_task_group()
        self._node: Node | None = None
        self._jobs = jobs
        self._engine = jobs.engine_for(job)
        self._changed = changed
        self._log = log.bind(worker=job.order.id, pool=job.pool, owner=job.owner)
        self._calls = count()
        self._awaited: dict[int, anyio.Event] = {}
        self._replies: dict[int, bytes] = {}
        self._last_trouble = ""

    @property
    def is_ready(self) -> bool:
        return self._node is not None and self.failure is None

    @property
    def node(self) -> Node:
        assert self._node is not None
        return self._node

    @property
    def node_name(self) -> str:
        return (self._node and self._node.node) or self.job.node

    async def live(self, *first_call: object) -> None:
        """Start it, keep its link until it fails or `end` is called, and remove it."""
        try:
            async with self.tasks:
                self.tasks.start_soon(self._begin, first_call)
                await self._keep_connected()
        except Exception:
            self._log.exception("worker.failed")
            self._fail(internal_failure())
        finally:
            self.end()
            await self._jobs.remove(self.job, self._engine, anyio.Event())

    def end(self) -> None:
        self._fail(RunFailed(FailureKind.INTERRUPTED, "Its worker was ended.", "Run it again."))

    def ask(self, name: str, *arguments: object) -> int:
        """Send a call, and return its number without waiting for the reply."""
        number = next(self._calls)
        self.link.send(Kind.CALL, number, pickle.dumps((name, arguments), _PICKLE_PROTOCOL))
        return number

    async def call(self, name: str, *arguments: object) -> Any:
        """A method of `worker.calls.Calls`. Raises RunFailed, NotStarted and OSError."""
        number = self.ask(name, *arguments)
        try:
            if self.failure is None:
                await self._awaited.setdefault(number, anyio.Event()).wait()
        finally:
            self._awaited.pop(number, None)
            reply = self._replies.pop(number, None)
        if reply is None:
            assert self.failure is not None
            told = self.failure.failure
            raise RunFailed(told.kind, told.message, told.hint)
        line, has_bytes, data = reply.partition(b"\n")
        answer = json.loads(line)
        if "hint" in answer:
            raise NotStarted(answer["error"], answer["hint"])
        if "error" in answer:
            raise OSError(answer.get("errno"), answer["error"])
        return data if has_bytes else answer["result"]

    async def upload(self, file: Path, path: str, mode: int = 0o600) -> None:
        async with await anyio.open_file(file, "rb") as source:
            offset = 0
            while (data := await source.read(WINDOW_BYTES)) or not offset:
                await self.call("put", path, offset, data, mode)
                offset += len(data) or 1

    async def download(self, path: str, file: BinaryIO, most: int) -> None:
        """Raises OSError past `most` bytes."""
        while data := await self.call("get", path, file.tell()):
            await anyio.to_thread.run_sync(file.write, data)
            if file.tell() > most:
                raise OSError(None, f"it is larger than {most} bytes")
            if len(data) < WINDOW_BYTES:
                return

    async def _begin(self, first_call: tuple[object, ...]) -> None:
        timeout = self.job.config.start_timeout
        try:
            with anyio.fail_after(timeout):
                self._node = msgspec.convert(await self.call("begin", *first_call), Node)
        except TimeoutError:
            waited = f"it waited {duration_text(timeout)} for this: {self.waiting_for.rstrip('.')}"
            self._fail(self._not_started(FailureKind.UNREACHABLE, waited))
        except OSError as error:
            self._fail(self._not_started(FailureKind.START_FAILED, error.strerror or ""))
        except RunFailed:
            pass
        else:
            self._log.info("worker.started", node=self.node_name)
            self._changed()

    async def _keep_connected(self) -> None:
        try:
            await self._jobs.note(self.job)
            await self._engine.submit()
            async with self._engine.connection(self._tell) as connection:
                self.link.last_heard = anyio.current_time()
                self.tasks.start_soon(self._watch_lease)
                await self._carry(connection)
            while True:
                await self._reconnect()
                await anyio.sleep(_RECONNECT_SECONDS)
        except (Unreachable, OSError) as error:
            self._fail(self._not_started(FailureKind.UNREACHABLE, str(error)))
        except Ended as error:
            self._fail(self._ended(error))

    async def _reconnect(self) -> None:
        if not self._last_trouble:
            self._log.warning("worker.disconnected", node=self.node_name)
        try:
            async with self._engine.connection(self._tell) as connection:
                self._log.info("worker.reconnected", node=self.node_name)
                self._last_trouble = ""
                await self._carry(connection)
        # Whatever fails here, the worker may still be at work, so only its lease can end it.
        except (Unreachable, OSError) as error:
            self._last_trouble = f" ({error})"

    async def _carry(self, connection: Connection) -> None:
        receive, send = connection
        await self.link.carry(partial(self._reader.read, receive), send, self.job.order.patience)

    async def _watch_lease(self) -> None:
        lease = self.job.order.lease
        while (left := self.link.last_heard + lease + LEASE_MARGIN - anyio.current_time()) > 0:
            await anyio.sleep(left)
        silent = f"it was silent for its whole lease of {duration_text(lease)}"
        self._fail(self._ended(Ended(silent + self._last_trouble)))

    def _ended(self, error: Ended) -> RunFailed:
        if self._node is None:
            return self._not_started(FailureKind.START_FAILED, str(error))
        message = f'The worker on "{self.node_name}" was lost: {error}.'
        if error.out_of_memory:
            return RunFailed(FailureKind.MEMORY_LIMIT, message, "Raise the pool's memory.")
        hint = "What it did since its files last came home is lost. Run it again."
        return RunFailed(FailureKind.WORKER_LOST, message, hint)

    def _not_started(self, kind: FailureKind, cause: str) -> RunFailed:
        where = f'on "{self.job.node}"' if self.job.node else f'in the pool "{self.job.pool}"'
        hint = "Try the pool with `pilotctl doctor`."
        return RunFailed(kind, f"No worker started {where}: {cause}.", hint)

    def _fail(self, failure: RunFailed) -> None:
        if self.failure is not None:
            return
        self.failure = failure
        if failure.failure.kind is not FailureKind.INTERRUPTED:
            self._log.warning("worker.lost", node=self.node_name, error=str(failure))
            # First, so that its runs end for this reason and not for their closed streams.
            for listener in [*self.on_failure]:
                listener(failure)
        for channel in [*self.link.channels.values()]:
            channel.take(Kind.CLOSE, b"")
        for awaited in self._awaited.values():
            awaited.set()
        self.tasks.cancel_scope.cancel()
        self._changed()

    def _tell(self, waiting_for: str) -> None:
        if waiting_for != self.waiting_for:
            self.waiting_for = waiting_for
            self._changed()

    def _deliver(self, kind: Kind, number: int, body: bytes) -> None:
        if kind is Kind.REPLY:
            if awaited := self._awaited.get(number):
                self._replies[number] = body
                awaited.set()
        elif kind is not Kind.OPEN or number in self.link.channels:
            raise BadRecord
        elif serve := self.listeners.get(body.decode(errors="replace")):
            self.tasks.start_soon(serve, self.link.channel(number))
        else:
            self.link.channel(number).close()

    async def tidy_and_end(self) -> None:
        with anyio.move_on_after(self.job.order.lease), suppress(OSError, RunFailed):
            await self.call("tidy")
        self.end()
