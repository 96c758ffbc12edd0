"""The TLS port at which pods connect to the daemon."""

import secrets
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

import anyio
import anyio.abc
import anyio.to_thread
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.tls import TLSStream

from pilotd.logs import log
from pilotd.pools import bundle
from pilotd.pools.engine import Unreachable
from pilotd.worker.order import Order
from pilotd_protocol.base import now

_SECRET_CHARS = 64
_GREETING_SECONDS = 10
_MAX_STRANGERS = 256
# What a connection raises when it fails.
BROKEN = (OSError, anyio.BrokenResourceError, anyio.EndOfStream, anyio.IncompleteRead)


def _secret() -> str:
    return secrets.token_hex(_SECRET_CHARS // 2)


@dataclass
class Expected:
    """One worker. Its token only fetches its code and its key, and is void once the key is used."""

    order: Order
    token: str = field(default_factory=_secret)
    key: str = field(default_factory=_secret)
    arrived: anyio.Event = field(default_factory=anyio.Event)
    # The newest connection that nobody has taken, and what it has sent already.
    waiting: tuple[TLSStream, bytes] | None = None


class Callback:
    """Each start of the daemon makes a certificate, and pods are told to trust only that."""

    def __init__(self, tasks: anyio.abc.TaskGroup) -> None:
        self.certificate = ""
        self._tasks = tasks
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ports: dict[tuple[str, int], int] = {}
        self._by_secret: dict[str, Expected] = {}
        self._opening = anyio.Lock()
        self._strangers = 0

    async def listen(self, host: str, port: int) -> int:
        """Unless it does already. Returns the port. Raises Unreachable."""
        async with self._opening:
            if not self.certificate:
                self.certificate = await anyio.to_thread.run_sync(_certify, self._context)
            if (host, port) not in self._ports:
                try:
                    listener = await anyio.create_tcp_listener(local_host=host, local_port=port)
                except OSError as error:
                    raise Unreachable(
                        f"the daemon cannot listen for pods on {host}:{port} ({error.strerror}). "
                        "Set the pool's listen to an address of this machine"
                    ) from None
                self._ports[host, port] = listener.extra(anyio.abc.SocketAttribute.local_port)
                self._tasks.start_soon(self._serve, listener, name="pods")
            return self._ports[host, port]

    def expect(self, order: Order) -> Expected:
        expected = Expected(order)
        self._by_secret |= dict.fromkeys((expected.token, expected.key), expected)
        return expected

    async def forget(self, expected: Expected) -> None:
        for secret in (expected.token, expected.key):
            self._by_secret.pop(secret, None)
        if expected.waiting:
            await anyio.aclose_forcefully(expected.waiting[0])

    async def _serve(self, listener: anyio.abc.Listener[anyio.abc.SocketStream]) -> None:
        async with listener:
            while True:
                try:
                    await listener.serve(self._greet)
                except* OSError:
                    # As when the daemon is out of descriptors.
                    await anyio.sleep(1)

    async def _greet(self, plain: anyio.abc.SocketStream) -> None:
        unused: anyio.abc.AsyncResource | None = plain
        with self._counted() as has_room, anyio.move_on_after(_GREETING_SECONDS), suppress(*BROKEN):
            if has_room:
                unused = await self._admit(plain)
        if unused is not None:
            await anyio.aclose_forcefully(unused)

    async def _admit(self, plain: anyio.abc.SocketStream) -> anyio.abc.AsyncResource | None:
        """Returns a connection that is to be closed."""
        stream = await TLSStream.wrap(
            plain, server_side=True, ssl_context=self._context, standard_compatible=False
        )
        buffered = BufferedByteReceiveStream(stream)
        secret = (await buffered.receive_exactly(_SECRET_CHARS)).decode("latin-1")
        if (expected := self._by_secret.get(secret)) is None:
            address = plain.extra(anyio.abc.SocketAttribute.remote_address, ("",))[0]
            log.warning("worker.refused", address=address)
            return plain
        if secret == expected.token:
            await stream.send(bundle.line_for("pod", replace(expected.order, key=expected.key)))
            return plain
        self._by_secret.pop(expected.token, None)
        earlier, expected.waiting = expected.waiting, (stream, buffered.buffer)
        expected.arrived.set()
        return earlier[0] if earlier else None

    @contextmanager
    def _counted(self) -> Iterator[bool]:
        self._strangers += 1
        try:
            yield self._strangers <= _MAX_STRANGERS
        finally:
            self._strangers -= 1


def _certify(context: ssl.SSLContext) -> str:
    """Give the context a new key, and return its certificate. Blocks."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=pilotd")
    # It ends with the daemon, and a node's clock may be wrong.
    span = timedelta(days=3650)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now() - span, now() + span)
    pem, password = serialization.Encoding.PEM, _secret().encode()
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    # `ssl` reads a key only from a file.
    locked = serialization.BestAvailableEncryption(password)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked))
        context.load_cert_chain(file.name, password=password)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    return certificate.decode()
