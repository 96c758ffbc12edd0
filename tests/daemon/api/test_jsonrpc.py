import json
import sqlite3

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.wire import exchange, refused, request


def notification(method, params=None):
    return {"jsonrpc": "2.0", "method": method, "params": params or {}}


@pytest.mark.parametrize(
    ("frame", "code", "id"),
    [
        ("", -32700, None),
        ("{", -32700, None),
        (b"\xff\xfe", -32700, None),
        ('{"jsonrpc": "2.0", "id": NaN, "method": "daemon.status"}', -32700, None),
        pytest.param("[" * 100_000, -32700, None, id="deep"),
        pytest.param("9" * 10_000, -32700, None, id="long number"),
        ("[]", -32600, None),
        ("7", -32600, None),
        ("null", -32600, None),
        ({"id": 3, "method": "daemon.status"}, -32600, 3),
        ({"jsonrpc": "2.0", "method": 1}, -32600, None),
        ({"jsonrpc": "2.0", "id": 3, "result": {}}, -32600, 3),
        ({"jsonrpc": "2.0", "id": [], "method": "daemon.status"}, -32600, None),
        ({"jsonrpc": "2.0", "id": True, "method": "daemon.status"}, -32600, None),
        ({"jsonrpc": "2.0", "id": "a", "method": "daemon.status", "params": "x"}, -32600, "a"),
        (request("plan.aprove"), -32601, 1),
        (request("plan.get"), -32602, 1),
        (request("plan.get", ["positional"]), -32602, 1),
        (request("plan.get", {"plan_id": 5}), -32602, 1),
        (request("daemon.status", {"call": 1}), -32602, 1),
        (request("plan.list", {"cursor": "1; DROP TABLE plans"}), -32602, 1),
        (request("event.list", {"after": 10**30}), -32602, 1),
    ],
)
def test_a_bad_frame_gets_its_error_and_the_connection_goes_on(daemon, frame, code, id):
    socket = daemon.socket()
    reply = exchange(socket, frame)
    assert (reply["jsonrpc"], reply["id"], reply["error"]["code"]) == ("2.0", id, code)
    assert reply["error"]["data"]["kind"]
    assert exchange(socket, request("client.hello"))["result"]["api_version"] == 1


@pytest.mark.parametrize("id", [0, None, "", "x", 1.5, 2**70])
def test_any_legal_id_comes_back(daemon, id):
    message = {"jsonrpc": "2.0", "id": id, "method": "client.hello", "params": None}
    reply = exchange(daemon.socket(), message)
    assert reply["id"] == id and "result" in reply


def test_each_member_of_a_batch_is_answered_by_itself(daemon):
    batch = [request("client.hello", id=1), 7, notification("client.hello"), request("no", id=2)]
    replies = exchange(daemon.socket(), batch)
    outcomes = [(reply["id"], reply.get("error", {}).get("code")) for reply in replies]
    assert outcomes == [(1, None), (None, -32600), (2, -32601)]


def test_notifications_get_no_reply_even_when_they_fail(daemon):
    socket = daemon.socket()
    silent = [notification("client.hello"), notification("no"), notification("plan.get")]
    for message in (*silent, silent):
        socket.send(json.dumps(message))
    assert [exchange(socket, request("plan.list", id=n))["id"] for n in (8, 9)] == [8, 9]


def test_a_change_goes_through_although_its_client_hangs_up(daemon):
    plan = daemon.propose({"id": "a", "command": "true"})
    with daemon.socket() as socket:
        socket.send(json.dumps(notification("plan.approve", {"plan_id": plan.id, "revision": 1})))
    assert daemon.client.plan.wait(plan.id, until="final").status == "completed"


def test_a_waiting_call_does_not_hold_up_the_next(daemon):
    plan, socket = daemon.propose({"id": "a", "command": "true"}), daemon.socket()
    socket.send(json.dumps(request("plan.wait", {"plan_id": plan.id, "until": "final"}, id="w")))
    assert exchange(socket, request("daemon.status", id="s"))["id"] == "s"
    daemon.client.plan.reject(plan.id)
    assert json.loads(socket.recv(30))["result"]["status"] == "rejected"


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_a_wait_returns_the_object_at_its_timeout(daemon, timeout):
    plan = daemon.propose({"id": "a", "command": "true"})
    assert daemon.client.plan.wait(plan.id, until="final", timeout=timeout).status == "proposed"


def test_half_a_surrogate_pair_does_not_fail_a_request(daemon):
    steps = [{"id": "a", "title": "cut \ud83d", "command": "true"}]
    params = {"workspace": str(daemon.workspace), "steps": steps}
    assert exchange(daemon.socket(), request("plan.create", params))["result"]["title"] == "cut ?"


def test_mistakes_are_met_with_the_likely_fix(daemon):
    with refused("invalid_params", '"limt"', 'Did you mean "limit"?'):
        daemon.client.call("run.list", {"limt": 1})
    with refused("invalid_params", 'Did you mean "running"?'):
        daemon.client.run.list(status="runing")
    with refused("method_not_found", 'Did you mean "plan.approve"?'):
        daemon.client.call("plan.aprove")
    with refused("not_found", "run_nope"):
        daemon.client.run.transcript("run_nope")


def test_an_oversized_frame_closes_only_its_connection(start_daemon):
    daemon = start_daemon(limits={"max_request_bytes": 4096})
    with pytest.raises(ConnectionClosed) as closed:
        exchange(daemon.socket(), request("client.hello", {"name": "x" * 5000}))
    assert closed.value.rcvd.code == 1009
    with refused("invalid_params", "4096"):
        daemon.client.client.hello(name="x" * 5000)
    assert daemon.client.client.hello().max_request_bytes == 4096


def test_too_many_calls_at_once_are_refused(daemon):
    reply = exchange(daemon.socket(), [request("client.hello")] * 2000)
    assert reply["error"]["data"]["kind"] == "overloaded"


def test_a_fault_in_the_daemon_reaches_the_log_and_not_the_client(start_daemon):
    daemon = start_daemon()
    with sqlite3.connect(daemon.state / "pilotd.db") as database:
        database.execute("ALTER TABLE plans RENAME TO secret_name")
    reply = exchange(daemon.socket(), request("plan.list"))
    assert reply["error"] == {
        "code": -32603,
        "message": "A fault in the daemon. See its log.",
        "data": {"kind": "internal"},
    }
    assert "no such table" in daemon.wait_for_log("rpc.failed").pop("exception")
