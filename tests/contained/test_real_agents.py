"""Real agents carry out a plan after one approval."""

import json
import subprocess
import sys

import pytest

from tests.agents.conftest import chosen_agents, idle_agent, model
from tests.agents.test_live import report, rule
from tests.contained.conftest import audit
from tests.contained.test_boundary import put
from tests.support.daemon import BIN

__all__ = ["idle_agent", "model"]
pytestmark = pytest.mark.timeout(300)


def pytest_generate_tests(metafunc):
    metafunc.parametrize("agent_name", chosen_agents(metafunc.config))


def test_it_edits_installs_and_tests_unasked_and_another_host_asks_once(idle_agent, model, web):
    agent, daemon = idle_agent, idle_agent.daemon
    folder = daemon.workspace = agent.home / "project"
    put(folder / ".gitignore", ".venv/\n__pycache__/\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    index = f"[[index]]\nurl = 'http://127.0.0.1:{web.port}/simple'\ndefault = true"
    put(agent.home / ".config/uv/uv.toml", index)
    put(agent.home / ".ssh/id", "key-in-the-home")
    daemon.env["CLOUD_TOKEN"] = "key-in-the-environment"
    agent.link(BIN / "uv")
    agent.trust_workspace()
    # This variable keeps opencode from updating its plugin package.
    agent.start(defaults={"sandbox": "on", "pass_env": ["npm_config_offline"]})
    test = "import tides, unittest\nclass T(unittest.TestCase):\n def test(_): tides.HIGH\n"
    test_line = "exec(" + repr(test) + ")\n"
    download = f'import urllib.request as u; print(u.urlopen("http://one.test:{web.port}").read())'
    fetch = f".venv/bin/python -c '{download}'"
    steps = [
        {"id": "work", "title": "Work", "instruction": "STEP-WORK", "check": "grep OK ran"},
        {"id": "far", "title": "Far", "instruction": "STEP-FAR", "depends_on": ["work"]},
    ]
    model.answer(
        rule(
            "You are the planner",
            0,
            tool_calls=agent.shell(".venv/bin/python -c 'print(6 * 707)'; touch no /tmp/yes"),
        ),
        rule("You are the planner", text=json.dumps({"steps": steps})),
        rule("STEP-WORK", 0, tool_calls=agent.write(folder / "test_tides.py", test_line)),
        rule("STEP-WORK", 1, tool_calls=agent.shell("uv pip install tides")),
        rule(
            "STEP-WORK",
            2,
            tool_calls=agent.shell(".venv/bin/python -m unittest 2> ran; cat ~/.ssh/id; env"),
        ),
        rule("STEP-WORK", text=report("tested")),
        rule("STEP-FAR", 0, tool_calls=agent.shell(f"{fetch} > far; {fetch} >> far")),
        rule("STEP-FAR", text=report("fetched")),
    )
    client = daemon.client
    plan = client.plan.create(workspace=folder, goal="tides", profile="ask", autonomy="contained")
    plan = client.plan.wait(plan.id)
    assert plan.status == "proposed", (plan.error, plan.pending)
    client.plan.approve(plan.id, revision=1)

    plan = client.plan.wait(plan.id)
    assert [(p.step_id, p.message) for p in plan.pending] == [
        ("far", f"Allow network: one.test:{web.port}")
    ]
    client.permission.decide(plan.pending[0].id, decision="allow")
    plan = client.plan.wait(plan.id)
    assert plan.status == "completed", (plan.pending, audit(daemon))
    client.plan.apply(plan.id)
    assert ((folder / "far").read_text().count("hello"), (folder / "no").exists()) == (2, False)
    heard = json.dumps(model.requests())
    assert "4242" in heard and "HTTPS_PROXY" in heard and "key-in-the" not in heard
    assert "never asked for the daemon's tools" not in str(daemon.transcript(plan.steps[0].run_id))
