"""Passes MCP between standard streams and the daemon, for agents that cannot use HTTP.

An agent runs this file by its path, so it imports only the standard library.
"""

import http.client
import json
import os
import sys
import threading
from urllib.parse import urlsplit

_writing = threading.Lock()


def forward(line: bytes) -> None:
    url = urlsplit(sys.argv[1])
    headers = {
        "Authorization": f"Bearer {os.environ['TOOLS_TOKEN']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    try:
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST", url.path, line, headers)
        reply = json.loads(connection.getresponse().read())
    except (OSError, ValueError, http.client.HTTPException):
        reply = {"jsonrpc": "2.0", "error": {"code": -32603, "message": "pilotd did not answer"}}
    request = json.loads(line)
    if "id" in request and "method" in request:
        with _writing:
            print(json.dumps({**reply, "id": request["id"]}), flush=True)


if __name__ == "__main__":
    for received in filter(bytes.strip, sys.stdin.buffer):
        # A question can wait long for its answer, and must not hold up other calls.
        threading.Thread(target=forward, args=[received], daemon=True).start()
