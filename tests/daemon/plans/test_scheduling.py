import pytest

from tests.support.daemon import statuses
from tests.support.wire import refused


def traced(id, *depends_on, then="true"):
    return {"id": id, "command": f"echo {id} >> trace; {then}", "depends_on": depends_on}


def trace(daemon):
    return (daemon.plans_folder() / "trace").read_text().split()


def test_steps_wait_for_their_dependencies_and_otherwise_follow_list_order(daemon):
    plan = daemon.run_plan(traced("c", "b"), traced("a"), traced("b"), traced("d"))
    assert (plan.status, plan.final, plan.pending) == ("completed", True, [])
    assert trace(daemon) == ["a", "b", "c", "d"]
    assert [(a.revision, a.by) for a in plan.approvals] == [(1, "owner")]


def test_max_parallel_steps_run_at_once(daemon):
    gates = [daemon.gate() for _ in range(3)]
    steps = [{"id": f"s{n}", "command": gate.command} for n, gate in enumerate(gates)]
    plan = daemon.approved(*steps, max_parallel=2)
    assert list(statuses(plan).values()) == ["running", "running", "pending"]
    for n in (1, 2, 0):
        gates[n].open()
    assert daemon.client.plan.wait(plan.id).status == "completed"


def test_a_failure_blocks_its_dependants_while_the_others_go_on(daemon):
    steps = traced("a", then="echo why; exit 3"), traced("b", "a"), traced("c", "b"), traced("d")
    plan = daemon.run_plan(*steps, on_failure="fail")
    assert (plan.status, plan.error.kind) == ("failed", "step_failed")
    assert statuses(plan) == {"a": "failed", "b": "blocked", "c": "blocked", "d": "completed"}
    assert plan.steps[0].error.message == "The command exited with status 3: why"


def test_a_retry_unblocks_the_dependants_and_repeats_nothing_else(daemon):
    plan = daemon.run_plan(traced("z"), traced("a", then="test -f fixed"), traced("b", "a"))
    assert (plan.status, [p.step_id for p in plan.pending]) == ("waiting_user", ["a"])
    (daemon.plans_folder() / "fixed").touch()
    with refused("invalid_state", '"z"'):
        daemon.client.plan.resolve(plan.id, action="retry", step_id="z")
    daemon.client.plan.resolve(plan.id, action="retry", step_id="a")
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, plan.steps[1].attempts, plan.steps[1].error) == ("completed", 2, None)
    assert trace(daemon) == ["z", "a", "a", "b"]


def test_a_step_stays_blocked_while_any_of_its_dependencies_is_failed(daemon):
    steps = traced("a", then="test -f ok"), traced("b", then="false"), traced("c", "a", "b")
    plan = daemon.run_plan(*steps)
    (daemon.plans_folder() / "ok").touch()
    daemon.client.plan.resolve(plan.id, action="retry", step_id="a")
    plan = daemon.client.plan.wait(plan.id)
    assert statuses(plan) == {"a": "completed", "b": "failed", "c": "blocked"}
    assert daemon.client.plan.resolve(plan.id, action="abort").status == "failed"


def test_a_command_must_pass_its_check(daemon):
    plan = daemon.run_plan({"id": "a", "command": "true", "check": "echo no such file; false"})
    assert plan.steps[0].error.kind == "check_failed"
    assert "no such file" in plan.steps[0].error.message


def test_an_edit_keeps_completed_steps_and_needs_a_new_approval(daemon):
    plan = daemon.run_plan(traced("a"), traced("b", "a", then="false"))
    with refused("invalid_plan", "has completed"):
        daemon.client.plan.edit(
            plan.id, revision=1, steps=[{"title": "a", **traced("a", then=":")}]
        )
    plan = daemon.client.plan.edit(plan.id, revision=1, steps=[{"title": "c", **traced("c", "a")}])
    assert (plan.status, statuses(plan)) == ("proposed", {"a": "completed", "c": "pending"})
    with refused("stale_revision") as stale:
        daemon.client.plan.approve(plan.id, revision=1)
    assert stale.value.data == {"revision": 2}
    daemon.client.plan.approve(plan.id, revision=2)
    assert daemon.client.plan.wait(plan.id).status == "completed"
    assert trace(daemon) == ["a", "b", "c"]


def test_steps_can_be_read_and_sent_back_but_not_marked_done(daemon):
    plan = daemon.propose(traced("a"), traced("b"))
    steps = daemon.client.call("plan.get", {"plan_id": plan.id})["steps"][::-1]
    steps[0]["status"] = "completed"
    plan = daemon.client.plan.edit(plan.id, revision=1, steps=steps)
    assert list(statuses(plan).items()) == [("b", "pending"), ("a", "pending")]


def test_cancelling_stops_what_runs_and_starts_nothing_more(daemon):
    plan = daemon.approved(traced("a", then="echo begun; sleep 600"), traced("b"))
    daemon.until_text("begun", plan_id=plan.id)
    with refused("invalid_state", "running"):
        daemon.client.plan.edit(plan.id, revision=1, steps=plan.steps)
    plan = daemon.client.plan.cancel(plan.id)
    assert (plan.status, statuses(plan)) == ("cancelled", {"a": "cancelled", "b": "cancelled"})
    assert daemon.client.plan.cancel(plan.id).status == "cancelled"
    assert trace(daemon) == ["a"]


def test_cancelling_a_steps_run_escalates_to_a_person(daemon):
    plan = daemon.approved(traced("a", then="sleep 600"), traced("b", "a"), on_failure="fail")
    daemon.client.run.cancel(plan.steps[0].run_id)
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, statuses(plan)) == ("waiting_user", {"a": "cancelled", "b": "blocked"})


def test_a_rejected_plan_can_never_run(daemon):
    plan = daemon.client.plan.reject(daemon.propose(traced("a")).id)
    assert (plan.status, plan.final) == ("rejected", True)
    with refused("invalid_state", "rejected"):
        daemon.client.plan.approve(plan.id, revision=1)
    assert not daemon.client.run.list(plan_id=plan.id).items


@pytest.mark.parametrize(
    ("steps", "named", "words"),
    [
        ([traced("a", "b"), traced("b", "a"), traced("c")], {"a", "b"}, "cycle"),
        ([traced("a", "a")], {"a"}, "cycle"),
        ([traced("build"), traced("b", "biuld")], {"b"}, 'Did you mean "build"?'),
        ([traced("a"), traced("a")], {"a"}, "more than once"),
        ([{"id": "a", "command": " "}], {"a"}, "empty"),
        ([{"id": "a", "command": "echo \0"}], {"a"}, "NUL"),
        ([{"id": "a\x1b[2J"}], {"a\x1b[2J"}, "printable"),
        ([{"id": "a", "profile": "nobody"}], {"a"}, "nobody"),
        ([], set(), "between 1 and"),
    ],
)
def test_an_invalid_plan_is_refused_naming_its_steps(daemon, steps, named, words):
    with refused("invalid_plan", words) as error:
        daemon.propose(*steps)
    assert set(error.value.data["steps"]) == named


def test_other_bad_input_is_refused_clearly(daemon):
    def create(**params):
        daemon.client.call("plan.create", {"workspace": str(daemon.workspace), **params})

    with refused("invalid_params", "does not exist"):
        create(goal="g", workspace=str(daemon.workspace / "missing"))
    with refused("not_found", '"edti"', 'Did you mean "edit"?'):
        create(goal="g", profile="edti")
    with refused("not_found", "npm install"):
        create(goal="g", profile="opencode")
    with refused("invalid_params", '"goal"'):
        create(goal=" ")
    with refused("invalid_params", "steps[0]", 'Did you mean "depends_on"?'):
        create(steps=[{"id": "a", "title": "a", "depends": []}])
    with refused("invalid_params", "config"):
        create(goal="g", max_iterations=11)


def test_a_workspace_that_vanishes_fails_the_step(daemon):
    plan = daemon.propose(traced("a"))
    daemon.workspace.rmdir()
    daemon.client.plan.approve(plan.id, revision=1)
    assert "is gone" in daemon.client.plan.wait(plan.id).steps[0].error.message


def test_a_late_answer_to_a_failure_does_not_land_on_the_next(daemon):
    plan = daemon.run_plan(traced("a", then="false"))
    answer = {"action": "retry", "interaction_id": plan.pending[0].interaction_id}
    daemon.client.plan.resolve(plan.id, **answer)
    daemon.client.plan.wait(plan.id)
    with refused("already_settled"):
        daemon.client.plan.resolve(plan.id, **answer)
    assert trace(daemon) == ["a", "a"]
