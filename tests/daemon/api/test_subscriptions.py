import json
import random
import sys

import pytest

from tests.support.load_agent import STAMP
from tests.support.raw_socket import Socket
from tests.support.wire import exchange, refused, request


def flood(daemon, directive):
    return daemon.client.run.start(prompt=directive, profile="load", workspace=daemon.workspace)


def stamps(text):
    return [int(number) for number, _ in STAMP.findall(text)]


def is_end(event):
    return event["data"].get("run", {}).get("final")


@pytest.mark.parametrize("seed", range(3))
def test_a_subscriber_that_drops_at_random_sees_every_event_once_in_order(daemon, seed):
    chance = random.Random(seed)
    # More than the daemon keeps in memory, so that some of it is read from the table.
    run = flood(daemon, "@load chunks=20000 size=300 tools=300")
    seen, returns = [], 0
    while not (seen and is_end(seen[-1])):
        with daemon.socket() as socket:
            params = {"run_id": run.id, "after": seen[-1]["seq"] if seen else 0}
            assert "result" in exchange(socket, request("event.subscribe", params))
            goal = len(seen) + chance.randint(1, 40)
            while len(seen) < goal and not (seen and is_end(seen[-1])):
                seen += json.loads(socket.recv(30))["params"]["events"][: goal - len(seen)]
        returns += 1
    assert returns > 10
    assert [event["seq"] for event in seen] == [e.seq for e in daemon.events(run_id=run.id)]
    texts = (event["data"].get("item", event["data"]).get("text", "") for event in seen)
    assert stamps("".join(texts)) == list(range(20000))


def test_chunks_that_arrive_together_share_events_and_frames(daemon):
    run = flood(daemon, "@load chunks=20000")
    daemon.client.run.wait(run.id)
    socket, frames = daemon.socket(), []
    exchange(socket, request("event.subscribe", {"run_id": run.id, "after": 0}))
    while not (frames and is_end(frames[-1][-1])):
        frames.append(json.loads(socket.recv(30))["params"]["events"])
    assert len(frames) < 10
    assert sum(map(len, frames)) < 1000


def test_paging_through_a_live_transcript_misses_and_doubles_nothing(daemon):
    run = flood(daemon, "@load chunks=3000 rate=3000 tools=20")
    daemon.until_text("#100@", run_id=run.id)
    page = first = daemon.client.run.transcript(run.id, limit=1)
    items = {item.id: item for item in page.items}
    while page.next_cursor:
        page = daemon.client.run.transcript(run.id, limit=1, cursor=page.next_cursor)
        items |= {item.id: item for item in page.items}
    with daemon.client.subscribe(after=first.seq - 1, run_id=run.id) as events:
        for event in events:
            held = items.get(event.data.item_id or getattr(event.data.item, "id", None))
            if event.data.run and event.data.run.final:
                break
            if held and event.seq <= held.seq:
                continue
            if event.data.item:
                items[event.data.item.id] = event.data.item
            elif held:
                held.text += event.data.text
    stored = daemon.transcript(run.id)
    assert [(i.text, i.status) for i in items.values()] == [(i.text, i.status) for i in stored]
    assert stamps(stored[1].text) == list(range(3000))


def test_a_client_that_does_not_read_slows_nobody_and_loses_nothing(daemon):
    stalled = daemon.socket(max_queue=1)
    exchange(stalled, request("event.subscribe", {"types": ["item.added", "item.delta"]}))
    run = daemon.client.run.wait(flood(daemon, "@load chunks=30000 size=1000").id)
    assert run.status == "completed"
    seen = []
    while "Completed." not in seen:
        events = json.loads(stalled.recv(30))["params"]["events"]
        seen += [event["data"].get("item", event["data"])["text"] for event in events]
    assert stamps("".join(seen)) == list(range(30000))


def test_a_subscription_without_a_cursor_starts_from_now_and_ends_on_request(daemon):
    step = {"id": "a", "command": "true"}
    daemon.propose(step)
    socket = daemon.socket()
    reply = exchange(socket, request("event.subscribe", {"types": ["plan.updated"]}))["result"]
    plan = daemon.propose(step)
    batch = json.loads(socket.recv(30))["params"]
    assert [event["plan_id"] for event in batch["events"]] == [plan.id]
    assert (batch["subscription_id"], batch["through_seq"]) == (reply["subscription_id"], plan.seq)
    exchange(socket, request("event.unsubscribe", {"subscription_id": reply["subscription_id"]}))
    daemon.propose(step)
    assert exchange(socket, request("daemon.status", id="next"))["id"] == "next"


def test_events_come_after_the_reply_to_a_whole_batch(daemon):
    plan = daemon.propose({"id": "a", "command": "true"})
    wait = {"plan_id": plan.id, "until": "final", "timeout": 0.1}
    batch = [request("event.subscribe", {"after": 0}), request("plan.wait", wait, id=2)]
    assert [reply["id"] for reply in exchange(daemon.socket(max_size=None), batch)] == [1, 2]


def test_a_cursor_from_another_log_is_refused(daemon):
    with refused("cursor_expired"):
        daemon.client.call("event.subscribe", {"after": 10**12})
    with refused("cursor_expired"):
        daemon.client.call("event.subscribe", {"after": 0, "log_id": "another"})


def test_a_steps_change_does_not_resend_the_plan(daemon):
    plan = daemon.run_plan(*({"id": f"s{n}", "command": "true"} for n in range(5)))
    events = daemon.events(plan_id=plan.id, types=["plan.updated"])
    assert [event.data.plan.status for event in events] == ["proposed", "running", "completed"]


def test_a_client_that_takes_no_data_is_dropped_and_an_idle_one_is_not(idle_daemon):
    daemon = idle_daemon
    hasty = "from pilotd import main; from pilotd.api import connection, server"
    daemon.program = [sys.executable, "-c", f"{hasty}; connection.SEND_TIMEOUT = 0.5; main.main()"]
    idle = daemon.start().socket()
    with Socket(daemon.url, daemon.token) as stalled:
        stalled.call("event.subscribe")
        flood(daemon, "@load chunks=30 size=1000000")
        daemon.wait_for_log("client.stalled")
        with pytest.raises(ConnectionError):
            stalled.call("client.hello")
    assert "result" in exchange(idle, request("client.hello"))
