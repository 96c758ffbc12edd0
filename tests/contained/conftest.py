import os
import sys

import pytest

from tests.support import offline
from tests.support.web import Web

FETCH = """
import http.client, os, sys, urllib.request
def fetch(url, data=None, timeout=60):
    try:
        return urllib.request.urlopen(url, data, timeout).read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"
    except OSError as error:
        return f"failed: {error}"
def tunnel(host, port):
    proxy = http.client.HTTPConnection(os.environ["HTTPS_PROXY"].removeprefix("http://"))
    proxy.set_tunnel(host, port)
    try:
        proxy.request("GET", "/")
        return proxy.getresponse().read().decode()
    except OSError as error:
        return f"failed: {error}"
"""


@pytest.fixture(autouse=True)
def _in_a_namespace():
    assert offline.MARK in os.environ, "Use: python -m tests.support.offline .venv/bin/pytest ..."


@pytest.fixture
def web():
    """It listens on every address of the namespace."""
    with Web("0.0.0.0") as web:
        yield web


@pytest.fixture
def start(idle_daemon):
    """Starts a daemon with the sandbox on and a profile `contained`."""

    def start(limits=None, backends=None, **rules):
        profiles = {"contained": {"backend": "scripted", "autonomy": "contained"}}
        config = {"limits": limits or {}, "backends": backends or {}, "profiles": profiles}
        idle_daemon.configure({**config, "defaults": {"sandbox": "on", **rules}})
        return idle_daemon.start()

    return start


def python_step(daemon, source, id="a", **fields):
    """A command that runs some Python, which can call `fetch` and `tunnel`."""
    script = daemon.script(FETCH + source).removeprefix("@script ")
    return {"id": id, "command": f"{sys.executable} -IS {script}", **fields}


def run_contained(daemon, *steps, **params):
    return daemon.run_plan(*steps, **{"isolation": "copy", "autonomy": "contained", **params})


def output_of(daemon, source):
    [step] = run_contained(daemon, python_step(daemon, source), on_failure="fail").steps
    assert step.status == "completed", step.error
    return step.summary.splitlines()


def audit(daemon):
    requests = daemon.client.permission.list(limit=1000).items
    return [(one.detail.address, one.status, one.rule) for one in requests if one.kind == "network"]
