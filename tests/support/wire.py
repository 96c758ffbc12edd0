"""JSON-RPC by hand, and what tests expect of errors and processes."""

import json
from contextlib import contextmanager

import psutil
import pytest

from pilotd_client import RpcError


def request(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def exchange(socket, message):
    socket.send(message if isinstance(message, str | bytes) else json.dumps(message))
    return json.loads(socket.recv(30))


@contextmanager
def refused(kind, *words):
    with pytest.raises(RpcError) as caught:
        yield caught
    assert caught.value.kind == kind, caught.value
    for word in words:
        assert word in caught.value.message


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
