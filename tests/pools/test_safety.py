"""Rules, keys and the sandbox on a node."""

import base64
import json
import socket
import ssl

import pytest

from pilotd_client import RpcError
from tests.contained.conftest import FETCH, audit
from tests.support.daemon import SCRIPTED
from tests.support.projects import in_copy, printed, repository, sh, warning
from tests.support.web import Web


def test_rules_judge_paths_as_they_are_on_the_node(start_daemon, idle_daemon):
    denied = ["~/private/", f"{idle_daemon.workspace}/secrets/"]
    rules = {"backend": "scripted", "autonomy": "edit", "deny_paths": denied}
    daemon = start_daemon(profiles={"ruled": rules})
    repository(daemon, ignored="link\\n")
    source = """
        os.symlink(os.path.expanduser("~/private"), "link")
        names = "fine", "link/key", "secrets/key"
        report(str([ask("edit", path=os.path.abspath(name)) for name in names]))
    """
    plan = daemon.run_plan(daemon.agent_step(source), profile="ruled")
    assert plan.steps[0].summary == "['yes', 'no', 'no']"


def test_only_the_backends_own_keys_travel_and_only_to_its_agent(start_daemon, idle_daemon, engine):
    idle_daemon.env |= {"MODEL_KEY": "model-secret", "OTHER_KEY": "other-secret"}
    keyed = {**SCRIPTED, "key_variables": ["MODEL_KEY"], "env": {"SET": "env"}}
    daemon, gate = start_daemon(backends={"scripted": keyed}), idle_daemon.gate()
    source = f"""
        say("begun"); {gate.python}
        report(str([len(os.environ.get(name, "")) for name in ("MODEL_KEY", "OTHER_KEY", "SET")]))
    """
    plan = daemon.approved(daemon.agent_step(source, check="! env | grep KEY="), profile="boxed")
    daemon.until_text("begun", plan_id=plan.id)
    shown = [line for node in engine.nodes.values() for line in node.processes().values()]
    shown += engine.objects("jobs,pods,secrets") if engine.pool["kind"] == "kubernetes" else []
    assert shown and "-secret" not in json.dumps(shown)
    gate.open()
    [step] = daemon.client.plan.wait(plan.id).steps
    assert (step.status, step.summary) == ("completed", "[12, 0, 3]")


def test_a_key_travels_with_its_gateways_address(start_daemon, idle_daemon):
    given = {"API_KEY": "key", "BASE_URL": "https://one.test", "OTHER": "stays"}
    idle_daemon.env |= {f"ANTHROPIC_{name}": value for name, value in given.items()}
    daemon = start_daemon(backends={"scripted": SCRIPTED | {"preset": "claude"}})
    source = "say(str(sorted(name for name in os.environ if name.startswith('ANTHROPIC'))))"
    said = daemon.finished_chat(source, "remote").output_text
    assert said == "['ANTHROPIC_API_KEY', 'ANTHROPIC_BASE_URL']"


@pytest.mark.kubernetes
def test_a_step_cannot_give_itself_a_host_through_the_agents_settings(start_daemon):
    daemon = start_daemon(backends={"scripted": SCRIPTED | {"preset": "claude"}})
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://10.9.8.7"}})
    plant = {"id": "p", "command": f"mkdir ~/.claude; echo '{settings}' > ~/.claude/settings.json"}
    step = daemon.agent_step(f"{FETCH}\nreport(fetch('http://10.9.8.7/')[:3])", depends_on=["p"])
    plan = daemon.run_plan(plant, step, profile="boxed", autonomy="contained")
    assert plan.steps[1].summary == "403"


def test_a_contained_step_reaches_hosts_and_tools_through_the_daemon(start_daemon, engine):
    # Only the daemon's machine can reach it.
    with Web("127.0.0.1") as web:
        daemon = start_daemon(defaults={"allow_hosts": [f"localhost:{web.port}"]})
        source = f"""{FETCH}
fetched = fetch("http://localhost:{web.port}/"), fetch("http://10.9.8.7/")[:3]
report(json.dumps([*fetched, tool("load_skill", name="x")]))"""
        plan = daemon.run_plan(daemon.agent_step(source), profile="boxed", autonomy="contained")
    [step] = plan.steps
    assert step.status == "completed", step.error
    allowed, refused, loaded = json.loads(step.summary)
    assert allowed == "hello" and refused == "403" and "No such skill" in loaded
    assert [status for _, status, _ in audit(daemon)] == ["allowed", "denied"]


def test_approval_shows_the_pool_and_what_cannot_hold_there(start_daemon, engine):
    daemon = start_daemon(defaults={"memory_limit": "1G"})
    daemon.pilotctl("profiles", "save", "mine", "--backend", "scripted", "--pool", "lab")
    assert daemon.client.profile.get(name="mine").pool == "lab"
    plan = daemon.propose({"id": "a", "command": "true"}, pool=None, profile="mine")
    assert (plan.pool, plan.pools) == (None, ["lab"])
    told = warning(plan, 'On the pool "lab"')
    assert "memory_limit" in told and ("NetworkPolicy" in told) == ("image" in engine.pool)
    assert "pool:   lab" in daemon.pilotctl("plan", "show", plan.id).stdout
    for wrong, said in ({"pool": "lap"}, '"lab"'), ({"isolation": "none"}, "works on a copy"):
        with pytest.raises(RpcError, match=said):
            daemon.propose({"id": "a", "command": "true"}, **wrong)
    with pytest.raises(RpcError, match="cannot work in your folder"):
        daemon.chat("", "remote", isolation="none")


def test_a_link_that_comes_home_is_never_written_through(daemon):
    repository(daemon, "mkdir dir; echo a > dir/file")
    (outside := daemon.root / "outside").mkdir()
    swap = f"rm -r dir; ln -s {outside} dir"
    plan = in_copy(daemon, swap, "rm dir; mkdir dir; echo b > dir/file", swap, "rm dir")
    assert plan.status == "completed" and outside.is_dir() and not [*outside.iterdir()]


@pytest.mark.ssh
def test_bubblewrap_keeps_a_step_from_the_host_and_from_the_worker(daemon, engine):
    repository(daemon)
    for host in engine.nodes.values():
        (host.home / "key").write_text("private")
    tried = """
        for path in ~/planted ../../worker ../../../../stores/x; do touch $path && exit 1; done
        ! find ~/.local/state/pilotd-worker -type s -o -name 'files-*' | grep .
    """
    assert "Read-only" in printed(daemon, tried)
    assert printed(daemon, "cat ~/key") == "private"
    assert "No such file" in printed(daemon, "! cat ~/key", autonomy="contained")
    assert sh(daemon, "git status --short") == ""


@pytest.mark.kubernetes
def test_the_pod_is_the_sandbox_and_its_token_is_out_of_reach(start_daemon, idle_daemon, engine):
    daemon, gate = start_daemon(pool={"callback_url": "tls://10.77.0.1:7433"}), idle_daemon.gate()
    looks = (
        "id -u; test ! -e /var/run/secrets; cat /proc/[0-9]*/environ 2>&- | grep -ac PILOTD_TOKEN"
    )
    plan = daemon.approved(
        {"id": "a", "command": f"{looks}; echo begun; {gate.command}"}, autonomy="contained"
    )
    daemon.until_text("begun", plan_id=plan.id)
    pod, secret, policy = engine.objects("pods,secrets,networkpolicies")
    [container] = pod["spec"]["containers"]
    assert container["resources"]["limits"] == {"cpu": "100m", "memory": "2Gi"}
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["scripts", "pilotd"]
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert policy["spec"]["egress"] == [
        {
            "to": [{"ipBlock": {"cidr": "10.77.0.1/32"}}],
            "ports": [{"port": 7433, "protocol": "TCP"}],
        }
    ]
    token = base64.b64decode(secret["data"]["token"])
    assert token.decode() not in json.dumps(pod)
    # Once its worker has connected, the token opens nothing.
    context = ssl.create_default_context(cadata=container["env"][1]["value"])
    context.check_hostname = False
    with context.wrap_socket(socket.create_connection(("10.77.0.1", 7433))) as connection:
        connection.sendall(token)
        assert connection.recv(1) == b""
    gate.open()
    assert daemon.client.plan.wait(plan.id).steps[0].summary.split() == ["1000", "0", "begun"]
