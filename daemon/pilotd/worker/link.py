"""The link between the daemon and a worker. It outlasts its connections, and loses nothing.

Each message has a number, and is kept until the other end has it. A new connection sends the kept
ones again, and the other end drops those that it has. A record with no number is a heartbeat.
"""

import asyncio
import struct
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import IntEnum

# Its number, the last number received, the worker's clock, its kind, its channel and its size.
_HEAD = struct.Struct("!QQdBII")
_COUNT = struct.Struct("!I")
PIECE_BYTES = 1 << 18
# What a channel may have sent that the other end has not passed on.
WINDOW_BYTES = 1 << 20
MAX_MESSAGE_BYTES = 64 << 20
HEARTBEAT_SECONDS = 1.0


class Kind(IntEnum):
    HEARTBEAT = 0
    CALL = 1
    REPLY = 2
    # A process on the node has connected to a listener.
    OPEN = 3
    DATA = 4
    ROOM = 5
    END = 6
    CLOSE = 7


class BadRecord(OSError):
    pass


class Link:
    """`deliver` gets the messages that belong to no open channel.

    The worker gives its `clock`, and the daemon sends the readings back. So `latest_reading` tells
    the worker when the daemon last heard it, whatever the network has held back since.
    """

    def __init__(
        self, deliver: Callable[[Kind, int, bytes], None], clock: Callable[[], float] | None = None
    ) -> None:
        self.channels: dict[int, Channel] = {}
        self.latest_reading = clock() if clock else 0.0
        # By the event loop's clock.
        self.last_heard = asyncio.get_running_loop().time()
        self.on_send: Callable[[], None] = lambda: None
        self._deliver = deliver
        self._clock = clock
        self._kept: deque[tuple[int, Kind, int, bytes]] = deque()
        self._unwritten = self._kept.copy()
        self._sent = self._received = 0
        self._has_news = asyncio.Event()

    def send(self, kind: Kind, channel: int, body: bytes = b"") -> None:
        self._sent += 1
        self._kept.append(message := (self._sent, kind, channel, body))
        self._unwritten.append(message)
        self.on_send()
        self._has_news.set()

    def channel(self, number: int) -> "Channel":
        made = self.channels[number] = Channel(self, number)
        return made

    async def carry(
        self,
        receive: Callable[[], Awaitable[bytes]],
        send: Callable[[bytes], Awaitable[None]],
        patience: float,
    ) -> None:
        """Use a connection until it ends, fails, or has been silent for `patience` seconds."""
        self._unwritten = self._kept.copy()
        try:
            async with asyncio.TaskGroup() as tasks:
                writing = tasks.create_task(self._write(send))
                await self._read(receive, patience)
                writing.cancel()
        except* OSError:
            pass

    async def _write(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        while True:
            self._has_news.clear()
            if not self._unwritten:
                self._unwritten.append((0, Kind.HEARTBEAT, 0, b""))
            while self._unwritten:
                batch, reading = bytearray(), self._clock() if self._clock else self.latest_reading
                while self._unwritten and len(batch) < PIECE_BYTES:
                    number, kind, channel, body = self._unwritten.popleft()
                    batch += _HEAD.pack(number, self._received, reading, kind, channel, len(body))
                    batch += body
                self._has_news.clear()
                await send(bytes(batch))
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._has_news.wait()

    async def _read(self, receive: Callable[[], Awaitable[bytes]], patience: float) -> None:
        loop, buffer = asyncio.get_running_loop(), bytearray()
        async with asyncio.timeout(patience) as silence:
            while data := await receive():
                self.last_heard = loop.time()
                silence.reschedule(self.last_heard + patience)
                buffer += data
                while len(buffer) >= _HEAD.size:
                    number, acknowledged, reading, kind, channel, size = _HEAD.unpack_from(buffer)
                    if size > MAX_MESSAGE_BYTES or kind > Kind.CLOSE or number > self._received + 1:
                        raise BadRecord
                    self.latest_reading = max(self.latest_reading, reading)
                    if len(buffer) < (end := _HEAD.size + size):
                        break
                    body = bytes(buffer[_HEAD.size : end])
                    del buffer[:end]
                    while self._kept and self._kept[0][0] <= acknowledged:
                        self._kept.popleft()
                    if number > self._received:
                        self._received = number
                        self._take(Kind(kind), channel, body)

    def _take(self, kind: Kind, number: int, body: bytes) -> None:
        if kind < Kind.DATA:
            self._deliver(kind, number, body)
        elif channel := self.channels.get(number):
            channel.take(kind, body)


class Channel:
    """Bytes in both directions. A slow reader holds up only its own channel."""

    def __init__(self, link: Link, number: int) -> None:
        self._link = link
        self._number = number
        self._pieces: list[bytes] = []
        self._room = WINDOW_BYTES
        # Received, and passed on, since the other end was last given room.
        self._held = self._passed_on = 0
        self._ended = False
        self.closed = asyncio.Event()
        self._readable, self._writable = asyncio.Event(), asyncio.Event()

    @property
    def is_held_up(self) -> bool:
        return self._room < PIECE_BYTES and not self.closed.is_set()

    async def send(self, data: bytes) -> None:
        """Raises BrokenPipeError once either end has closed."""
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES]
            while self._room < len(piece) and not self.closed.is_set():
                self._writable.clear()
                await self._writable.wait()
            if self.closed.is_set():
                raise BrokenPipeError
            self._room -= len(piece)
            self._link.send(Kind.DATA, self._number, piece)

    async def receive(self) -> bytes:
        """All that has arrived. Empty at the end."""
        while not (self._pieces or self._ended):
            self._readable.clear()
            await self._readable.wait()
        piece, self._pieces = b"".join(self._pieces), []
        self._passed_on += len(piece)
        if self._passed_on >= PIECE_BYTES and not self.closed.is_set():
            self._link.send(Kind.ROOM, self._number, _COUNT.pack(self._passed_on))
            self._held, self._passed_on = self._held - self._passed_on, 0
        return piece

    def end(self) -> None:
        """Send nothing more."""
        if not self.closed.is_set():
            self._link.send(Kind.END, self._number)

    def close(self) -> None:
        """What has arrived can still be read."""
        if not self.closed.is_set():
            self._link.send(Kind.CLOSE, self._number)
            self.take(Kind.CLOSE, b"")

    def take(self, kind: Kind, body: bytes) -> None:
        if kind is Kind.DATA and body and self._held + len(body) <= WINDOW_BYTES:
            self._held += len(body)
            self._pieces.append(body)
        elif kind is Kind.ROOM and len(body) == _COUNT.size:
            self._room += _COUNT.unpack(body)[0]
        elif kind is Kind.END:
            self._ended = True
        elif kind is Kind.CLOSE:
            self._ended = True
            self.closed.set()
            self._link.channels.pop(self._number, None)
        else:
            raise BadRecord
        self._readable.set()
        self._writable.set()
