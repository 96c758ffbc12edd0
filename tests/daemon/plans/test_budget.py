import pytest

from tests.support.daemon import statuses
from tests.support.wire import refused

SPEND = """
    report()
    update("usage_update", used=1, size=2, cost={"amount": 0.5, "currency": "USD"})
    usage = {"inputTokens": 90, "outputTokens": 10}
    raw(line(id=prompt_id, result={"stopReason": "end_turn", "usage": usage}))
    _next_prompt()
"""


@pytest.mark.parametrize(("name", "limit"), [("tokens", 150), ("cost", 0.75)])
def test_no_step_starts_past_the_budget_until_a_person_raises_it(daemon, name, limit):
    steps = [daemon.agent_step(SPEND, id=id) for id in "abc"]
    plan = daemon.run_plan(*steps, profile="ask", budget={name: limit})
    assert statuses(plan) == {"a": "completed", "b": "completed", "c": "failed"}
    assert (plan.status, plan.steps[2].error.kind) == ("waiting_user", "budget_exceeded")
    assert (plan.spent.tokens, plan.spent.cost) == (200, 1.0)
    with refused("invalid_state", "larger budget"):
        daemon.client.plan.resolve(plan.id, action="retry")
    daemon.client.plan.resolve(plan.id, action="retry", budget={name: limit * 2})
    assert daemon.client.plan.wait(plan.id).status == "completed"


def test_an_agent_that_passes_the_budget_in_mid_turn_gets_no_further_call(daemon):
    source = """
        for n in range(1, 9):
            write(str(n))
            update("usage_update", used=1, size=2, cost={"amount": n, "currency": "USD"})
    """
    plan = daemon.run_plan(daemon.agent_step(source), profile="edit", budget={"cost": 2.5})
    assert plan.steps[0].error.kind == "budget_exceeded"
    assert len(list(daemon.plans_folder().iterdir())) == 3


def test_the_time_budget_stops_what_is_running(daemon):
    steps = [{"id": id, "command": "sleep 600"} for id in "ab"]
    plan = daemon.run_plan(*steps, max_parallel=2, budget={"seconds": 0.2}, on_failure="fail")
    assert {step.error.kind for step in plan.steps} == {"budget_exceeded"}
    assert plan.spent.seconds >= 0.2
    assert (plan.spent.tokens, plan.spent.cost) == (None, None)


def test_what_was_spent_is_current_while_a_plan_runs_and_outlasts_a_crash(start_daemon):
    daemon = start_daemon()
    plan = daemon.approved(daemon.agent_step(SPEND), {"id": "b", "command": "echo held; sleep 600"})
    daemon.until_text("held")
    assert daemon.client.plan.get(plan.id).spent.tokens == 100
    daemon.restart()
    assert daemon.client.plan.wait(plan.id).spent.tokens == 100


def test_a_crash_does_not_hand_back_the_time_that_was_used(start_daemon):
    daemon = start_daemon()
    plan = daemon.approved({"id": "a", "command": "sleep 600"}, budget={"seconds": 10})
    used = daemon.until(lambda event: event.data.spent).data.spent.seconds
    daemon.restart()
    assert daemon.client.plan.get(plan.id).spent.seconds >= used > 0
