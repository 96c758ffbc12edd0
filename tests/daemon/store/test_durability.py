import json
import signal
import sqlite3
from contextlib import closing

import msgspec
import pytest

from tests.support.daemon import statuses
from tests.support.wire import refused, request


def test_every_event_that_a_client_saw_survives_a_kill(start_daemon):
    daemon = start_daemon()
    log_id = daemon.client.client.hello().log_id
    with daemon.client.subscribe() as events:
        prompt = "@load chunks=100000 rate=5000"
        daemon.client.run.start(prompt=prompt, profile="load", workspace=daemon.workspace)
        seen = [next(events) for _ in range(200)]
    daemon.restart()
    assert msgspec.to_builtins(daemon.events()[:200]) == msgspec.to_builtins(seen)
    assert daemon.client.client.hello().log_id == log_id
    sequence = [event.seq for event in daemon.events()]
    assert sequence == sorted(set(sequence))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_after_a_restart_no_step_runs_again_unasked_and_the_rest_go_on(start_daemon, how):
    daemon = start_daemon()
    plan = daemon.approved(
        {"id": "done", "command": "echo done >> trace"},
        {"id": "cut", "command": "echo cut >> trace; echo started; sleep 600"},
        {"id": "after", "command": "echo after >> trace", "depends_on": ["cut"]},
        {"id": "apart", "command": "echo apart >> trace"},
    )
    daemon.until_text("started", plan_id=plan.id)
    daemon.restart(how)
    plan = daemon.client.plan.wait(plan.id)
    assert plan.status == "waiting_user"
    assert list(statuses(plan).values()) == ["completed", "failed", "blocked", "completed"]
    assert plan.steps[1].error.kind == "interrupted"
    assert daemon.transcript(plan.steps[1].run_id, "tool_call")[0].status == "unfinished"
    assert (daemon.workspace / "trace").read_text().split() == ["done", "cut", "apart"]


def test_a_proposed_plan_still_waits_after_a_restart(start_daemon):
    daemon = start_daemon()
    plan = daemon.propose({"id": "a", "command": "touch ran"})
    daemon.restart()
    with refused("invalid_state"):
        daemon.client.plan.resolve(plan.id, action="retry")
    assert daemon.client.plan.get(plan.id).pending == plan.pending
    assert not daemon.client.run.list().items
    daemon.client.plan.approve(plan.id, revision=1)
    assert daemon.client.plan.wait(plan.id).status == "completed"


def test_nothing_is_told_or_done_until_it_is_committed(start_daemon):
    daemon = start_daemon()
    plan = daemon.propose({"id": "a", "command": "touch ran"})
    socket = daemon.socket()
    with closing(sqlite3.connect(daemon.state / "pilotd.db")) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        socket.send(json.dumps(request("plan.approve", {"plan_id": plan.id, "revision": 1})))
        daemon.wait_for_log("store.write_failed")
        with pytest.raises(TimeoutError):
            socket.recv(0)
        assert daemon.client.plan.get(plan.id).status == "proposed"
        assert daemon.client.daemon.status().storage_error == "database is locked"
        assert not (daemon.workspace / "ran").exists()
        with refused("overloaded", "nothing was changed"):
            daemon.propose({"id": "b", "command": "true"})
    assert json.loads(socket.recv(30))["result"]["status"] == "running"
    assert daemon.client.plan.wait(plan.id).status == "completed"


def test_lists_come_in_pages(start_daemon):
    daemon = start_daemon()
    made = [daemon.propose({"id": "a", "command": "true"}).id for _ in range(5)]
    first = daemon.client.plan.list(limit=3)
    daemon.propose({"id": "a", "command": "true"})
    second = daemon.client.plan.list(limit=3, cursor=first.next_cursor)
    assert [plan.id for plan in first.items + second.items] == made[::-1]
    assert second.next_cursor is None


def test_numbers_of_events_that_a_power_cut_took_back_are_not_used_again(start_daemon):
    daemon = start_daemon()
    run = daemon.chat("say('streamed'); cancelled.wait()")
    seen = daemon.until_text("streamed", run_id=run.id).seq
    daemon.stop(signal.SIGKILL)
    with closing(sqlite3.connect(daemon.state / "pilotd.db", isolation_level=None)) as database:
        for table, column in (("events", "seq"), ("items", "n")):
            database.execute(f"DELETE FROM {table} WHERE {column} >= ?", [seen])
        database.execute("UPDATE meta SET value = 'an earlier boot' WHERE key = 'boot'")
    assert seen not in [event.seq for event in daemon.start().events()]


def test_a_position_that_was_just_read_can_always_be_subscribed_to(daemon):
    flood = "@load chunks=60000 size=500 tools=500"
    run = daemon.client.run.start(prompt=flood, profile="load", workspace=daemon.workspace)
    while not (run := daemon.client.run.get(run.id)).final:
        assert daemon.client.event.list(after=run.seq, types=[]).seq >= run.seq
