import json
import threading

import pytest

from tests.agents.recipes import RECIPES
from tests.support.scripted_model import Server


class Model:
    def __init__(self, folder):
        self._script, self._log = folder / "model.json", folder / "requests.jsonl"
        self.server = Server(self._script, log=self._log)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.answer()

    def answer(self, *rules):
        titles = {"when": {"has_tools": False}, "text": "A title"}
        self._script.write_text(json.dumps({"rules": [titles, *rules]}))

    def requests(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def model(tmp_path):
    model = Model(tmp_path)
    with model.server:
        threading.Thread(target=model.server.serve_forever, args=[0.05], daemon=True).start()
        yield model
        model.server.shutdown()


def pytest_generate_tests(metafunc):
    if "agent_name" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("--agents")
        metafunc.parametrize("agent_name", list(RECIPES) if chosen == "all" else chosen.split(","))


@pytest.fixture
def agent(agent_name, idle_daemon, model):
    """A real agent in the sandbox behind a running daemon, with a profile for each autonomy."""
    recipe = RECIPES[agent_name](idle_daemon, model.url)
    profiles = {name: {"backend": agent_name, "autonomy": name} for name in ("ask", "edit", "auto")}
    profiles["impatient"] = {"backend": agent_name, "idle_timeout": 15, "run_timeout": 25}
    idle_daemon.configure({"profiles": profiles, "defaults": {"sandbox": "on"}})
    idle_daemon.start()
    return recipe
