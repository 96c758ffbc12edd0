import pytest

from tests.agents.recipes import RECIPES
from tests.support.model import Model


@pytest.fixture
def model(tmp_path):
    with Model(tmp_path) as model:
        yield model


def pytest_generate_tests(metafunc):
    if "agent_name" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("--agents")
        metafunc.parametrize("agent_name", list(RECIPES) if chosen == "all" else chosen.split(","))


@pytest.fixture
def agent(agent_name, idle_daemon, model):
    """A real agent in the sandbox behind a running daemon, with a profile for each autonomy."""
    return _behind_daemon(RECIPES[agent_name](idle_daemon, model.url))


@pytest.fixture
def keyless_agent(agent_name, idle_daemon, model):
    return _behind_daemon(RECIPES[agent_name](idle_daemon, model.url, keyless=True))


def _behind_daemon(recipe):
    idle_daemon, agent_name = recipe.daemon, recipe.name
    profiles = {name: {"backend": agent_name, "autonomy": name} for name in ("ask", "edit", "auto")}
    profiles["impatient"] = {"backend": agent_name, "idle_timeout": 15, "run_timeout": 25}
    idle_daemon.configure({"profiles": profiles, "defaults": {"sandbox": "on"}})
    idle_daemon.start()
    return recipe
