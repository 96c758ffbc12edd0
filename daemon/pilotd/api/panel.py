"""Serves the run panel. The page holds no data, so it needs no token."""

import base64
import functools
import hashlib
import re
from http import HTTPStatus
from importlib.resources import files

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Response

_NOT_BUILT = (
    "This pilotd was installed without its panel, which is built from packages on npm. "
    "Install it again where the npm registry can be reached; `pip install -v` shows the cause.\n"
)


def respond(socket: ServerConnection) -> Response:
    try:
        page, headers = _page()
    except FileNotFoundError:
        return socket.respond(HTTPStatus.NOT_FOUND, _NOT_BUILT)
    response = socket.respond(HTTPStatus.OK, page)
    del response.headers["Content-Type"]
    response.headers.update(headers)
    return response


@functools.cache
def _page() -> tuple[str, dict[str, str]]:
    page = files("pilotd.api").joinpath("panel.html").read_text("utf-8")
    # No frame-ancestors: editors embed it, and a framing page gains nothing without the token.
    policy = [
        "default-src 'none'",
        f"script-src {_hash_of('script', page)}",
        f"style-src {_hash_of('style', page)}",
        "connect-src 'self'",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
    ]
    return page, {
        "Content-Type": "text/html; charset=utf-8",
        "Content-Security-Policy": "; ".join(policy),
        "Cache-Control": "no-cache",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }


def _hash_of(tag: str, page: str) -> str:
    [source] = re.findall(f"<{tag}>(.*?)</{tag}>", page, re.DOTALL)
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
