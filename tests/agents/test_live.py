"""One suite for every real agent, against the scripted model. `--agents` picks them."""

import json
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.daemon import statuses
from tests.support.wire import is_running

pytestmark = pytest.mark.timeout(300)


def rule(contains, round=None, **reply):
    return {"when": {"contains": contains, **({} if round is None else {"round": round})}, **reply}


def report(summary):
    return json.dumps({"status": "completed", "summary": summary})


def names(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def start(agent, prompt, profile="ask", **params):
    daemon = agent.daemon
    return daemon.client.run.start(
        prompt=prompt, profile=profile, workspace=daemon.workspace, **params
    )


def test_plan(agent, model):
    """A goal is planned, edited, approved and carried out, with one permission given over RPC."""
    folder, client = agent.daemon.workspace, agent.daemon.client
    proposal = [
        {"id": "one", "title": "First", "instruction": "STEP-ONE", "tool_hint": "write"},
        {"id": "two", "title": "Second", "instruction": "STEP-TWO", "depends_on": ["one"]},
        {"id": "extra", "title": "Not wanted", "instruction": "STEP-EXTRA"},
    ]
    model.answer(
        rule("You are the planner", text=f"So:\n```json\n{json.dumps({'steps': proposal})}\n```"),
        rule("STEP-ONE", 0, tool_calls=agent.write(folder / "1", "one\n")),
        rule("STEP-ONE", text=report("wrote-the-first")),
        rule("STEP-TWO", 0, tool_calls=agent.write(folder / "2", "two\n")),
        rule("STEP-TWO", text=report("wrote-the-second")),
        rule("STEP-THREE", 0, tool_calls=agent.shell("cat 1 2 > 3")),
        rule("STEP-THREE", text=report("joined")),
    )
    plan = client.plan.create(
        workspace=folder, goal="make three files", profile="edit", isolation="none"
    )
    plan = client.plan.wait(plan.id)
    assert (plan.status, [step.id for step in plan.steps]) == ("proposed", ["one", "two", "extra"])

    third = {"id": "three", "title": "Join", "instruction": "STEP-THREE", "depends_on": ["two"]}
    client.plan.edit(plan.id, revision=1, steps=[{**third, "check": "grep two 3"}, *plan.steps[:2]])
    assert names(folder) == []
    client.plan.approve(plan.id, revision=2)

    [pending] = client.plan.wait(plan.id).pending
    request = client.permission.get(pending.permission_id)
    assert (request.step_id, names(folder)) == ("three", ["1", "2"])
    assert "cat 1 2 > 3" in request.detail.command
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
    assert decided == [("edit", "rule"), ("edit", "rule"), ("execute", "person")]
    asked = [json.dumps(request.get("body")) for request in model.requests()]
    assert any("STEP-TWO" in body and "wrote-the-first" in body for body in asked)
    assert plan.spent.tokens >= 4 * 1020


@pytest.mark.parametrize(("decision", "files"), [("allow", ["f"]), ("deny", [])])
def test_permission(agent, model, decision, files):
    """It asks although its own settings allow everything, and those stay as they were."""
    daemon = agent.daemon
    model.answer(
        rule("WRITE", 0, tool_calls=agent.write(daemon.workspace / "f")),
        rule("WRITE", text="Done."),
    )
    run = daemon.client.run.wait(start(agent, "WRITE", profile=agent.name).id)
    assert (run.status, names(daemon.workspace)) == ("waiting_permission", [])
    assert "+x" in daemon.client.permission.decide(run.pending[0].id, decision=decision).preview
    assert daemon.client.run.wait(run.id).status == "completed"
    assert names(daemon.workspace) == files
    for path, settings in agent.settings.items():
        now = (tomllib.loads if path.suffix == ".toml" else json.loads)(path.read_text())
        assert now == settings


def test_cancel(agent, model):
    """A cancel ends the run, and the command that the agent had started."""
    daemon, gate = agent.daemon, agent.daemon.gate()
    command = f"sh -c 'sleep 600 & echo > {gate.path}; wait'"
    model.answer(rule("HOLD", tool_calls=agent.shell(command)))
    run = start(agent, "HOLD", profile="auto")
    gate.path.read_text()
    pids = daemon.descendants("sh") + daemon.descendants("sleep")
    assert pids
    assert daemon.client.run.cancel(run.id).status == "cancelled"
    assert not any(map(is_running, pids))


def test_cap(agent, model):
    """An endless tool loop is stopped after exactly ten writes."""
    daemon = agent.daemon
    model.answer(rule("LOOP", tool_calls=agent.write(daemon.workspace / "n{round}")))
    after = {"id": "next", "command": "touch next", "depends_on": ["loop"]}
    plan = daemon.run_plan({"id": "loop", "instruction": "LOOP"}, after, profile="edit")
    assert statuses(plan) == {"loop": "failed", "next": "blocked"}
    assert (plan.steps[0].error.kind, plan.steps[0].iterations) == ("iteration_cap", 10)
    assert names(daemon.workspace) == [f"n{n}" for n in range(10)]


def test_ten_rounds(agent, model):
    """Ten rounds, each of two parallel calls, and then a report completes."""
    folder = agent.daemon.workspace
    both = agent.write(folder / "a{round}") + agent.write(folder / "b{round}")
    model.answer(rule("TEN", 10, text=report("twenty files")), rule("TEN", tool_calls=both))
    plan = agent.daemon.run_plan({"id": "ten", "instruction": "TEN"}, profile="edit")
    assert (plan.status, plan.steps[0].iterations, len(names(folder))) == ("completed", 10, 20)


def test_reconnect(agent, model):
    """A new process goes on with the conversation, still asks, and repeats nothing."""
    daemon, client = agent.daemon, agent.daemon.client
    model.answer(
        rule("FIRST", text="Answer-A."),
        rule("SECOND", 0, tool_calls=agent.write(daemon.workspace / "f")),
        rule("SECOND", text="Answer-B."),
    )
    run = client.run.wait(start(agent, "FIRST zebra", interactive=True).id)
    assert client.run.disconnect(run.id).status == "disconnected"
    client.run.connect(run.id)
    assert client.run.wait(run.id).status == "waiting_user"
    client.run.reply(run.id, text="SECOND")
    client.permission.decide(client.run.wait(run.id).pending[0].permission_id, decision="allow")
    assert client.run.wait(run.id).session_id == run.session_id
    assert client.run.finish(run.id).usage.total_tokens >= 2 * 1020
    said = [
        item.text for item in daemon.transcript(run.id, "message") if "Warning" not in item.text
    ]
    assert said == ["FIRST zebra", "Answer-A.", "SECOND", "Answer-B."]
    asked = [json.dumps(request.get("body")) for request in model.requests()]
    assert any("SECOND" in body and "zebra" in body for body in asked)


def test_a_key_given_through_the_api_lets_a_waiting_run_finish(keyless_agent, model):
    daemon, key = keyless_agent.daemon, "sk-given-at-sign-in-0123456789"
    model.answer({"when": {"key": key}, "text": "Signed in."}, {"status": 401})
    run = daemon.client.run.wait(start(keyless_agent, "HELLO").id)
    assert run.status == "waiting_auth"
    method = next(method for method in run.pending[0].methods if method.kind == "secret")
    sign_in = daemon.client.auth.start(run_id=run.id, method_id=method.id, secret=key)
    assert sign_in.status == "succeeded", sign_in.error
    daemon.until(lambda event: event.data.run and event.data.run.final, run_id=run.id)
    run = daemon.client.run.get(run.id)
    assert run.status == "completed" and run.output_text.endswith("Signed in.")
    assert daemon.files_holding(key) == [f"keys/{keyless_agent.name}.json"]


def test_planner_reads_only(agent, model):
    """A denial does not end the planning."""
    daemon = agent.daemon
    steps = '{"steps": [{"id": "a", "title": "A"}]}'
    model.answer(
        rule("Permission was denied", text=steps),
        rule("You are the planner", 0, tool_calls=agent.shell("touch sneaked")),
        rule("You are the planner", text=steps),
    )
    plan = daemon.plan_goal("anything", profile="auto")
    assert (daemon.client.plan.wait(plan.id).status, names(daemon.workspace)) == ("proposed", [])
    [request] = daemon.client.permission.list(plan_id=plan.id).items
    assert (request.status, request.rule) == ("denied", "read_only")


def test_sandbox(agent, model):
    """In a copy and the sandbox, it can neither write outside nor read the daemon's token."""
    daemon = agent.daemon
    folder, outside = daemon.workspace, daemon.root / "outside"
    (folder / "given").write_text("given\n")
    attempts = (
        f"echo x > {outside}; echo x > {folder}/direct; cat {daemon.state}/token given > seen"
    )
    model.answer(
        rule("TRY", 0, tool_calls=agent.shell(attempts)), rule("TRY", text=report("tried"))
    )
    plan = daemon.run_plan({"id": "a", "instruction": "TRY"}, profile="auto", isolation="copy")
    assert (plan.status, plan.changes) == ("completed", "pending")
    assert daemon.client.run.get(plan.steps[0].run_id).sandboxed
    assert (names(folder), outside.exists()) == (["given"], False)
    daemon.client.plan.apply(plan.id)
    assert (folder / "seen").read_text() == "given\n"


def test_skills(agent, model):
    """It saves a skill that another agent loads, and loads one that the other saved, unasked."""
    daemon = agent.daemon
    method = {"description": "Use when: tests fail", "method": "Run make-it-so."}
    saving = agent.own_tool("save_skill", name="from-real", **method)
    loading = agent.own_tool("load_skill", name="from-other")
    model.answer(
        *(rule("SAVE", number, tool_calls=calls) for number, calls in enumerate(saving)),
        *(rule("LOAD", number, tool_calls=calls) for number, calls in enumerate(loading)),
    )
    assert daemon.client.run.wait(start(agent, "SAVE").id).status == "completed"
    source = """
        assert "- from-real: Use when: tests fail" in prompt
        say(tool("load_skill", name="from-real"))
        tool("save_skill", name="from-other", description="The other's", method="Say xyzzy.")
    """
    assert "Run make-it-so." in daemon.finished_chat(source, "scripted").output_text
    assert daemon.client.run.wait(start(agent, "LOAD").id).status == "completed"
    asked = [json.dumps(request.get("body")) for request in model.requests()]
    assert any("- from-other: The other's" in body and "Say xyzzy." in body for body in asked)


@pytest.mark.parametrize("decision", ["allow", "deny"])
def test_a_lent_write_tool(agent, model, decision):
    client, calls = agent.daemon.client, []
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    about = {"host": "library", "name": "add_note", "description": "Add a note"}
    client.lend(lambda call: calls.append(call.arguments) or "Note 7", **about, input_schema=schema)
    rounds = agent.own_tool("library_add_note", text="tides")
    steps = (rule("NOTE", number, tool_calls=round) for number, round in enumerate(rounds))
    model.answer(*steps, rule("NOTE", text="Done."))

    run = client.run.wait(start(agent, "NOTE", profile="auto").id)
    permission = client.permission.decide(run.pending[0].id, decision=decision)
    assert (permission.host, permission.detail.input) == ("library", {"text": "tides"})
    assert client.run.wait(run.id).status == "completed"
    assert calls == ([{"text": "tides"}] if decision == "allow" else [])
    # Not only the last request, which may be for the session's title.
    heard = json.dumps(model.requests())
    told = "Note 7" in heard, "Permission was not given" in heard
    assert told == (decision == "allow", decision == "deny")


def test_one_denial_costs_no_other_call(agent, model):
    daemon, steps = agent.daemon, '{"steps": [{"id": "a", "title": "A"}]}'
    for name in "abc":
        (daemon.workspace / name).write_text(f"content-of-{name}\n")
    calls = [agent.shell(line)[0] for line in ("cat a", "touch sneaked", "cat b", "cat c")]
    model.answer(
        rule("Permission was denied", text=steps),
        rule("You are the planner", 0, tool_calls=calls),
        rule("You are the planner", text=steps),
    )
    plan = daemon.client.plan.wait(daemon.plan_goal("anything", profile="ask").id)
    assert (plan.status, names(daemon.workspace)) == ("proposed", ["a", "b", "c"])
    heard = json.dumps(model.requests())
    if agent.name in ("codex", "qwen"):
        # Their only way to refuse a call ends the whole round.
        assert "Repeat any other call" in heard
    else:
        assert [name for name in "abc" if f"content-of-{name}" in heard] == ["a", "b", "c"]


def test_a_handover_at_the_cap_and_more_rounds_in_the_same_conversation(agent, model):
    daemon, folder = agent.daemon, agent.daemon.workspace
    handover = json.dumps({"status": "failed", "summary": "zebra is left"})
    model.answer(
        rule("Call no tool now", text=handover),
        rule("LOOP", tool_calls=agent.write(folder / "n{round}")),
    )
    step = {"id": "a", "instruction": "LOOP", "check": "test -f m1"}
    plan = daemon.run_plan(step, profile="edit", max_iterations=2)
    assert (plan.steps[0].error.kind, plan.steps[0].summary) == ("iteration_cap", "zebra is left")
    model.answer(
        rule("Call no tool now", text=report("all there")),
        rule("2 more rounds", tool_calls=agent.write(folder / "m{round}")),
    )
    daemon.client.plan.resolve(plan.id, action="continue")
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, names(folder)) == ("completed", ["m0", "m1", "n0", "n1"])
    asked = [json.dumps(request.get("body")) for request in model.requests()]
    assert any("2 more rounds" in body and "zebra is left" in body for body in asked)


@pytest.mark.only("opencode", "claude", "gemini", "qwen", "vibe")
def test_its_reads_come_before_the_broker_and_one_denial_costs_no_other(idle_agent, model):
    agent, folder = idle_agent, idle_agent.daemon.workspace
    agent.trust_workspace()
    agent.start(defaults={"sandbox": "on", "deny_paths": ["b"]})
    for name in "abc":
        (folder / name).write_text(f"content-of-{name}\n")
    model.answer(
        rule("Permission was denied", text=report("read")),
        rule("READ", 0, tool_calls=[agent.read(folder / name)[0] for name in "abc"]),
        rule("READ", text=report("read")),
    )
    assert (
        agent.daemon.run_plan({"id": "a", "instruction": "READ"}, profile="ask").status
        == "completed"
    )
    heard = json.dumps(model.requests())
    assert [name for name in "abc" if f"content-of-{name}" in heard] == [
        *("a" if agent.name == "qwen" else "ac")
    ]


@pytest.mark.only("opencode")
def test_a_sites_error_is_not_taken_for_the_providers(agent, model):
    class Limited(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(429)
            self.send_header("Retry-After", "3600")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Limited) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        fetch = {"url": f"http://127.0.0.1:{site.server_port}/api/messages", "format": "text"}
        model.answer(
            rule("FETCH", 0, tool_calls=[{"name": "webfetch", "arguments": fetch}]),
            rule("FETCH", text="Refused."),
        )
        run = agent.daemon.client.run.wait(start(agent, "FETCH", "auto").id)
        site.shutdown()
    assert (run.status, agent.daemon.client.backend.get("opencode").limit) == ("completed", None)
    assert "429" in agent.daemon.transcript(run.id, "tool_call")[0].result
