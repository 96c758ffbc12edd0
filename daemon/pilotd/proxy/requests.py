"""Reads where a request to the proxy is to go, and words it for the next server. Pure."""

import re
from dataclasses import dataclass

import h11

from pilotd.hosts import Address
from pilotd.proxy.gate import NotServed

_ABSOLUTE_URL = re.compile(r"(?i:http)://([^/?#]*)([^#]*)")
_FOR_ONE_HOP = {b"host", b"connection", b"keep-alive", b"upgrade", b"te"}


@dataclass(frozen=True)
class Target:
    address: Address
    # None for a tunnel.
    path: str | None

    @property
    def authority(self) -> str:
        return str(self.address).removesuffix(":80") if self.path else str(self.address)


def target_of(request: h11.Request) -> Target:
    text = request.target.decode("ascii")
    if request.method == b"CONNECT":
        address, path = Address.parse(text), None
    elif url := _ABSOLUTE_URL.fullmatch(text):
        address, path = Address.parse(url[1], 80), f"/{url[2].removeprefix('/')}"
    else:
        raise NotServed(400, "This is a proxy. Send CONNECT, or a whole http:// address.")
    if address is None:
        raise NotServed(400, "That is not a host and a port.")
    return Target(address, path)


def passed_on(
    request: h11.Request, target: Target, upstream_headers: list[tuple[bytes, bytes]] | None
) -> h11.Request:
    """For the server, or with `upstream_headers` for another proxy."""
    names = {name for name, _ in request.headers}
    # Two servers could disagree on which of these ends the body.
    if {b"content-length", b"transfer-encoding"} <= names:
        raise NotServed(400, "The request has both a length and a transfer encoding.")
    kept = [
        (name, value)
        for name, value in request.headers.raw_items()
        if name.lower() not in _FOR_ONE_HOP and not name.lower().startswith(b"proxy-")
    ]
    # The server must serve the host that was checked, and a further request needs a new check.
    own = [(b"Host", target.authority.encode()), (b"Connection", b"close")]
    start = "" if upstream_headers is None else f"http://{target.authority}"
    return h11.Request(
        method=request.method,
        target=f"{start}{target.path}",
        headers=[*own, *kept, *(upstream_headers or ())],
    )
