"""Plans for several folders, detached plans, and `pilotctl ci`."""

import json
import signal
import subprocess

import psutil
import pytest

from tests.support.daemon import BIN
from tests.support.projects import repository, sh

PLAN = """
verify = "test -s out"
params = [{ name = "word" }]
[[steps]]
id = "write"
title = "Write {{word}}"
command = 'echo "$word" > out'
"""


def processes_under(folder):
    return [
        p
        for p in psutil.process_iter(["cmdline"])
        if str(folder) in " ".join(p.info["cmdline"] or ())
    ]


def ci_words(daemon, *words):
    return "ci", "--config", daemon.root / "config.toml", *words


def test_one_plan_for_each_folder(daemon):
    sh(daemon, "mkdir one two")
    words = "plan", "run", "-", "-y", "--param", "word=tide", "-C", "one", "-C"
    assert daemon.pilotctl(*words, "missing", input=PLAN).returncode == 2
    assert [
        p.status for p in daemon.client.plan.list(workspace=daemon.workspace / "one").items
    ] == ["cancelled"]
    assert daemon.pilotctl(*words, "two", "--apply", input=PLAN).returncode == 0
    assert sh(daemon, "cat one/out two/out") == "tide\ntide\n"
    detached = map(
        json.loads, daemon.pilotctl(*words, "two", "-d", "--json", input=PLAN).stdout.splitlines()
    )
    assert [daemon.client.plan.wait(plan["id"]).status for plan in detached] == ["completed"] * 2


def test_a_comment_becomes_a_follow_up(daemon):
    words = "plan", "run", "-", "-y", "--json", "--param", "word=tide", "--profile", "edit"
    plan_id = json.loads(daemon.pilotctl(*words, input=PLAN).stdout)["id"]
    script = daemon.script(
        "say({'steps': [{'id': 'a', 'title': 'A', 'command': 'echo s >> out'}]})"
    )
    done = daemon.pilotctl(
        "plan", "follow-up", plan_id, "--comment", f"out:1:{script}", "-y", "--apply"
    )
    assert (done.returncode, sh(daemon, "cat out")) == (0, "tide\ns\n"), done.stderr
    assert f"follows: {plan_id}" in done.stdout


def test_ci_delivers_reports_and_leaves_nothing(idle_daemon):
    daemon = idle_daemon
    repository(daemon)
    done = daemon.pilotctl(
        *ci_words(daemon, "-", "--param", "word=tide", "--branch", "ci"), input=PLAN
    )
    assert (done.returncode, sh(daemon, "git show ci:out")) == (0, "tide\n"), done.stderr
    assert done.stdout.startswith("# Write tide\n") and "`out`: added" in done.stdout
    assert processes_under(daemon.root) == list((daemon.root / "tmp").iterdir()) == []


def test_ci_fails_where_a_person_is_needed_and_keeps_the_work(idle_daemon):
    daemon = idle_daemon
    step = daemon.agent_step("open('half', 'w'); ask(command='make')", title="A")
    words = ci_words(daemon, "-", "--profile", "ask", "--report", daemon.root / "report.md")
    done = daemon.pilotctl(*words, input=json.dumps([step]))
    assert done.returncode == 3 and "Allow execute: make" in (daemon.root / "report.md").read_text()
    [state] = (daemon.root / "tmp").iterdir()
    assert f"--state-dir {state}" in done.stderr and list(state.glob("copies/*/tree/half"))
    assert processes_under(daemon.root) == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_ci_leaves_nothing_running_when_it_is_ended(idle_daemon, how):
    daemon, gate = idle_daemon, idle_daemon.gate()
    step = {"id": "a", "title": "A", "command": f"echo > {gate.path}; sleep 99"}
    (plan := daemon.root / "plan.json").write_text(json.dumps([step]))
    words = [BIN / "pilotctl", *ci_words(daemon, plan)]
    with subprocess.Popen(
        words, env=daemon.env, cwd=daemon.workspace, stdout=subprocess.PIPE
    ) as ci:
        gate.path.read_text()
        family = psutil.Process(ci.pid).children(recursive=True)
        ci.send_signal(how)
        assert (b"cancelled" in ci.stdout.read()) == (how == signal.SIGTERM)
    alive = psutil.wait_procs(family, timeout=20)[1]
    assert len(family) > 1 and [one for one in alive if one.status() != "zombie"] == []
