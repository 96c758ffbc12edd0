"""A restart costs an agent's step at most its current turn."""

import signal

import pytest

from tests.support.daemon import scripted

WORK = """
    if "A restart has cut off" not in prompt or os.path.exists("again"):
        ask(command="ls"); say("at work"); cancelled.wait()
    say(prompt); report()
"""


def cut_off(daemon, plan, how=signal.SIGKILL):
    """Returns the run that was at work."""
    step = daemon.client.plan.get(plan.id).steps[0]
    daemon.until_text("at work", run_id=step.run_id)
    daemon.restart(how)
    return daemon.client.run.get(step.run_id)


def sessions(daemon):
    methods = (message.get("method", "") for message in daemon.sent_to_agents())
    return [name[8:] for name in methods if name in ("session/new", "session/resume")]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_conversation_goes_on_with_its_count_and_spends_no_attempt(start_daemon, how):
    daemon = start_daemon()
    (again := daemon.workspace / "again").touch()
    plan = daemon.approved(daemon.agent_step(WORK), profile="auto", on_failure="auto")
    runs = [cut_off(daemon, plan, how) for _ in range(3)]
    daemon.until_text("at work", run_id=daemon.client.plan.get(plan.id).steps[0].run_id)
    again.unlink()
    runs.append(cut_off(daemon, plan, how))
    [step] = daemon.client.plan.wait(plan.id).steps
    assert (step.status, step.attempts, step.iterations) == ("completed", 1, 5)
    assert {run.error.kind for run in runs} == {"interrupted"}
    last = daemon.client.run.get(step.run_id)
    assert (last.continues, last.max_iterations) == (runs[-1].id, 6)
    assert sessions(daemon) == ["new", *["resume"] * 4]


def test_a_persons_retry_goes_on_in_the_same_way(start_daemon):
    daemon = start_daemon()
    plan = daemon.approved(daemon.agent_step(WORK), profile="auto", on_failure="escalate")
    cut_off(daemon, plan)
    assert daemon.client.plan.wait(plan.id).steps[0].error.kind == "interrupted"
    daemon.client.plan.resolve(plan.id, action="retry", guidance="Mind the tide.")
    [step] = daemon.client.plan.wait(plan.id).steps
    assert (step.attempts, step.iterations, sessions(daemon)) == (1, 2, ["new", "resume"])
    assert "Mind the tide." in daemon.messages(step.run_id)[0]


def test_a_step_that_was_in_its_last_round_can_still_report(start_daemon):
    daemon = start_daemon()
    step = daemon.agent_step(WORK, check="true")
    daemon.when_resumed("report()")
    plan = daemon.approved(step, profile="auto", max_iterations=1)
    cut_off(daemon, plan)
    [step] = daemon.client.plan.wait(plan.id).steps
    assert (step.status, step.iterations) == ("completed", 1)


@pytest.mark.parametrize(
    ("agent", "expected", "attempts"),
    [
        ("CAPABILITIES = {}", ["new", "new"], 2),
        ("REFUSED = ('session/load', 'session/resume')", ["new", "resume", "new"], 1),
    ],
    ids=["cannot resume", "lost its session"],
)
def test_without_its_conversation_it_begins_anew(start_daemon, agent, expected, attempts):
    daemon = start_daemon(backends={"scripted": scripted(agent)})
    source = (
        "os.path.exists('ran') or (os.mkdir('ran'), say('at work'), cancelled.wait()); report()"
    )
    plan = daemon.approved(daemon.agent_step(source))
    cut_off(daemon, plan)
    [step] = daemon.client.plan.wait(plan.id).steps
    assert (step.status, step.attempts, sessions(daemon)) == ("completed", attempts, expected)


def test_after_a_pause_of_the_daemon_nobody_is_failed_for_it(start_daemon):
    daemon = start_daemon(limits={"idle_timeout": 2, "run_timeout": 4})
    gate = daemon.gate()
    run = daemon.chat(f"""
        import time
        say("at work"); {gate.python}
        for _ in range(10): say("."); time.sleep(0.5)
        open({str(gate.path)!r}, "w").close()
    """)
    daemon.until_text("at work")
    daemon.process.send_signal(signal.SIGSTOP)
    gate.open()
    gate.path.read_text()
    daemon.process.send_signal(signal.SIGCONT)
    run = daemon.client.run.wait(run.id)
    assert (run.error, run.output_text) == (None, "at work" + "." * 10)
