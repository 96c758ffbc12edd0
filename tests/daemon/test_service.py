"""systemd's protocols, stopping and reloading. No service manager is started."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.daemon import BIN, SCRIPTED, statuses
from tests.support.projects import warning, with_mounts
from tests.support.wire import refused

ROOT = Path(__file__).parents[2]


def analyze(*words, runtime):
    env = {"PATH": "/usr/bin:/bin", "XDG_RUNTIME_DIR": str(runtime), "HOME": str(runtime)}
    return subprocess.run(["systemd-analyze", *words], env=env, capture_output=True, text=True)


def verify(folder, kind, runtime):
    done = analyze("verify", f"--{kind}", *sorted(folder.glob("pilotd.s*")), runtime=runtime)
    assert (done.returncode, done.stderr) == (0, "")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize("kind", ["system", "user"])
def test_the_units_verify(kind, tmp_path):
    verify(ROOT / "systemd" / kind, kind, tmp_path)


def test_the_docs_give_the_score_and_each_thing_left_open(tmp_path):
    unit, docs = ROOT / "systemd/system/pilotd.service", (ROOT / "docs/service.md").read_text()
    report = analyze("security", "--offline=true", "--json=short", unit, runtime=tmp_path).stdout
    left_open = {
        re.match(r"\w+", row["name"])[0] for row in json.loads(report) if row["set"] is False
    }
    assert left_open and [name for name in sorted(left_open) if name not in docs] == []


def test_ready_watchdog_reload_and_stopping_are_announced(idle_daemon, tmp_path):
    daemon = idle_daemon
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{tmp_path.name}-{free_port()}")
        manager.settimeout(30)

        def heard(word):
            while word not in (lines := manager.recv(4096).decode().split("\n")):
                pass
            return lines

        address = "@" + manager.getsockname()[1:].decode()
        daemon.env |= {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "2000000"}
        daemon.start()
        assert heard("READY=1")[1] == f"STATUS=Listening on {daemon.url}"
        heard("WATCHDOG=1")
        assert daemon.finished_chat("say(str(os.getenv('NOTIFY_SOCKET')))").output_text == "None"
        heard("WATCHDOG=1")
        daemon.process.send_signal(signal.SIGHUP)
        assert heard("RELOADING=1")[1].startswith("MONOTONIC_USEC=")
        heard("READY=1")
        assert daemon.stop() == 0
        heard("STOPPING=1")


def test_an_installed_unit_has_real_paths_and_pilotctl_leaves_the_start_to_it(
    idle_daemon, tmp_path
):
    daemon, private = idle_daemon, tmp_path / "my 100% private bin"
    private.mkdir()
    assert daemon.pilotctl("service", "install", "--path", private, "--socket").returncode == 0
    folder = daemon.root / "home/.config/systemd/user"
    verify(folder, "user", tmp_path)
    unit = (folder / "pilotd.service").read_text()
    assert f'"PATH={tmp_path}/my 100%% private bin:{daemon.env["PATH"]}:' in unit
    assert f"ExecStart={BIN}/python" in unit and f"--state-dir {daemon.state}\n" in unit

    (folder / "pilotd.socket").unlink()
    done = daemon.pilotctl("runs")
    assert done.returncode == 6 and "systemctl --user start pilotd" in done.stderr
    assert not (daemon.state / "endpoint.json").exists()

    words = ["--system", "--user", "builder", "--writable", private, "--credential", "key:/etc/key"]
    printed = json.loads(daemon.pilotctl("service", "install", *words, "--print", "--json").stdout)
    (tmp_path / "pilotd.service").write_text(printed["pilotd.service"])
    verify(tmp_path, "system", tmp_path)


def test_pilotctl_wakes_the_daemon_through_its_socket(idle_daemon):
    daemon, address = idle_daemon, f"127.0.0.1:{free_port()}"
    daemon.pilotctl(
        "service", "install", "--socket", address, "--config", daemon.root / "config.toml"
    )
    unit = (daemon.root / "home/.config/systemd/user/pilotd.service").read_text()
    command = [shutil.which("systemd-socket-activate"), "--listen", address]
    command += re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1].split()
    with subprocess.Popen(command, env=daemon.env, stderr=subprocess.PIPE) as activator:
        try:
            assert b"Listening" in activator.stderr.readline()
            done = daemon.pilotctl(
                "run", daemon.script("say(str(os.getenv('LISTEN_FDS')))"), "--json"
            )
            assert json.loads(done.stdout)["output_text"] == "None"
            endpoint = json.loads((daemon.state / "endpoint.json").read_text())
            assert endpoint == {"url": f"ws://{address}", "pid": activator.pid}
        finally:
            activator.terminate()


def test_a_credential_reaches_its_agent_alone(idle_daemon, tmp_path):
    daemon, key = idle_daemon, "sk-loaded-by-systemd-1"
    (folder := tmp_path / "given").mkdir()
    (folder / "mine").write_text(f"{key}\n")
    daemon.env["CREDENTIALS_DIRECTORY"] = str(folder)
    daemon.configure({"backends": {"scripted": {**SCRIPTED, "env": {"K": {"credential": "mine"}}}}})
    source = "say([len(os.environ['K']), os.environ['K'], os.getenv('CREDENTIALS_DIRECTORY')])"
    assert json.loads(daemon.start().finished_chat(source).output_text) == [
        len(key),
        "[secret]",
        None,
    ]
    (folder / "mine").unlink()
    with refused("invalid_params", "backends.scripted.env.K", "LoadCredential=mine"):
        daemon.client.daemon.reload()


def test_sigterm_lets_a_step_finish_and_leaves_the_rest_for_the_next_start(start_daemon):
    daemon = start_daemon(
        limits={"shutdown_grace": 100}, backends={"scripted": {**SCRIPTED, "max_runs": 1}}
    )
    gate = daemon.gate()
    plan = daemon.approved(
        daemon.agent_step(f"say('at work'); {gate.python}; report()"),
        daemon.agent_step("report()", id="queued"),
        {"id": "later", "command": "touch ran", "depends_on": ["a"]},
        max_parallel=2,
        on_failure="fail",
    )
    daemon.until_text("at work")
    daemon.process.send_signal(signal.SIGTERM)
    daemon.wait_for_log("daemon.stopping")
    with refused("unavailable", "stopping"):
        daemon.chat("")
    assert daemon.http("/healthz")[0] == 503 and daemon.client.daemon.status().stopping
    gate.open()
    assert daemon.process.wait(30) == 0 and not (daemon.workspace / "ran").exists()

    daemon.restart()
    plan = daemon.client.plan.wait(plan.id)
    assert set(statuses(plan).values()) == {"completed"}
    assert [step.attempts for step in plan.steps] == [1, 1, 1]


@pytest.mark.parametrize("grace", [0.2, 100])
def test_the_grace_ends_by_itself_or_at_a_second_signal(start_daemon, grace):
    daemon = start_daemon(limits={"shutdown_grace": grace})
    run = daemon.chat("say('at work'); cancelled.wait()")
    daemon.until_text("at work")
    daemon.process.send_signal(signal.SIGTERM)
    daemon.wait_for_log("daemon.stopping")
    if grace == 100:
        daemon.process.send_signal(signal.SIGTERM)
    assert daemon.process.wait(30) == 0
    daemon.restart()
    assert "connect" in daemon.client.run.get(run.id).actions


def test_a_reload_applies_to_new_runs_and_a_bad_config_to_none(start_daemon):
    def greeting(word, **more):
        return {
            "backends": {"scripted": {**SCRIPTED, "env": {"WORD": word}, "max_runs": 2}},
            **more,
        }

    daemon = start_daemon(**greeting("old"))
    gate, say = daemon.gate(), "say(os.environ['WORD'])"
    live = daemon.chat(f"say('at '); {gate.python}; {say}")
    daemon.until_text("at ")
    daemon.client.profile.save(name="saved", backend="scripted")

    daemon.configure(greeting("new", listen="127.0.0.1:1"))
    assert "need a restart: listen" in daemon.pilotctl("daemon", "reload").stdout
    assert daemon.finished_chat(say, "saved").output_text == "new"
    assert daemon.client.backend.get("scripted").active_runs == 1

    daemon.configure(greeting("bad", profiles={"wild": {"backend": "scripted", "mode": "yolo"}}))
    daemon.process.send_signal(signal.SIGHUP)
    assert "profiles.wild.mode" in daemon.wait_for_log("config.refused")["error"]
    assert daemon.finished_chat(say).output_text == "new"
    gate.open()
    assert daemon.client.run.wait(live.id).output_text == "at old"


def test_doctor_says_what_is_wrong_and_how_to_mend_it(start_daemon):
    daemon = start_daemon(backends={"absent": {"command": ["no-such-agent"]}})
    done = daemon.pilotctl("doctor")
    assert done.returncode == 1 and "ok      backend scripted: scripted 1.0" in done.stdout
    assert f'"no-such-agent" is not on PATH ({daemon.env["PATH"]})' in done.stdout
    assert "pilotctl service install" in done.stdout
    daemon.configure({})
    assert "has changed since" in daemon.pilotctl("doctor").stdout
    daemon.client.daemon.reload()
    assert daemon.pilotctl("doctor").returncode == 0


def test_a_stop_does_not_fail_a_plan_that_fails_fast(start_daemon):
    daemon = start_daemon()
    plan = daemon.approved(daemon.agent_step("say('at work'); cancelled.wait()"), on_failure="fail")
    daemon.until_text("at work")
    daemon.restart(signal.SIGTERM)
    assert "resolve" in daemon.client.plan.wait(plan.id).actions


def test_the_files_behind_credentials_stay_private_under_systemd(idle_daemon, tmp_path):
    daemon, key = idle_daemon, idle_daemon.root / "credentials/mine"
    key.parent.mkdir()
    key.write_text("sk-at-its-source-1")
    daemon.env["CREDENTIALS_DIRECTORY"] = str(tmp_path / "copied")
    run = daemon.start().client.run.start(prompt="Hi", workspace=daemon.root)
    with refused("forbidden"):
        daemon.client.run.read_file(run.id, path=key)


def test_a_system_unit_is_never_written_for_root(idle_daemon):
    done = idle_daemon.pilotctl("service", "install", "--system", "--user", "root", "--print")
    assert done.returncode == 2 and "--user" in done.stderr


def test_in_the_journal_a_line_has_its_priority_and_stays_one_object(idle_daemon, tmp_path):
    daemon = idle_daemon
    daemon.configure({"log_prompts": True})
    ours, theirs = socket.socketpair()
    info = os.fstat(theirs.fileno())
    env = daemon.env | {"JOURNAL_STREAM": f"{info.st_dev}:{info.st_ino}"}
    with ours, theirs, subprocess.Popen(daemon.command(), env=env, stderr=theirs) as process:
        lines = ours.makefile()

        def logged(event):
            line = next(line for line in lines if json.loads(line[3:])["event"] == event)
            return line[:3], len(line) < 48 * 1024

        try:
            assert logged("daemon.ready") == ("<6>", True)
            daemon.client.run.start(prompt="\U0001f30a" * 50_000, workspace=daemon.workspace)
            assert logged("run.prompt") == ("<6>", True)
            daemon.configure({"listne": 1})
            process.send_signal(signal.SIGHUP)
            assert logged("config.refused") == ("<3>", True)
        finally:
            process.terminate()


def test_a_plain_pilotctl_uses_the_systems_daemon(start_daemon, tmp_path):
    daemon = start_daemon()
    words = ["service", "install", "--system", "--user", "builder", "--print", "--json"]
    unit = json.loads(daemon.pilotctl(*words).stdout)["pilotd.service"]
    (tmp_path / "pilotd.service").write_text(unit)
    del daemon.env["PILOTD_STATE_DIR"]
    daemon.env["SYSTEMD_UNIT_PATH"] = str(tmp_path)
    run = daemon.finished_chat("")
    assert run.id in daemon.pilotctl("runs").stdout
    daemon.stop()
    assert "sudo systemctl start pilotd" in daemon.pilotctl("runs").stderr
    assert not (daemon.root / "home/.local/state").exists()


def test_a_folder_that_cannot_be_written_is_warned_of_at_approval(idle_daemon):
    daemon, folder = idle_daemon, idle_daemon.workspace
    with_mounts(daemon, f"mount --bind -o ro {folder} {folder}")
    plan = daemon.start().propose({"id": "a", "command": "true"}, isolation="copy")
    assert "--writable" in warning(plan, f"The daemon cannot write to {folder}")


def test_limits_that_cannot_hold_are_said_to(start_daemon):
    daemon = start_daemon(profiles={"small": {"backend": "scripted", "memory_limit": "1.5G"}})
    assert daemon.client.profile.get(name="small").memory_limit == 3 << 29
    plans = [daemon.run_plan({"id": "a", "command": "true"}, profile=p) for p in ("small", "ask")]
    assert [plan.status for plan in plans] == ["completed"] * 2
    assert ["memory_limit" in "".join(plan.warnings) for plan in plans] == [True, False]
    assert "warning limits: memory_limit" in daemon.pilotctl("doctor").stdout
