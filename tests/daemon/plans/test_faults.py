"""A fault in the daemon's code, config or files harms only the work that meets it."""

import socket
import sys

import pytest

from tests.support.daemon import statuses
from tests.support.wire import refused

FAULTY_DAEMON = """
from pilotd.main import main
from pilotd.plans.updates import PlanUpdate

del PlanUpdate.block_after
main()
"""


def test_a_fault_in_scheduling_stops_the_plans_runs_and_fails_it(idle_daemon):
    idle_daemon.program = [sys.executable, "-c", FAULTY_DAEMON]
    daemon = idle_daemon.start()
    steps = {"id": "a", "command": daemon.gate().command}, {"id": "b", "command": "false"}
    plan = daemon.run_plan(*steps, {"id": "c", "command": "true"}, max_parallel=2)
    assert (plan.status, plan.error.kind) == ("failed", "internal")
    assert statuses(plan) == {"a": "failed", "b": "failed", "c": "cancelled"}
    assert daemon.descendants("cat") == []
    daemon.logs.remove(daemon.wait_for_log("plan.scheduling_failed", plan_id=plan.id))
    assert daemon.run_plan({"id": "a", "command": "true"}).status == "completed"


def test_a_chat_whose_profile_has_become_a_servers_fails_at_the_restart(start_daemon):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = {"kind": "skill-runner", "url": f"http://127.0.0.1:{unused.getsockname()[1]}"}
        daemon = start_daemon(profiles={"mine": {"backend": "scripted"}})
        run = daemon.waiting_chat("say('hello')", "mine")
        daemon.configure({"backends": {"far": server}, "profiles": {"mine": {"backend": "far"}}})
        daemon.restart()
        assert daemon.client.run.get(run.id).error.kind == "interrupted"


def test_a_draft_whose_profile_is_gone_after_a_restart_waits_for_a_person(start_daemon):
    daemon = start_daemon(profiles={"mine": {"backend": "scripted"}})
    plan = daemon.plan_goal(daemon.script("say('here'); cancelled.wait()"), profile="mine")
    daemon.until_text("here")
    daemon.configure({})
    daemon.restart()
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, plan.error.kind) == ("waiting_user", "start_failed")


@pytest.mark.parametrize("record", ["layout", "tracked"])
@pytest.mark.parametrize("content", ["", "[1]"])
def test_a_damaged_record_of_a_copy_loses_no_work_and_stops_no_daemon(
    start_daemon, record, content
):
    daemon = start_daemon()
    step = {"id": "a", "command": "echo work > made; echo here; mkdir once && sleep 100; false"}
    plan = daemon.approved(step, isolation="copy")
    daemon.until_text("here")
    daemon.stop()
    home, plans = daemon.state / "copies" / plan.id, daemon.client.plan
    (home / f"{record}.json").write_text(content)
    daemon.start()
    assert plans.wait(plan.id).status == "waiting_user"
    plans.resolve(plan.id, action="retry")
    assert plans.wait(plan.id).status == "waiting_user"
    assert plans.resolve(plan.id, action="abort").changes == "pending"
    with refused("invalid_state", f"{record}.json is damaged"):
        plans.apply(plan.id)
    assert (home / "tree/made").read_text() == "work\n"
    assert plans.discard(plan.id).changes == "discarded" and not home.exists()
