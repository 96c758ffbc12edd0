"""A conversation outlasts its worker, and the node that holds the agent's own record of it."""

import os
import signal

import pytest

from tests.support.daemon import scripted
from tests.support.projects import read, repository

FORGETFUL = {"scripted": scripted("REFUSED = 'session/load', 'session/resume'")}


def kill_worker(engine, run):
    processes = engine.nodes[run.placement.node].processes()
    os.kill(max(pid for pid, line in processes.items() if " -I -S -B " in line), signal.SIGKILL)


def test_an_idle_chat_whose_worker_is_lost_is_retold_on_the_next(start_daemon, engine):
    daemon = start_daemon(backends=FORGETFUL)
    run = daemon.waiting_chat("write('first', 'kept'); say('my ' + 'answer')", "remote")
    kill_worker(engine, run)
    assert daemon.until_status(run, "disconnected").error is None
    again = "say(str([open('first').read(), 'my answer' in prompt, 'was lost' in prompt]))"
    daemon.client.run.reply(run.id, text=daemon.script(again))
    assert daemon.client.run.wait(run.id).output_text == "['kept', True, False]"


@pytest.mark.parametrize("lost", ["worker", "daemon"])
def test_a_chat_is_told_that_a_turns_changes_were_lost(daemon, engine, lost):
    run = daemon.chat("write('made'); say('begun'); cancelled.wait()", "remote", interactive=True)
    daemon.until_text("begun", run_id=run.id)
    if lost == "worker":
        kill_worker(engine, daemon.client.run.get(run.id))
    else:
        daemon.restart(signal.SIGTERM)
    assert daemon.until_status(run, "disconnected").error.kind == "worker_lost"
    look = daemon.script("say(str([os.path.exists('made'), 'was lost' in prompt]))")
    daemon.client.run.reply(run.id, text=look)
    assert daemon.client.run.wait(run.id).output_text == "[False, True]"


def test_a_step_is_continued_though_its_node_has_lost_the_conversation(start_daemon):
    daemon = start_daemon(backends=FORGETFUL)
    repository(daemon)
    source = """
        if "began earlier" in prompt:
            report(open("n0").read())
        else:
            for n in range(3): write(f"n{n}", "written")
            end_turn("cancelled"); report("half way", "failed")
    """
    step = daemon.agent_step(source)
    plan = daemon.run_plan(step, profile="boxed", max_iterations=2, on_failure="escalate")
    assert plan.steps[0].can_continue and read(plan, "n0") == "written"
    daemon.client.plan.resolve(plan.id, action="continue")
    assert daemon.client.plan.wait(plan.id).steps[0].summary == "written"
