"""What an engine starts on a node: it gets the worker's code from the daemon, and runs it.

It is passed to Python as text, so it imports nothing of pilotd's until it has stored that.
"""

import base64
import json
import os
import socket
import sys
import time
import zlib
from pathlib import Path
from typing import Any

OLDEST_PYTHON = (3, 11)
# A pod's variables.
TOKEN, CALLBACK, CERTIFICATE = "PILOTD_TOKEN", "PILOTD_CALLBACK", "PILOTD_CERTIFICATE"
_DIALLING_SECONDS, _ATTEMPT_SECONDS = 30, 5
_PR_SET_DUMPABLE = 4


def trusting(certificate: str) -> Any:
    """A TLS context that takes only the daemon's own certificate."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(cadata=certificate)
    return context


def callback() -> tuple[str, int]:
    host, _, port = os.environ[CALLBACK].rpartition(":")
    return host.strip("[]"), int(port)


def _fetch(token: str) -> bytes:
    context, deadline = trusting(os.environ[CERTIFICATE]), time.monotonic() + _DIALLING_SECONDS
    while True:
        try:
            plain = socket.create_connection(callback(), _ATTEMPT_SECONDS)
            with context.wrap_socket(plain) as connection, connection.makefile("rb") as reading:
                connection.sendall(token.encode())
                if (line := bytes(reading.readline())).endswith(b"\n"):
                    return line
            raise OSError("it does not know this worker")
        except OSError as error:
            if time.monotonic() > deadline:
                sys.exit(f"The daemon does not answer at {os.environ[CALLBACK]}: {error}.")
            time.sleep(1)


def _keep_out_of_reach() -> None:
    """Agents run as this same user, and must read neither its memory nor its environment."""
    import ctypes

    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("The worker cannot hide its token from the agent.")
    # A container's first process must collect the orphans.
    if worker := os.fork():
        while (ended := os.wait())[0] != worker:
            pass
        os._exit(1 if ended[1] else 0)


def _store(line: bytes) -> dict[str, Any]:
    given: dict[str, Any] = json.loads(zlib.decompress(base64.b64decode(line)))
    top = Path(given["order"]["folder"]).expanduser().resolve()
    top.mkdir(mode=0o700, parents=True, exist_ok=True)
    code = top / "workers" / given["order"]["id"] / "code"
    for name, text in given.pop("files").items():
        if not (path := code / name).exists() or path.read_bytes() != text.encode():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    sys.path.insert(0, str(code))
    return given


if __name__ == "__main__":
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("It needs Python {}.{} or newer.".format(*OLDEST_PYTHON))
    if TOKEN in os.environ:
        _keep_out_of_reach()
        received = _fetch(os.environ.pop(TOKEN))
    else:
        # Here the SSH connection does the encrypting, and asyncio would load this for nothing.
        sys.modules["ssl"] = None  # type: ignore[assignment]
        received = sys.stdin.buffer.readline()
    try:
        told = _store(received)
    except OSError as problem:
        sys.exit(f"It cannot write to {problem.filename}: {problem.strerror}.")
    from pilotd.worker import main

    main.main(told["action"], told["order"])
