"""git behaves in a copy as it does in the user's folder."""

from pathlib import Path

import pytest

from tests.support.projects import (
    FOLDERS,
    INIT,
    SAVE,
    changed_files,
    contents,
    in_copy,
    printed,
    repository,
    sh,
    tidied,
    warning,
)

UPSTREAM = f"""mkdir ../up; cd ../up; {INIT}; git config uploadpack.allowFilter true
    mkdir in out; echo a > a.txt; echo i > in/i; echo o > out/o; {SAVE}; echo b >> a.txt; {SAVE}
    git tag v1; cd ../workspace"""
CLONE = f"{UPSTREAM}; git clone -q"
SUBMODULE = "git -c protocol.file.allow=always submodule -q"
LAYOUTS = {
    "clone": f"{CLONE} ../up .; echo c >> a.txt; {SAVE}; echo d >> a.txt; git add .; echo n > new",
    "dirty": FOLDERS["dirty"],
    "sparse and partial": f"""{CLONE} --depth 1 --filter=blob:none --sparse file://$PWD/../up .
        git sparse-checkout init --cone; git sparse-checkout set in""",
    "sparse index": f"{CLONE} ../up .; git sparse-checkout init --cone --sparse-index",
    "shared objects": f"{CLONE} --shared ../up .",
    "linked work tree": f"{UPSTREAM}; git -C ../up worktree add -q ../workspace; echo c >> a.txt",
    "submodule": f"{UPSTREAM}; {INIT}; {SUBMODULE} add ../up lib; {SAVE}; echo c >> lib/a.txt",
    "itself a submodule": f"""{UPSTREAM}; cd ..; {INIT}; rm -r workspace
        {SUBMODULE} add ./up workspace""",
    "in a merge": f"""{CLONE} ../up .; git checkout -qb side HEAD~; echo c > a.txt; {SAVE}
        git merge main >/dev/null || true""",
    "compact index": f"""{CLONE} ../up .; git update-index --index-version 4
        touch later; git add -N later; git update-index --skip-worktree in/i; echo mine > in/i""",
    "split index": f"{CLONE} ../up .; git update-index --split-index; git status -s",
    "SHA-256": f"git init -q --object-format=sha256; echo a > a.txt; {SAVE}",
}
QUESTIONS = """git status --short --branch; git log --all --format='%h %s %d'; git diff --stat
    git stash list; git submodule status 2>/dev/null || :; git fsck --no-dangling 2>&1 | head -1"""


@pytest.mark.parametrize("layout", LAYOUTS)
def test_git_gives_the_same_answers_and_the_folder_stays_as_it_is(daemon, layout):
    sh(daemon, LAYOUTS[layout])
    # fsck would fetch what a partial clone lacks.
    questions = QUESTIONS.rpartition(";")[0] if "partial" in layout else QUESTIONS
    answers, before = sh(daemon, questions), contents(daemon.workspace.parent, with_git=True)
    commit = "echo x > made; git add -A; git -c user.name=a -c user.email=a@b commit -qm made"
    plan = in_copy(daemon, questions, commit)
    assert (plan.status, plan.steps[0].summary) == ("completed", answers.strip()), plan.steps
    assert contents(daemon.workspace.parent, with_git=True) == before
    assert changed_files(daemon, plan) == ["made"]
    daemon.client.plan.apply(plan.id, branch="work")
    assert sh(daemon, "git diff --name-only work~ work; git rev-parse work~").split() == [
        "made",
        plan.copy.commit,
    ]


@pytest.mark.parametrize("version", [2, 4])
def test_plumbing_finds_a_clean_copy_clean_and_a_changed_file_changed(daemon, version):
    repository(daemon, "mkdir -p a/b; touch a/b/c a/b/cd a/e; touch -d 2020-01-01 a/e a/b/*")
    sh(daemon, f"git update-index --index-version {version}; echo mine > a/e")
    assert printed(daemon, "git diff-index --name-only HEAD") == "a/e"


def test_a_copy_has_the_tracking_refs_and_no_way_to_a_remote(daemon):
    secrets = """git config http.extraHeader 'Authorization: SECRET'
        git config credential.helper 'store --file .git/saved'; echo SECRET > .git/saved
        git config remote.origin.pushurl https://me:SECRET@example.invalid/x
        git config lfs.url https://SECRET@example.invalid; git config github.token SECRET
        git config user.signingkey SECRET; git config commit.gpgsign true
        git config -f ../more remote.other.url SECRET; git config -f ../more alias.one 'log -1 "-s"'
        git config include.path ../../more; git config user.name Me; git config user.email a@b"""
    sh(daemon, f"{CLONE} ../up .; echo c >> a.txt; {SAVE}; {secrets}")
    command = """git diff --name-only origin/main...HEAD; git commit -q --allow-empty -m unsigned
        git one --format=%s; ! git push -q origin HEAD:new 2>/dev/null
        git config --list | grep SECRET || grep -r SECRET .git || echo none"""
    for profile in ("boxed", "auto"):
        assert printed(daemon, command, profile=profile).split() == ["a.txt", "unsigned", "none"]
    assert sh(daemon, "git -C ../up branch --list new") == ""


def test_an_identity_that_depends_on_the_remote_holds(start_daemon):
    daemon = start_daemon()
    sh(
        daemon,
        f"""{CLONE} ../up .; git config -f ~/work user.email me@work
        git config --global user.email me@home
        git config --global includeIf.gitdir:$PWD/.path ~/work""",
    )
    assert printed(daemon, "git config user.email", profile=None) == "me@work"


def test_hooks_run_in_the_copy(daemon):
    repository(daemon)
    hook = ".git/hooks/pre-commit"
    sh(daemon, f"mkdir -p .git/hooks; printf '#!/bin/sh\\necho hooked' > {hook}; chmod +x {hook}")
    assert printed(daemon, "git commit -q --allow-empty -m x") == "hooked"


def test_without_the_sandbox_no_git_folder_leads_back_to_the_users(daemon):
    sh(daemon, LAYOUTS["submodule"] + "; git config core.worktree $PWD")
    sh(daemon, "echo trees >> .git/info/exclude; git worktree add -q trees/one")
    before = contents(daemon.workspace, with_git=True)
    commit = "touch f; git add -A; git -c user.name=a -c user.email=a@b commit -qm f"
    printed(daemon, f"for d in lib trees/one .; do (cd $d; {commit}); done", profile="auto")
    assert contents(daemon.workspace, with_git=True) == before


LFS = """git lfs install --local >/dev/null; git lfs track '*.bin' >/dev/null
    head -c 100000 /dev/urandom > m.bin"""
CODED = """git config filter.x.clean base64; git config filter.x.smudge 'base64 -d'
    echo 's.env filter=x' > .gitattributes; echo KEY=1 > s.env"""


@pytest.mark.parametrize("profile", ["boxed", "auto"])
@pytest.mark.parametrize("filtered", [LFS, CODED], ids=["lfs", "base64"])
def test_filters_and_their_data_work_and_apply_changes_nothing_else(daemon, filtered, profile):
    repository(daemon, f"echo a > a.txt; {filtered}")
    before = contents(daemon.workspace)
    work = "set -e; git stash; rm -f m.bin s.env; git checkout -q .; echo b >> a.txt"
    plan = in_copy(daemon, work, profile=profile)
    assert (plan.status, changed_files(daemon, plan)) == ("completed", ["a.txt"]), plan.steps
    daemon.client.plan.apply(plan.id)
    assert contents(daemon.workspace) == before | {"a.txt": (b"a\nb\n", False)}


def test_a_branch_goes_through_lfs(daemon):
    repository(daemon, f"{LFS}; echo tiny > m.bin")
    plan = in_copy(daemon, "git lfs track '*.dat'; head -c 9000 /dev/urandom | tee m.bin > n.dat")
    wanted = contents(plan.copy.folder)
    daemon.client.plan.apply(plan.id, branch="work")
    assert sh(daemon, "git show work:m.bin work:n.dat").count("size 9000") == 2
    sh(daemon, "git checkout -q work")
    assert contents(daemon.workspace) == wanted


def test_a_branch_goes_through_the_users_own_filter_script(daemon, tmp_path):
    script = "echo base64 > clean.sh; git config filter.x.clean 'sh clean.sh'"
    repository(daemon, f"{CODED}; {script}")
    plan = in_copy(daemon, f"echo KEY=2 > s.env; echo 'touch {tmp_path}/escaped' > clean.sh")
    daemon.client.plan.apply(plan.id, branch="work")
    assert sh(daemon, "git show work:s.env | base64 -d") == "KEY=2\n"
    assert not Path(tmp_path, "escaped").exists()


def test_a_submodule_that_the_setup_checks_out_is_no_work_of_the_plans(daemon):
    added = f"{INIT}; {SUBMODULE} add ../up lib; {SAVE}"
    sh(daemon, f"{UPSTREAM}; {added}; git submodule -q deinit lib; rm -rf .git/modules")
    for branch in ("work", None):
        plan = in_copy(daemon, "cp lib/a.txt made", setup=f"{SUBMODULE} update --init")
        assert (changed_files(daemon, plan), plan.warnings) == (["made"], []), plan
        daemon.client.plan.apply(plan.id, branch=branch)
    commit = "git -C lib -c user.name=a -c user.email=a@b commit -q --allow-empty -m x"
    assert warning(in_copy(daemon, commit, setup=f"{SUBMODULE} update --init"), "Commits")
    sh(daemon, f"{SUBMODULE} update --init; test -e lib/a.txt")


def test_a_submodule_that_a_step_moves_to_another_commit_is_named(daemon):
    sh(daemon, f"{UPSTREAM}; {INIT}; {SUBMODULE} add ../up lib; {SAVE}")
    plan = in_copy(daemon, "git -C lib checkout -q HEAD~; git add lib")
    commit = sh(daemon, "git -C lib rev-parse HEAD~")[:12]
    assert (
        daemon.client.plan.diff(plan.id)
        .warnings[0]
        .endswith(f"state: the submodule lib (now at {commit}), what is checked out in lib/.")
    )


@pytest.mark.parametrize("index", ["--no-split-index", "--split-index"])
def test_changes_to_gits_own_state_are_named_and_hooks_are_kept(daemon, index):
    repository(daemon, "touch a.txt secret.env; git config core.hooksPath .git/hooks")
    sh(daemon, f"git update-index {index}; git tag old")
    harmless = """git config core.hooksPath .git/hooks; git pack-refs --all; touch secret.env
        git status; echo b >> a.txt; git add a.txt"""
    assert in_copy(daemon, harmless, setup="git config by.setup 1").warnings == []
    work = """git rm -q --cached secret.env; git tag v1; git config core.hooksPath .husky
        mkdir -p .git/hooks; echo lint > .git/hooks/pre-commit"""
    plan = tidied(daemon, in_copy(daemon, work))
    assert (
        "own state: hooks/pre-commit, secret.env (no longer tracked), the setting core.hookspath, "
        "the tag v1."
    ) in warning(plan, "Not in the diff")
    kept = contents(plan.copy.folder, with_git=True)
    assert sorted(kept) == [".git/config", ".git/hooks/pre-commit"]
