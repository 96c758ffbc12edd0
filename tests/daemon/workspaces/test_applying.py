import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.projects import (
    FILES,
    FOLDERS,
    LINES,
    SAVE,
    changed_files,
    contents,
    in_copy,
    repository,
    sh,
    tidied,
    warning,
)
from tests.support.users import NOBODY, run_as
from tests.support.wire import refused, request


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        ("sed -i 's/line 5/plan/' text", "sed -i 's/line 5/me/' text"),
        ("rm text", "echo more >> text"),
        ("echo more >> text", "rm text"),
        ("echo plan > new", "echo me > new"),
        ("printf '\\0\\2' > binary", "printf '\\0\\3' > binary"),
        ("rm -r dir; echo file > dir", "echo me > dir/mine"),
        ("echo plan > dir/new", "mv dir ../moved; ln -s ../moved dir"),
    ],
)
def test_an_overlap_changes_nothing(daemon, theirs, mine):
    sh(daemon, FILES)
    plan = in_copy(daemon, f"echo first > aaa; {theirs}")
    sh(daemon, mine)
    before = contents(daemon.workspace.parent)
    with refused("conflict", "Nothing was changed"):
        daemon.client.plan.apply(plan.id)
    assert contents(daemon.workspace.parent) == before
    assert daemon.client.plan.get(plan.id).changes == "pending"


def test_changes_to_other_lines_and_files_are_kept(daemon):
    sh(daemon, FILES + "chmod 600 text")
    plan = in_copy(daemon, "sed -i 's/line 2$/plan/' text")
    sh(daemon, "sed -i 's/line 15/me/' text; echo me > gone")
    daemon.client.plan.apply(plan.id)
    assert (
        sh(daemon, "cat text gone")
        == LINES.replace("line 2\n", "plan\n").replace("line 15", "me") + "me\n"
    )
    assert (daemon.workspace / "text").stat().st_mode & 0o777 == 0o600


def test_an_apply_that_is_killed_half_way_loses_nothing_and_can_be_repeated(start_daemon):
    daemon, count = start_daemon(), 60
    for n in range(count):
        (daemon.workspace / f"f{n:03}").write_text(LINES)
    plan = in_copy(daemon, "sed -i 's/line 2$/plan/' f*", profile=None)
    sh(daemon, "sed -i 's/line 15/me/' f*")
    mine = LINES.replace("line 15", "me")
    both, first = mine.replace("line 2\n", "plan\n"), daemon.workspace / "f000"
    staged = daemon.workspace / f".pilotd-{plan.id}/3"
    for moment in (staged.exists, lambda: first.read_text() == both):
        daemon.socket().send(json.dumps(request("plan.apply", {"plan_id": plan.id})))
        while not moment():
            pass
        daemon.restart(signal.SIGKILL)
        assert {path.read_text() for path in daemon.workspace.glob("f*")} <= {mine, both}
    if daemon.client.plan.get(plan.id).changes == "pending":
        daemon.client.plan.apply(plan.id)
    assert [path.read_text() for path in daemon.workspace.iterdir()] == [both] * count


@pytest.mark.parametrize("kind", ["dirty", "no commit", "subfolder"])
def test_a_branch_holds_the_plans_diff_and_touches_nothing_else(daemon, kind):
    sh(daemon, FOLDERS[kind])
    daemon.workspace /= "sub" if kind == "subfolder" else ""
    plan = in_copy(daemon, "echo plan >> text; rm gone; echo n > new", title="Do it")
    state = "git status --short; git stash list; git symbolic-ref HEAD; cat text"
    before = sh(daemon, state)
    with refused("invalid_params", "branch name"):
        daemon.client.plan.apply(plan.id, branch="a..b")
    with refused("conflict", "exists"):
        daemon.client.plan.apply(plan.id, branch=sh(daemon, "git branch --show-current").strip())
    assert daemon.client.plan.apply(plan.id, branch="work").copy.branch == "work"
    assert sh(daemon, state) == before
    shown = sh(daemon, "git show --relative --no-renames --format=%s --numstat work").split()
    assert shown == ["Do", "it", "0", "1", "gone", "1", "0", "new", "1", "0", "text"]


def test_a_change_in_a_submodule_is_applied_to_the_folder_and_never_as_a_branch(daemon):
    sh(daemon, FOLDERS["nested repository"] + "; cd ..; commit . 2>/dev/null")
    plan = in_copy(daemon, "echo more >> dir/inner")
    with refused("invalid_state", "submodule"):
        daemon.client.plan.apply(plan.id, branch="work")
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "cat dir/inner; git branch --list work") == "x\nmore\n"


def test_an_overlap_is_shown_with_advice_that_is_possible(daemon):
    sh(daemon, FILES)
    plan = in_copy(daemon, "sed -i 's/line 5/plan/' text; rm gone")
    sh(daemon, "sed -i 's/line 5/me/' text; echo more >> gone")
    with refused("conflict", "merge by hand", "line 6\nme\n", "=\nplan\n>") as caught:
        daemon.client.plan.apply(plan.id)
    assert "branch" not in caught.value.message
    assert (
        caught.value.data["overlaps"]["gone"]
        == "changed in your folder, deleted in the plan's copy"
    )


def test_only_the_snapshot_that_was_shown_is_applied(daemon):
    repository(daemon)
    plan = in_copy(daemon, "echo b >> a.txt")
    shown = daemon.client.plan.diff(plan.id)
    daemon.pilotctl("plan", "diff", plan.id)
    Path(plan.copy.folder, "a.txt").write_text("other\n")
    for branch in (None, "work"):
        with refused("stale_revision", "Read the diff again"):
            daemon.client.plan.apply(plan.id, snapshot=shown.snapshot, branch=branch)
    assert "has changed since" in daemon.pilotctl("plan", "apply", plan.id).stderr
    assert sh(daemon, "cat a.txt") == "a\n"
    assert "+other" in daemon.pilotctl("plan", "diff", plan.id).stdout
    assert daemon.pilotctl("plan", "apply", plan.id).returncode == 0
    assert sh(daemon, "cat a.txt") == "other\n"


@pytest.mark.parametrize(
    ("work", "holder"),
    [
        ("git checkout -qb side; echo f > f.py; SAVE; git checkout -q main", "side"),
        ("git checkout -q --detach; echo f > f.py; SAVE; git checkout -q main", "HEAD"),
        ("echo f > f.py; git stash -qu", "stash"),
        ("git checkout -qb side; echo f > f.py; SAVE; git checkout -q main; git gc -q", "HEAD"),
    ],
)
def test_a_copy_with_commits_outlasts_apply_and_the_user_is_told(daemon, work, holder):
    repository(daemon)
    plan = in_copy(daemon, work.replace("SAVE", SAVE) + "; echo b >> a.txt")
    told = daemon.pilotctl("plan", "apply", plan.id).stderr
    assert f"Commits that steps made are not applied ({holder})" in told
    plan = tidied(daemon, plan)
    assert (plan.changes, plan.actions) == ("applied", ["diff", "discard", "follow_up"])
    assert "f.py" in sh(daemon, "git log --all --reflog --name-only", plan.copy.folder)
    if "side" in work:
        sh(daemon, warning(plan, "Commits").partition("branches: ")[2] + " -q")
        assert sh(daemon, f"git show {plan.id}/side:f.py") == "f\n"
    assert daemon.client.plan.discard(plan.id).changes == "applied"
    assert not Path(plan.copy.folder).exists() and changed_files(daemon, plan) == ["a.txt"]


def test_pruning_spares_commits_and_takes_kept_products(start_daemon):
    daemon = start_daemon()
    repository(daemon, ignored="out")
    commits, product = (
        in_copy(daemon, work, profile=None) for work in (f"touch f; {SAVE}", "touch out")
    )
    daemon.client.plan.apply(commits.id)
    tidied(daemon, commits), tidied(daemon, product)
    assert daemon.client.daemon.prune(days=0).plans == 1
    assert os.listdir(daemon.state / "copies") == [commits.id]


def test_an_applied_plan_keeps_only_what_its_diffs_need(daemon):
    sh(daemon, "head -c 3000000 /dev/urandom > big; echo a > a.txt; git init -q")
    plan = in_copy(daemon, "echo b >> a.txt; git add -A", "echo c >> a.txt")
    diffs = [daemon.client.plan.diff(plan.id, step_id=id).patch for id in (None, "s0", "s1")]
    daemon.client.plan.apply(plan.id)
    home = Path(tidied(daemon, plan).copy.folder).parent
    assert sum(path.lstat().st_size for path in home.rglob("*") if path.is_file()) < 10_000
    sh(daemon, "rm -rf .git")
    assert [
        daemon.client.plan.diff(plan.id, step_id=id).patch for id in (None, "s0", "s1")
    ] == diffs


@pytest.mark.parametrize(
    "move",
    [
        "git mv lib vendor",
        "mv lib vendor",
        "mv lib vendor; echo more >> vendor/x.min.js",
        "cp -a lib vendor; rm -r lib",
        "mkdir vendor; cat lib/x.min.js > vendor/x.min.js; git add -f vendor; git rm -qr lib",
    ],
)
def test_a_tracked_file_that_matches_an_ignore_rule_survives_a_move(daemon, move):
    repository(daemon, "mkdir lib; echo x > lib/x.min.js; git add -f lib", "*.min.js")
    plan = in_copy(daemon, move, "echo x > other.min.js")
    daemon.client.plan.apply(plan.id)
    assert sorted(contents(daemon.workspace)) == [".gitignore", "vendor/x.min.js"]


def test_such_a_file_is_back_in_the_diff_when_a_later_step_makes_it_again(daemon):
    sh(daemon, "git init -q; echo x > x.min.js; git add .; echo '*.min.js' > .gitignore")
    plan = in_copy(daemon, "git rm -qf x.min.js", "echo new > x.min.js")
    assert "-x\n+new\n" in daemon.client.plan.diff(plan.id).patch


def test_what_came_along_as_ignored_is_never_in_the_diff(daemon):
    files = "echo key > .env; mkdir deps logs; echo x > deps/x; echo x > logs/a.log"
    repository(daemon, files, ".env\\ndeps/\\n*.log\\n")
    work = "echo > .gitignore; echo more >> .env; echo y > deps/y; echo n > logs/notes; git add -A"
    plan = in_copy(daemon, work, "rm logs/a.log")
    assert changed_files(daemon, plan) == [".gitignore", "logs/notes"]
    told = warning(daemon.client.plan.apply(plan.id), "Not in the diff")
    assert (
        "wrote ignored files: .env, deps/." in told and "deleted ignored files: logs/a.log." in told
    )
    assert sh(daemon, "cat .env") == "key\n"
    assert Path(tidied(daemon, plan).copy.folder, ".env").read_text() == "key\nmore\n"


def test_modes_and_folders_that_a_diff_cannot_hold_are_named(daemon):
    repository(daemon, "echo k > key; mkdir dir; echo x > dir/run; chmod 644 key; chmod 755 dir")
    plan = in_copy(daemon, "chmod 600 key; chmod 700 dir; chmod +x dir/run; mkdir uploads")
    assert changed_files(daemon, plan) == ["dir/run"]
    assert warning(plan, "Not in the diff").endswith(
        "Steps changed modes: dir/ (700), key (600). Steps made empty folders: uploads/."
    )


def test_owners_modes_and_attributes_stay(daemon):
    # Only root can give a file away. Anyone else checks the rest.
    owner = (NOBODY, NOBODY) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    sh(daemon, "mkdir dir; echo a > dir/file; ln -s file dir/link")
    file = daemon.workspace / "dir/file"
    for path in (file, file.parent, file.with_name("link")):
        os.lchown(path, *owner)
    file.chmod(0o2660)
    os.setxattr(file, "user.note", b"kept")
    plan = in_copy(daemon, "cd dir; echo b >> file; ln -sf new link; mkdir new; touch new/file")
    daemon.client.plan.apply(plan.id)
    found = [path.lstat() for path in file.parent.rglob("*")]
    assert [(info.st_uid, info.st_gid) for info in found] == [owner] * 4
    assert (file.stat().st_mode & 0o7777, os.getxattr(file, "user.note")) == (0o2660, b"kept")


def test_an_ordinary_user_writes_into_a_shared_file_and_leaves_its_owner(idle_daemon):
    run_as(idle_daemon, "ordinary")
    (shared := idle_daemon.workspace / "shared").write_text("a\n")
    shared.chmod(0o666)
    daemon = idle_daemon.start()
    daemon.client.plan.apply(in_copy(daemon, "echo b >> shared", profile=None).id)
    assert (shared.read_text(), shared.stat().st_uid) == ("a\nb\n", os.getuid())


def test_a_change_of_branch_is_warned_of_first(daemon):
    repository(daemon)
    plan = in_copy(daemon, "echo b >> a.txt")
    assert daemon.client.plan.diff(plan.id).warnings == []
    sh(daemon, "git checkout -qb release")
    [text] = daemon.client.plan.diff(plan.id).warnings
    assert "began on the branch main, and your folder is on the branch release" in text
    assert text in daemon.pilotctl("plan", "apply", plan.id).stderr
    assert daemon.client.plan.get(plan.id).warnings == [text]


def test_a_workspace_that_was_moved_is_said_to_be_gone(daemon):
    repository(daemon)
    plan = in_copy(daemon, "echo b >> a.txt")
    moved = daemon.workspace.rename(daemon.workspace.with_name("moved"))
    for branch in ("b", None):
        with refused("invalid_state", f"{daemon.workspace} is gone"):
            daemon.client.plan.apply(plan.id, branch=branch)
    assert " a\n+b\n" in daemon.client.plan.diff(plan.id).patch
    moved.rename(daemon.workspace)
    assert daemon.client.plan.apply(plan.id).changes == "applied"


def test_a_commit_message_is_plain_text(daemon):
    repository(daemon)
    step = {"id": "a", "title": "One\x07\x1b]0;x\x07\nline\u202e", "command": "touch f"}
    plan = daemon.run_plan(step, isolation="copy", title="\x1b[31mRed\x1b[0m \x9b\x1balert")
    daemon.client.plan.apply(plan.id, branch="work")
    assert sh(daemon, "git log -1 --format=%B work") == "Red alert\n\n- One line (completed)\n\n"


def test_a_folder_that_calls_itself_a_cache_can_hold_a_product(daemon):
    repository(daemon, "touch a.txt notes; mkdir target; touch target/CACHEDIR.TAG", "target/")
    plan = in_copy(daemon, "echo b >> a.txt; echo product > target/app; mv notes target/")
    assert "wrote ignored files: target/." in warning(daemon.client.plan.apply(plan.id), "Not in")
    assert sorted(contents(tidied(daemon, plan).copy.folder)) == ["target/app", "target/notes"]


def test_an_ignored_file_that_is_replaced_by_one_of_the_same_size_and_time_is_named(daemon):
    files = "for n in a x.log y.log z.log; do echo ${n%.*} > $n; touch -d 2020-01-01 $n; done"
    repository(daemon, files, "*.log")
    plan = in_copy(daemon, "cp -p a x.log; mv a y.log; chmod a+r z.log")
    assert "wrote ignored files: x.log, y.log." in warning(plan, "Not in")


def test_an_ignored_file_that_only_looks_like_a_deleted_one_stays_out_of_the_diff(daemon):
    files = """mkdir -p src pkg/__pycache__; echo source > src/index.js
        touch -d 2020-01-01 pkg/m.py pkg/__pycache__/m.pyc"""
    repository(daemon, files, "dist/\\n__pycache__/\\n")
    work = "mkdir dist; rm src/index.js; echo compiled > dist/index.js; mv pkg new; ln -s new pkg"
    plan = in_copy(daemon, work)
    assert changed_files(daemon, plan) == ["new/m.py", "pkg", "pkg/m.py", "src/index.js"]


def test_an_unattended_apply_stops_at_a_change_of_branch(daemon):
    repository(daemon)
    work = f"touch made; git -C {daemon.workspace} checkout -qb other"
    step = {"id": "a", "title": "a", "command": work}
    (file := daemon.root / "plan.json").write_text(json.dumps({"steps": [step], "profile": "auto"}))
    done = daemon.pilotctl("plan", "run", str(file), "--yes", "--apply")
    assert done.returncode and "You have changed branch" in done.stderr, done
    assert not (daemon.workspace / "made").exists()
