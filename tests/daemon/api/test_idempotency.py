from tests.support.wire import exchange, refused, request

STEP = {"id": "a", "title": "A", "command": "true"}


def test_a_key_outlasts_a_crash(start_daemon):
    daemon = start_daemon()
    first = daemon.propose(STEP, idempotency_key="k")
    daemon.restart()
    assert daemon.propose(STEP, idempotency_key="k").id == first.id
    with refused("conflict"):
        daemon.propose(STEP, idempotency_key="k", max_parallel=2)
    assert len(daemon.client.plan.list().items) == 1


def test_calls_that_race_with_one_key_make_one_object(daemon):
    params = {"workspace": str(daemon.workspace), "steps": [STEP], "idempotency_key": "race"}
    replies = exchange(daemon.socket(), [request("plan.create", params, id=n) for n in range(20)])
    assert len({reply["result"]["id"] for reply in replies}) == 1


def test_a_repeated_approval_returns_the_plan_as_it_now_stands(daemon):
    plan = daemon.propose(STEP)
    daemon.client.plan.approve(plan.id, revision=1, idempotency_key=plan.id)
    daemon.client.plan.wait(plan.id)
    again = daemon.client.plan.approve(plan.id, revision=1, idempotency_key=plan.id)
    assert (again.status, len(again.approvals)) == ("completed", 1)


def test_a_refused_call_does_not_use_up_its_key(daemon):
    with refused("invalid_plan"):
        daemon.propose(STEP, STEP, idempotency_key="mended")
    assert daemon.propose(STEP, idempotency_key="mended").status == "proposed"
