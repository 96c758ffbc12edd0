"""A contained run's only way out is the daemon's proxy, and the broker settles each host."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.contained.conftest import FETCH, audit, output_of, python_step, run_contained
from tests.support.daemon import BIN, SCRIPTED
from tests.support.offline import PRIVATE, PUBLIC
from tests.support.tools import node_folder
from tests.support.web import Web


def test_allowed_hosts_pass_unasked_and_deny_hosts_outrank_them(start, web):
    daemon = start(
        allow_hosts=["*.one.test", f"two.test:{web.port}", "one.test"], deny_hosts=["one.test"]
    )
    lines = output_of(
        daemon,
        f"""
print(fetch("http://a.one.test:{web.port}/"), tunnel("A.one.test.", {web.port}))
print(len(fetch("http://two.test:{web.port}/", b"x" * 3_000_000)))
print(fetch("http://one.test:{web.port}/"))
""",
    )
    assert lines[:2] == ["hello hello", "3000000"] and lines[2].startswith("403 pilotd:")
    assert audit(daemon) == [
        (f"a.one.test:{web.port}", "allowed", "allow_hosts: *.one.test"),
        (f"two.test:{web.port}", "allowed", f"allow_hosts: two.test:{web.port}"),
        (f"one.test:{web.port}", "denied", "deny_hosts: one.test"),
    ]
    assert len(web.requests) == 3


def test_there_is_no_way_around_the_proxy(start, web):
    source = f"""
import socket
for host in "{PUBLIC}", "{PRIVATE}", "127.0.0.1":
    print(socket.socket().connect_ex((host, {web.port})) != 0)
"""
    assert output_of(start(allow_hosts=["one.test"]), source) == ["True"] * 3


def test_another_host_asks_once_through_a_clients_retries_and_can_be_remembered(start, web):
    daemon = start()
    source = f"""
url = "http://one.test:{web.port}/"
print("gave up:", fetch(url, b"first", 0.2), fetch(url, b"second", 0.2), flush=True)
print(fetch(url), fetch(url))
"""
    plan = run_contained(daemon, python_step(daemon, source))
    daemon.until_text("gave up", plan_id=plan.id)
    [request] = daemon.client.permission.list().items
    assert (request.kind, request.status, request.id) == ("network", "pending", plan.pending[0].id)
    assert f"connect to one.test:{web.port}" in daemon.pilotctl("permissions").stdout
    daemon.client.permission.decide(request.id, decision="allow", remember="workspace")
    assert daemon.client.plan.wait(plan.id).steps[0].summary.endswith("hello hello")
    assert [line.split()[0] for line, _ in web.requests] == ["GET", "GET"]
    assert output_of(daemon, f"print(fetch('http://one.test:{web.port}/'))") == ["hello"]
    assert [status for _, status, _ in audit(daemon)] == ["allowed", "allowed"]


def test_a_refusal_is_asked_once_and_named_in_the_failure(start, web):
    daemon = start(limits={"permission_timeout": 0.2})
    source = f"tunnel('one.test', {web.port}); tunnel('one.test', {web.port}); sys.exit(1)"
    plan = daemon.approved(
        python_step(daemon, source), isolation="copy", autonomy="contained", on_failure="fail"
    )
    [step] = daemon.client.plan.wait(plan.id, until="final").steps
    assert f"not let through to one.test:{web.port}" in step.error.message
    assert ([status for _, status, _ in audit(daemon)], web.requests) == (["expired"], [])


def test_a_request_is_withdrawn_when_its_run_ends(start):
    daemon = start()
    gate = daemon.gate()
    step = python_step(daemon, f"fetch('http://one.test/', None, 0.1); {gate.python}")
    plan = run_contained(daemon, {**step, "check": "true"})
    gate.open()
    assert daemon.client.plan.wait(plan.id, until="final").status == "completed"
    assert audit(daemon) == [("one.test:80", "withdrawn", "run_ended")]


def test_a_private_address_needs_an_entry_of_its_own(start, web):
    daemon = start(allow_hosts=["rebound.test", "inner.test"])
    hosts = ["rebound.test", "inner.test", "0x7f.1", "[::ffff:127.0.0.1]", "localhost", PRIVATE]
    lines = output_of(daemon, f"for host in {hosts}: print(tunnel(host, {web.port}))")
    assert (len(lines), web.requests) == (len(hosts), []) and all("403" in line for line in lines)
    assert (f"{PRIVATE}:{web.port}", "denied", "private_address") in audit(daemon)


def test_with_its_entry_it_is_reached_and_loopback_keeps_its_port(start, web):
    daemon = start(allow_hosts=["inner.test", PRIVATE, f"localhost:{web.port}"])
    source = f"print(fetch('http://inner.test:{web.port}'), fetch('http://127.0.0.1:{web.port}'))"
    assert output_of(daemon, source) == ["hello hello"]
    assert len(audit(daemon)) == 2


def test_a_denied_address_is_not_reached_by_a_name(start, web):
    daemon = start(allow_hosts=["one.test"], deny_hosts=[PUBLIC])
    assert (
        f"deny_hosts: {PUBLIC}"
        in output_of(daemon, f"print(fetch('http://one.test:{web.port}'))")[0]
    )


def test_an_upstream_proxy_carries_what_is_allowed_and_its_password_stays_outside(
    start, idle_daemon, web
):
    with Web("127.0.0.1") as upstream:
        url = f"http://me:p%40ss@127.0.0.1:{upstream.port}"
        idle_daemon.env |= {"http_proxy": url, "HTTPS_PROXY": url, "NO_PROXY": ".two.test"}
        daemon = start(allow_hosts=["far.test", "two.test"], deny_hosts=["one.test"])
        source = f"""
print(fetch("http://far.test/x"), tunnel("far.test", 443), fetch("http://two.test:{web.port}"))
print("p%40ss" in str(os.environ))
import socket
both = socket.create_connection(os.environ["HTTP_PROXY"].removeprefix("http://").split(":"))
head = b"GET http://%s/ HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n"
both.sendall(head % b"far.test" + head % b"one.test")
print(both.makefile().read().count("hello"))
"""
        assert output_of(daemon, source) == ["hello hello hello", "False", "1"]
    asked = [
        (line.rpartition(" ")[0], headers["Proxy-Authorization"])
        for line, headers in upstream.requests
    ]
    basic = "Basic bWU6cEBzcw=="
    assert asked == [
        ("GET http://far.test/x", basic),
        ("CONNECT far.test:443", basic),
        ("GET /", None),
        ("GET http://far.test/", basic),
    ]
    assert len(web.requests) == 1


def test_malformed_requests_get_an_error_and_the_proxy_goes_on(start, web):
    heads = [b"\x16\x03\x01", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", b"CONNECT a HTTP/1.0\r\n\r\n"]
    source = f"""
import socket
for head in [*{heads}, b"GET " + b"a" * 200_000]:
    proxy = socket.create_connection(os.environ["HTTP_PROXY"].removeprefix("http://").split(":"))
    proxy.sendall(head)
    print(proxy.recv(12).decode())
print(fetch("http://one.test:{web.port}"), fetch("http://one.test:1")[:3])
"""
    assert output_of(start(allow_hosts=["one.test"]), source) == [
        *["HTTP/1.1 400"] * 4,
        "hello 502",
    ]


def test_two_plans_each_get_their_own_port_3000(start):
    daemon = start()
    plans, gates = [], [daemon.gate(), daemon.gate()]
    for gate in gates:
        source = f"""
import socket
server = socket.create_server(("127.0.0.1", 3000))
print("listening", flush=True)
{gate.python}
socket.create_connection(("localhost", 3000)), server.accept()
"""
        step = python_step(daemon, source)
        plans.append(daemon.approved(step, isolation="copy", autonomy="contained"))
        daemon.until_text("listening", plan_id=plans[-1].id)
    for gate in gates:
        gate.open()
    assert [daemon.client.plan.wait(plan.id).status for plan in plans] == ["completed"] * 2


def test_an_agent_reaches_its_model_and_the_daemons_tools_and_a_check_does_not(start, web):
    url = f"http://127.0.0.1:{web.port}"
    daemon = start(
        backends={"scripted": {**SCRIPTED, "env": {"MODEL_BASE_URL": url}}}, allow_hosts=["x.test"]
    )
    agent = daemon.agent_step(f"{FETCH}\nreport(fetch({url!r}) + json.dumps(mcp('tools/list')))")
    check = python_step(daemon, f"assert fetch({url!r}).startswith('failed')")["command"]
    [step] = run_contained(daemon, {**agent, "check": check}, profile="ask").steps
    assert step.summary.startswith("hello") and "ask_user" in step.summary
    assert audit(daemon) == [(f"127.0.0.1:{web.port}", "allowed", "agent_host")]


def test_what_an_agent_tries_as_it_starts_is_refused_without_asking(start, web):
    tries = f"{FETCH}\nfetch('http://one.test:{web.port}')"
    daemon = start(backends={"scripted": {**SCRIPTED, "env": {"BEFORE_HANDSHAKE": tries}}})
    plan = run_contained(daemon, daemon.agent_step(f"{tries}\nreport()"), profile="ask")
    assert [(status, rule) for _, status, rule in audit(daemon)] == [
        ("denied", "agent_starting"),
        ("pending", "other_host"),
    ]
    assert daemon.client.plan.cancel(plan.id).status == "cancelled"


def test_with_the_network_off_nothing_is_asked_or_reached(start, web):
    daemon = start(network=False, allow_hosts=["one.test"])
    step = daemon.agent_step(f"{FETCH}\nreport(fetch('http://two.test:{web.port}'))")
    assert "network_off" in run_contained(daemon, step, profile="ask").steps[0].summary
    assert output_of(daemon, f"print(fetch('http://one.test:{web.port}'))")[0].startswith("failed")


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_the_index_that_a_tool_is_set_to_use_passes_unasked(start, idle_daemon, web, tool):
    index, config = (
        f"http://me:s3cret@inner.test:{web.port}/simple",
        idle_daemon.root / "home/.config",
    )
    web.files = f"http://files.test:{web.port}"
    (config / tool).mkdir(parents=True)
    if tool == "pip":
        trusted = "trusted-host = inner.test\n  files.test\ndisable-pip-version-check = true"
        (config / "pip/pip.conf").write_text(f"[global]\nindex-url = {index}\n{trusted}\n")
    else:
        (config / "uv/uv.toml").write_text(f"[[index]]\nurl = {json.dumps(index)}\ndefault = true")
    (idle_daemon.root / "bin" / tool).symlink_to(BIN / tool)
    (idle_daemon.root / "bin/python3").symlink_to(sys.executable)
    daemon = start()
    pip = "uv pip" if tool == "uv" else "pip"
    command = f"{pip} install --target lib tides && cat lib/tides.py && env"
    [step] = run_contained(daemon, {"id": "a", "command": command}, on_failure="fail").steps
    assert "HIGH = 42" in step.summary and "s3cret" not in step.summary
    assert audit(daemon) == [
        (f"{host}.test:{web.port}", "allowed", "package_index") for host in ("inner", "files")
    ]


def test_the_registry_that_npm_is_set_to_use_passes_unasked(start, idle_daemon, web):
    (idle_daemon.root / "home/.npmrc").write_text(
        f"registry=http://inner.test:{web.port}/\n//inner.test:{web.port}/:_authToken=s3cret\n"
        "update-notifier=false\n"
    )
    for name in ("node", "npm"):
        (idle_daemon.root / "bin" / name).symlink_to(Path(node_folder(), name))
    daemon, command = start(), "npm ping --no-update-notifier && env"
    [step] = run_contained(daemon, {"id": "a", "command": command}, on_failure="fail").steps
    assert step.status == "completed" and "s3cret" not in step.summary
    assert audit(daemon) == [(f"inner.test:{web.port}", "allowed", "package_index")]


def test_connections_that_were_given_up_do_not_use_up_the_proxy(start, web):
    daemon = start(allow_hosts=["two.test"])
    source = f"""
for _ in range(140):
    fetch("http://one.test/", None, 0.001)
print(fetch("http://two.test:{web.port}"))
"""
    plan = daemon.approved(python_step(daemon, source), isolation="copy", autonomy="contained")
    assert daemon.client.plan.wait(plan.id, until="final").steps[0].summary == "hello"


def test_a_request_that_waits_survives_no_restart_and_blocks_no_cancel(start):
    daemon = start()
    step = python_step(daemon, "fetch('http://one.test/')")
    assert daemon.client.plan.cancel(run_contained(daemon, step).id).status == "cancelled"
    plan = run_contained(daemon, step)
    daemon.restart()
    assert [status for _, status, _ in audit(daemon)] == ["withdrawn", "expired"]
    daemon.client.plan.resolve(daemon.client.plan.wait(plan.id).id, action="retry")
    assert daemon.client.plan.wait(plan.id).pending[0].message == "Allow network: one.test:80"


def test_it_works_for_a_user_who_is_not_root(start, idle_daemon, web):
    user = [shutil.which("unshare"), "--map-user=1000", "--map-group=1000"]
    idle_daemon.program = [*user, *idle_daemon.program]
    source = f"print(os.getuid(), fetch('http://one.test:{web.port}'))"
    assert output_of(start(allow_hosts=["one.test"]), source) == ["1000 hello"]
