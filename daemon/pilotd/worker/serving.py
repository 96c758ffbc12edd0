"""A worker's life: it keeps its link to the daemon, for as long as its lease lasts."""

import asyncio
import json
import os
import pickle
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import NoReturn

from pilotd.processes.launch import NotStarted
from pilotd.worker import bootstrap, descriptors
from pilotd.worker.calls import Calls
from pilotd.worker.link import PIECE_BYTES, Kind, Link
from pilotd.worker.order import Order

_LEASE_POLL = 0.25
# One waits for each process.
_THREADS = 1024
# A transfer that the daemon has given up on must end before the next one begins.
_TRANSFERS = ("put", "get", "add_history", "check_out", "take", "tidy")
_ONE_AT_A_TIME = ThreadPoolExecutor(1)


def serve(order: Order, listener: socket.socket | None, end: Callable[[], NoReturn]) -> None:
    """Over SSH, each connection arrives at `listener`. A pod makes its own."""
    asyncio.run(_serve(order, listener, end))


async def _serve(order: Order, listener: socket.socket | None, end: Callable[[], NoReturn]) -> None:
    async def answer(number: int, body: bytes) -> None:
        link.send(Kind.REPLY, number, await _reply(calls, body))

    def deliver(_: Kind, number: int, body: bytes) -> None:
        tasks.create_task(answer(number, body))

    def finish() -> NoReturn:
        calls.processes.end_all()
        end()

    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    link = Link(deliver, _clock)
    async with asyncio.TaskGroup() as tasks:
        calls = Calls(order, link, tasks)
        tasks.create_task(
            _accept(order, link, listener, finish) if listener else _dial(order, link)
        )
        while _clock() < link.latest_reading + order.lease:
            await asyncio.sleep(_LEASE_POLL)
        finish()


def _clock() -> float:
    # It goes on while the node is suspended.
    return time.clock_gettime(time.CLOCK_BOOTTIME)


async def _reply(calls: Calls, call: bytes) -> bytes:
    """A line of JSON, and then any bytes. Only the daemon, whose code this is, may use pickle."""
    name, arguments = pickle.loads(call)
    method = partial(getattr(calls, name), *arguments)
    try:
        if asyncio.iscoroutinefunction(method):
            result = await method()
        else:
            threads = _ONE_AT_A_TIME if name in _TRANSFERS else None
            result = await asyncio.get_running_loop().run_in_executor(threads, method)
    except NotStarted as error:
        return json.dumps({"error": error.cause, "hint": error.hint}).encode()
    except OSError as error:
        cause = f"{error.strerror} ({error.filename})" if error.filename else error.strerror
        return json.dumps({"error": cause or str(error), "errno": error.errno}).encode()
    except Exception as error:
        return json.dumps({"error": repr(error)}).encode()
    if isinstance(result, bytes):
        return b"{}\n" + result
    return json.dumps({"result": result}).encode()


async def _accept(
    order: Order, link: Link, listener: socket.socket, finish: Callable[[], NoReturn]
) -> None:
    async def carry(session: socket.socket, reading: int, writing: int) -> None:
        with session, open(reading, "rb", buffering=0), open(writing, "wb", buffering=0):
            receive, send = partial(descriptors.read, reading), partial(descriptors.write, writing)
            await link.carry(receive, send, order.patience)

    current = None
    async with asyncio.TaskGroup() as tasks:
        while True:
            await descriptors.readable(listener.fileno())
            session = listener.accept()[0]
            await descriptors.readable(session.fileno())
            word, streams, _, _ = socket.recv_fds(session, 10, 2)
            if word == b"end":
                finish()
            if not streams:
                session.close()
                continue
            for stream in streams:
                os.set_inheritable(stream, False)
                os.set_blocking(stream, False)
            if current is not None:
                current.cancel()
                await asyncio.wait([current])
            current = tasks.create_task(carry(session, *streams))


async def _dial(order: Order, link: Link) -> None:
    async def send(data: bytes) -> None:
        writer.write(data)
        await writer.drain()

    context = bootstrap.trusting(os.environ[bootstrap.CERTIFICATE])
    while True:
        with suppress(OSError):
            async with asyncio.timeout(order.patience):
                reader, writer = await asyncio.open_connection(*bootstrap.callback(), ssl=context)
            with closing(writer):
                await send(order.key.encode())
                await link.carry(partial(reader.read, PIECE_BYTES), send, order.patience)
        await asyncio.sleep(_LEASE_POLL)
