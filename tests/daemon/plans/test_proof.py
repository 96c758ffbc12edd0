"""`verify`, and a step's `review`."""

import pytest

from tests.support.daemon import SCRIPTED
from tests.support.projects import in_copy, per_step, read, repository, sh, warning
from tests.support.wire import refused

REVIEWED = """
    while "You are the reviewer" in prompt:
        open("PLACE/reviews", "a").write(f"{write('sneaked')}\\n")
        good = "+good" in prompt
        say({"verdict": "accept" if good else "revise", "findings": "" if good else "say good"})
        end_turn()
    while True:
        write("out", "good\\n" if "say good" in prompt and MENDS else "bad\\n")
        report("wrote it")
        end_turn()
"""


def reviewed(daemon, mends=True, **fields):
    source = REVIEWED.replace("PLACE", str(daemon.root)).replace("MENDS", str(mends))
    return daemon.agent_step(source, **{"review": "ask", **fields})


def test_verify_judges_the_merged_result_and_a_person_can_mend_it(daemon):
    repository(daemon)
    (daemon.workspace / "pilotd.toml").write_text('verify = "cat a b mended"\n')
    plan = per_step(daemon, *({"id": id_, "command": f"echo {id_} > {id_}"} for id_ in "ab"))
    assert (plan.status, plan.verify_status) == ("waiting_user", "failed")
    assert (plan.error.kind, plan.pending[0].run_id) == ("verify_failed", plan.verify_run_id)
    assert "a\nb\ncat: mended" in plan.error.message
    sh(daemon, "touch mended")
    daemon.client.plan.resolve(plan.id, action="retry", refresh=True)
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, [step.attempts for step in plan.steps]) == ("completed", [1, 1])


def test_a_plan_fails_with_its_verify(daemon):
    plan = in_copy(daemon, "touch a", verify="false")
    assert (plan.status, plan.error.kind, plan.changes) == ("failed", "verify_failed", "pending")


def test_a_cancel_during_verify_does_not_complete_the_plan(daemon):
    plan = daemon.approved({"id": "a", "command": "true"}, verify="echo begun; sleep 99")
    daemon.until_text("begun", plan_id=plan.id)
    assert daemon.client.plan.cancel(plan.id).status == "cancelled"


def test_the_planner_proposes_verify_and_then_steps_that_mend_it(daemon):
    goal = daemon.script("""
        step = {"id": "b", "command": "touch b"} if "no such" in prompt.lower() else {"id": "a"}
        say({"steps": [{"title": "T", "command": "true", **step}], "verify": "cat b"})
    """)
    plan = daemon.client.plan.wait(daemon.plan_goal(goal, profile="ask").id)
    for revision in (1, 2):
        assert (plan.status, plan.verify, plan.verify_status) == ("proposed", "cat b", "pending")
        daemon.client.plan.approve(plan.id, revision=revision)
        plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, plan.decisions[0].action) == ("completed", "adapt")
    own = daemon.client.plan.wait(daemon.plan_goal(goal, profile="ask", verify="make").id)
    assert own.verify == "make" and "verify" in warning(own, "The planner's proposal")


@pytest.mark.parametrize("isolation", ["copy", "per_step"])
def test_findings_go_back_to_the_step_even_with_one_slot(start_daemon, isolation):
    daemon = start_daemon(backends={"scripted": {**SCRIPTED, "max_runs": 1}})
    plan = daemon.run_plan(
        reviewed(daemon, check="test -e out"), profile="edit", isolation=isolation
    )
    [step] = plan.steps
    assert (plan.status, step.iterations, read(plan, "out")) == ("completed", 2, "good\n")
    assert [(one.accepted, one.findings) for one in step.reviews] == [
        (False, "say good"),
        (True, ""),
    ]
    assert daemon.client.run.get(step.reviews[0].run_id).kind == "review"
    assert (daemon.root / "reviews").read_text() == "False\nFalse\n"
    assert "sent it back" in daemon.client.plan.report(plan.id).markdown


def test_a_step_that_is_never_accepted_fails_at_its_cap(daemon):
    plan = per_step(
        daemon, reviewed(daemon, False, review=None), profile="edit", review="ask", max_iterations=2
    )
    [step] = plan.steps
    assert (step.error.kind, len(step.reviews), plan.changes) == ("review_rejected", 2, "none")
    assert "say good" in step.error.message


def test_a_reviewer_that_fails_accepts_nothing(daemon):
    step = {"id": "a", "command": f"touch a # {daemon.script('os._exit(3)')}", "review": "ask"}
    plan = per_step(daemon, step)
    assert (plan.status, plan.steps[0].error.kind) == ("waiting_user", "review_failed")
    assert len(daemon.client.run.list(plan_id=plan.id, status="failed").items) == 4


def test_a_cancel_ends_the_review_before_the_plan(daemon):
    script = daemon.script("say('reading'); cancelled.wait()")
    plan = daemon.approved({"id": "a", "command": f": {script}", "review": "ask"}, isolation="copy")
    daemon.until_text("reading", plan_id=plan.id)
    assert (
        "review"
        in daemon.client.run.get(daemon.client.plan.get(plan.id).steps[0].run_id).waiting_for
    )
    daemon.client.plan.cancel(plan.id)
    assert [run.status for run in daemon.client.run.list(plan_id=plan.id).items] == [
        "cancelled"
    ] * 2


@pytest.mark.parametrize(
    ("review", "isolation", "cause"), [("asc", "copy", '"ask"'), ("ask", "none", "needs a diff")]
)
def test_a_review_that_cannot_be_done_is_refused(daemon, review, isolation, cause):
    with refused("invalid_plan", cause):
        daemon.propose({"id": "a", "command": "true", "review": review}, isolation=isolation)
