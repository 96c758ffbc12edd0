"""Non-blocking sockets. anyio's streams cannot pass bytes on without copying them."""

import fcntl
import os
import socket
from contextlib import suppress

import anyio
import anyio.lowlevel
import h11

from pilotd.hosts import Address

_PIPE_BYTES = 1 << 20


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
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


async def receive(source: socket.socket) -> bytes:
    while True:
        await anyio.wait_readable(source)
        with suppress(BlockingIOError):
            return source.recv(1 << 16)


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
    try:
        return not end.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return False


async def relay(source: socket.socket, sink: socket.socket) -> None:
    """Pass on all that comes, and then its end."""
    while True:
        await anyio.wait_readable(source)
        if not await _relay_what_has_come(source, sink):
            sink.shutdown(socket.SHUT_WR)
            return


async def _relay_what_has_come(source: socket.socket, sink: socket.socket) -> bool:
    """Returns whether more may come. Only a busy connection holds a pipe's descriptors."""
    reader, writer = os.pipe()
    try:
        with suppress(OSError):
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        while True:
            try:
                left = os.splice(source.fileno(), writer, _PIPE_BYTES, flags=os.SPLICE_F_NONBLOCK)
            except BlockingIOError:
                return True
            if not left:
                return False
            while left:
                try:
                    left -= os.splice(reader, sink.fileno(), left, flags=os.SPLICE_F_NONBLOCK)
                except BlockingIOError:
                    await anyio.wait_writable(sink)
            await anyio.lowlevel.checkpoint()
    finally:
        os.close(reader)
        os.close(writer)
