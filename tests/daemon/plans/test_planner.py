import pytest

from tests.support.daemon import statuses

ONE = {"steps": [{"id": "a", "title": "A", "command": "true"}]}


def plan_for(daemon, source, **params):
    goal = daemon.script(source)
    plan = daemon.plan_goal(goal, profile="auto", **params)
    assert (plan.status, plan.revision) == ("drafting", 0)
    return plan


def drafted(daemon, source):
    return daemon.client.plan.wait(plan_for(daemon, source).id)


def test_a_goal_becomes_a_proposal_that_waits_for_approval(daemon):
    plan = drafted(daemon, f"say('Here it is:\\n```json\\n'); say({ONE}); say('\\n``` Enjoy.')")
    assert (plan.status, plan.revision, statuses(plan)) == ("proposed", 1, {"a": "pending"})
    assert [(pending.kind, pending.revision) for pending in plan.pending] == [("approval", 1)]
    assert [run.kind for run in daemon.client.run.list(plan_id=plan.id).items] == ["planner"]


def test_an_invalid_proposal_is_sent_back_with_its_errors(daemon):
    cycle = {"steps": [{"id": "a", "title": "A", "depends_on": ["a"]}]}
    plan = drafted(daemon, f"say({cycle})\nif 'cycle: a -> a' in end_turn(): say({ONE})")
    assert plan.status == "proposed"


def test_a_planner_gets_three_repairs(daemon):
    plan = drafted(daemon, f"for _ in range(4): say('Hm.'); end_turn()\nsay({ONE})")
    assert (plan.status, plan.error.kind) == ("failed", "invalid_output")
    assert drafted(daemon, f"for _ in range(3): end_turn()\nsay({ONE})").status == "proposed"


def test_a_planner_only_reads_whatever_its_profile_allows(daemon):
    source = f"""
        asked = ask("read", path="f"), ask(command="ls -la"), write("f"), ask(command="touch f")
        say({ONE})
    """
    plan = drafted(daemon, source)
    requests = daemon.client.permission.list(plan_id=plan.id).items
    assert [request.status for request in requests] == ["allowed", "allowed", "denied", "denied"]


def test_a_proposal_cannot_pick_a_profile_a_limit_or_a_status(daemon):
    step = {"id": "a", "title": "A", "profile": "auto", "max_iterations": 99, "status": "completed"}
    plan = drafted(daemon, f"say({ {'steps': [step], 'max_iterations': 99, 'max_parallel': 9} })")
    assert (plan.steps[0].profile, plan.steps[0].status) == (None, "pending")
    assert (plan.max_iterations, plan.max_parallel) == (10, 1)
    [warning] = [text for text in plan.warnings if "proposal" in text]
    assert all(key in warning for key in ("max_parallel", 'profile of step "a"', "status of step"))
    edited = daemon.client.plan.edit(plan.id, revision=1, steps=plan.steps)
    assert warning not in edited.warnings


@pytest.mark.parametrize("form", ["steps", "{'steps': steps}"])
def test_harmless_shapes_cost_no_repair(daemon, form):
    steps = [
        {"id": 1, "title": "A", "tool_hint": ["read", "edit"], "instruction": ["this", "that"]},
        {"id": 2, "title": "B", "depends_on": [1], "check": None},
        {"id": 3, "title": "C", "depends_on": "2", "tool_hint": []},
    ]
    plan = drafted(daemon, f"steps = {steps}; say('See [1]: '); say({form})")
    assert [(step.id, step.depends_on) for step in plan.steps] == [
        ("1", []),
        ("2", ["1"]),
        ("3", ["2"]),
    ]
    assert (plan.steps[0].tool_hint, plan.steps[0].instruction) == ("read, edit", "this\nthat")
    assert daemon.client.run.get(plan.planner_run_id).turns == 1


def test_a_proposal_can_have_a_setup_and_notes_that_every_step_gets(daemon):
    steps = [daemon.agent_step("report(prompt)", title="A", check="test -f made")]
    plan = drafted(daemon, f"say(dict(steps={steps}, setup='touch made', notes=['one', 'two']))")
    shown = daemon.pilotctl("plan", "show", plan.id).stdout
    assert "touch made" in shown and "two" in shown
    assert daemon.client.plan.edit(plan.id, revision=1, steps=plan.steps).notes == "one\ntwo"
    daemon.client.plan.approve(plan.id, revision=2)
    [step] = daemon.client.plan.wait(plan.id).steps
    assert step.status == "completed" and "one\ntwo" in step.summary


def test_a_revision_is_drafted_from_the_steps_and_the_feedback(daemon):
    first = {"steps": [{"id": "first-idea", "title": "A"}]}
    source = f"say({ONE} if 'be brief' in prompt and 'first-idea' in prompt else {first})"
    plan = drafted(daemon, source)
    assert daemon.client.plan.revise(plan.id, revision=1, feedback="be brief").status == "drafting"
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, plan.revision, list(statuses(plan))) == ("proposed", 2, ["a"])


def test_a_revision_that_fails_leaves_the_proposal_standing(daemon):
    plan = drafted(daemon, f"os._exit(1) if 'be brief' in prompt else say({ONE})")
    daemon.client.plan.revise(plan.id, revision=1, feedback="be brief")
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, plan.revision, plan.error.kind) == ("proposed", 1, "agent_exited")


def test_adapting_keeps_what_is_done_and_needs_approval(daemon):
    steps = [*ONE["steps"], {"id": "b", "title": "B", "command": "echo bro''ken; false"}]
    mended = [{"id": "c", "title": "C", "command": "true", "depends_on": ["a"]}]
    plan = drafted(daemon, f"say(dict(steps={mended} if 'broken' in prompt else {steps}))")
    daemon.client.plan.approve(plan.id, revision=1)
    daemon.client.plan.wait(plan.id)
    daemon.client.plan.resolve(plan.id, action="adapt")
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, statuses(plan)) == ("proposed", {"a": "completed", "c": "pending"})


def test_cancelling_the_planners_run_escalates_and_a_retry_drafts_again(daemon):
    source = f"""
        if not os.path.exists("second"):
            open("second", "w").close()
            say("thinking")
            cancelled.wait()
        say({ONE})
    """
    plan = plan_for(daemon, source)
    daemon.until_text("thinking", plan_id=plan.id)
    daemon.client.run.cancel(plan.planner_run_id)
    assert daemon.client.plan.wait(plan.id).status == "waiting_user"
    daemon.client.plan.resolve(plan.id, action="retry")
    assert daemon.client.plan.wait(plan.id).status == "proposed"


def test_a_plan_can_be_cancelled_while_it_is_drafted(daemon):
    plan = daemon.client.plan.cancel(plan_for(daemon, "cancelled.wait()").id)
    assert plan.status == daemon.client.run.get(plan.planner_run_id).status == "cancelled"
