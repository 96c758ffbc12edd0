"""A step whose provider is out waits for its limit to reset, or goes to a fallback."""

import subprocess

import pytest

from tests.support.daemon import SCRIPTED, scripted, statuses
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
    # The step is released too, and meets the limit again.
    daemon.until(
        lambda e: e.data.step and e.data.step.attempts == 2 and e.data.step.retry_at,
        plan_id=plan.id,
    )
    assert daemon.client.plan.cancel(plan.id).steps[0].retry_at is None


def test_a_limit_and_its_lifting_outlast_any_number_of_restarts(start_daemon):
    daemon = start_daemon()
    daemon.client.run.cancel(daemon.waiting_chat(f"fail_turn({LONG_LIMIT!r})").id)
    daemon.restart(), daemon.restart()
    assert daemon.client.backend.get("scripted").limit.kind == "rate_limited"
    daemon.client.backend.connect("scripted")
    daemon.restart()
    assert daemon.client.backend.get("scripted").limit is None


@pytest.mark.parametrize("limited", ["first", "second"])
def test_one_profiles_limit_is_not_waited_for_when_another_had_a_passing_fault(
    start_daemon, limited
):
    once = "def _play():\n _next_prompt()\n if not os.path.exists('hit'):\n  open('hit', 'w')\n"
    once += "  fail_turn('Overloaded')\n report(); end_turn()"
    daemon = start_daemon(
        backends={"first": scripted(once), "second": scripted(once), limited: failing(LONG_LIMIT)},
        profiles={"first": {"fallback": ["second"]}},
        limits={"provider_retry_delay": 0.1},
    )
    assert daemon.run_plan({"id": "a"}, profile="first").status == "completed"


def test_other_failures_are_dealt_with_while_a_step_waits_and_do_not_hold_it_up(start_daemon):
    daemon = start_daemon(backends={"first": SCRIPTED})
    once = "if not os.path.exists('{0}'): open('{0}', 'w'); {1}\nreport()"
    steps = [
        daemon.agent_step(once.format("a", f"fail_turn({LONG_LIMIT!r})"), profile="first"),
        daemon.agent_step(once.format("b", "os._exit(3)"), "b"),
        {"id": "c", "command": "false"},
    ]
    plan = daemon.run_plan(*steps, profile="ask")
    assert statuses(plan) == {"a": "pending", "b": "completed", "c": "failed"}
    assert [pending.step_id for pending in plan.pending] == ["c"]
    daemon.restart()
    daemon.client.backend.connect("first")
    daemon.until(
        lambda e: e.data.step and (e.data.step.id, e.data.step.status) == ("a", "completed")
    )
    assert [pending.step_id for pending in daemon.client.plan.wait(plan.id).pending] == ["c"]


def test_a_step_that_was_queued_when_the_limit_came_goes_to_the_fallback_too(start_daemon):
    daemon = start_daemon(
        backends={"first": {**failing(LONG_LIMIT), "max_runs": 1}, "gone": {"command": ["nope"]}},
        profiles={"first": {"fallback": ["gone", "ask"]}},
    )
    steps = [daemon.agent_step("report()", id) for id in "ab"]
    plan = daemon.run_plan(*steps, profile="first", max_parallel=2)
    assert [(step.status, step.fallback) for step in plan.steps] == [("completed", "ask")] * 2


def test_a_fallback_that_is_chosen_at_the_start_gives_no_further_attempt(start_daemon):
    daemon = start_daemon(
        backends={"first": failing(LONG_LIMIT)}, profiles={"first": {"fallback": ["ask"]}}
    )
    daemon.finished_chat("", "first")
    assert daemon.run_plan(daemon.agent_step("os._exit(1)"), profile="first").steps[0].attempts == 3


def test_a_reply_that_a_limit_holds_can_be_taken_back(start_daemon):
    daemon = start_daemon()
    run = daemon.waiting_chat(f"say(fail_turn({LONG_LIMIT!r}))")
    daemon.client.run.reply(run.id, text="regretted")
    assert daemon.pilotctl("disconnect", run.id, "--withdraw").returncode == 0
    daemon.client.backend.connect("scripted")
    daemon.when_resumed("say(prompt)")
    daemon.client.run.reply(run.id, text="meant")
    assert daemon.client.run.wait(run.id).output_text == "meant"
    unsent = [item.text for item in daemon.transcript(run.id, "message") if item.status == "unsent"]
    assert unsent == ["regretted"]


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
