"""A reader that costs next to nothing: it notes when bytes came, and parses them afterwards."""

import base64
import os
import selectors
import socket
import struct
import time
from itertools import count

import msgspec

PATIENCE = 300
_END_BYTES = 4096
_TEXT, _PING, _PONG = 0x81, 0x89, 0x8A
# Shared, since allocating it for each read would cost more than the read. Use one thread.
_space = memoryview(bytearray(1 << 20))


class Socket:
    """Just enough of a WebSocket client for text frames."""

    def __init__(self, url, token=""):
        host, port = url.removeprefix("ws://").split(":")
        self.raw = socket.create_connection((host, int(port)), PATIENCE)
        self.raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.raw.sendall(
            f"GET / HTTP/1.1\r\nHost: {host}:{port}\r\nUpgrade: websocket\r\n"
            f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\nAuthorization: Bearer {token}\r\n"
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n".encode()
        )
        if (answer := self._read()).startswith(b"HTTP/1.1 503"):
            self.raw.close()
            raise ConnectionRefusedError("The server is stopping.")
        assert answer.startswith(b"HTTP/1.1 101"), answer
        self._ids = count(1)
        self._buffer = bytearray()
        self._reads = []
        self._room = self._end = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.raw.close()

    def send(self, **message):
        data = msgspec.json.encode({"jsonrpc": "2.0", **message})
        size = (
            struct.pack("!B", 0x80 | len(data))
            if len(data) < 126
            else struct.pack("!BH", 0xFE, len(data))
            if len(data) < 1 << 16
            else struct.pack("!BQ", 0xFF, len(data))
        )
        # A mask of zeros leaves the data as it is.
        self.raw.sendall(bytes([_TEXT]) + size + bytes(4) + data)

    def begin(self, method, **params):
        self.send(id=(number := next(self._ids)), method=method, params=params)
        return number

    def call(self, method, **params):
        """Drops whatever comes before the reply."""
        number = self.begin(method, **params)
        while (message := self.receive()).get("id") != number or "method" in message:
            pass
        assert "result" in message, message
        return message["result"]

    def receive(self):
        while (frame := self._frame()) is None:
            self._buffer += self._read()
        return msgspec.json.decode(frame)

    def reserve(self, size):
        """Memory for what will be noted. It is touched now, which costs more than a read."""
        self._room = memoryview(bytearray(b" ") * size)

    def note(self):
        """Read once. Returns the end of what has been noted."""
        if self._room:
            size = self.raw.recv_into(self._room)
            data, self._room = self._room[:size], self._room[size:]
            assert data, "The server hung up."
        else:
            data = self._read()
        self._reads.append((time.monotonic_ns(), data))
        self._end = (self._end + data[-_END_BYTES:])[-_END_BYTES:]
        return self._end

    def messages(self):
        """What was noted, each with the time at which its last byte came."""
        reads, self._reads, self._end = self._reads, [], b""
        for arrived, data in reads:
            self._buffer += data
            while (frame := self._frame()) is not None:
                yield arrived, msgspec.json.decode(frame)
        while self._buffer:
            message = self.receive()
            yield time.monotonic_ns(), message

    def _read(self):
        data = bytes(_space[: self.raw.recv_into(_space)])
        if not data:
            raise ConnectionResetError("The server hung up.")
        return data

    def _frame(self):
        buffer = self._buffer
        while len(buffer) >= 2:
            start = {126: 4, 127: 10}.get(buffer[1], 2)
            end = start + (buffer[1] if start == 2 else int.from_bytes(buffer[2:start]))
            if len(buffer) < end:
                break
            kind, frame = buffer[0], buffer[start:end]
            del buffer[:end]
            if kind == _TEXT:
                return frame
            if kind == _PING:
                self.raw.sendall(bytes([_PONG, 0x80 | len(frame)]) + bytes(4) + frame)
        return None


def note_until(sockets, last_words):
    """Read from each socket until these bytes are among the last that it brought."""
    with selectors.DefaultSelector() as selector:
        for one in sockets:
            selector.register(one.raw, selectors.EVENT_READ, one)
        while selector.get_map():
            ready = selector.select(PATIENCE)
            assert ready, "Nothing came."
            for key, _ in ready:
                if last_words in key.data.note():
                    selector.unregister(key.fileobj)


def lines_from(pipe, last_words=None):
    """The JSON lines of a pipe, read to its end, each with the time at which it came."""
    reads = []
    while data := bytes(_space[: os.readv(pipe.fileno(), [_space])]):
        reads.append((time.monotonic_ns(), data))
        if last_words and last_words in data[-100:]:
            break
    rest = b""
    for arrived, data in reads:
        *lines, rest = (rest + data).split(b"\n")
        yield from ((arrived, msgspec.json.decode(line)) for line in lines)
