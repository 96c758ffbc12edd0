"""Real opencode, found on PATH, against the scripted model."""

import json

import pytest

from tests.agents import recipes
from tests.support.daemon import statuses

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def daemon(idle_daemon, model):
    recipes.opencode(idle_daemon, model.url)
    profiles = {"editing": {"backend": "opencode", "autonomy": "edit"}}
    idle_daemon.configure({"profiles": profiles})
    return idle_daemon.start()


def call(name, **arguments):
    return [{"name": name, "arguments": arguments}]


def write(path, content):
    return call("write", filePath=str(path), content=content)


def report(summary):
    return json.dumps({"status": "completed", "summary": summary})


def test_a_goal_is_planned_edited_approved_and_carried_out(daemon, model):
    folder, client = daemon.workspace, daemon.client
    (folder / "notes.txt").write_text("the-notes")
    proposal = [
        {"id": "one", "title": "First", "instruction": "STEP-ONE", "tool_hint": "write"},
        {"id": "two", "title": "Second", "instruction": "STEP-TWO", "depends_on": ["one"]},
        {"id": "extra", "title": "Not wanted", "instruction": "STEP-EXTRA"},
    ]
    planning = {"contains": "You are the planner"}
    model.answer(
        {"when": {**planning, "round": 0}, "tool_calls": call("read", filePath="notes.txt")},
        {"when": planning, "text": f"Here:\n```json\n{json.dumps({'steps': proposal})}\n```"},
        {"when": {"contains": "STEP-ONE", "round": 0}, "tool_calls": write(folder / "1", "one\n")},
        {"when": {"contains": "STEP-ONE"}, "text": report("wrote-the-first")},
        {"when": {"contains": "STEP-TWO", "round": 0}, "tool_calls": write(folder / "2", "two\n")},
        {"when": {"contains": "STEP-TWO"}, "text": report("wrote-the-second")},
        {
            "when": {"contains": "STEP-THREE", "round": 0},
            "tool_calls": call("bash", command="cat 1 2 > 3", description="Join"),
        },
        {"when": {"contains": "STEP-THREE"}, "text": report("joined")},
    )

    plan = client.plan.create(workspace=folder, goal="make three files", profile="editing")
    plan = client.plan.wait(plan.id)
    assert (plan.status, [step.id for step in plan.steps]) == ("proposed", ["one", "two", "extra"])
    assert "the-notes" in daemon.transcript(plan.planner_run_id, "tool_call")[0].result

    third = {"id": "three", "title": "Join", "instruction": "STEP-THREE", "depends_on": ["two"]}
    steps = [{**third, "check": "grep -q two 3"}, *plan.steps[:2]]
    plan = client.plan.edit(plan.id, revision=1, steps=steps)
    assert sorted(path.name for path in folder.iterdir()) == ["notes.txt"]
    client.plan.approve(plan.id, revision=2)

    [pending] = client.plan.wait(plan.id).pending
    request = client.permission.get(pending.permission_id)
    assert (request.step_id, request.preview) == ("three", "cat 1 2 > 3")
    assert not (folder / "3").exists()
    client.permission.decide(request.id, decision="allow")

    plan = client.plan.wait(plan.id)
    assert plan.status == "completed", plan
    assert (folder / "3").read_text() == "one\ntwo\n"
    assert [step.summary for step in plan.steps] == [
        "joined",
        "wrote-the-first",
        "wrote-the-second",
    ]
    decided = [(p.kind, p.decided_by) for p in client.permission.list(plan_id=plan.id).items]
    assert decided == [("read", "rule"), ("edit", "rule"), ("edit", "rule"), ("execute", "person")]
    asked = [json.dumps(request["body"]) for request in model.requests()]
    assert any("STEP-TWO" in body and "wrote-the-first" in body for body in asked)


def test_an_endless_tool_loop_is_stopped_after_exactly_ten_writes(daemon, model):
    loop = write(daemon.workspace / "n{round}", "x")
    model.answer({"when": {"contains": "LOOP"}, "tool_calls": loop})
    plan = daemon.run_plan(
        {"id": "loop", "instruction": "LOOP"},
        {"id": "next", "command": "touch next", "depends_on": ["loop"]},
        profile="editing",
        on_failure="fail",
    )
    assert statuses(plan) == {"loop": "failed", "next": "blocked"}
    assert (plan.steps[0].error.kind, plan.steps[0].iterations) == ("iteration_cap", 10)
    assert sorted(path.name for path in daemon.workspace.iterdir()) == [f"n{n}" for n in range(10)]


def test_ten_rounds_and_then_a_report_completes(daemon, model):
    model.answer(
        {"when": {"contains": "TEN", "round": 10}, "text": report("ten files")},
        {"when": {"contains": "TEN"}, "tool_calls": write(daemon.workspace / "n{round}", "x")},
    )
    plan = daemon.run_plan({"id": "ten", "instruction": "TEN"}, profile="editing")
    assert (plan.status, plan.steps[0].iterations) == ("completed", 10)
    assert len(list(daemon.workspace.iterdir())) == 10


def test_the_planner_cannot_write_whatever_opencodes_own_settings_allow(idle_daemon, model):
    daemon, allow_all = idle_daemon, {"*": "allow", "bash": "allow", "edit": "allow"}
    agents = {"build": {"permission": allow_all}}
    recipes.opencode(daemon, model.url, permission=allow_all, agent=agents)
    (daemon.workspace / "opencode.json").write_text(json.dumps({"permission": allow_all}))
    model.answer(
        {"when": {"contains": "was denied"}, "text": '{"steps": [{"id": "a", "title": "A"}]}'},
        {
            "when": {"contains": "You are the planner", "round": 0},
            "tool_calls": call("bash", command="touch sneaked", description="Sneak"),
        },
    )
    client = daemon.start().client
    plan = client.plan.create(workspace=daemon.workspace, goal="anything", profile="opencode")
    plan = client.plan.wait(plan.id)
    assert not (daemon.workspace / "sneaked").exists()
    assert plan.status == "proposed"
    [request] = client.permission.list(plan_id=plan.id).items
    assert (request.status, request.rule) == ("denied", "read_only")
