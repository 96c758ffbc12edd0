"""A step whose provider is out waits for its limit to reset, or goes to a fallback."""

import subprocess

import pytest

from tests.support.daemon import SCRIPTED, scripted
from tests.support.wire import refused

LONG_LIMIT = "429 rate limit exceeded. Try again in 20 minutes."


def failing(message):
    """A backend whose every turn fails."""
    return scripted(f"def _play():\n _next_prompt()\n while True: fail_turn({message!r})")


def until_waiting(daemon, plan):
    event = daemon.until(lambda e: e.data.step and e.data.step.retry_at, plan_id=plan.id)
    return event.data.step


def test_a_limit_is_waited_out_without_using_up_the_attempts(start_daemon):
    daemon = start_daemon()
    source = """
        open('tries', 'a').write('x')
        if os.path.getsize('tries') < 5: fail_turn('Rate limit reached. Try again in 0.5s.')
        report()
    """
    after = {"id": "b", "command": "true", "depends_on": ["a"]}
    plan = daemon.run_plan(daemon.agent_step(source), after, profile="ask")
    assert (plan.status, plan.steps[0].attempts, plan.steps[0].iterations) == ("completed", 5, 1)
    assert [decision.action for decision in plan.decisions] == ["wait"] * 4
    runs = daemon.client.run.list(plan_id=plan.id).items[::-1]
    assert all(runs[n + 1].created_at >= runs[n].error.retry_at for n in range(4))


def test_nothing_starts_on_the_backend_during_a_limit_even_after_a_crash(start_daemon):
    daemon = start_daemon()
    step = daemon.agent_step(f"fail_turn({LONG_LIMIT!r})")
    plan = daemon.approved(step, profile="ask")
    step = until_waiting(daemon, plan)
    assert (step.status, step.attempts, step.error.kind) == ("pending", 1, "rate_limited")
    assert 1190 < (step.retry_at - plan.created_at).total_seconds() < 1300
    daemon.restart()

    chat = daemon.chat("say('hello')")
    daemon.until(lambda e: e.data.run and "limit" in (e.data.run.waiting_for or ""), run_id=chat.id)
    plan = daemon.client.plan.get(plan.id)
    assert (plan.status, plan.steps[0].retry_at, plan.steps[0].attempts) == (
        *("running", step.retry_at, 1),
    )
    assert daemon.client.backend.get("scripted").limit.retry_at == step.retry_at
    [check] = [c for c in daemon.client.daemon.doctor().checks if c.name == "backend scripted"]
    assert check.status == "warning" and "20 minutes" in check.message
    assert daemon.client.run.get(chat.id).turns == 0

    assert daemon.client.backend.connect("scripted").limit is None
    assert daemon.client.run.wait(chat.id).output_text == "hello"
    assert daemon.client.plan.cancel(plan.id).steps[0].retry_at is None
    daemon.restart()
    assert daemon.client.backend.get("scripted").limit is None


@pytest.mark.parametrize(("policy", "status"), [("fail", "failed"), ("escalate", "waiting_user")])
def test_only_auto_waits(start_daemon, policy, status):
    daemon = start_daemon(backends={"scripted": failing(LONG_LIMIT)})
    plan = daemon.run_plan({"id": "a"}, profile="ask", on_failure=policy)
    assert plan.status == status and plan.steps[0].error.retry_at


def test_fallbacks_take_over_in_order_and_the_plan_records_it(start_daemon):
    daemon = start_daemon(
        backends={
            "first": failing(LONG_LIMIT),
            "second": failing("Your credit balance is too low"),
        },
        profiles={"first": {"fallback": ["second", "ask"]}},
    )
    steps = daemon.agent_step("report()"), daemon.agent_step("report()", "b", depends_on=["a"])
    plan = daemon.run_plan(*steps, profile="first", on_failure="fail")
    assert plan.status == "completed"
    assert [(step.profile, step.fallback) for step in plan.steps] == [(None, "ask")] * 2
    runs = daemon.client.run.list(plan_id=plan.id).items[::-1]
    # The second step does not try the profile whose limit is known.
    assert [run.profile for run in runs] == ["first", "second", "ask", "second", "ask"]
    assert [decision.action for decision in plan.decisions] == ["fallback"] * 4
    assert '"second" takes over' in plan.decisions[0].reason


def test_when_all_are_out_the_step_waits_for_the_first_to_reset(start_daemon):
    daemon = start_daemon(
        backends={"first": failing(LONG_LIMIT), "second": failing("Rate limit. Retry in 5 hours")},
        profiles={"first": {"fallback": ["second"]}},
    )
    step = until_waiting(daemon, daemon.approved({"id": "a"}, profile="first"))
    assert step.fallback is None
    assert step.retry_at == daemon.client.backend.get("first").limit.retry_at


def test_a_failure_of_the_work_itself_goes_to_no_fallback(start_daemon):
    daemon = start_daemon(profiles={"first": {"backend": "scripted", "fallback": ["ask"]}})
    plan = daemon.run_plan(daemon.agent_step("report('no', 'failed')"), profile="first")
    assert (plan.status, plan.steps[0].attempts, plan.steps[0].fallback) == (
        "waiting_user",
        1,
        None,
    )


def test_a_copy_leaves_out_what_a_fallback_may_not_see(start_daemon):
    strict = {"backend": "scripted", "deny_paths": ["key.pem"]}
    daemon = start_daemon(
        backends={"first": SCRIPTED}, profiles={"first": {"fallback": ["strict"]}, "strict": strict}
    )
    (daemon.workspace / "key.pem").write_text("secret")
    (daemon.workspace / ".gitignore").write_text("key.pem")
    subprocess.run(["git", "init", "-q"], cwd=daemon.workspace, env=daemon.env, check=True)
    step = daemon.agent_step("report(str(os.path.exists('key.pem')))")
    assert daemon.run_plan(step, profile="first", isolation="copy").steps[0].summary == "False"


@pytest.mark.parametrize("names", [["nobody"], ["mine"], ["ask", "ask"]])
def test_a_bad_fallback_is_refused(daemon, names):
    with refused("invalid_params", "fallback"):
        daemon.client.profile.save(name="mine", backend="scripted", fallback=names)


def test_a_saved_profile_keeps_a_fallback_that_was_saved_after_it(start_daemon):
    daemon = start_daemon()
    for name, fallback in ("a", []), ("b", ["a"]), ("a", ["b"]):
        daemon.client.profile.save(name=name, backend="scripted", fallback=fallback)
    daemon.restart()
    assert [daemon.client.profile.get(name=name).fallback for name in "ab"] == [["b"], ["a"]]
