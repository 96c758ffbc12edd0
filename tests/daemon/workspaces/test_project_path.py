"""Whatever works in the user's folder works in the copy, and sees the copy's files."""

import sys
from pathlib import Path

import pytest

from tests.support.projects import (
    changed_files,
    contents,
    in_copy,
    printed,
    repository,
    sh,
    warning,
)
from tests.support.skills import install
from tests.support.tools import node_folder
from tests.support.wire import refused

SHOP = f"""mkdir -p src/shop; echo 'from shop._version import V' > src/shop/__init__.py
    echo 'V = 1' > src/shop/_version.py; {sys.executable} -m venv --without-pip .venv
    echo $PWD/src > $(echo .venv/lib/*/site-packages)/shop.pth"""
BREAKING = {"id": "a", "command": "echo 'RATE = (' >> src/shop/__init__.py"}


def activated(daemon, **config):
    repository(daemon, SHOP, ".venv/\\n_version.py\\n__pycache__/\\n")
    daemon.env["VIRTUAL_ENV"] = str(daemon.workspace / ".venv")
    daemon.env["PATH"] = f"{daemon.workspace}/.venv/bin:{daemon.env['PATH']}"
    daemon.configure(config)
    return daemon


def test_a_check_imports_the_copy_through_the_users_virtual_environment(idle_daemon):
    daemon = activated(idle_daemon, defaults={}).start()
    check = {"check": "python -c 'import shop'"}
    harmless = {"id": "b", "command": "echo '# ok' >> src/shop/__init__.py", **check}
    plan = daemon.run_plan(harmless, BREAKING | check, isolation="copy", on_failure="fail")
    assert (plan.steps[0].status, plan.warnings) == ("completed", [])
    assert (
        plan.steps[1].error.kind == "check_failed" and "SyntaxError" in plan.steps[1].error.message
    )
    run = daemon.client.run.get(plan.steps[1].run_id)
    assert (run.workspace, run.seen_at) == (plan.copy.folder, str(daemon.workspace))
    assert daemon.state in Path(run.workspace).parents


def test_without_the_sandbox_nothing_leads_into_the_users_folder_and_the_plan_says_so(idle_daemon):
    daemon, folder = activated(idle_daemon), idle_daemon.workspace
    daemon.env |= {"PYTHONPATH": f"/opt:{folder}/src", "NODE_OPTIONS": f"--require={folder}/a.js"}
    daemon.env["BESIDE"] = f"{folder}-other"
    sh(daemon, "ln -s $PWD/src link; echo link >> .git/info/exclude")
    shown = """echo ${VIRTUAL_ENV-none} ${NODE_OPTIONS-none} $PYTHONPATH $PATH $BESIDE
        ls -A; cd -P link; pwd"""
    plan = in_copy(daemon.start(), shown, profile=None)
    assert plan.steps[0].summary.split() == [
        *("none", "none", "/opt", f"{daemon.root}/bin", f"{folder}-other"),
        *(".git", ".gitignore", "link", "src", f"{plan.copy.folder}/src"),
    ]
    assert "no virtual environment comes along (.venv/)" in warning(plan, "The copy cannot")
    assert 'sandbox is "off"' in warning(plan, "There is no sandbox")


def test_a_copy_with_a_virtual_environment_is_not_used_once_the_sandbox_has_gone(idle_daemon):
    daemon = activated(idle_daemon, defaults={}).start()
    plan = in_copy(daemon, "false", profile=None, on_failure="escalate")
    (daemon.root / "bin/bwrap").unlink()
    daemon.client.plan.resolve(plan.id, action="retry")
    error = daemon.client.plan.wait(plan.id).steps[0].error
    assert error.kind == "sandbox_unavailable" and ".venv/" in error.message


def test_paths_siblings_times_and_ignored_files_are_as_in_the_folder(daemon):
    files = "echo A=1 > .env; echo s > ../sibling; touch -d 2020-01-01 old; ln -s $PWD/old link"
    repository(daemon, files, ".env")
    before = contents(daemon.workspace, with_git=True)
    command = f""". ./.env; echo $A; pwd -P; cat ../sibling; find old -mtime +365
        echo B=2 >> .env; echo new > {daemon.workspace}/link; cat old"""
    assert printed(daemon, command).split() == ["1", str(daemon.workspace), "s", "old", "new"]
    assert contents(daemon.workspace, with_git=True) == before


def test_no_writable_or_readable_folder_lets_the_users_files_show_through(idle_daemon):
    daemon = idle_daemon
    repository(daemon, "mkdir -p build Pilot/Skills; echo mine | tee build/f > Pilot/Skills/f")
    daemon.configure({"defaults": {"writable": [f"{daemon.workspace}/build", str(daemon.root)]}})
    before = contents(daemon.workspace)
    plan = in_copy(daemon.start(), "echo plan | tee build/f > Pilot/Skills/f", profile="auto")
    assert changed_files(daemon, plan) == ["Pilot/Skills/f", "build/f"]
    assert contents(daemon.workspace) == before


def test_a_project_that_holds_the_state_folder_is_copied_without_it(idle_daemon):
    daemon = idle_daemon
    repository(daemon)
    daemon.state = daemon.workspace / ".state"
    daemon.env["PILOTD_STATE_DIR"] = str(daemon.state)
    daemon.configure({"defaults": {}})
    plan = in_copy(daemon.start(), "git log --format=%s; ls .state; touch f", profile=None)
    assert (plan.steps[0].summary.split(), plan.warnings) == (["saved", "copies"], [])
    assert changed_files(daemon, plan) == ["f"]


def test_a_package_of_a_monorepo_installs_at_the_top(daemon):
    path = f"export PATH=$PATH:{node_folder()}"
    packages = """mkdir -p packages/app packages/lib
        echo '{"workspaces":["packages/*"]}' > package.json
        echo '{"name":"app","dependencies":{"lib":"*"}}' > packages/app/package.json
        echo '{"name":"lib","version":"1.0.0"}' > packages/lib/package.json
        echo 'exports.n = 7' > packages/lib/index.js"""
    lock = "npm install --offline --silent --package-lock-only"
    repository(daemon, f"{packages}; {path}; {lock}", "node_modules")
    daemon.workspace /= "packages/app"
    work = f"""{path}; node -p 'require("lib").n' > n; echo '// more' >> ../lib/index.js"""
    plan = in_copy(daemon, work, setup=f"{path}; npm ci --offline --no-audit")
    assert (plan.status, changed_files(daemon, plan)) == ("completed", ["n"]), plan
    assert "outside the workspace: ../lib/." in warning(plan, "Not in the diff")
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "cat n ../lib/index.js") == "7\nexports.n = 7\n"


def test_left_out_and_denied_files_stay_behind(idle_daemon):
    daemon = idle_daemon
    files = "mkdir data deps; touch .env data/x deps/x deps/k.pem kept.pem; git add -f kept.pem"
    repository(daemon, files, ".env\\ndeps/\\ndata/\\n")
    sh(daemon, "touch scratch.tmp")
    daemon.configure({"defaults": {"deny_paths": ["*.pem", f"{daemon.workspace}/.env"]}})
    listing = "find . -name .git -prune -o -type f -print | sort"
    plan = in_copy(daemon.start(), listing, profile=None, leave_out=["/data", "*.tmp"])
    assert plan.steps[0].summary.split() == ["./.gitignore", "./deps/x", "./kept.pem"]
    assert ".env, data/, deps/k.pem, scratch.tmp (by" in warning(plan, "Left out")
    with refused("invalid_params", "leave_out", "../x"):
        in_copy(daemon, "true", profile=None, leave_out=["../x"])


def test_past_the_limit_the_largest_are_shown_read_only_and_named(idle_daemon):
    daemon = idle_daemon
    files = """mkdir big small tagged; head -c 3000 /dev/zero | tee big/f tagged/f > blob
        echo x > small/f; echo key > big/k.pem; echo '*' > tagged/.gitignore"""
    repository(daemon, files, "big/\\nsmall/\\nblob\\n")
    rules = {"sandbox": "on", "deny_paths": ["*.pem"]}
    daemon.configure(
        {
            "limits": {"max_ignored_bytes": 1000},
            "profiles": {"boxed": {"backend": "scripted", **rules}},
        }
    )
    command = """cat big/f blob tagged/f | wc -c; grep -rs key big
        for f in big/f blob small/f; do touch $f 2>/dev/null; echo $?; done"""
    plan = in_copy(daemon.start(), command)
    assert plan.status == "completed", plan.steps[0].error
    assert plan.steps[0].summary.split() == ["9000", "1", "1", "0"]
    assert warning(plan, "Shown read-only").endswith(": big/, blob, tagged/.")
    plan = in_copy(daemon, "ls", profile=None)
    assert plan.steps[0].summary == "small"
    assert "big/, blob, tagged/ (past limits.max_ignored_bytes" in warning(plan, "Left out")


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ("'edit', path=os.path.abspath('new')", "allowed"),
        ("'edit', path='theirs'", "allowed"),
        ("'read', path='inward'", "allowed"),
        ("'read', path='outward'", "pending"),
        ("'read', path='to-denied'", "denied"),
        ("'read', path='loop'", "pending"),
        ("command='cat outw*'", "pending"),
        ("command='cat ../workspace/outw*'", "pending"),
        ("command='cat inw*'", "allowed"),
    ],
)
def test_rules_judge_paths_as_the_run_sees_them(idle_daemon, call, outcome):
    daemon = idle_daemon
    repository(daemon, "touch file ../outside secret; ln -s ../outside theirs")
    profile = {"backend": "scripted", "autonomy": "edit", "sandbox": "on"}
    daemon.configure({"profiles": {"p": {**profile, "deny_paths": [f"{daemon.workspace}/secret"]}}})
    links = """rm theirs; touch theirs; ln -s $PWD/file inward; ln -s $PWD/../outside hop
        ln -s $PWD/hop outward; ln -s $PWD/secret to-denied; ln -s loop loop"""
    step = daemon.start().agent_step(f"ask({call}); report()")
    plan = daemon.run_plan(step, profile="p", isolation="copy", setup=links)
    [request] = daemon.client.permission.list(plan_id=plan.id).items
    assert request.status == outcome, request.rule


def test_a_skill_step_and_a_client_name_the_copys_files_by_the_projects_path(daemon):
    folder = daemon.workspace
    source = f"""open('out.txt', 'w').write(open('{folder}/in.txt').read())
say(dict(__SKILL_DONE__=True, summary='ok', report='{folder}/out.txt'))"""
    steps = [
        {"id": "a", "command": "echo hi > in.txt"},
        {"id": "b", "skill": install(daemon, source), "input": {"source": f"{folder}/in.txt"}},
    ]
    plan = daemon.run_plan(*steps, profile="boxed", isolation="copy")
    run = daemon.client.run.get(plan.steps[1].run_id)
    assert [artifact.path for artifact in run.artifacts] == [f"{plan.copy.folder}/out.txt"]
    assert daemon.client.run.read_file(run.id, path=f"{folder}/out.txt").content == "hi\n"


@pytest.mark.parametrize(
    ("after", "parallel", "warned"), [([], 2, True), (["a"], 2, False), ([], 1, False)]
)
def test_steps_that_can_run_at_once_are_warned_of(daemon, after, parallel, warned):
    steps = {"id": "a", "command": "true"}, {"id": "b", "command": "true", "depends_on": after}
    plan = daemon.propose(*steps, max_parallel=parallel, profile="boxed", isolation="copy")
    assert [text[:14] for text in plan.warnings] == ["Parallel steps"] * warned
    one = daemon.client.plan.edit(plan.id, revision=1, steps=plan.steps[:1])
    assert one.warnings == []


@pytest.mark.parametrize("ignored", [".venv", ""])
def test_a_link_to_a_virtual_environment_needs_the_sandbox_too(daemon, ignored):
    repository(daemon, "mkdir ../env; touch ../env/pyvenv.cfg; ln -s $PWD/../env .venv", ignored)
    plan = in_copy(daemon, "test ! -e .venv", profile="auto")
    assert (plan.status, plan.changes) == ("completed", "none")
    assert "no virtual environment comes along (.venv)" in warning(plan, "The copy cannot")
    printed(daemon, "test -e .venv/pyvenv.cfg")


def test_leave_out_spares_installed_packages_unless_it_names_them(daemon):
    files = """mkdir -p .venv/pkg/data node_modules/a node_modules/big data; touch .venv/pyvenv.cfg
        touch .venv/ca.pem .venv/pkg/data/f node_modules/{a/ca.pem,big/f} data/f key.pem"""
    sh(daemon, f"{files}; echo node_modules > .gitignore")
    plan = in_copy(daemon, "true", leave_out=["data/", "*.pem", "node_modules/big"])
    assert ": data/, key.pem, node_modules/big/ (by" in warning(plan, "Left out")


def test_a_folder_with_hard_links_to_the_project_is_never_shown_read_only(start_daemon):
    profiles = {"boxed": {"backend": "scripted", "sandbox": "on"}}
    daemon = start_daemon(limits={"max_ignored_bytes": 1}, profiles=profiles)
    repository(daemon, "echo true > i.sh; mkdir deps; ln i.sh deps/i.sh", "deps")
    plan = in_copy(daemon, "echo false >> i.sh; sh deps/i.sh")
    assert plan.status == "failed" and "deps/" in warning(plan, "Left out")
