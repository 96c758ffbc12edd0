import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.wire import refused, request

LINES = "".join(f"line {n}\n" for n in range(20))


def sh(daemon, command):
    identity = {
        f"GIT_{who}_{what}": "a@b" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    env = daemon.env | identity | {"GIT_OPTIONAL_LOCKS": "0"}
    return subprocess.check_output(
        ["bash", "-ec", command], cwd=daemon.workspace, env=env, text=True
    )


def contents(folder, *, with_git=False):
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in Path(folder).rglob("*")
        if (path.is_symlink() or path.is_file()) and (with_git or ".git" not in path.parts)
    }


def in_copy(daemon, *commands, **params):
    steps = [{"id": f"s{n}", "command": command} for n, command in enumerate(commands)]
    params = {"isolation": "copy", "profile": "boxed", "on_failure": "fail", **params}
    return daemon.run_plan(*steps, **params)


FILES = f"""
    printf '{LINES}' > text; printf 'a\\r\\nb\\r\\n' > crlf; printf '\\0\\1' > binary
    echo '* text=auto eol=lf' > .gitattributes; echo gone > gone; echo x > script
    mkdir -p dir empty/too
    echo x > dir/inner; echo x > becomes-folder; ln -s text link; echo x > 'odd *name\u00e9'
"""
COMMIT = "commit() { git add $1; git commit -qm one; }; commit"
FOLDERS = {
    "outside git": FILES,
    "no commit": f"git init -q; {FILES} git add text",
    "dirty": f"""git init -q; {FILES} git add .; git commit -qm one; git branch other
        echo stashed >> text; git stash -q; echo staged >> text; git add text; echo unstaged >> text
        echo new > untracked; rm .gitattributes""",
    "subfolder": f"git init -q; echo up > above; mkdir sub; cd sub; {FILES} {COMMIT} ..",
    "ignored subfolder": f"git init -q; echo sub > .gitignore; mkdir sub; cd sub; {FILES}",
    "nested repository": f"git init -q; {FILES} cd dir; git init -q; {COMMIT} .",
}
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
    assert daemon.client.plan.diff(plan.id) == diff
    with refused("invalid_state", "applied"):
        daemon.client.plan.apply(plan.id)


def test_git_works_in_the_copy_and_cannot_reach_the_users_branches(daemon):
    sh(daemon, FOLDERS["dirty"] + "\ngit config user.name Me; git config user.email me@example.com")
    refs = sh(daemon, "git for-each-ref")
    command = (
        "git status --short; git commit -qam two; git log --format=%s; git push origin HEAD:new"
    )
    plan = in_copy(daemon, command + " 2>/dev/null; :", profile="auto")
    assert plan.steps[0].summary.split("\n")[-4:] == [" M text", "?? untracked", "two", "one"]
    assert (plan.changes, sh(daemon, "git for-each-ref")) == ("none", refs)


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


def test_ignored_files_are_left_to_the_setup(daemon):
    sh(daemon, "git init -q; echo deps > .gitignore; mkdir deps; echo theirs > deps/x")
    plan = in_copy(
        daemon, "cat deps/x > out", setup="test ! -e deps && mkdir deps && echo ours > deps/x"
    )
    assert (plan.status, plan.setup_status) == ("completed", "completed")
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "cat out deps/x") == "ours\ntheirs\n"


def test_no_step_runs_until_the_setup_has_and_an_edit_can_mend_it(daemon):
    plan = in_copy(daemon, "true", setup="echo no pip; false", on_failure="auto")
    assert (plan.status, plan.steps[0].attempts) == ("waiting_user", 0)
    assert "no pip" in plan.pending[0].message
    daemon.client.plan.resolve(plan.id, action="retry")
    assert daemon.client.plan.wait(plan.id).setup_run_id != plan.setup_run_id
    plan = daemon.client.plan.edit(plan.id, revision=1, steps=plan.steps, setup="true")
    daemon.client.plan.approve(plan.id, revision=plan.revision)
    assert daemon.client.plan.wait(plan.id).status == "completed"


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
    plan = in_copy(
        daemon, "cat ../above; git log --format=%s other; touch ../x 2>/dev/null || git add text"
    )
    assert (plan.status, plan.steps[0].summary) == ("completed", "up\none")


def test_what_a_later_step_ignores_is_left_out_and_private_files_stay_private(daemon):
    first = """echo key > .env; git init -q app; mkdir app/deps; echo x > app/deps/x
        umask 77; echo k > key"""
    plan = in_copy(daemon, first, "printf '.env\\ndeps\\n' > .gitignore")
    assert [file.path for file in daemon.client.plan.diff(plan.id).files] == [".gitignore", "key"]
    daemon.client.plan.apply(plan.id)
    assert (daemon.workspace / "key").stat().st_mode & 0o777 == 0o600


def test_a_change_in_a_submodule_is_applied_to_the_folder_and_never_as_a_branch(daemon):
    sh(daemon, FOLDERS["nested repository"] + "; cd ..; commit . 2>/dev/null")
    plan = in_copy(daemon, "echo more >> dir/inner")
    with refused("invalid_state", "submodule"):
        daemon.client.plan.apply(plan.id, branch="work")
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "cat dir/inner; git branch --list work") == "x\nmore\n"


def test_a_copy_that_holds_only_commits_is_kept_until_it_is_discarded(start_daemon):
    daemon = start_daemon()
    sh(daemon, FOLDERS["subfolder"] + "; git config user.name Me; git config user.email a@b")
    plan = in_copy(daemon, "echo work > f; git add f; git stash -q", profile=None)
    daemon.restart()
    assert daemon.client.plan.diff(plan.id).files == []
    assert (plan.changes, Path(plan.copy.folder).exists()) == ("none", True)
    daemon.client.plan.discard(plan.id)
    assert not Path(plan.copy.folder).exists()
