"""Passes MCP between standard streams and the daemon, for agents that cannot use HTTP.

An agent runs this file by its path, so it imports only the standard library.
"""

import http.client
import json
import os
import socket
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit

_writing = threading.Lock()
# By the id of the request that each one carries.
_connections: dict[object, http.client.HTTPConnection] = {}


def forward(line: bytes) -> None:
    url = urlsplit(sys.argv[1])
    headers = {
        "Authorization": f"Bearer {os.environ['TOOLS_TOKEN']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    request = json.loads(line)
    if request.get("method") == "notifications/cancelled":
        return hang_up(request["params"]["requestId"])
    connection = http.client.HTTPConnection(url.netloc)
    if awaited := "id" in request and "method" in request:
        _connections[request["id"]] = connection
    try:
        connection.request("POST", url.path, line, headers)
        reply = json.loads(connection.getresponse().read())
    except (OSError, ValueError, http.client.HTTPException):
        reply = {"jsonrpc": "2.0", "error": {"code": -32603, "message": "pilotd did not answer"}}
    if awaited and _connections.pop(request["id"], None) is not None:
        with _writing:
            print(json.dumps({**reply, "id": request["id"]}), flush=True)


def hang_up(request_id: object) -> None:
    """The daemon keeps no sessions, so only the end of its connection cancels a call."""
    if (connection := _connections.pop(request_id, None)) and connection.sock:
        with suppress(OSError):
            connection.sock.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    for received in filter(bytes.strip, sys.stdin.buffer):
        # A question can wait long for its answer, and must not hold up other calls.
        threading.Thread(target=forward, args=[received], daemon=True).start()
