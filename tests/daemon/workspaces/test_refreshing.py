from pathlib import Path

import pytest

from tests.support.projects import LINES, SAVE, changed_files, contents, in_copy, repository, sh
from tests.support.wire import refused


def failing(daemon, *commands, **params):
    plan = in_copy(daemon, *commands, on_failure="escalate", **params)
    assert plan.status == "waiting_user"
    return plan


def retried(daemon, plan, **params):
    daemon.client.plan.resolve(plan.id, action="retry", **params)
    return daemon.client.plan.wait(plan.id)


@pytest.mark.parametrize("name", ["needed", "ignored"])
def test_a_retry_says_that_the_copy_is_older_and_a_refresh_mends_it(daemon, name):
    repository(daemon, ignored="ignored")
    plan = failing(daemon, f"cat {name} > /dev/null; cat {name} > made")
    assert "refresh" in plan.steps[0].error.hint
    assert "older" not in retried(daemon, plan).pending[0].message
    sh(daemon, f"echo mine > {name}")
    message = retried(daemon, plan).pending[0].message
    assert f"The copy is older than your folder, where you have changed {name}." in message
    assert daemon.pilotctl("plan", "resolve", plan.id, "retry", "--refresh").returncode == 0
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, plan.warnings) == ("completed", [])
    assert changed_files(daemon, plan) == ["made"]
    assert [file.path for file in daemon.client.plan.diff(plan.id, step_id="s0").files] == ["made"]


@pytest.mark.parametrize("profile", ["boxed", "auto"])
def test_a_refresh_merges_edits_and_brings_commits_modes_and_ignored_files(daemon, profile):
    files = f"printf '{LINES}' > text; touch gone key to-ignore; mkdir deps; touch deps/old deps/f"
    repository(daemon, files, "deps\\n")
    shown = "git log --format=%s; git status -s; ls deps; cat deps/f; find key to-ignore -perm 600"
    first = "sed -i 's/line 2$/plan/' text; touch deps/built"
    plan = failing(daemon, first, f"test ! -e gone && {{ {shown}; }}", profile=profile)
    sh(
        daemon,
        f"""sed -i 's/line 15/me/' text; rm gone deps/old; echo new > deps/f
        chmod 600 key to-ignore
        echo to-ignore >> .gitignore; git rm -q --cached to-ignore; {SAVE}""",
    )
    plan = retried(daemon, plan, refresh=True)
    assert plan.steps[1].summary.split("\n") == [
        *("saved", "saved", " M text", "built", "f", "new", "key", "to-ignore")
    ]
    assert "me" not in daemon.client.plan.diff(plan.id).patch.split()
    daemon.client.plan.apply(plan.id, branch="work")
    assert sh(daemon, "git rev-parse work~") == sh(daemon, "git rev-parse HEAD")
    assert sh(daemon, "git show work:text") == LINES.replace("line 2\n", "plan\n").replace(
        "line 15", "me"
    )


def test_a_refresh_keeps_a_steps_commits(daemon):
    repository(daemon)
    plan = failing(
        daemon, "git commit -q --allow-empty -m mine", "cat needed && git log -1 --format=%s"
    )
    sh(daemon, "touch needed")
    assert retried(daemon, plan, refresh=True).steps[1].summary == "mine"


def test_an_overlap_refuses_the_refresh_and_changes_nothing(daemon):
    repository(daemon)
    plan = failing(daemon, "echo plan > a.txt; false")
    sh(daemon, "echo me > a.txt; touch other")
    before = contents(plan.copy.folder)
    with refused("conflict", "a.txt", "\nplan\n", "\nme\n", "without refresh"):
        daemon.client.plan.resolve(plan.id, action="retry", refresh=True)
    with refused("invalid_params", "retry"):
        daemon.client.plan.resolve(plan.id, action="abort", refresh=True)
    assert contents(plan.copy.folder) == before
    assert daemon.client.plan.get(plan.id).pending == plan.pending


def test_a_link_that_a_step_left_does_not_lead_a_refresh_out_of_the_copy(daemon, tmp_path):
    repository(daemon, "mkdir deps ../outside", "deps")
    plan = failing(
        daemon, f"rm -rf deps .git; ln -sf {tmp_path}/outside deps; ln -s deps .git; false"
    )
    sh(daemon, "mkdir deps/new; touch deps/f deps/new/f")
    retried(daemon, plan, refresh=True)
    assert list(Path(tmp_path, "outside").iterdir()) == []
