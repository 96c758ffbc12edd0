import pytest

from tests.agents.recipes import RECIPES
from tests.support.model import Model

# Each start of a real agent takes seconds, so the other tests of one run only with `--long`.
IN_CI = (
    "test_plan",
    "test_cap",
    "test_a_step_that_breaks_the_code_fails_its_check",
    "test_a_wrong_key_leads_to_sign_in_and_says_so",
)


@pytest.fixture
def model(tmp_path):
    with Model(tmp_path) as model:
        yield model


def chosen_agents(config):
    chosen = config.getoption("--agents")
    return list(RECIPES) if chosen == "all" else chosen.split(",")


def pytest_generate_tests(metafunc):
    """A test that is marked `only(NAME, ...)` runs on those of the chosen agents."""
    if "agent_name" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        names = [name for name in chosen_agents(metafunc.config) if not only or name in only.args]
        metafunc.parametrize("agent_name", names)


def pytest_collection_modifyitems(config, items):
    def has_no_agent(item):
        only = item.get_closest_marker("only")
        return only and not set(only.args) & set(chosen_agents(config))

    def is_left_out(item):
        is_real = "agent_name" in item.fixturenames
        is_long = is_real and item.originalname not in IN_CI
        return has_no_agent(item) or (is_long and not config.option.long)

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture
def agent_names(request):
    return chosen_agents(request.config)


@pytest.fixture
def idle_agent(agent_name, idle_daemon, model):
    """A real agent whose daemon is not yet started, and which trusts no folder."""
    return RECIPES[agent_name](idle_daemon, model.url)


@pytest.fixture
def agent(idle_agent):
    """A real agent in the sandbox behind a running daemon, in a folder that its user trusts."""
    idle_agent.trust_workspace()
    return idle_agent.start()


@pytest.fixture
def keyless_agent(agent_name, idle_daemon, model):
    return RECIPES[agent_name](idle_daemon, model.url, keyless=True).start()
