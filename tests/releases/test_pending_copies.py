"""A plan's copy holds git objects and file times, so the release itself is run to make one."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.projects import FOLDERS, changed_files, contents, sh, tidied
from tests.support.tools import ROOT

# The commit of each released format.
FORMATS = {1: "b506219"}
WORK = """sed -i 's/line 1$/plan/' text; rm gone; chmod +x script; mkdir new; echo n > new/file
    echo '*.tmp' > .gitignore; touch x.tmp"""


@pytest.fixture(scope="module", params=FORMATS.values())
def released(request, tmp_path_factory):
    """The command of that daemon."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(
        ["git", "archive", request.param, "daemon", "protocol"], cwd=ROOT
    )
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    path = f"PYTHONPATH={folder}/daemon:{folder}/protocol"
    return ["/usr/bin/env", path, sys.executable, "-m", "pilotd"]


@pytest.mark.parametrize("kind", ["outside git", "dirty", "subfolder"])
def test_pending_changes_diff_apply_and_go_on_as_before(idle_daemon, released, kind):
    daemon, current = idle_daemon, idle_daemon.program
    sh(daemon, FOLDERS[kind])
    daemon.workspace /= "sub" if kind == "subfolder" else ""
    daemon.configure({"defaults": {}})
    daemon.program = released
    client = daemon.start().client

    def old(*commands, **params):
        steps = [{"id": f"s{n}", "title": "A", "command": c} for n, c in enumerate(commands)]
        plan = client.call(
            "plan.create", {"workspace": str(daemon.workspace), "steps": steps, **params}
        )
        client.call("plan.approve", {"plan_id": plan["id"], "revision": 1})
        return client.plan.wait(plan["id"])

    def diffs():
        asked = ({"plan_id": p.id, "step_id": s} for p in (pending, applied) for s in (None, "s0"))
        return [
            (diff["files"], diff["patch"]) for diff in (client.call("plan.diff", a) for a in asked)
        ]

    applied = old("echo first > applied")
    client.call("plan.apply", {"plan_id": applied.id})
    pending, waiting = old(WORK, "echo more >> crlf"), old("echo a > half", "cat needed")
    branched = old("echo b > branched")
    before, wanted = diffs(), contents(pending.copy.folder)
    assert "snapshot" not in client.call("plan.diff", {"plan_id": pending.id})
    daemon.stop()
    daemon.program = current
    client = daemon.start().client

    assert diffs() == before
    assert "x.tmp" in " ".join(client.plan.apply(pending.id).warnings)
    del wanted["x.tmp"]
    assert contents(daemon.workspace) == wanted
    tidied(daemon, pending), tidied(daemon, applied)
    assert diffs() == before
    if kind != "outside git":
        client.plan.apply(branched.id, branch="work")
        assert sh(daemon, "git show work:./branched") == "b\n"
    Path(daemon.workspace, "needed").touch()
    client.plan.resolve(waiting.id, action="retry", refresh=True)
    assert client.plan.wait(waiting.id).status == "completed"
    assert changed_files(daemon, waiting) == ["half"]
