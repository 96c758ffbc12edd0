"""Real opencode on both nodes. Contained, it reaches its model through the daemon's proxy."""

import json
import shutil

import pytest

from tests.agents.recipes import Opencode
from tests.support.model import Model
from tests.support.projects import repository, sh


@pytest.mark.timeout(600)
def test_opencode_carries_out_a_plan_across_both_nodes(idle_daemon, engine, tmp_path):
    daemon = idle_daemon
    repository(daemon, ignored="deps\\n")
    with Model(tmp_path) as model:
        agent = Opencode(daemon, model.url)
        program = daemon.root / "bin/opencode"
        shutil.move(program, getattr(engine, "path", tmp_path))
        [settings] = agent.settings.values()
        switches = ("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH")
        env = {name: daemon.env[name] for name in (*switches, "npm_config_offline")}
        daemon.configure(
            {
                "defaults": {},
                "backends": {
                    "opencode": {"env": env | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)}}
                },
                "profiles": {"opencode": {"pool": "lab", "autonomy": "contained"}},
            }
        )
        done = json.dumps({"status": "completed", "summary": "Written"})
        rules = [
            rule
            for name, inputs in {"a": "deps", "b": "deps", "c": "deps a b"}.items()
            for rule in (
                {
                    "when": {"contains": f"WRITE-{name}", "round": 0},
                    "tool_calls": agent.shell(f"cat {inputs} > {name}"),
                },
                {"when": {"contains": f"WRITE-{name}"}, "text": done},
            )
        ]
        model.answer(*rules)
        steps = [{"id": name, "instruction": f"WRITE-{name}"} for name in "abc"]
        steps[2]["depends_on"] = ["a", "b"]
        settings = {"isolation": "per_step", "max_parallel": 2, "setup": "echo set > deps"}
        plan = daemon.start().run_plan(*steps, profile="opencode", pool=None, **settings)
    assert plan.status == "completed", (plan.error, plan.steps)
    runs = [daemon.client.run.get(step.run_id) for step in plan.steps]
    assert {run.placement.node for run in runs[:2]} == engine.nodes.keys()
    assert all(run.agent.lower().startswith("opencode") for run in runs)
    # It had its key, its plugin and the daemon's tools.
    assert "load_skill" in model.heard() and "never asked" not in str(daemon.transcript(runs[0].id))
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "cat a b c").split() == ["set"] * 5
