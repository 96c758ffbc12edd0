"""Network addresses, and the entries of `allow_hosts` and `deny_hosts` that match them. Pure."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

_IP = ipaddress.IPv4Address | ipaddress.IPv6Address
_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?")
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_MAX_NAME_CHARS = 253
_DEFAULT_PORTS = {"http": 80, "https": 443}
_THIS_MACHINE = {"localhost", "127.0.0.1", "::1"}
# A gateway passes these on to the IPv4 address in their last bytes.
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
ANY_PORT = 0


@dataclass(frozen=True, order=True)
class Address:
    """A host has one spelling here, so that no other can slip past a rule."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str, default_port: int | None = None) -> "Address | None":
        found = _HOST_AND_PORT.fullmatch(text.lower()) if text.isascii() else None
        if found is None or (found[3] and not 0 < int(found[3]) < 65536):
            return None
        port = int(found[3]) if found[3] else default_port
        ip = _ip(found[1] or found[2].removesuffix("."))
        host = str(ip) if ip else (found[2] or "").removesuffix(".")
        sound = ip or (_NAME.fullmatch(host) and len(host) <= _MAX_NAME_CHARS)
        return cls(host, port) if sound and port is not None else None

    @classmethod
    def of_url(cls, url: str) -> "Address | None":
        """None unless it is one of HTTP or HTTPS."""
        with suppress(ValueError, KeyError):
            parts = urlsplit(url.strip())
            return cls.parse(parts.netloc.rpartition("@")[2], _DEFAULT_PORTS[parts.scheme])
        return None

    @classmethod
    def of_ip(cls, ip: str, port: int) -> "Address":
        return cls(str(_ip(ip) or ip), port)

    @property
    def is_loopback(self) -> bool:
        ip = _ip(self.host)
        return ip.is_loopback if ip else self.host == "localhost"

    @property
    def is_private(self) -> bool:
        """Whether it is plainly not on the internet. A name must be resolved to be sure."""
        if (ip := _ip(self.host)) is None:
            return f".{self.host}".endswith(".localhost")
        if ip in _NAT64:
            ip = ipaddress.IPv4Address(ip.packed[-4:])
        site_local = isinstance(ip, ipaddress.IPv6Address) and (ip.is_site_local or ip.sixtofour)
        return bool(not ip.is_global or ip.is_multicast or ip.is_reserved or site_local)

    def entry_in(self, entries: Iterable[str]) -> str | None:
        """The first entry that matches it."""
        return next(filter(self._matches, entries), None)

    def _matches(self, entry: str) -> bool:
        wanted = parse_entry(entry)
        if wanted is None or wanted.port not in (ANY_PORT, self.port):
            return False
        if entry.startswith("*."):
            return self.host.endswith(f".{wanted.host}") and _ip(self.host) is None
        return self.host == wanted.host or {self.host, wanted.host} <= _THIS_MACHINE


def parse_entry(entry: str) -> Address | None:
    """`name`, `*.name` or `name:port`. A wildcard is left out of the result."""
    address = Address.parse(entry.removeprefix("*."), ANY_PORT)
    return None if address and entry.startswith("*.") and _ip(address.host) else address


def _ip(host: str) -> _IP | None:
    if ":" in host:
        with suppress(ValueError):
            ip = ipaddress.IPv6Address(host)
            return ip.ipv4_mapped or ip
        return None
    try:
        # A resolver also reads forms such as 0x7f.1 as addresses.
        return ipaddress.IPv4Address(socket.inet_aton(host))
    except OSError:
        return None
