"""`on_failure = "auto"`, the default."""

import pytest

from tests.support.daemon import statuses

FIRST_TIME = "not os.path.exists('tried') and open('tried', 'w')"


def decisions(plan):
    return [(decision.action, decision.by) for decision in plan.decisions]


def planned(daemon, step, verdicts, **params):
    """Run a plan whose planner proposes `step`, and answers each failure from `verdicts`."""
    source = f"""
        if "has failed" not in prompt:
            say(dict(steps=[{ {"title": "T", **step} }]))
        for verdict in {verdicts} * ("has failed" in prompt):
            say(verdict)
            end_turn()
    """
    goal = daemon.script(source)
    plan = daemon.plan_goal(goal, profile="ask", **params)
    daemon.client.plan.approve(plan.id, revision=daemon.client.plan.wait(plan.id).revision)
    return daemon.client.plan.wait(plan.id)


def test_a_crash_is_retried_with_the_iterations_that_are_left(daemon):
    source = f"""
        end_call(begin_call()); end_call(begin_call())
        os._exit(1) if {FIRST_TIME} else report(prompt)
    """
    plan = daemon.run_plan(daemon.agent_step(source), profile="ask")
    [step] = plan.steps
    assert (plan.status, step.attempts, step.iterations) == ("completed", 2, 4)
    assert decisions(plan) == [("retry", "daemon")] and "agent_exited" in plan.decisions[0].reason
    assert "at most 8 rounds" in step.summary and "exited with status 1" in step.summary


@pytest.mark.parametrize(("cap", "attempts"), [(10, 3), (2, 2)])
def test_retries_end_at_three_attempts_or_at_the_cap(daemon, cap, attempts):
    plan = daemon.run_plan(daemon.agent_step("os._exit(1)"), profile="ask", max_iterations=cap)
    assert (plan.status, plan.steps[0].attempts) == ("waiting_user", attempts)
    assert decisions(plan) == [("retry", "daemon")] * (attempts - 1) + [("escalate", "daemon")]


def test_with_no_planner_a_failure_goes_to_a_person(daemon):
    plan = daemon.run_plan(daemon.agent_step("report('no', 'failed')"), profile="ask")
    assert (plan.status, decisions(plan)) == ("waiting_user", [("escalate", "daemon")])
    daemon.client.plan.resolve(plan.id, action="retry", guidance="look in docs/")
    plan = daemon.client.plan.wait(plan.id)
    assert decisions(plan)[1:] == [("retry", "owner"), ("escalate", "daemon")]
    assert "look in docs/" in daemon.transcript(plan.steps[0].run_id)[0].text


def test_the_planner_can_retry_with_guidance(daemon):
    # The planner is shown this instruction too, and so runs this script.
    source = """
        if "has failed" in prompt:
            say(dict(action="retry", reason="It used the wrong tool.", guidance="Use the hammer."))
        else:
            report("ok", "completed" if "Use the hammer." in prompt else "failed")
    """
    plan = planned(daemon, daemon.agent_step(source), [])
    assert (plan.status, decisions(plan)) == ("completed", [("retry", "planner")])
    assert plan.decisions[0].reason == "It used the wrong tool."


def test_the_planner_cannot_rerun_a_command_and_its_adaptation_needs_approval(daemon):
    steps = [{"id": "b", "title": "B", "command": "touch adapted"}]
    verdicts = [
        {"action": "retry", "reason": "r"},
        {"action": "adapt", "reason": "r", "steps": steps},
    ]
    plan = planned(daemon, {"id": "a", "command": "echo ran >> trace; false"}, verdicts)
    assert (plan.status, plan.revision, statuses(plan)) == ("proposed", 2, {"b": "pending"})
    assert decisions(plan) == [("adapt", "planner")]
    assert (daemon.plans_folder() / "trace").read_text() == "ran\n"
    assert not (daemon.plans_folder() / "adapted").exists()


@pytest.mark.parametrize(
    ("verdicts", "by"), [([{"action": "escalate", "reason": "No key."}], "planner"), ([], "daemon")]
)
def test_the_planner_escalates_or_fails_to_decide(daemon, verdicts, by):
    plan = planned(daemon, {"id": "a", "command": "false"}, verdicts)
    assert (plan.status, decisions(plan)) == ("waiting_user", [("escalate", by)])


def test_a_plan_goes_on_by_itself_after_a_crash(start_daemon):
    daemon = start_daemon()
    hang = f"if {FIRST_TIME}: say('hanging'); cancelled.wait()\nreport()"
    plan = daemon.approved(
        {"id": "before", "command": "echo before >> trace"},
        daemon.agent_step(hang, depends_on=["before"]),
        {"id": "after", "command": "echo after >> trace", "depends_on": ["a"]},
        profile="ask",
    )
    daemon.until_text("hanging")
    daemon.restart()
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, plan.steps[1].attempts) == ("completed", 1)
    assert (daemon.plans_folder() / "trace").read_text().split() == ["before", "after"]


def test_drafting_and_deciding_go_on_after_a_crash(start_daemon):
    daemon = start_daemon()
    source = """
        stage = "deciding" if "has failed" in prompt else "drafting"
        if not os.path.exists(stage) and open(stage, "w"):
            say(stage); cancelled.wait()
        steps = [dict(id="a", title="A", command="false")]
        say(dict(action="escalate", reason="r") if stage == "deciding" else dict(steps=steps))
    """
    plan = daemon.plan_goal(daemon.script(source))
    daemon.until_text("drafting")
    daemon.restart()
    assert daemon.client.plan.wait(plan.id).status == "proposed"
    daemon.client.plan.approve(plan.id, revision=1)
    daemon.until_text("deciding")
    daemon.restart()
    assert decisions(daemon.client.plan.wait(plan.id)) == [
        ("retry", "daemon"),
        ("retry", "daemon"),
        ("escalate", "planner"),
    ]


def test_a_providers_error_is_retried_after_a_wait_that_can_be_cancelled(daemon):
    step = daemon.agent_step("raw(line(id=prompt_id, error=dict(code=429))); cancelled.wait()")
    plan = daemon.approved(step, profile="ask")
    waiting = daemon.until(
        lambda e: e.data.item and "Waiting 30s" in e.data.item.text, plan_id=plan.id
    )
    assert daemon.client.run.get(waiting.run_id).status == "queued"
    assert daemon.client.plan.cancel(plan.id).steps[0].attempts == 2
