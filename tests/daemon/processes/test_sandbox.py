import os
import shlex
import signal
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import SCRIPTED
from tests.support.tools import ROOT, node_folder
from tests.support.wire import is_running


def boxed(daemon, command, profile="boxed", **params):
    step = {"id": "a", "command": command}
    return daemon.run_plan(step, profile=profile, on_failure="fail", **params).steps[0]


def python(source):
    return f"{sys.executable} -c {shlex.quote(source)}"


def test_only_the_workspace_and_private_folders_can_be_written(daemon, tmp_path):
    private = f"/tmp/{tmp_path.name}-private"
    targets = ["inside", private, tmp_path / "beside", "$HOME/x", daemon.state / "x", ROOT / "x"]
    step = boxed(daemon, "".join(f"touch {t} 2>/dev/null; echo $?;" for t in targets))
    assert step.summary.split() == ["0", "0", "1", "1", "1", "1"]
    assert not Path(private).exists()
    assert daemon.client.run.get(step.run_id).sandboxed


def test_the_daemons_token_config_and_process_are_out_of_reach(daemon):
    pid = daemon.process.pid
    files = f"{daemon.state}/token {daemon.root}/config.toml /proc/{pid}/root{daemon.state}/token"
    step = boxed(
        daemon, f"cat {files} 2>/dev/null; ls {daemon.state}; kill -0 {pid} 2>/dev/null; :"
    )
    assert (step.status, step.summary) == ("completed", None)


def test_a_browsers_history_is_out_of_reach(daemon):
    for name in (".mozilla", ".config/chromium", ".config/other"):
        (folder := daemon.root / "home" / name).mkdir(parents=True)
        (folder / "History").write_text(name)
    step = boxed(daemon, "cat ~/.mozilla/History ~/.config/*/History 2>/dev/null; :")
    assert step.summary == ".config/other"


def test_they_are_hidden_inside_a_workspace_that_holds_them_too(daemon):
    daemon.workspace = daemon.root
    step = boxed(
        daemon, "cat state/token config.toml 2>/dev/null; touch state/x 2>/dev/null || echo no"
    )
    assert step.summary == "no"


def test_a_planner_cannot_write_even_without_asking(daemon):
    source = "os.system('touch sneaked'); say(dict(steps=[dict(id='a', title='A')]))"
    plan = daemon.client.plan.wait(daemon.plan_goal(daemon.script(source), profile="boxed").id)
    assert (plan.status, list(daemon.workspace.iterdir())) == ("proposed", [])


def test_commands_can_be_kept_off_the_network_while_the_setup_and_agents_are_not(daemon):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"import socket; socket.create_connection({server.getsockname()})"
        assert boxed(daemon, python(source)).status == "completed"
        assert boxed(daemon, python(source), "offline").status == "failed"
        assert boxed(daemon, "true", "offline", setup=python(source)).status == "completed"
        assert daemon.finished_chat(source, "offline").status == "completed"


def test_ordinary_work_succeeds(daemon):
    (daemon.workspace / "package.json").write_text('{"scripts": {"test": "node -p 6*7"}}')
    (daemon.workspace / "dep").mkdir()
    (daemon.workspace / "dep/package.json").write_text('{"name": "dep", "version": "1.0.0"}')
    (daemon.workspace / "test_it.py").write_text("def test(tmp_path): (tmp_path / 'f').touch()")
    command = f"""set -e; export PATH=$PATH:{node_folder()}:/usr/bin
        {sys.executable} -m venv env
        wheel=$({python("import ensurepip; print(ensurepip.__path__[0])")})/_bundled
        env/bin/pip install --quiet --no-index --target site --find-links $wheel pip
        npm pack --silent ./dep; npm install --offline --no-audit --no-fund ./dep-1.0.0.tgz
        npm test
        {sys.executable} -m pytest -q test_it.py
        git init -q; git add package.json; git -c user.name=a -c user.email=a@b commit -qm one
        touch $XDG_CACHE_HOME/kept"""
    step = boxed(daemon, command)
    assert step.status == "completed", step.error
    assert boxed(daemon, "ls $XDG_CACHE_HOME").summary.split()[:2] == ["kept", "npm"]


@pytest.mark.parametrize("how", ["cancel", signal.SIGKILL])
def test_a_process_that_sheds_every_mark_still_ends(start_daemon, how):
    daemon = start_daemon(defaults={"sandbox": "on"})
    command = "(env -i setsid sh -c 'echo planted; exec sleep 600' &); cat /dev/zero > /dev/null"
    plan = daemon.approved({"id": "a", "command": command})
    daemon.until_text("planted")
    pids = daemon.descendants("sleep") + daemon.descendants("sh")
    assert pids
    daemon.client.plan.cancel(plan.id) if how == "cancel" else daemon.restart(how)
    assert not any(map(is_running, pids))


@pytest.mark.parametrize(
    ("stand_in", "reason"),
    [(None, "not on PATH"), ("echo no namespaces >&2; exit 1", "no namespaces")],
)
def test_without_bubblewrap_auto_says_why_and_on_refuses(idle_daemon, stand_in, reason):
    program = idle_daemon.root / "bin/bwrap"
    program.unlink()
    if stand_in:
        program.write_text(f"#!/bin/sh\n{stand_in}\n")
        program.chmod(0o755)
    strict = {"backend": "scripted", "sandbox": "on"}
    idle_daemon.configure({"defaults": {}, "profiles": {"strict": strict}})
    daemon = idle_daemon.start()
    run = daemon.finished_chat("")
    assert (run.status, run.sandboxed) == ("completed", False) and reason in run.sandbox_reason
    assert daemon.finished_chat("", "strict").error.kind == "sandbox_unavailable"
    assert boxed(daemon, "touch ran", "strict").error.kind == "sandbox_unavailable"
    assert not os.listdir(daemon.workspace)


def test_the_config_can_open_further_folders(start_daemon, tmp_path):
    daemon = start_daemon(defaults={"writable": ["~/tools"]})
    (tmp_path / "home/tools").mkdir()
    assert boxed(daemon, "touch ~/tools/x", None).status == "completed"
    assert (tmp_path / "home/tools/x").exists()


def test_a_program_is_found_through_a_chain_of_links_in_the_private_folder(start_daemon, tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as elsewhere:
        Path(elsewhere, "hop").symlink_to(SCRIPTED["command"][0])
        (tmp_path / "bin/agent").symlink_to(Path(elsewhere, "hop"))
        linked = {**SCRIPTED, "command": ["agent", *SCRIPTED["command"][1:]]}
        daemon = start_daemon(defaults={"sandbox": "on"}, backends={"scripted": linked})
        assert daemon.finished_chat("say('here')").output_text == "here"
