"""Non-blocking sockets. anyio's streams cannot pass bytes on without copying them."""

import fcntl
import os
import select
import socket
import time
from contextlib import suppress
from functools import partial

import anyio
import anyio.to_thread
import h11

from pilotd.hosts import Address

_PIECE_BYTES, _PIPE_BYTES = 1 << 16, 1 << 20
_BUSY_SECONDS, _PATIENCE_MS = 0.1, 5
# Their own, so that downloads cannot take the threads of other work.
_THREADS = anyio.CapacityLimiter(4)


async def connect(address: Address) -> socket.socket:
    """`address` holds an IP address."""
    made = socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET)
    try:
        prepare(made)
        with suppress(BlockingIOError):
            made.connect((address.host, address.port))
        await anyio.wait_writable(made)
        if code := made.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
    except BaseException:
        made.close()
        raise
    return made


def prepare(end: socket.socket) -> None:
    end.setblocking(False)
    # That of a process on a pool's node arrives through a pair of local sockets.
    if end.family is not socket.AF_UNIX:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


async def receive(source: socket.socket) -> bytes:
    while True:
        await anyio.wait_readable(source)
        with suppress(BlockingIOError):
            return source.recv(_PIECE_BYTES)


async def send(sink: socket.socket, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[sink.send(rest) :]
        except BlockingIOError:
            await anyio.wait_writable(sink)


async def next_event(parser: h11.Connection, source: socket.socket) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await receive(source))
    return event


def has_hung_up(end: socket.socket) -> bool:
    poll = select.poll()
    poll.register(end, select.POLLRDHUP)
    return bool(poll.poll(0))


async def relay(source: socket.socket, sink: socket.socket) -> None:
    """Pass on all that comes, and then its end."""
    while data := await receive(source):
        await send(sink, data)
        if len(data) == _PIECE_BYTES:
            # A download, which the event loop would pass on at a fraction of the speed.
            await _relay_while_busy(source, sink)
    sink.shutdown(socket.SHUT_WR)


async def _relay_while_busy(source: socket.socket, sink: socket.socket) -> None:
    reader, writer = os.pipe()
    try:
        with suppress(OSError):
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        splice = partial(_splice, source.fileno(), writer, reader, sink.fileno())
        if left := await anyio.to_thread.run_sync(splice, limiter=_THREADS):
            await send(sink, os.read(reader, left))
    finally:
        os.close(reader)
        os.close(writer)


def _splice(source: int, writer: int, reader: int, sink: int) -> int:
    """Go on for a moment, while both ends keep up. Returns how many bytes are still in the pipe."""
    readable, writable = select.poll(), select.poll()
    readable.register(source, select.POLLIN)
    writable.register(sink, select.POLLOUT)
    deadline, left = time.monotonic() + _BUSY_SECONDS, 0
    with suppress(BlockingIOError):
        while not left and time.monotonic() < deadline and readable.poll(_PATIENCE_MS):
            if not (left := os.splice(source, writer, _PIPE_BYTES, flags=os.SPLICE_F_NONBLOCK)):
                break
            while left and writable.poll(_PATIENCE_MS):
                left -= os.splice(reader, sink, left, flags=os.SPLICE_F_NONBLOCK)
    return left
