"""HTTP to one server: credentials, TLS, bounds, and what each failure means."""

import os
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio.lowlevel
import anyio.to_thread
import httpx2
import msgspec

from pilotd.backends.jobs import NoAnswer, Refused
from pilotd.config import Limits, ServerConfig
from pilotd.config.checking import is_local
from pilotd.masking import known_secrets
from pilotd_protocol import Failure
from pilotd_protocol.decoding import BadInput, decode_json

T = TypeVar("T")

MAX_BODY_BYTES = 64 << 20
# A stream has a heartbeat every 5 s.
_TIMEOUT = httpx2.Timeout(30, connect=10)
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class Http:
    """`contact` hears how each request went."""

    def __init__(
        self,
        name: str,
        config: ServerConfig,
        limits: Limits,
        contact: Callable[[Failure | None], None],
    ) -> None:
        self._name = name
        self._config = config
        self._limits = limits
        self._contact = contact
        self._client: httpx2.AsyncClient | None = None

    async def json(self, method: str, path: str, type_: type[T], **options: Any) -> T:
        async with self.open(method, path, **options) as response:
            body = await self._body(response)
        # A caller that was cancelled at the last moment must not act on the answer.
        await anyio.lowlevel.checkpoint_if_cancelled()
        return self.decode(body, type_)

    async def events(self, path: str, take: Callable[[str, str], Any], **options: Any) -> None:
        """`take` is awaited with each event's name and data, and returns True to hang up."""
        async with self.open("GET", path, **options) as response:
            limit = self._limits.max_agent_line_bytes
            events = aiter(httpx2.EventSource(response, max_event_size=limit))
            async for event in events:
                if await take(event.event, event.data):
                    return

    @asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx2.Response]:
        try:
            # Loading the certificates takes a tenth of a second.
            client = self._client or await anyio.to_thread.run_sync(self._connect)
            async with client.stream(method, path, **options) as response:
                if not response.is_success:
                    raise self._refusal(response.status_code, await self._body(response))
                self._contact(None)
                yield response
        except httpx2.HTTPError as error:
            cause = str(error) or type(error).__name__
            hint = "Start it, or check the backend's url."
            if "CERTIFICATE" in cause:
                hint = f"Set backends.{self._name}.ca_file to its certificate's issuer."
            sent, slow = not isinstance(error, _UNSENT), isinstance(error, httpx2.TimeoutException)
            raise self._no_answer(cause, hint, sent=sent, slow=slow) from None

    def decode(self, data: bytes, type_: type[T]) -> T:
        try:
            return msgspec.convert(decode_json(known_secrets.mask_bytes(data or b"null")), type_)
        except (BadInput, msgspec.ValidationError) as error:
            hint = "Check that the backend's url is that of a Skill-Runner server."
            raise self._no_answer(f"its answer cannot be read: {error}", hint, sent=True) from None

    async def _body(self, response: httpx2.Response) -> bytes:
        body = bytearray()
        async for data in response.aiter_bytes():
            body += data
            if len(body) > MAX_BODY_BYTES:
                raise Refused(413, f"The server's answer is over {MAX_BODY_BYTES} bytes.")
        return bytes(body)

    def _refusal(self, status: int, body: bytes) -> Exception:
        if status in (401, 403):
            hint = f"Check the username and password, or the headers, of backends.{self._name}."
            cause = f"it refused the credentials ({status})"
            return self._no_answer(cause, hint, sent=False, forbidden=True)
        # The server explains each of its own. A bare one is from a proxy that has lost the server.
        unrouted = status == 404 and not _detail(body)
        if not 400 <= status < 500 or status == 408 or unrouted:
            hint = "See the server's log, and check the backend's url."
            return self._no_answer(f"it answered {status}", hint, sent=status >= 500)
        self._contact(None)
        return Refused(status, known_secrets.mask(_detail(body))[:2000] or f"HTTP {status}")

    def _no_answer(self, cause: str, hint: str, **facts: bool) -> NoAnswer:
        where = f'The Skill-Runner "{self._name}" at {self._config.url}'
        error = NoAnswer(f"{where} cannot be used: {cause.rstrip('.')}.", hint, **facts)
        self._contact(error.failure)
        return error

    def _connect(self) -> httpx2.AsyncClient:
        config = self._config
        if self._client is None:
            self._client = httpx2.AsyncClient(
                base_url=config.url,
                auth=(config.username, config.password or "") if config.username else None,
                headers=config.headers,
                verify=self._tls(),
                timeout=_TIMEOUT,
                # With no connection kept, a failure to connect always means that nothing was sent.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
                trust_env=not is_local(config.url),
            )
        return self._client

    def _tls(self) -> ssl.SSLContext:
        config = self._config
        ca, cert, key = (
            path and os.path.expanduser(path)
            for path in (config.ca_file, config.client_cert, config.client_key)
        )
        try:
            context = ssl.create_default_context(cafile=ca)
            if cert:
                # Without a password, OpenSSL would ask for one on the daemon's terminal.
                context.load_cert_chain(cert, key, password="")
        except OSError as error:
            hint = f"Check ca_file, client_cert and client_key of backends.{self._name}."
            cause = f"a TLS file cannot be loaded: {error}"
            raise self._no_answer(cause, hint, sent=False, forbidden=True) from None
        if not config.verify_tls:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def _detail(body: bytes) -> str:
    """It is text, an object or a list of them. Their `input` may be a secret, and is left out."""
    try:
        detail = decode_json(body)["detail"]
    except (BadInput, LookupError, TypeError):
        return ""
    parts = detail if isinstance(detail, list) else [detail]
    return " ".join(
        str(part.get("message") or part.get("msg")) if isinstance(part, dict) else str(part)
        for part in parts
    )
