from pathlib import Path

import pytest

from tests.support.projects import (
    LINES,
    SAVE,
    changed_files,
    contents,
    in_copy,
    repository,
    sh,
    warning,
)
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


@pytest.mark.parametrize("mine", ["touch", "sed -i 's/line 15/me/'", "sed -i 's/line 2$/me/'"])
def test_a_refresh_merges_a_tracked_file_outside_the_workspace_or_refuses(daemon, mine):
    repository(daemon, f"mkdir app; touch app/f other; printf '{LINES}' > lock")
    sh(daemon, "echo uncommitted >> lock")
    daemon.workspace /= "app"
    plan = failing(daemon, "sed -i 's/line 2$/plan/' ../lock", "test -s ../other")
    sh(daemon, f"{mine} ../lock; echo new > ../other")
    if "line 2" in mine:
        with refused("conflict", "lock", "\nplan\n"):
            retried(daemon, plan, refresh=True)
        return
    plan = retried(daemon, plan, refresh=True)
    assert plan.status == "completed"
    assert "outside the workspace: ../lock." in warning(plan, "Not in the diff")
    merged = sh(daemon, "sed 's/line 2$/plan/' ../lock")
    assert Path(plan.copy.folder, "../lock").read_text() == merged


def test_a_refresh_names_the_ignored_files_on_which_the_sides_clash(daemon):
    repository(daemon, "mkdir out; touch out/both out/alike", "out")
    work = "cd out; echo plan > both; echo same > alike; touch kind"
    plan = failing(daemon, work, "test -e ok")
    sh(daemon, "touch ok; cd out; echo me > both; echo same > alike; mkdir kind; touch kind/f")
    assert warning(retried(daemon, plan, refresh=True), "A refresh").endswith(
        "had made of out/both. What steps made stands in the way of your out/kind/f."
    )


@pytest.mark.parametrize(
    ("work", "check"),
    [
        ("git checkout -qb feature; git config a.b c", "git rev-parse feature && git config a.b"),
        ("echo b >> a.txt; git add a.txt", "git diff --quiet"),
        ("git merge --no-ff --no-commit other", "git rev-parse MERGE_HEAD"),
    ],
)
def test_a_refresh_keeps_what_steps_did_in_git_and_says_so(daemon, work, check):
    repository(daemon)
    sh(daemon, "git checkout -qb other; git commit -q --allow-empty -m o; git checkout -q main")
    plan = failing(daemon, work, f"test -e ok && {check}")
    sh(daemon, "touch ok")
    plan = retried(daemon, plan, refresh=True)
    assert plan.status == "completed" and warning(plan, "The copy's git was not refreshed")


def test_a_refresh_follows_folders_that_go_or_change_their_kind(daemon):
    files = "mkdir -p deps/{X-1,old/in,a,real}; cd deps; touch {X-1,old/in,a,real}/f; ln -s real b"
    repository(daemon, f"({files})", "deps")
    cache = "mkdir deps/old/__pycache__; touch deps/old/__pycache__/f.pyc"
    listing = "test -e ok && find deps -printf '%y:%P\\n' | sort"
    plan = failing(daemon, f"{cache}; git status", listing)
    sh(daemon, "touch ok; cd deps; mv X-1 X-2; rm -r old a b; ln -s real a; mkdir b; touch b/f")
    plan = retried(daemon, plan, refresh=True)
    assert (plan.steps[1].summary, plan.warnings) == (sh(daemon, listing).strip(), [])


def test_hard_links_stay_one_file_in_a_copy_and_after_a_refresh(daemon):
    repository(daemon, f"printf '{LINES}' > lib; mkdir deps; ln lib deps/lib; ln lib twin", "deps")
    same = "test lib -ef deps/lib -a lib -ef twin"
    plan = failing(daemon, f"{same} && echo plan >> lib", f"test -e ok && {same} && cat deps/lib")
    sh(daemon, "touch ok; printf LINE 1<> lib")
    plan = retried(daemon, plan, refresh=True)
    assert plan.steps[1].summary == f"LINE{LINES[4:]}plan"
    assert changed_files(daemon, plan) == ["lib", "twin"]
