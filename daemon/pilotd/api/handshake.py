"""Who may connect. Loopback proves nothing: any local user or web page can reach it."""

import hmac
from collections.abc import Collection, Sequence
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from pilotd.logs import log

SUBPROTOCOL = "pilotd"
OWNER = "owner"
_BEARER = "bearer."


class Gate:
    def __init__(self, token: str, origins: Collection[str]) -> None:
        self._token = token.encode()
        self._origins = origins

    def check(self, socket: ServerConnection, request: Request) -> Response | None:
        if any(origin not in self._origins for origin in request.headers.get_all("Origin")):
            log.warning("client.refused", reason="origin")
            text = "This Origin is not in the daemon's allowed_origins.\n"
            return socket.respond(HTTPStatus.FORBIDDEN, text)
        tokens = (token.encode(errors="replace") for token in _tokens(request))
        if not any(hmac.compare_digest(token, self._token) for token in tokens):
            log.warning("client.refused", reason="token")
            text = "Send the daemon's token as `Authorization: Bearer TOKEN`.\n"
            response = socket.respond(HTTPStatus.UNAUTHORIZED, text)
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        return None


def select_subprotocol(_: ServerConnection, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """A browser drops the connection unless one of its offers is chosen."""
    ours = [name for name in offered if name == SUBPROTOCOL or name.startswith(_BEARER)]
    return min(ours, key=lambda name: name != SUBPROTOCOL, default=None)


def _tokens(request: Request) -> list[str]:
    headers = (value.partition(" ") for value in request.headers.get_all("Authorization"))
    offers = ",".join(request.headers.get_all("Sec-WebSocket-Protocol")).split(",")
    return [
        *(token.strip() for scheme, _, token in headers if scheme.lower() == "bearer"),
        *(
            name.removeprefix(_BEARER)
            for name in map(str.strip, offers)
            if name.startswith(_BEARER)
        ),
    ]
