"""A step's report can carry a skill, under the same rules as the tool."""

import pytest

METHOD = {"name": "run-tests", "description": "How to test", "method": "Use make-it-so."}


def reporting(daemon, learned, status="completed", profile="ask", **step):
    source = f"say(dict(status={status!r}, summary=prompt, learned={learned}))"
    plan = daemon.run_plan(
        daemon.agent_step(source, **step), profile=profile, on_failure="fail", max_iterations=1
    )
    return plan.steps[0]


def offered(daemon):
    return "run-tests" in daemon.finished_chat("say(prompt)").output_text


def test_it_is_invited_and_saved_at_no_rounds_cost(daemon):
    step = reporting(daemon, METHOD, check="true")
    assert (step.status, step.iterations, '"learned"' in step.summary) == ("completed", 1, True)
    assert offered(daemon)


@pytest.mark.parametrize("how", [{"check": "false"}, {"status": "failed"}])
def test_that_of_a_step_which_fails_is_not_offered(daemon, how):
    assert reporting(daemon, METHOD, **how).status == "failed"
    assert not offered(daemon)


@pytest.mark.parametrize(
    ("learned", "profile"),
    [
        ({**METHOD, "name": "../run-tests"}, "ask"),
        ({**METHOD, "method": "export KEY=ghp_" + "a1" * 18}, "ask"),
        ("'run-tests'", "ask"),
        (METHOD, "read_only"),
    ],
)
def test_one_that_is_refused_costs_the_step_nothing_and_is_named(daemon, learned, profile):
    step = reporting(daemon, learned, profile=profile)
    notes = [item.text for item in daemon.transcript(step.run_id, "status")]
    assert step.status == "completed" and any("was not saved" in note for note in notes)
    assert ('"learned"' in step.summary, offered(daemon)) == (profile == "ask", False)
