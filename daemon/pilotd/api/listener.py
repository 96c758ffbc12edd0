"""The socket that the daemon listens on, and its TLS."""

import errno
import ipaddress
import os
import socket
import ssl
from pathlib import Path

from pilotd.config import Config, TlsConfig
from pilotd.errors import CannotStart
from pilotd.logs import log
from pilotd_protocol.decoding import BadInput

DEFAULT_ADDRESS = ("127.0.0.1", 7431)


def bind(address: tuple[str, int] | None) -> socket.socket:
    """Open the listening socket. With no address, take the default port, or else a free one."""
    host, port = address or DEFAULT_ADDRESS
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        if address is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            log.warning("daemon.default_port_taken", port=port)
            return bind((host, 0))
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise CannotStart(
            f"cannot listen on {host}:{port}: {cause}. Choose another address with --listen."
        ) from None


class Listener:
    def __init__(self, bound: socket.socket, config: Config) -> None:
        self.socket = bound
        # Accepted sockets inherit it. Without it, a reply that follows an event waits 40 ms.
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.tls: ssl.SSLContext | None = None
        self.certificate: str | None = None
        host, port = bound.getsockname()[:2]
        if config.tls is not None:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.renew(config.tls)
        elif not (ipaddress.ip_address(host).is_loopback or config.allow_plaintext):
            raise CannotStart(
                f"{host} is not loopback, so tokens and transcripts would cross the network in "
                "the clear. Set tls.cert and tls.key in the config, or allow_plaintext = true."
            )
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        secure, name = "s" if self.tls else "", f"[{host}]" if ":" in host else host
        self.url = f"ws{secure}://{name}:{port}"
        # The panel's origins. The Host header is no guide: any site can point its name here.
        names = [name, "localhost"] if host in ("127.0.0.1", "::1") else [name]
        suffix = "" if port == (443 if self.tls else 80) else f":{port}"
        self.origins = [f"http{secure}://{name}{suffix}" for name in names]

    def renew(self, files: TlsConfig) -> None:
        """Load the certificate again. Open connections keep the old one."""
        if self.tls is not None:
            self.certificate = load_certificate(self.tls, files)


def load_certificate(context: ssl.SSLContext, files: TlsConfig) -> str:
    """Load a certificate and its key, and return the certificate alone. Raises BadInput."""
    cert, key = map(os.path.expanduser, (files.cert, files.key))
    try:
        # Without a password, OpenSSL would ask for one on the daemon's terminal.
        context.load_cert_chain(cert, key, password="")
        text = Path(cert).read_text(errors="replace")
        start, end = text.index(ssl.PEM_HEADER), text.index(ssl.PEM_FOOTER)
    except (OSError, ValueError) as error:
        raise BadInput(
            f"tls: cannot use {cert} with {key}: {getattr(error, 'strerror', error)}. "
            "They must be PEM files that belong together, and the key must have no password."
        ) from None
    return f"{text[start:end]}{ssl.PEM_FOOTER}\n"
