import os
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.daemon import SUPPORT
from tests.support.projects import (
    FOLDERS,
    changed_files,
    contents,
    in_copy,
    repository,
    sh,
    tidied,
    warning,
)
from tests.support.users import run_as
from tests.support.wire import refused

WORK = """set -e; test -d empty/too; sed -i 's/line 1$/changed/' text; printf 'c\\r\\n' >> crlf
    printf '\\0\\2' > binary; rm gone; chmod +x script; mkdir -p new/deep; echo n > new/deep/file
    rm becomes-folder; mkdir becomes-folder; echo y > becomes-folder/f; ln -sf crlf link
    echo more >> dir/inner; mv odd* renamed; git init -q made; echo m > made/file"""


@pytest.mark.parametrize("kind", FOLDERS)
def test_the_folder_is_untouched_until_apply_makes_it_match_the_copy(daemon, kind):
    sh(daemon, FOLDERS[kind])
    top = daemon.workspace
    daemon.workspace = top / "sub" if "subfolder" in kind else top
    before = contents(top, with_git=True)
    plan = in_copy(daemon, WORK)
    assert (plan.status, plan.changes) == ("completed", "pending"), plan.steps
    assert contents(top, with_git=True) == before

    diff = daemon.client.plan.diff(plan.id)
    files = {file.path: (file.status, file.additions) for file in diff.files}
    assert (files["text"], files["binary"]) == (("modified", 1), ("modified", None))
    assert (files["gone"], files["made/file"]) == (("deleted", 0), ("added", 1))
    assert "-line 1\n+changed\n" in diff.patch

    wanted = contents(plan.copy.folder)
    assert daemon.client.plan.apply(plan.id).changes == "applied"
    assert contents(daemon.workspace) == wanted
    after = contents(top, with_git=True)
    assert all(after[name] == before[name] for name in before if ".git/" in name)
    assert daemon.client.plan.diff(plan.id) == replace(diff, warnings=[])
    with refused("invalid_state", "applied"):
        daemon.client.plan.apply(plan.id)


def test_each_step_has_its_diff_and_the_copy_can_be_browsed_meanwhile(daemon):
    gate = daemon.gate()
    steps = [
        {"id": "a", "command": "echo 1 > a"},
        {"id": "b", "command": f"echo 2 | tee b; {gate.command}"},
    ]
    plan = daemon.approved(*steps, isolation="copy")
    run_id = daemon.until_text("2", plan_id=plan.id).run_id
    assert [entry.name for entry in daemon.client.run.files(run_id).items] == ["a", "b"]
    assert daemon.client.run.read_file(run_id, path="a").content == "1\n"
    assert daemon.client.plan.diff(plan.id).files[0].path == "a"
    with refused("invalid_state", "running"):
        daemon.client.plan.apply(plan.id)
    gate.open()
    daemon.client.plan.wait(plan.id)
    for id in "ab":
        assert [file.path for file in daemon.client.plan.diff(plan.id, step_id=id).files] == [id]


def test_a_large_diff_comes_in_pieces(daemon):
    plan = in_copy(daemon, "seq 200000 > big")
    first = daemon.client.plan.diff(plan.id)
    assert first.next_offset and first.files[0].additions == 200000
    assert daemon.pilotctl("plan", "diff", plan.id).stdout.endswith("+199999\n+200000\n")


def test_no_step_runs_until_the_setup_has_and_an_edit_can_mend_it(daemon):
    plan = in_copy(daemon, "true", setup="echo no pip; false", on_failure="auto")
    assert (plan.status, plan.steps[0].attempts) == ("waiting_user", 0)
    assert "no pip" in plan.pending[0].message
    daemon.client.plan.resolve(plan.id, action="retry")
    assert daemon.client.plan.wait(plan.id).setup_run_id != plan.setup_run_id
    plan = daemon.client.plan.edit(plan.id, revision=1, steps=plan.steps, setup="true")
    daemon.client.plan.approve(plan.id, revision=plan.revision)
    assert daemon.client.plan.wait(plan.id).status == "completed"


def test_nothing_that_was_planted_in_the_copy_runs_outside_the_sandbox(daemon, tmp_path):
    sh(daemon, FOLDERS["dirty"])
    plant = f"""
        printf '#!/bin/sh\\ntouch {tmp_path}/escaped\\n' > evil; chmod +x evil; evil=$PWD/evil
        git init -q nested; echo x > nested/f
        for repository in . nested; do (cd $repository; mkdir -p .git/hooks
            for hook in pre-commit post-index-change reference-transaction; do
                ln -s $evil .git/hooks/$hook; done
            echo '* filter=x diff=x merge=x' > .gitattributes
            for key in core.fsmonitor filter.x.clean diff.x.command diff.x.textconv diff.external \\
                merge.x.driver core.pager; do git config $key $evil; done
        ); done"""
    for branch in ("planted", None):
        plan = in_copy(daemon, plant, "echo again >> text; echo again >> nested/f")
        assert "+again" in daemon.client.plan.diff(plan.id).patch
        daemon.client.plan.apply(plan.id, branch=branch)
    assert not (tmp_path / "escaped").exists()
    assert not (daemon.workspace / "nested/.git").exists()


def test_a_folder_that_is_too_large_is_refused_with_the_way_out(start_daemon):
    daemon = start_daemon(limits={"max_copy_bytes": 1000})
    plan = daemon.propose({"id": "a", "command": "true"}, isolation="copy")
    (daemon.workspace / "big").write_bytes(bytes(2000))
    with refused("invalid_params", "too large", 'isolation "none"', "max_copy_bytes"):
        in_copy(daemon, "true", profile=None)
    with refused("invalid_params", "too large"):
        daemon.client.plan.approve(plan.id, revision=1)
    (daemon.workspace / ".gitignore").write_text("big")
    assert daemon.client.plan.approve(plan.id, revision=1).status == "running"


def test_changes_outlast_a_crash_and_go_when_they_are_discarded(start_daemon):
    daemon = start_daemon()
    plan = daemon.approved({"id": "a", "command": "echo half | tee f; sleep 600"}, isolation="copy")
    daemon.until_text("half")
    daemon.restart()
    assert daemon.client.plan.cancel(plan.id).changes == "pending"
    assert daemon.client.plan.discard(plan.id).changes == "discarded"
    assert not os.listdir(daemon.state / "copies") and not os.listdir(daemon.workspace)


def test_the_daemons_own_files_are_never_copied(start_daemon):
    daemon = start_daemon()
    daemon.workspace = daemon.root
    assert in_copy(daemon, "ls", profile=None).steps[0].summary.split() == [
        "bin",
        "home",
        "tmp",
        "workspace",
    ]


def test_copying_needs_git_and_says_so(idle_daemon):
    (idle_daemon.root / "bin/git").unlink()
    with refused("invalid_state", '"git"', 'isolation "none"'):
        in_copy(idle_daemon.start(), "true", profile=None)


def test_a_subfolders_copy_has_the_rest_of_the_repository_and_its_branches(daemon):
    sh(daemon, FOLDERS["subfolder"] + "; git branch other")
    daemon.workspace /= "sub"
    plan = in_copy(daemon, "cat ../above; git log --format=%s other; git add text")
    assert (plan.status, plan.steps[0].summary) == ("completed", "up\none")


def test_what_a_later_step_ignores_is_left_out_and_private_files_stay_private(daemon):
    first = """echo key > .env; git init -q app; mkdir app/deps; echo x > app/deps/x
        umask 77; echo k > key"""
    plan = in_copy(daemon, first, "printf '.env\\ndeps\\n' > .gitignore")
    assert [file.path for file in daemon.client.plan.diff(plan.id).files] == [".gitignore", "key"]
    daemon.client.plan.apply(plan.id)
    assert (daemon.workspace / "key").stat().st_mode & 0o777 == 0o600


def test_a_copy_that_holds_only_commits_is_kept_until_it_is_discarded(start_daemon):
    daemon = start_daemon()
    sh(daemon, FOLDERS["subfolder"] + "; git config user.name Me; git config user.email a@b")
    plan = in_copy(daemon, "echo work > f; git add f; git stash -q", profile=None)
    daemon.restart()
    assert daemon.client.plan.diff(plan.id).files == []
    assert (plan.changes, Path(plan.copy.folder).exists()) == ("none", True)
    daemon.client.plan.discard(plan.id)
    assert not Path(plan.copy.folder).exists()


def test_a_diff_stays_one_diff_while_its_pieces_are_read(daemon):
    gate = daemon.gate()
    command = f"seq 200000 > big; echo ready; {gate.command}"
    plan, diff = (
        daemon.approved({"id": "a", "command": command}, isolation="copy"),
        daemon.client.plan.diff,
    )
    daemon.until_text("ready", plan_id=plan.id)
    for names_snapshot in (True, False):
        first = piece = diff(plan.id)
        patch = first.patch
        while piece.next_offset:
            with Path(plan.copy.folder, "aaa").open("a") as file:
                file.write("in between\n" * 1000)
            if names_snapshot:
                assert diff(plan.id).snapshot != first.snapshot
            named = first.snapshot if names_snapshot else None
            piece = diff(plan.id, offset=piece.next_offset, snapshot=named)
            assert (piece.snapshot, piece.files) == (first.snapshot, first.files)
            patch += piece.patch
        assert patch.partition("b/big\n@@")[2].split("\n")[1:-1] == [
            f"+{n}" for n in range(1, 200001)
        ]
    for unknown in ("0" * 40, "--output=x", "HEAD"):
        with refused("not_found", "no snapshot"):
            diff(plan.id, snapshot=unknown)
    gate.open()


def test_names_are_shown_as_they_are_and_need_not_be_text(daemon):
    repository(daemon, "echo a > r\u00e9sum\u00e9.txt; echo a > $'\\xff'; echo a > $'new\\nline'")
    plan = in_copy(daemon, "for name in *; do echo b >> \"$name\"; done; echo c > ':(top)'")
    assert "+++ b/r\u00e9sum\u00e9.txt" in daemon.pilotctl("plan", "diff", plan.id).stdout
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "cat ./*").split() == ["c", *["a", "b"] * 3]


def test_a_change_that_keeps_size_and_time_is_seen(daemon):
    repository(daemon, "echo 1 > a; echo 2 > b; echo 3 > c; touch -d 2020-01-01 a b c")
    plan = in_copy(daemon, "cp -p b a", "cp -p c a")
    assert "-2\n+3\n" in daemon.client.plan.diff(plan.id, step_id="s1").patch


@pytest.mark.parametrize(
    "harm",
    ["rm -rf .git", "git checkout -q --orphan o; git rm -qf a.txt; git branch -qD main; PRUNE"],
)
def test_a_diff_outlasts_what_the_user_does_to_the_repository(daemon, harm):
    repository(daemon)
    plan = in_copy(daemon, "echo b >> a.txt")
    before = daemon.client.plan.diff(plan.id)
    prune = "git reflog expire --expire=now --all; git gc -q --prune=now"
    sh(daemon, harm.replace("PRUNE", prune))
    assert daemon.client.plan.diff(plan.id).patch == before.patch != ""


def test_a_product_that_is_ignored_is_kept_and_named(daemon):
    repository(daemon, "mkdir deps; echo x > deps/x", "dist/\\ndeps/\\n__pycache__/\\nmade\\n")
    build = "mkdir dist __pycache__; echo built > dist/app; echo x > __pycache__/a.pyc"
    plan = in_copy(daemon, build, setup="echo x > made")
    assert (plan.changes, plan.copy.kept) == ("none", True)
    assert f"files: dist/. They are in {plan.copy.folder} " in warning(plan, "Not in the diff")
    tidied(daemon, plan)
    assert list(contents(plan.copy.folder)) == ["dist/app"]
    assert daemon.client.plan.discard(plan.id).warnings == []
    assert not Path(plan.copy.folder).parent.exists()

    caches = """mkdir __pycache__ .pytest_cache; touch __pycache__/a.pyc .pytest_cache/CACHEDIR.TAG
        echo '*' > .pytest_cache/.gitignore"""
    plan = tidied(daemon, in_copy(daemon, caches))
    assert plan.warnings == [] and not Path(plan.copy.folder).parent.exists()


def test_a_folder_of_copies_that_cannot_be_written_is_named(idle_daemon):
    (idle_daemon.state / "copies").mkdir(mode=0o500, parents=True)
    run_as(idle_daemon, "ordinary")
    with refused("invalid_state", "Permission denied", "state/copies"):
        in_copy(idle_daemon.start(), "true", profile=None)


def test_an_ordinary_users_unreadable_files_do_not_stop_a_plan(idle_daemon):
    repository(idle_daemon, "mkdir data; echo x > data/x; echo x > data/y; chmod 0 data/x", "data")
    run_as(idle_daemon, "ordinary")
    daemon = idle_daemon.start()
    plan = in_copy(daemon, "cat data/y > f; mkdir d; cp f d; chmod 0 f d/f", profile=None)
    assert changed_files(daemon, plan) == ["d/f", "f"]
    daemon.client.plan.discard(plan.id)
    assert not os.listdir(daemon.state / "copies")


def test_a_git_that_is_too_old_is_named(idle_daemon):
    (program := idle_daemon.root / "bin/git").unlink()
    program.write_text("#!/bin/sh\necho git version 2.25.1\n")
    program.chmod(0o755)
    daemon = idle_daemon.start()
    with refused("invalid_state", "2.25.1 is too old", "git 2.34 or newer"):
        in_copy(daemon, "true", profile=None)
    [check] = [check for check in daemon.client.daemon.doctor().checks if check.name == "git"]
    assert check.status == "error" and "too old" in check.message


def test_a_new_virtual_environment_counts_as_ignored(daemon):
    repository(daemon, "mkdir fixture; touch fixture/pyvenv.cfg")
    venv = f"{sys.executable} -m venv --without-pip"
    steps = "mkdir 'e [1]'; touch 'e [1]/f' fixture/new", f"{venv} 'e [1]'; git add -A", "touch b"
    plan = in_copy(daemon, *steps, setup=f"{venv} .venv")
    assert changed_files(daemon, plan) == ["b", "fixture/new"], plan.steps
    assert "wrote ignored files: e [1]/." in warning(plan, "Not in the diff")


@pytest.mark.parametrize("reads_diff", [True, False])
def test_what_a_person_writes_in_a_waiting_copy_outlasts_the_plans_end(daemon, reads_diff):
    plan = in_copy(daemon, "false", on_failure="escalate")
    Path(plan.copy.folder, "mine").write_text("work")
    if reads_diff:
        assert changed_files(daemon, plan) == ["mine"]
        assert daemon.client.plan.cancel(plan.id).changes == "pending"
    else:
        daemon.client.plan.resolve(plan.id, action="abort")
        daemon.wait_for_log("plan.changes", plan_id=plan.id, changes="pending")
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "cat mine") == "work"


def test_no_change_of_the_disk_is_made_on_the_event_loop(idle_daemon):
    daemon = idle_daemon
    daemon.program = [sys.executable, SUPPORT / "watched_daemon.py"]
    daemon.start()
    repository(daemon, "seq 20 > a", ignored="out")
    for number, branch in enumerate((None, "work")):
        steps = f"echo {number} | tee -a a > out", f"test -e mended{number}"
        plan = in_copy(daemon, *steps, profile=None, on_failure="escalate")
        sh(daemon, f"touch mended{number}; sed -i 1s/$/x/ a")
        daemon.client.plan.resolve(plan.id, action="retry", refresh=True)
        daemon.client.plan.wait(plan.id)
        assert changed_files(daemon, plan) == ["a"]
        daemon.client.plan.apply(plan.id, branch=branch)
        tidied(daemon, plan)
    assert [line["exception"] for line in daemon.logs if line["event"] == "loop.blocked"] == []
