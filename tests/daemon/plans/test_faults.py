"""A fault in the daemon's own code ends the plan that met it, and nothing else."""

import sys

from tests.support.daemon import statuses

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
