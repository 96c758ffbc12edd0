"""JSON-RPC with an agent: one message a line, handled in the order that it was written."""

import itertools
import math
from contextlib import suppress
from typing import Any, Protocol

import anyio
import anyio.abc
import msgspec

from pilotd.backends.acp.failures import AgentError, protocol_error
from pilotd.backends.acp.wire import Chunk, Envelope
from pilotd.errors import RunFailed
from pilotd.masking import known_secrets
from pilotd_protocol import FailureKind
from pilotd_protocol.decoding import BadInput, decode_json

# An agent that asks and never reads the answers would grow the outbox without end.
MAX_UNREAD_MESSAGES = 1024
_READ_BYTES = 256 * 1024

_decode_envelope = msgspec.json.Decoder(Envelope).decode
_decode_chunks = msgspec.json.Decoder(Chunk).decode_lines


class AgentRefused(Exception):
    """The agent answered a request with an error."""

    def __init__(self, error: Any) -> None:
        fields = error if isinstance(error, dict) else {"message": error}
        self.error = AgentError(fields.get("message"), fields.get("code"), fields.get("data"))


class Receiver(Protocol):
    async def message(self, message: Envelope) -> None:
        """A request or a notification."""

    def chunks(self, chunks: list[Chunk]) -> None: ...

    async def noise(self, line: bytes) -> None: ...

    def flush(self) -> None:
        """Nothing more arrived together with the messages so far."""

    async def wait_for_room(self) -> None: ...


class _Call:
    def __init__(self) -> None:
        self.done = anyio.Event()
        self.reply: Envelope | None = None


class Peer:
    def __init__(self, receiver: Receiver, max_line_bytes: int) -> None:
        self._receiver = receiver
        self._lines = WholeLines(max_line_bytes)
        self._ids = itertools.count(1)
        self._calls: dict[object, _Call] = {}
        self.failure: RunFailed | None = None
        self._outbox, self._unsent = anyio.create_memory_object_stream[bytes](math.inf)

    def send(self, **message: Any) -> None:
        if self._outbox.statistics().current_buffer_used >= MAX_UNREAD_MESSAGES:
            self.fail(protocol_error("The agent keeps asking, but does not read the answers."))
        if self.failure is None:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                self._outbox.send_nowait(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def request(self, method: str, params: dict[str, Any]) -> msgspec.Raw:
        number = next(self._ids)
        call = self._calls[number] = _Call()
        try:
            self.send(id=number, method=method, params=params)
            if self.failure is None:
                await call.done.wait()
        finally:
            self._calls.pop(number, None)
        if call.reply is None:
            assert self.failure is not None
            raise self.failure
        if call.reply.error is not None:
            raise AgentRefused(call.reply.error)
        return call.reply.result

    def fail(self, failure: RunFailed) -> None:
        """The first failure answers every request, now and later."""
        self.failure = self.failure or failure
        for call in self._calls.values():
            call.done.set()

    async def write(self, stdin: anyio.abc.ByteSendStream) -> None:
        # A broken pipe means that the agent is leaving, and its exit gives the better reason.
        with self._outbox, self._unsent, suppress(anyio.BrokenResourceError, OSError):
            async for line in self._unsent:
                await stdin.send(line)

    async def read(self, stdout: anyio.abc.ByteReceiveStream) -> None:
        """Return at the end of the stream."""
        while self.failure is None:
            try:
                data = await stdout.receive(_READ_BYTES)
            except anyio.EndOfStream:
                data = b""
            try:
                await self._take(known_secrets.mask_bytes(self._lines.feed(data or b"\n")))
            finally:
                self._receiver.flush()
            if not data:
                return
            await self._receiver.wait_for_room()

    async def _take(self, lines: bytes) -> None:
        try:
            # Most reads hold only text, which is five times quicker to decode in one call.
            chunks = _decode_chunks(lines)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            for line in filter(None, lines.split(b"\n")):
                if not await self._receive(line):
                    # Noise is slow to rule out, and a flood of it must not hold up others.
                    await self._receiver.noise(line)
        else:
            self._receiver.chunks(chunks)

    async def _receive(self, line: bytes) -> bool:
        try:
            message = _decode_envelope(line)
            # Raw fields are not checked for UTF-8.
            if not line.isascii():
                line.decode()
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            mended = _mend(line)
            if mended is None:
                return False
            message = mended
        if message.method is not None:
            await self._receiver.message(message)
        elif not message.result and message.error is None:
            # A line of the agent's log can have an "id" too.
            return False
        elif call := self._calls.pop(message.id, None):
            call.reply = message
            call.done.set()
        else:
            return False
        return True


class WholeLines:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, data: bytes) -> bytes:
        """The lines that this completes."""
        end = data.rfind(b"\n") + 1
        lines = b""
        if end:
            lines = b"".join((self._partial, memoryview(data)[:end]))
            self._partial.clear()
        self._partial += memoryview(data)[end:]
        longest = max(map(len, lines.split(b"\n"))) if len(lines) > self._limit else 0
        if max(longest, len(self._partial)) > self._limit:
            raise RunFailed(
                FailureKind.OUTPUT_LIMIT,
                f"The agent wrote a message of more than {self._limit} bytes.",
                "Raise limits.max_agent_line_bytes in the config if that is expected.",
            )
        return lines


def _mend(line: bytes) -> Envelope | None:
    """Text cut through a character is still worth reading."""
    try:
        return _decode_envelope(msgspec.json.encode(decode_json(line.decode(errors="replace"))))
    except (BadInput, msgspec.DecodeError, RecursionError):
        return None
