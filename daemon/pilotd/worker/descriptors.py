"""Pipes and sockets on the event loop. Each descriptor must be non-blocking."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from pilotd.worker.link import PIECE_BYTES, Channel


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    await _ready(descriptor, loop.add_reader, loop.remove_reader)


async def read(descriptor: int) -> bytes:
    # Otherwise a flood would keep all other tasks waiting.
    await asyncio.sleep(0)
    while True:
        try:
            return os.read(descriptor, PIECE_BYTES)
        except BlockingIOError:
            await readable(descriptor)


async def write(descriptor: int, data: bytes) -> None:
    loop, rest = asyncio.get_running_loop(), memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            await _ready(descriptor, loop.add_writer, loop.remove_writer)


async def to_channel(descriptor: int, channel: Channel) -> None:
    with suppress(OSError):
        while data := await read(descriptor):
            await channel.send(data)
    channel.end()


async def from_channel(channel: Channel, descriptor: int) -> None:
    try:
        while data := await channel.receive():
            await write(descriptor, data)
    except OSError:
        channel.close()


async def join(connection: socket.socket, channel: Channel) -> None:
    """Pass bytes both ways, and close both once neither has more."""
    connection.setblocking(False)
    try:
        async with asyncio.TaskGroup() as tasks:
            outward = tasks.create_task(to_channel(connection.fileno(), channel))
            await from_channel(channel, connection.fileno())
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            closing = tasks.create_task(channel.closed.wait())
            await asyncio.wait((outward, closing), return_when=asyncio.FIRST_COMPLETED)
            outward.cancel()
            closing.cancel()
    finally:
        channel.close()
        connection.close()


async def _ready(descriptor: int, add: Callable[..., None], remove: Callable[[int], bool]) -> None:
    ready = asyncio.Event()
    add(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        remove(descriptor)
