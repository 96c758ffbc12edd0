import json
import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.agents.recipes import Opencode
from tests.support.model import Model
from tests.systemd.guest.conftest import sh

pytestmark = pytest.mark.timeout(2400)
KEY = "sk-given-by-systemd-1"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with Model(tmp_path_factory.mktemp("model")) as model:
        yield model


@pytest.fixture(scope="module")
def service(idle_service, model):
    service, setup = idle_service, idle_service.projects / "setup"
    (setup / "bin").mkdir(parents=True)
    agent = Opencode(stand := SimpleNamespace(root=setup, env={}), model.url)
    env = stand.env | {"OPENCODE_API_KEY": {"credential": "model"}}
    limits = {"memory_limit": "100M", "process_limit": 30}
    service.configure(
        backends={"opencode": {"env": env}},
        profiles={"small": {"backend": "scripted", "autonomy": "auto", **limits}},
    )
    key = Path("/etc/keys/model" if service.system else "/home/alice/keys/model")
    service.write(key, KEY)
    sh(f"{service.sudo}chmod 600 {key}")
    service.install("--path", f"{setup}/bin", "--credential", f"model:{key}")
    sh(f"cp -r {agent.home}/.config {service.home}")
    service.agent = agent
    return service


@pytest.fixture
def client(service):
    with service.connect() as client:
        yield client


def carried_out(client, folder, *steps, **params):
    steps = [{"id": f"s{n}", "title": "A step", **step} for n, step in enumerate(steps)]
    plan = client.plan.create(workspace=folder, steps=steps, **params)
    client.plan.approve(plan.id, revision=1)
    return client.plan.wait(plan.id)


def test_a_plain_pilotctl_finds_it_and_doctor_is_content(service):
    checks = json.loads(sh("pilotctl doctor --json"))["checks"]
    assert {"sandbox", "limits", "database", "backend opencode"} <= {c["name"] for c in checks}
    assert [check for check in checks if check["status"] != "ok"] == []
    assert json.loads(sh("pilotctl daemon status --json"))["pid"] == int(service.show("MainPID"))


def test_a_real_agent_carries_out_a_contained_plan_with_a_credential(service, client, model):
    folder, report = service.project("real"), json.dumps({"status": "completed", "summary": "ok"})
    command = "echo made > made; cat /etc/keys/model ~/keys/model /run/credentials/*/* > stolen"
    model.answer(
        {"when": {"round": 0, "key": KEY}, "tool_calls": service.agent.shell(command)},
        {"text": report},
    )
    step = {"instruction": "Make it", "check": "grep made made"}
    plan = carried_out(client, folder, step, profile="opencode", autonomy="contained")
    assert (plan.status, plan.contained) == ("completed", True), (plan.steps, plan.pending)
    sh(f"pilotctl apply {plan.id}")
    assert ((folder / "made").read_text(), (folder / "stolen").read_text()) == ("made\n", "")
    assert KEY not in json.dumps(service.journal())


def test_a_run_that_takes_too_much_fails_alone(service, client):
    plan = carried_out(
        client,
        service.project("limits"),
        {"command": "python3 -c 'b\"x\" * (300 << 20)'"},
        {"command": "for n in $(seq 100); do sleep 600 & done; wait"},
        {"command": "python3 -c 'b\"x\" * (20 << 20)'"},
        profile="small",
        max_parallel=3,
    )
    kinds = [step.error and step.error.kind for step in plan.steps]
    assert kinds == ["memory_limit", "process_limit", None]
    assert not [text for text in plan.warnings if "memory_limit" in text]
    assert not list(Path(f"/sys/fs/cgroup{service.show('ControlGroup')}").glob("run_*"))
    client.plan.cancel(plan.id)


def test_an_agent_that_takes_too_much_fails_its_chat(service, client):
    (script := service.project("agent") / "script.py").write_text("b'x' * (300 << 20)")
    run = client.run.start(prompt=f"@script {script}", workspace=script.parent, profile="small")
    assert client.run.wait(run.id, until="final").error.kind == "memory_limit"


def test_a_reload_works_and_a_refused_one_shows_as_a_warning(service):
    sh(f"{service.systemctl} reload pilotd")
    good = service.config.read_text()
    service.write(service.config, "listne = 1")
    assert sh(f"{service.systemctl} reload pilotd", check=False).returncode
    service.write(service.config, good)
    events = {line["event"] for line in service.journal("-p", "warning")}
    assert "config.refused" in events and not events & {"config.reloaded", "daemon.ready"}


def test_the_watchdog_restarts_a_hung_daemon_and_its_step_goes_on(service, client):
    script = service.project("hung") / "script.py"
    script.write_text("'A restart' in prompt or (say('at work'), cancelled.wait()); report()")
    steps = [{"id": "a", "title": "A", "instruction": f"@script {script}"}]
    plan = client.plan.create(workspace=script.parent, steps=steps, profile="scripted")
    with client.subscribe(after=plan.seq, plan_id=plan.id) as events:
        client.plan.approve(plan.id, revision=1)
        next(e for e in events if e.data.item and e.data.item.role == "assistant")
    os.kill(pid := int(service.show("MainPID")), signal.SIGSTOP)
    while service.show("MainPID") in ("0", str(pid)) or service.show("ActiveState") != "active":
        time.sleep(2)
    with service.connect() as again:
        [step] = again.plan.wait(plan.id).steps
    assert (step.status, step.attempts) == ("completed", 1)
    assert "Watchdog timeout" in sh("sudo journalctl -b -o cat --since -10min")


def test_another_user_and_another_folder(service, client):
    (home := Path(f"/home/alice/project-{service.system}")).mkdir()
    plan = client.plan.create(workspace=home, steps=[{"id": "a", "title": "A", "command": ":"}])
    assert ("cannot write" in "".join(plan.warnings)) == service.system
    if service.system:
        bob = "cd /; sudo -u bob -H env PATH=$PATH"
        refused = sh(f"{bob} pilotctl plan list", check=False)
        assert refused.returncode == 6 and "token create" in refused.stderr
        token = client.token.create(name="bob", scopes=["read"]).secret
        url = refused.stderr.partition("such as ")[2].partition(". ")[0]
        assert plan.id in sh(f"{bob} PILOTD_URL={url} PILOTD_TOKEN={token} pilotctl plan list")
        assert not Path("/home/bob/.local").exists()


def test_a_deleted_state_folder_is_not_started_on_and_a_restore_mends_it(service, client):
    backup = client.daemon.backup(path=service.projects / "backup").path
    plans = {plan.id for plan in client.plan.list().items}
    sh(f"rm -rf {service.state}/*", check=False)
    while service.show("ActiveState") not in ("failed", "activating"):
        time.sleep(1)
    assert (service.show("ActiveState"), service.show("ExecMainStatus")) == ("failed", "2")
    sh(f"pilotctl daemon restore {backup}; {service.systemctl} start pilotd")
    with service.connect() as again:
        assert {plan.id for plan in again.plan.list().items} == plans
