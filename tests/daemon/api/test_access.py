import json
import shutil
import subprocess
from itertools import combinations

import pytest
from websockets.exceptions import ConnectionClosed

import pilotd_client
from pilotd_protocol import METHODS, TokenScope
from tests.support.skills import install
from tests.support.wire import exchange, refused, request

SCOPES = [scope.value for scope in TokenScope]


def test_every_method_refuses_a_token_without_its_scope(daemon):
    lacking = {scope: daemon.holding(*(s for s in SCOPES if s != scope)) for scope in SCOPES}
    exact = {s: daemon.holding(*s) for n in (1, 2) for s in combinations(SCOPES, n)}
    assert [name for name, method in METHODS.items() if not method.scopes] == ["client.hello"]
    for name, method in METHODS.items():
        for scope in method.scopes:
            with refused("forbidden", name, scope):
                lacking[scope].call(name)
        if method.scopes:
            # With its scopes, a call gets as far as its parameters.
            with refused("invalid_params", "nonsense"):
                exact[tuple(s for s in SCOPES if s in method.scopes)].call(name, {"nonsense": 1})


def test_whatever_decides_needs_the_scope_approve():
    deciding = {name for name, method in METHODS.items() if "approve" in method.scopes}
    assert deciding >= {
        *("plan.approve", "plan.resolve", "plan.apply", "permission.decide", "grant.revoke"),
        *("profile.save", "skill.save", "skill.import", "auth.start", "terminal.write"),
    }


def test_the_tokens_name_goes_on_each_approval(daemon):
    approver = daemon.holding("read", "approve", name="night-desk")
    plan = daemon.propose(daemon.agent_step("ask(command='deploy'); report()"))
    assert approver.plan.approve(plan.id, revision=1).approvals[0].by == "night-desk"
    [pending] = approver.plan.wait(plan.id).pending
    assert approver.permission.decide(pending.id, decision="allow").principal == "night-desk"


def test_no_schedule_or_token_is_a_road_to_approval(daemon):
    runner, admin = daemon.holding("read", "run"), daemon.holding("read", "run", "admin")
    place = {"workspace": daemon.workspace, "isolation": "none"}
    steps = {**place, "steps": [{"id": "a", "title": "A", "command": "touch ran"}]}
    with refused("forbidden", "approve"):
        runner.schedule.create(every="1d", plan=steps)
    own = runner.schedule.create(every="1d", plan={**place, "goal": "Tidy up"})
    with refused("forbidden", "approve"):
        runner.schedule.update(own.id, plan=steps)
    approved = daemon.client.schedule.create(every="1d", plan=steps)
    assert runner.schedule.update(approved.id, paused=True).owner == "owner"
    for change in ({"paused": False}, {"every": 1}):
        with refused("forbidden", "approve"):
            runner.schedule.update(approved.id, **change)
    with refused("forbidden", "approve"):
        runner.schedule.trigger(approved.id)
    with refused("forbidden", "approve"):
        admin.token.create(name="wider", scopes=["approve"])


def test_the_daemons_own_files_cannot_be_fetched_through_a_run(daemon):
    runner, token = daemon.holding("read", "run"), str(daemon.state / "token")
    (link := daemon.workspace / "innocent.txt").symlink_to(token)
    with refused("forbidden", "daemon's own"):
        runner.run.start(prompt="Hi", workspace=daemon.state)
    with refused("forbidden", "daemon's own"):
        runner.run.start(prompt="Hi", workspace=daemon.workspace, files=[token])
    with refused("forbidden", "daemon's own"):
        runner.run.start(skill=install(daemon, ""), input={"source": str(link)})
    copy = daemon.run_plan({"id": "a", "command": "touch new"}, isolation="copy").copy
    with refused("forbidden", "daemon's own"):
        runner.run.start(prompt="Hi", workspace=copy.folder)
    run = runner.run.start(prompt="Hi", workspace="/")
    for path in (token, f"/proc/{daemon.process.pid}/environ"):
        with refused("forbidden"):
            runner.run.read_file(run.id, path=path)


def test_a_token_is_stored_hashed_and_revoking_it_ends_all_that_it_does(start_daemon):
    daemon = start_daemon()
    secret = daemon.pilotctl("token", "create", "ci", "--scopes", "read,run").stdout.strip()
    assert daemon.files_holding(secret) == []
    with refused("conflict"):
        daemon.client.token.create(name="ci", scopes=["read"])
    with refused("invalid_params"):
        daemon.client.token.create(name="owner", scopes=["read"])
    daemon.restart()
    run = {"prompt": "Hi", "workspace": daemon.workspace}
    schedule = daemon.connect(secret).schedule.create(every="1d", run=run)
    socket = daemon.socket(additional_headers={"Authorization": f"Bearer {secret}"})
    assert exchange(socket, request("client.hello"))["result"]["scopes"] == ["read", "run"]

    assert daemon.pilotctl("token", "revoke", "ci").returncode == 0
    with pytest.raises(ConnectionClosed):
        socket.recv(30)
    assert "revoked" in daemon.client.schedule.get(schedule.id).pause_reason
    daemon.restart()
    with pytest.raises(pilotd_client.Unauthorized):
        daemon.connect(secret)
    assert "revoked" in daemon.pilotctl("token", "list").stdout


def test_tls(start_daemon, certificate):
    daemon = start_daemon(tls={"cert": certificate.file, "key": certificate.key})
    assert daemon.url.startswith("wss://") and daemon.client.daemon.status().pid
    with pilotd_client.connect(daemon.url, token=daemon.token, ca_file=certificate.file) as client:
        assert client.daemon.status().pid == daemon.process.pid
    with pytest.raises(pilotd_client.Unauthorized, match="PILOTD_CA_FILE"):
        pilotd_client.connect(daemon.url, token=daemon.token).__enter__()


def test_listening_beyond_loopback_in_the_clear_takes_a_setting(idle_daemon):
    # In a network namespace of its own, so that it is open to nobody.
    command = [shutil.which("unshare"), "-rn", *idle_daemon.command()[:-1], "0.0.0.0:0"]
    done = subprocess.run(command, env=idle_daemon.env, capture_output=True, timeout=60)
    assert done.returncode == 2 and "allow_plaintext" in json.loads(done.stderr)["error"]
    idle_daemon.configure({"allow_plaintext": True})
    idle_daemon.command = lambda: command
    assert idle_daemon.start().url.startswith("ws://")


def test_workspace_roots(idle_daemon):
    daemon = idle_daemon
    daemon.configure({"workspace_roots": [str(daemon.workspace)]})
    (daemon.workspace / "out").symlink_to(daemon.root / "home")
    assert daemon.start().finished_chat("").status == "completed"
    for outside in (daemon.root / "home", daemon.workspace / "out", daemon.workspace / ".."):
        with refused("forbidden", "workspace_roots"):
            daemon.client.run.start(prompt="Hi", workspace=outside)
        with refused("forbidden", "workspace_roots"):
            daemon.client.plan.create(goal="Hi", workspace=outside)


def test_limits_are_answered_with_overloaded(start_daemon):
    limits = {"max_connections": 2, "max_calls_in_flight": 1, "max_subscriptions": 1}
    daemon = start_daemon(limits=limits)
    run, socket = daemon.chat("cancelled.wait()"), daemon.socket()
    with refused("overloaded", "2 connections"):
        daemon.connect()
    assert "result" in exchange(socket, request("event.subscribe", {"types": []}))
    assert exchange(socket, request("event.subscribe"))["error"]["data"]["kind"] == "overloaded"
    socket.send(json.dumps(request("run.wait", {"run_id": run.id})))
    assert exchange(socket, request("daemon.status"))["error"]["data"]["kind"] == "overloaded"
