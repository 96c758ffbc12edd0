import json

import pytest

from tests.support.projects import in_copy, repository, sh
from tests.support.wire import refused

SECRET = "token-4f9a1c77e2"
COMMAND = """cat > ../report; echo "$PLAN_BRANCH $FORGE_TOKEN" >> ../calls; . ../behaviour
    echo Opened https://forge.test/pulls/1"""


@pytest.fixture
def daemon(start_daemon):
    forge = {"remote": "origin", "command": ["sh", "-c", COMMAND], "env": {"FORGE_TOKEN": SECRET}}
    notices = {"command": ["sh", "-c", "cat >> ~/notices"], "on": ["finished", "failed"]}
    daemon = start_daemon(
        deliveries={"forge": forge, "plain": {"remote": "origin"}}, notifications={"all": notices}
    )
    repository(daemon, "echo 0 > a")
    sh(daemon, "git init -q --bare ../remote; git remote add origin ../remote; touch ../behaviour")
    return daemon


def delivered(daemon, *commands, branch="work", to="forge", **params):
    return in_copy(daemon, *commands, profile=None, deliver={"branch": branch, "to": to}, **params)


def on_remote(daemon, branch="work"):
    return sh(daemon, f"git -C ../remote log --reverse --format=%s {branch}").split("\n")[:-1]


def calls(daemon):
    return (daemon.root / "calls").read_text().splitlines()


def test_a_schedule_leaves_a_commit_for_each_step_and_a_follow_up_adds_to_them(daemon):
    commands = "echo 1 >> a; touch secret; echo did one", "true", "rm secret; env > b"
    steps = [
        {"id": f"s{n}", "title": f"Step {n}", "command": command, "depends_on": [f"s{n - 1}"][:n]}
        for n, command in enumerate(commands)
    ]
    deliver = {"branch": "night/{date}-{plan}", "to": "forge"}
    work = {"workspace": daemon.workspace, "steps": steps, "deliver": deliver, "verify": "touch c"}
    schedule = daemon.client.schedule.create(every="1d", plan={**work, "isolation": "per_step"})
    plan = daemon.client.plan.wait(daemon.client.schedule.trigger(schedule.id).plan_id)
    branch = f"night/{plan.finished_at.date()}-{plan.id}"
    assert (plan.delivery.branch, plan.delivery.state) == (branch, "delivered")
    assert (plan.delivery.address, plan.changes) == ("https://forge.test/pulls/1", "applied")
    assert on_remote(daemon, branch)[1:] == [
        "Step 0",
        "Step 2",
        "Changes that no completed step made",
    ]
    history = sh(daemon, f"git log --name-only {branch} --format=%b; git status -s")
    assert "did one" in history and "secret" not in history and SECRET not in history
    assert "### 1. Step 0" in (daemon.root / "report").read_text()
    daemon.wait_for_log("notice.delivered", plan_id=plan.id)
    notice = json.loads((daemon.root / "home/notices").read_text())
    assert "pulls/1" in notice["message"] and "`b`: added" in notice["report"]

    more = [{"id": "more", "title": "More", "command": "echo 2 >> a"}]
    child = daemon.client.plan.follow_up(plan.id, steps=more)
    daemon.client.plan.approve(child.id, revision=1)
    assert daemon.client.plan.wait(child.id).delivery.state == "delivered"
    assert on_remote(daemon, branch)[4:] == ["More"]
    assert sh(daemon, f"git show {branch}:a; cat a") == "0\n1\n2\n0\n"
    assert calls(daemon) == [f"{branch} {SECRET}"] * 2


def test_a_failure_keeps_the_changes_and_can_be_retried(daemon):
    (daemon.root / "behaviour").write_text('echo "no entry for $FORGE_TOKEN" >&2; exit 1')
    plan = delivered(daemon, "touch b")
    assert (plan.status, plan.changes, plan.delivery.state) == ("completed", "pending", "failed")
    assert "no entry for [secret]" in plan.delivery.error.message
    [entry] = daemon.client.inbox.list(include=["failures"]).items
    assert "no entry" in entry.message and daemon.files_holding(SECRET) == []
    (daemon.root / "behaviour").write_text("")
    sh(daemon, "touch by-hand", plan.copy.folder)
    done = daemon.pilotctl("plan", "deliver", plan.id)
    assert (done.returncode, "pulls/1" in done.stdout) == (0, True)
    assert on_remote(daemon) == ["saved", "s0", "Changes that no completed step made"]
    assert daemon.client.inbox.list(include=["failures", "changes"]).items == []


def test_nobody_elses_branch_is_moved(daemon):
    sh(daemon, "git push -q origin main:release; git branch mine")
    plan = delivered(daemon, "touch b", branch="release", to="plain")
    assert "other work" in plan.delivery.error.message and on_remote(daemon, "release") == ["saved"]
    for taken in ("mine", "main"):
        with refused("conflict", "exists"):
            daemon.client.plan.deliver(plan.id, branch=taken)
    daemon.client.plan.deliver(plan.id, branch="free")
    assert daemon.client.plan.wait(plan.id).delivery.address == "../remote"


def test_a_crash_repeats_the_push_and_never_the_command(daemon):
    gate, hook = daemon.gate(), daemon.workspace / ".git/hooks/pre-push"
    hook.write_text(f"#!/bin/sh\nrm {hook}; echo > {gate.path}; sleep 99\n")
    hook.chmod(0o755)
    (daemon.root / "behaviour").write_text(f"echo > {gate.path}; sleep 99")
    deliver = {"branch": "work", "to": "forge"}
    plan = daemon.approved({"id": "a", "command": "touch b"}, isolation="copy", deliver=deliver)
    for _ in ("push", "command"):
        gate.path.read_text()
        with refused("invalid_state", "being delivered"):
            daemon.client.plan.discard(plan.id)
        daemon.restart()
    plan = daemon.client.plan.wait(plan.id)
    assert "may have done its work" in plan.delivery.error.message
    assert (on_remote(daemon), len(calls(daemon))) == (["saved", "a"], 1)


def test_the_files_of_git_lfs_go_along(daemon):
    sh(daemon, "git lfs install --local; git lfs track '*.bin'; git add .; git commit -qm lfs")
    sh(daemon, "git remote set-url origin file://$(cd ../remote; pwd)")
    assert delivered(daemon, "seq 999 > large.bin", to="plain").delivery.state == "delivered"
    [stored] = (path for path in (daemon.root / "remote/lfs/objects").rglob("*") if path.is_file())
    assert stored.read_text().endswith("999\n")


def test_what_cannot_be_delivered_is_refused_at_once(daemon):
    for cause, params in (
        ("not known", {"deliver": {"to": "forje"}}),
        ("not a branch name", {"deliver": {"branch": "a..b"}}),
        ("only {date} and {plan}", {"deliver": {"branch": "{day}"}}),
        ("needs a copy", {"deliver": {}, "isolation": "none"}),
    ):
        with refused("invalid_params", cause):
            daemon.propose({"id": "a", "command": "true"}, **{"isolation": "copy", **params})
    assert delivered(daemon, "true").delivery.state == "empty"
    assert delivered(daemon, "touch b", "false").delivery is None
    sh(daemon, "rm -rf .git")
    with refused("invalid_params", "not in a git repository"):
        delivered(daemon, "true")


@pytest.mark.parametrize("refresh", [False, True])
def test_the_branch_goes_on_after_a_follow_up_that_delivered_nothing(daemon, refresh):
    plan = delivered(daemon, "echo 1 >> a", to="plain")
    for commands in (["echo 2 >> a", "false"], ["echo 3 >> a"]):
        steps = [{"id": f"s{n}", "title": line, "command": line} for n, line in enumerate(commands)]
        plan = daemon.client.plan.follow_up(plan.id, steps=steps, refresh=refresh)
        daemon.client.plan.approve(plan.id, revision=1)
        plan = daemon.client.plan.wait(plan.id)
    assert plan.delivery.state == "delivered", plan.delivery.error
    assert (len(on_remote(daemon)), sh(daemon, "git show work:a")) == (4, "0\n1\n2\n3\n")
