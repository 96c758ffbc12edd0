import json
import os
import secrets
from urllib.request import urlopen

import pytest

from tests.skill_runner import real
from tests.skill_runner.stand_in import StandIn
from tests.support.model import Model

ENGINE = {"kind": "skill-runner", "engine": "opencode", "model": "deepseek/scripted"}


class Lab:
    """A daemon whose backend `lab` is a server."""

    def __init__(self, daemon, server):
        self.daemon, self.server = daemon, server
        self.key = f"sk-test-{secrets.token_hex(12)}"

    def open(self, limits=None, **settings):
        quick = {"poll_interval": 0.1} if isinstance(self.server, StandIn) else {}
        backend = {**ENGINE, "url": self.server.url, **quick, **settings}
        self.daemon.configure({"backends": {"lab": backend}, "limits": limits or {}})
        self.client = self.daemon.start().client
        return self

    def prepare(self, scenario):
        if isinstance(self.server, real.Real):
            self.server.model.answer(*real.rules(scenario, self.key))

    def start(self, scenario, **params):
        self.prepare(scenario)
        params = {"skill": "summarize", "input": {"topic": scenario}, **params}
        return self.client.run.start(profile="lab", **params)

    def play(self, scenario, **params):
        return self.client.run.wait(self.start(scenario, **params).id)

    def working(self, scenario, **params):
        """A run whose job has shown something, and goes on."""
        run = self.start(scenario, **params)
        self.daemon.until(lambda e: e.data.item and e.data.item.role != "user", run_id=run.id)
        return self.client.run.get(run.id)

    def ended(self, run):
        return self.client.run.wait(run.id, until="final")

    def ask(self, path):
        with urlopen(f"{self.server.url}{path}") as answer:
            return json.load(answer)

    def job_ids(self):
        return {row["request_id"] for row in self.ask("/v1/management/runs?page_size=100")["runs"]}

    def job_status(self, run):
        return self.ask(f"/v1/jobs/{run.request_id}")["status"]


@pytest.fixture
def stand_in():
    server = StandIn()
    yield server
    server.stop()


@pytest.fixture
def recorded(idle_daemon, stand_in):
    """For what only the stand-in can be made to do. The test opens it."""
    return Lab(idle_daemon, stand_in)


@pytest.fixture
def either(request, idle_daemon, tmp_path):
    """The real server if there is one, and else the stand-in. The test opens it."""
    if url := os.environ.get("SKILL_RUNNER_URL"):
        with Model(tmp_path, int(os.environ.get("SKILL_RUNNER_MODEL_PORT", 18081))) as model:
            yield Lab(idle_daemon, real.Real(url, model))
    else:
        yield request.getfixturevalue("recorded")


@pytest.fixture
def lab(either):
    return either.open()
