"""Two real agents take a goal to a branch on a remote, each reviewing the other."""

import json

import pytest

from tests.agents.conftest import chosen_agents
from tests.agents.recipes import RECIPES
from tests.agents.test_live import report, rule
from tests.support.projects import repository, sh

pytestmark = [pytest.mark.timeout(600), pytest.mark.long]
PAIRS = [("opencode", "claude"), ("codex", "gemini"), ("qwen", "vibe")]


def pytest_generate_tests(metafunc):
    if "pair" in metafunc.fixturenames:
        chosen = set(chosen_agents(metafunc.config))
        metafunc.parametrize("pair", [p for p in PAIRS if chosen.issuperset(p)], ids="-".join)


def verdict(word, findings):
    return json.dumps({"verdict": word, "findings": findings})


def test_parallel_steps_reviews_a_follow_up_and_a_delivery(pair, idle_daemon, model):
    daemon, folder = idle_daemon, idle_daemon.workspace
    repository(daemon, "echo 0 > shared")
    sh(daemon, "git init -q --bare ../remote; git remote add origin ../remote")
    one, two = agents = [RECIPES[name](daemon, model.url) for name in pair]
    for agent in agents:
        agent.trust_workspace()
    profiles = {name: {"autonomy": "auto"} for name in pair}
    daemon.configure(
        {"defaults": {}, "profiles": profiles, "deliveries": {"hub": {"remote": "origin"}}}
    )
    client = daemon.start().client

    def work(marker, agent, name, content):
        rounds = enumerate(agent.overwrite(folder / name, content))
        calls = [rule(marker, number, tool_calls=calls) for number, calls in rounds]
        return [*calls, rule(marker, text=report(f"Wrote {name}"))]

    drafted = [{"id": name, "title": name, "instruction": f"WRITE-{name}"} for name in "ab"]
    mended = [{"id": "c", "title": "Spell it", "instruction": "SPELL-IT"}]
    rules = [
        rule("+draft", text=verdict("revise", "FINISH-IT")),
        rule("You are the reviewer", text=verdict("accept", "Read it")),
        *work("FINISH-IT", one, "shared", "from a\n"),
        *work("SPELL-IT", one, "shared", "from both\n"),
        rule("line 1: Say both", text=json.dumps({"steps": mended})),
        rule("You are the planner", text=json.dumps({"steps": drafted, "verify": "cat b shared"})),
        *work("WRITE-a", one, "shared", "draft\n"),
        *work("WRITE-b", two, "b", "from b\n"),
        *work("WRITE-n", two, "night", "at night\n"),
    ]
    model.answer(*rules)
    plan = client.plan.create(workspace=folder, goal="Two files", profile=one.name, max_parallel=2)
    plan = client.plan.wait(plan.id)
    assert (plan.status, plan.isolation) == ("proposed", "per_step"), plan.error
    steps = [
        {**step, "profile": by, "review": other}
        for step, by, other in zip(drafted, pair, reversed(pair), strict=True)
    ]
    client.plan.approve(
        plan.id, revision=client.plan.edit(plan.id, revision=1, steps=steps).revision
    )
    plan = client.plan.wait(plan.id)
    assert (plan.status, plan.verify_status) == ("completed", "completed"), plan.steps
    assert [[(r.profile, r.accepted) for r in step.reviews] for step in plan.steps] == [
        [(two.name, False), (two.name, True)],
        [(one.name, True)],
    ]
    runs = [client.run.get(step.run_id) for step in plan.steps]
    assert max(run.created_at for run in runs) < min(run.finished_at for run in runs)

    comment = {"path": "shared", "line": 1, "text": "Say both"}
    child = client.plan.wait(client.plan.follow_up(plan.id, comments=[comment]).id)
    client.plan.approve(child.id, revision=1)
    assert client.plan.wait(child.id).status == "completed"
    client.plan.apply(child.id)
    assert sh(daemon, "cat shared b") == "from both\nfrom b\n"

    nightly = {
        "workspace": folder,
        "steps": [{"id": "n", "title": "Night", "instruction": "WRITE-n", "review": one.name}],
        "profile": two.name,
        "deliver": {"branch": "night/{date}", "to": "hub"},
    }
    schedule = client.schedule.create(cron="30 2 * * *", plan=nightly)
    delivery = client.plan.wait(client.schedule.trigger(schedule.id).plan_id).delivery
    assert sh(daemon, f"git -C ../remote show {delivery.branch}:night") == "at night\n"


def test_it_settles_an_overlap_in_the_same_conversation(agent, model):
    daemon, shared = agent.daemon, agent.daemon.workspace / "shared"
    repository(daemon, "echo 0 > shared")

    def writing(marker, content):
        rounds = enumerate(agent.overwrite(shared, content))
        return [
            *(rule(marker, n, tool_calls=calls) for n, calls in rounds),
            rule(marker, text=report("ok")),
        ]

    model.answer(*writing("merge conflict", "mine\ntheirs\n"), *writing("WRITE-IT", "mine\n"))
    steps = {"id": "a", "instruction": "WRITE-IT"}, {"id": "b", "command": "echo theirs > shared"}
    plan = daemon.run_plan(*steps, profile="edit", isolation="per_step", max_parallel=2)
    assert plan.status == "completed", plan.steps
    daemon.client.plan.apply(plan.id)
    assert shared.read_text() == "mine\ntheirs\n"
    assert "<<<<<<<<<<<" in model.heard() and "You are carrying out" in model.heard(-1)
