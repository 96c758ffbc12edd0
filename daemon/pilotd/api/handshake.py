"""Decides who may connect. Even loopback needs a token: any local user or web page can reach it."""

from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import parse_qs
from weakref import WeakKeyDictionary

import msgspec
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from pilotd.api import panel
from pilotd.api.call import Services
from pilotd.api.tokens import Principal
from pilotd.logs import log
from pilotd_protocol import ErrorKind, RpcError, TokenScope

SUBPROTOCOL = "pilotd"
_BEARER = "bearer."


class Admission:
    """Answers plain HTTP, and lets through the handshakes that may become connections."""

    def __init__(self, services: Services, own_origins: Sequence[str]) -> None:
        self.admitted: WeakKeyDictionary[ServerConnection, Principal] = WeakKeyDictionary()
        self.clients: set[ServerConnection] = set()
        self._services = services
        self._own_origins = own_origins

    async def check(self, socket: ServerConnection, request: Request) -> Response | None:
        services, (path, _, query) = self._services, request.path.partition("?")
        config = services.catalog.config
        if path == "/healthz":
            problem = services.health.problem()
            status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
            return socket.respond(status, f"{problem or 'ok'}\n")
        if path == "/panel":
            return panel.respond(socket)
        # A browser hides why a handshake was refused, so the panel asks that over plain HTTP.
        only_asks = path == "/panel/admission"
        origins = [*request.headers.get_all("Origin"), *parse_qs(query).get("origin", ())]
        # Only the panel may use the daemon's own origin, and its handshake has no Authorization.
        own = self._own_origins if only_asks or "Authorization" not in request.headers else ()
        if refused := {*origins} - {*config.allowed_origins, *own}:
            origin = min(refused)[:200]
            text = f"The origin {origin!r} is not in the daemon's allowed_origins."
            return _refuse(socket, "origin", HTTPStatus.FORBIDDEN, text, origin=origin)
        principal = next(filter(None, map(services.tokens.principal_of, _tokens(request))), None)
        if principal is None:
            text = "Send the daemon's token as `Authorization: Bearer TOKEN`."
            response = _refuse(socket, "token", HTTPStatus.UNAUTHORIZED, text)
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        if path == "/metrics":
            if TokenScope.READ not in principal.scopes:
                return _refuse(socket, "scope", HTTPStatus.FORBIDDEN, "It needs the scope read.")
            return await self._metrics(socket)
        if len(self.clients) >= (most := config.limits.max_connections):
            error = RpcError(ErrorKind.OVERLOADED, f"The daemon takes {most} connections.")
            text = msgspec.json.encode({"error": error.to_wire()}).decode()
            return _refuse(socket, "overloaded", HTTPStatus.SERVICE_UNAVAILABLE, text)
        if only_asks:
            return socket.respond(HTTPStatus.OK, "ok\n")
        self.admitted[socket] = principal
        return None

    async def _metrics(self, socket: ServerConnection) -> Response:
        from pilotd.api import metrics

        response = socket.respond(
            HTTPStatus.OK, await metrics.page(self._services, len(self.clients))
        )
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "text/plain; version=0.0.4; charset=utf-8"
        return response


def _refuse(
    socket: ServerConnection, reason: str, status: HTTPStatus, text: str, **facts: str
) -> Response:
    address = (socket.remote_address or [None])[0]
    log.warning("client.refused", reason=reason, address=address, **facts)
    return socket.respond(status, f"{text}\n")


def select_subprotocol(_: ServerConnection, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """Choose a subprotocol that the client offered. A browser hangs up if none is chosen."""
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
