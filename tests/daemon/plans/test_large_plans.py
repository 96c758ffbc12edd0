"""What happens to one step of a large plan does not write the whole plan."""

from itertools import pairwise


def plan_saves(daemon, plan):
    return [event.data.plan for event in daemon.events(plan_id=plan.id, types=["plan.updated"])]


def decisions_counted(daemon):
    lines = daemon.http("/metrics", daemon.token)[1].splitlines()
    return sum(float(line.split()[-1]) for line in lines if 'event="plan.decided"' in line)


def test_failing_steps_do_not_save_their_plan(daemon):
    since, before = len(daemon.logs), decisions_counted(daemon)
    plan = daemon.run_plan(*({"id": f"s{n}", "command": "false"} for n in range(150)))
    assert [saved.status for saved in plan_saves(daemon, plan)] == [
        *("proposed", "running", "waiting_user")
    ]
    assert len(plan.pending) == len(plan.decisions) == 150
    assert daemon.wait_for_log("plan.more_changes", since, plan_id=plan.id)["count"] == 50
    assert decisions_counted(daemon) == before + 150


def test_a_large_plan_shows_each_permission_though_it_is_saved_less_often(daemon):
    asking = daemon.agent_step("for n in range(8): ask(command=f'deploy {n}')\nreport()")
    rest = ({"id": f"s{n}", "command": "true", "depends_on": ["a"]} for n in range(1500))
    plan, asked = daemon.approved(asking, *rest, profile="ask"), []
    for _ in range(8):
        [pending] = daemon.client.plan.wait(plan.id).pending
        asked.append(pending.id)
        if len(asked) < 8:
            daemon.client.permission.decide(pending.id, decision="allow")
    assert len(set(asked)) == 8

    # A client that follows only the plan hears of the one that is left open.
    daemon.until(
        lambda event: [pending.id for pending in event.data.plan.pending] == asked[-1:],
        plan_id=plan.id,
        types=["plan.updated"],
    )
    times = [saved.updated_at for saved in plan_saves(daemon, plan)[2:]]
    assert all((later - earlier).total_seconds() > 1 for earlier, later in pairwise(times))
    assert daemon.client.plan.cancel(plan.id).pending == []
