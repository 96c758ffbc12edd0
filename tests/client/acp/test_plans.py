"""Plans and their commands."""

from pathlib import Path

from tests.client.acp.editor import Editor, goal
from tests.support.projects import repository, sh


def test_a_plan_is_put_off_approved_retried_and_applied(daemon, editor):
    mended = daemon.root / f"mended-{editor.session['sessionId']}"
    request = editor.type(f"/plan {goal(daemon, f'test -f {mended}')}")
    assert f"command: test -f {mended}" in editor.text()
    assert editor.pick(request, "reject_always")["result"]["stopReason"] == "end_turn"
    write = editor.pick(editor.type("/continue"), "allow_once")
    assert write["params"]["toolCall"]["title"].startswith('step "a"')
    assert "result" in editor.pick(write, "allow_once") and "/retry" in editor.text()

    mended.touch()
    changes = editor.type("/retry")
    progress = [[e["status"] for e in u["entries"]] for u in editor.updates if "entries" in u]
    assert ["in_progress", "pending"] in progress and progress[-1] == ["completed", "completed"]
    [diff] = changes["params"]["toolCall"]["content"]
    assert (diff["path"], diff["oldText"], diff["newText"]) == (
        f"{daemon.workspace}/made",
        None,
        "x\n",
    )
    editor.pick(changes, "reject_once")
    assert not (daemon.workspace / "made").exists()
    editor.type("/apply")
    assert (daemon.workspace / "made").exists()


def test_changes_that_are_discarded_elsewhere_are_no_longer_offered(daemon, editor):
    steps = "say({'steps': [{'id': 'a', 'title': 'Make', 'command': 'touch made'}]})"
    offer = editor.pick(editor.type(f"/plan {daemon.script(steps)}"), "allow_once")
    daemon.client.plan.discard(daemon.client.plan.list(limit=1).items[0].id)
    assert editor.receive()["params"] == {"requestId": offer["id"]}
    assert "result" in editor.receive() and "are discarded" in editor.text()


def test_a_plan_is_warned_of_refreshed_and_applied_only_as_shown(daemon, editor):
    request = editor.type(f"/plan {goal(daemon, 'test -f needed')}")
    assert "warning: There is no sandbox" in editor.text()
    editor.pick(editor.pick(request, "allow_once"), "allow_once")
    assert "/refresh" in editor.text()
    (daemon.workspace / "needed").touch()
    editor.pick(editor.type("/refresh"), "reject_once")
    [plan] = daemon.client.plan.list(limit=1).items
    Path(plan.copy.folder, "made").write_text("other")
    assert "The copy has changed" in editor.type("/apply")["error"]["message"]
    editor.pick(editor.type("/continue"), "allow_once")
    assert (daemon.workspace / "made").read_text() == "other"


def test_a_plan_that_waits_for_a_limit_says_so(start_daemon):
    daemon = start_daemon()
    daemon.finished_chat("fail_turn('Rate limit. Try again in 20 minutes.')")
    editor = Editor(daemon).open()
    editor.begin("session/prompt", **editor.session, prompt=[{"type": "text", "text": "/plan x"}])
    editor.read_until("Waiting for: The provider's limit")
    editor.close()


def test_a_plan_after_the_projects_rules_is_a_plan_and_reject_rejects_it(daemon, editor):
    rules = daemon.script("say({'steps': [{'id': 'a', 'title': 'Make', 'command': 'true'}]})")
    (path := daemon.workspace / "open.py").touch()
    link = {"type": "resource_link", "uri": path.as_uri(), "name": path.name}
    request = editor.type(f"Rules: {rules}", link, "/plan add tests")
    announced = [u["toolCallId"] for u in editor.updates if u["sessionUpdate"] == "tool_call"]
    assert announced == [request["params"]["toolCall"]["toolCallId"]]
    editor.pick(request, "reject_once")
    [plan] = daemon.client.plan.list(workspace=daemon.workspace).items
    assert (plan.status, plan.title, len(plan.files)) == ("rejected", "add tests", 1)


def test_a_plan_is_shown_followed_up_from_a_step_and_delivered(daemon, editor):
    # A follow-up's planner is told the earlier goals too, after its own.
    script = daemon.script("""
        names = re.search("make:([a-z]+)", prompt)[1]
        say({"steps": [dict(id=n, title=n, command=f"echo {n} > {n}") for n in names]})
    """)

    def planner(*names):
        return f"make:{''.join(names)} {script}"

    def carry_out(prompt):
        editor.pick(editor.pick(editor.type(prompt), "allow_once"), "reject_once")

    repository(daemon)
    carry_out(f"/plan {planner('a', 'b')}")
    editor.type("/diff b")
    assert [one["newText"] for one in editor.updates[-1]["content"]] == ["b\n"]
    assert "followed by the step's id" in editor.type("/back a")["error"]["message"]
    carry_out(f"/back a {planner('c')}")
    carry_out(f"/follow_up {planner('d')}")
    editor.type("/deliver")
    editor.type("/report")
    plan = daemon.client.plan.list(workspace=daemon.workspace).items[0]
    assert plan.delivery.branch in editor.text()
    assert sh(daemon, f"git diff --name-only main {plan.delivery.branch}") == "a\nc\nd\n"
    carry_out(f"/plan {planner('e')}")
    editor.type("/branch other")
    assert sh(daemon, "git diff --name-only main other") == "e\n"
