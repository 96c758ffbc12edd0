"""The proxy that the daemon's own environment names, through which ours then connects."""

import base64
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

import h11

from pilotd.hosts import Address
from pilotd.proxy import sockets
from pilotd.proxy.gate import NotServed
from pilotd.proxy.requests import Target


@dataclass(frozen=True)
class Upstream:
    address: Address
    headers: list[tuple[bytes, bytes]]

    @classmethod
    def named_in(cls, env: Mapping[str, str], target: Target) -> "Upstream | None":
        def setting(name: str) -> str:
            return env.get(name) or env.get(name.upper()) or ""

        url = setting("http_proxy" if target.path else "https_proxy") or setting("all_proxy")
        names = [name.lstrip("*.") for name in setting("no_proxy").replace(",", " ").split()]
        exempt = "" in names or target.address.entry_in([*names, *(f"*.{n}" for n in names)])
        if not url or exempt or target.address.is_loopback:
            return None
        url = url if "://" in url else f"http://{url}"
        if not url.startswith("http://") or (address := Address.of_url(url)) is None:
            raise NotServed(502, "The daemon's own proxy setting is not an http:// address.")
        user = urlsplit(url).netloc.rpartition("@")[0]
        basic = b"Basic " + base64.b64encode(unquote(user).encode())
        return cls(address, [(b"Proxy-Authorization", basic)] if user else [])

    async def open_tunnel(self, connection: socket.socket, to: Address) -> bytes:
        """Returns what has come through the tunnel already."""
        parser, headers = h11.Connection(h11.CLIENT), [(b"Host", str(to).encode()), *self.headers]
        for event in (
            h11.Request(method="CONNECT", target=str(to), headers=headers),
            h11.EndOfMessage(),
        ):
            await sockets.send(connection, parser.send(event) or b"")
        try:
            response = await sockets.next_event(parser, connection)
        except h11.RemoteProtocolError:
            response = None
        if not isinstance(response, h11.Response) or response.status_code // 100 != 2:
            status = getattr(response, "status_code", "no answer")
            raise NotServed(502, f"The upstream proxy did not connect to {to} ({status}).")
        return parser.trailing_data[0]
