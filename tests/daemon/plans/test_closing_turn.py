"""At its cap an agent gets one turn with no tools, and a person can give it more rounds."""

import pytest

from tests.daemon.plans.test_agent_steps import prompts
from tests.support.daemon import LIKE_VIBE, scripted
from tests.support.wire import refused

TO_THE_CAP = """
while write(f"n{len(os.listdir())}"):
    pass
assert "Call no tool" in end_turn("cancelled")
"""


def capped(daemon, closing, check=None, **params):
    step = daemon.agent_step(TO_THE_CAP + closing, check=check)
    return daemon.run_plan(step, **{"profile": "edit", "max_iterations": 3, **params})


def test_a_report_at_the_cap_completes_a_step_whose_check_passes(daemon):
    [step] = capped(daemon, "report('all there')", "test -f n2").steps
    assert (step.status, step.summary, step.iterations) == ("completed", "all there", 3)


@pytest.mark.parametrize(
    ("closing", "check", "summary", "said"),
    [
        ("report('all there')", None, "all there", "no check can prove"),
        ("report('all there')", "echo mis''sing; false", "all there", "missing"),
        ("report('n3 is left', 'failed')", "true", "n3 is left", "cap of 3"),
        ("say('n3 is left'); end_turn(); report()", "true", "n3 is left", "cap of 3"),
        ("say('one more'); write('late'); report()", "true", "one more", "cap of 3"),
        ("fail_turn('no model')", "true", None, "could not hand over"),
        ("os._exit(1)", "true", None, "could not hand over"),
    ],
)
def test_anything_less_fails_it_and_keeps_the_handover(daemon, closing, check, summary, said):
    [step] = capped(daemon, closing, check).steps
    assert (step.status, step.error.kind, step.iterations) == ("failed", "iteration_cap", 3)
    assert (step.summary and step.summary.partition("\n")[0], said in step.error.message) == (
        summary,
        True,
    )
    assert sorted(path.name for path in daemon.plans_folder().iterdir()) == ["n0", "n1", "n2"]


def test_an_agent_that_is_still_ending_the_cut_turn_is_asked_again_for_a_while(start_daemon):
    daemon = start_daemon(backends={"scripted": LIKE_VIBE}, limits={"cancel_grace": 3})
    busy = "fail_turn('A turn is already running')"
    assert capped(daemon, f"{busy}; {busy}; report()", "true").status == "completed"
    [step] = capped(daemon, f"while True: {busy}", "true").steps
    assert "could not hand over" in step.error.message


def test_a_missing_report_after_the_last_round_is_asked_for_in_the_closing_turn(daemon):
    step = daemon.agent_step("write('a'); write('b'); end_turn(); report()", check="test -f b")
    assert daemon.run_plan(step, profile="edit", max_iterations=2).status == "completed"


def test_a_planner_at_its_cap_may_still_propose(daemon):
    source = """
        while ask("read", path="f"):
            pass
        end_turn("cancelled")
        say({"steps": [{"id": "a", "title": "A"}]})
    """
    plan = daemon.plan_goal(daemon.script(source), profile="ask")
    assert daemon.client.plan.wait(plan.id).status == "proposed"


def test_a_person_continues_the_same_conversation_also_after_a_restart(start_daemon):
    daemon = start_daemon()
    cost = "update('usage_update', used=1, size=9, cost={{'amount': {}, 'currency': 'USD'}})\n"
    plan = capped(daemon, cost.format(2) + "report('half way', 'failed')")
    assert (plan.status, plan.steps[0].can_continue) == ("waiting_user", True)
    first = plan.steps[0].run_id
    rest = cost.format(5) + "write('a'); write('b'); write('c'); report('the rest')"
    daemon.when_resumed(rest, daemon.plans_folder())
    daemon.restart()
    assert (
        daemon.pilotctl("plan", "resolve", plan.id, "continue", "--guidance", "go").returncode == 0
    )
    plan = daemon.client.plan.wait(plan.id)
    [step] = plan.steps
    assert (step.status, step.summary, step.iterations, step.can_continue) == (
        "completed",
        "the rest",
        3,
        False,
    )
    opened = [m["method"] for m in daemon.sent_to_agents() if "cwd" in m.get("params", {})]
    assert opened == ["session/new", "session/resume"]
    assert "3 more rounds" in prompts(daemon, step)[0] and "\ngo" in prompts(daemon, step)[0]
    run = daemon.client.run.get(step.run_id)
    # The agent reports the cost of the whole conversation.
    assert (run.continues, run.usage.cost, plan.spent.cost) == (first, 3, 5)
    assert (plan.decisions[-1].action, plan.decisions[-1].by) == ("continue", "owner")


def test_only_a_conversation_that_can_be_resumed_is_continued(start_daemon):
    daemon = start_daemon(backends={"scripted": scripted("CAPABILITIES = {}")})
    for plan in capped(daemon, ""), daemon.run_plan({"id": "a", "command": "false"}):
        assert not plan.steps[0].can_continue
        with refused("invalid_state", "Retry instead"):
            daemon.client.plan.resolve(plan.id, action="continue")


def test_a_retry_is_told_the_handover_the_files_and_the_checks_output(daemon):
    plan = capped(daemon, "report('look at n2')", "echo bro''ken; false", isolation="copy")
    assert plan.steps[0].changed_files == ["n0", "n1", "n2"]
    daemon.client.plan.resolve(plan.id, action="retry")
    told = prompts(daemon, daemon.client.plan.wait(plan.id).steps[0])[0]
    assert all(part in told for part in ("look at n2", "n0, n1, n2", "broken"))


def test_the_planner_is_told_the_same_and_offered_only_what_is_possible(daemon):
    step = daemon.agent_step(TO_THE_CAP + "report('look at n2', 'failed')", title="A")
    planner = daemon.root / "planner.py"
    planner.write_text(f"say(dict(steps=[{step}]))")
    plan = daemon.client.plan.create(
        workspace=daemon.workspace, goal=f"@script {planner}", profile="edit", max_iterations=3
    )
    daemon.client.plan.approve(plan.id, revision=daemon.client.plan.wait(plan.id).revision)
    judging = daemon.until(lambda e: e.data.plan and e.data.plan.deciding_on, plan_id=plan.id)
    run_id = judging.data.plan.planner_run_id
    told = daemon.until(lambda e: e.data.item and e.data.item.role == "user", run_id=run_id)
    told = told.data.item.text
    assert "Its handover: look at n2" in told and "Files changed so far: n0, n1, n2" in told
    assert '<"adapt" or "escalate">' in told and "retry" not in told.partition("You can choose")[2]
    daemon.client.plan.cancel(plan.id)
