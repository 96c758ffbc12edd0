"""`isolation = "per_step"`."""

import sys
from pathlib import Path

import pytest

from tests.support.daemon import SUPPORT, scripted, statuses
from tests.support.projects import (
    changed_files,
    meeting,
    per_step,
    read,
    repository,
    sh,
    tidied,
    warning,
)


def after_step(daemon, step_id):
    """A gate for a step, and what opens it once another has completed."""
    gate = daemon.gate()

    def release(plan):
        daemon.until(
            lambda e: (
                e.data.step and (e.data.step.id, e.data.step.status) == (step_id, "completed")
            ),
            plan_id=plan.id,
        )
        gate.open()
        return daemon.client.plan.wait(plan.id)

    return gate, release


def overlapping(daemon, first, second, settle, **params):
    """`first` is merged while an agent's step does `second`. The agent answers with `settle`."""
    meet, (gate, release) = meeting(daemon, 2), after_step(daemon, "a")
    source = f"""
import subprocess
def sh(line): subprocess.run(line, shell=True, check=True)
while "merge conflict" in prompt:
    sh({settle!r}); report("settled"); end_turn()
sh({f"{meet}; {second}; {gate.command}"!r}); report()
"""
    steps = {"id": "a", "command": f"{meet}; {first}"}, daemon.agent_step(source, "b")
    params = {"isolation": "per_step", "max_parallel": 2, "profile": "auto", **params}
    return release(daemon.approved(*steps, on_failure="escalate", **params))


def test_parallel_edits_of_one_file_are_merged_and_each_diff_is_its_own(daemon):
    repository(daemon, "seq 20 > a", ignored="built/\n")
    meet = meeting(daemon, 2)
    plan = per_step(
        daemon,
        {"id": "a", "command": f"{meet}; sed -i 1s/$/a/ a; mkdir built; echo A > built/a"},
        {"id": "b", "command": f"{meet}; ! test -e built/a && sed -i 20s/$/b/ a; echo B > new"},
        {"id": "c", "command": "cat built/a new > seen; git status -s", "depends_on": ["a", "b"]},
        send=["built/"],  # On a pool, the last step may get another worker.
    )
    assert (plan.status, read(plan, "seen")) == ("completed", "A\nB\n")
    assert plan.steps[2].summary.split() == ["M", "a", "??", "new", "??", "seen"]
    patches = [daemon.client.plan.diff(plan.id, step_id=id_).patch for id_ in "ab"]
    assert [("+1a" in patch, "+20b" in patch) for patch in patches] == [
        (True, False),
        (False, True),
    ]
    assert not [text for text in plan.warnings if text.startswith("Parallel")]
    assert daemon.client.run.read_file(plan.steps[1].run_id, path="new").content == "B\n"
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "sed -n '1p;20p' a") == "1a\n20b\n"
    assert not (daemon.state / "copies" / tidied(daemon, plan).id / "steps").exists()


def test_a_command_that_overlaps_fails_and_its_retry_gets_the_merged_files(daemon):
    repository(daemon, "echo 0 > a")
    meet = meeting(daemon, 2)
    steps = [{"id": id_, "command": f"{meet}; echo {id_} >> a"} for id_ in "ab"]
    plan = per_step(daemon, *steps)
    [lost] = [step for step in plan.steps if step.error]
    assert (plan.status, lost.error.kind) == ("waiting_user", "merge_conflict")
    assert lost.id not in read(plan, "a") and "<<<" not in read(plan, "a")
    assert f"+{lost.id}" in daemon.client.plan.diff(plan.id, step_id=lost.id).patch
    daemon.client.plan.resolve(plan.id, action="retry")
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, sorted(read(plan, "a").split())) == ("completed", ["0", "a", "b"])


@pytest.mark.parametrize(
    ("first", "settle", "result"),
    [
        ("echo A > a", "grep -x '[AB]' a > both; mv both a", "B\nA\n"),
        ("rm a", "grep -q deleted pilotd-overlaps/a; rm -r pilotd-overlaps", "B\n"),
        ("printf 'A\\0' > a", "cat pilotd-overlaps/a >> a; rm pilotd-overlaps/a", "B\nA\0"),
        ("rm a; mkdir a; echo A > a/b", "cat pilotd-overlaps/a/b >> a; rm -r pilotd-o*", "B\nA\n"),
    ],
    ids=["lines", "deleted", "binary", "folder"],
)
def test_an_agent_is_given_an_overlap(daemon, first, settle, result):
    repository(daemon, "echo 0 > a")
    plan = overlapping(daemon, f"{first}; touch other", "echo B > a", f"test -e other && {settle}")
    assert (plan.status, plan.steps[1].iterations) == ("completed", 2), plan.steps[1].error
    assert (read(plan, "a"), changed_files(daemon, plan)) == (result, ["a", "other"])


def test_an_agent_that_cannot_resume_is_given_the_overlap_afresh(start_daemon):
    daemon = start_daemon(backends={"scripted": scripted("CAPABILITIES = {}")})
    repository(daemon, "echo 0 > a")
    plan = overlapping(daemon, "echo A > a", "echo B > a", "echo AB > a")
    assert (plan.status, read(plan, "a")) == ("completed", "AB\n")


@pytest.mark.parametrize("settle", ["true", "test -e b || mv a b"])
def test_markers_are_never_merged_and_the_work_is_kept(daemon, settle):
    repository(daemon, "echo 0 > a")
    plan = overlapping(daemon, "echo A > a", "echo B > a", settle, max_iterations=3)
    step = plan.steps[1]
    assert (step.error.kind, step.iterations, step.can_continue) == ("merge_conflict", 3, True)
    assert (read(plan, "a"), changed_files(daemon, plan)) == ("A\n", ["a"])
    plan = daemon.client.plan.resolve(plan.id, action="abort")
    own = daemon.client.run.get(step.run_id).workspace
    assert own in warning(plan, "Never merged")
    daemon.client.plan.apply(plan.id)
    tidied(daemon, plan)
    assert "B" in "".join(path.read_text() for path in Path(own).glob("[ab]"))
    daemon.client.plan.discard(plan.id)
    assert not Path(own).exists()


def test_a_failed_step_keeps_its_work_to_itself_and_catches_up_at_its_retry(daemon):
    repository(daemon, ignored="built\n")
    source = """
        if os.path.exists("half"):
            open("whole", "w").write("".join(open(n).read() for n in ("half", "built", "o")))
            report()
        else:
            open("half", "w").write("h"); report(status="failed")
    """
    other = {"id": "b", "command": "! test -e half && printf b > built; printf o > o"}
    plan = per_step(daemon, daemon.agent_step(source), other, profile="auto", max_parallel=1)
    assert (changed_files(daemon, plan), plan.steps[0].changed_files) == (["o"], ["half"])
    daemon.client.plan.resolve(plan.id, action="retry")
    plan = daemon.client.plan.wait(plan.id)
    assert (read(plan, "whole"), changed_files(daemon, plan)) == ("hbo", ["half", "o", "whole"])


def test_what_no_diff_shows_comes_along_too(daemon):
    repository(daemon, "touch a", ignored="*.out\n")
    sh(daemon, "touch gone.out")
    first = "chmod 600 a; mkdir empty; rm gone.out; echo f > f.out; git add -f f.out; "
    first += "git commit -qm two"
    second = "ls -l a | cut -c 1-10; ls; git log -1 --format=%s"
    plan = per_step(
        daemon, {"id": "a", "command": first}, {"id": "b", "command": second, "depends_on": ["a"]}
    )
    assert plan.steps[1].summary.split() == ["-rw-------", "a", "empty", "f.out", "two"]
    assert changed_files(daemon, plan) == ["f.out"]
    assert "main" in warning(plan, "Commits that steps made")


def test_commits_of_parallel_steps_that_clash_are_kept(daemon):
    repository(daemon)
    meet = meeting(daemon, 2)
    commit = f"{meet}; touch ID; git add ID; git commit -qm ID"
    plan = per_step(
        daemon, *({"id": i, "command": commit.replace("ID", i)} for i in ("one", "two"))
    )
    assert changed_files(daemon, plan) == ["one", "two"]
    kept = warning(plan, "Never merged").rpartition(" in ")[2].removesuffix(".")
    logs = {sh(daemon, "git log -1 --format=%s", place) for place in (kept, plan.copy.folder)}
    assert logs == {"one\n", "two\n"}


@pytest.mark.parametrize("profile", ["boxed", "auto"])
def test_an_environment_runs_the_steps_own_files(daemon, profile):
    repository(daemon, "mkdir src; echo 'N = 0' > src/tide.py", ignored=".venv\n")
    python = "python3" if "pool" in daemon.plan_settings else sys.executable
    setup = f"{python} -m venv --without-pip .venv; cd .venv/lib/*/site-packages; "
    setup += "echo ${PWD%/.venv/*}/src > tide.pth"
    check = ".venv/bin/python -Bc 'import tide; assert tide.N == 1'"
    step = {"id": "a", "command": "echo 'N = 1' > src/tide.py", "check": check}
    plan = per_step(daemon, step, setup=setup, verify=check, profile=profile)
    assert plan.status == "completed", (plan.error, plan.steps[0].error)


def test_a_merge_that_a_crash_cut_off_is_taken_back(idle_daemon):
    daemon = idle_daemon
    daemon.program = [sys.executable, SUPPORT / "staged_daemon.py"]
    daemon.env["KILL"] = "merged"
    repository(daemon)
    daemon.start()
    plan = daemon.propose({"id": "a", "command": "echo 1 >> a.txt; touch b"}, isolation="per_step")
    daemon.socket().send(
        f'{{"jsonrpc": "2.0", "method": "plan.approve", '
        f'"params": {{"plan_id": "{plan.id}", "revision": 1}}}}'
    )
    daemon.process.wait(60)
    assert (daemon.state / "copies" / plan.id / "tree/b").exists()
    del daemon.env["KILL"]
    daemon.start()
    plan = daemon.client.plan.wait(plan.id)
    assert (statuses(plan), changed_files(daemon, plan)) == ({"a": "failed"}, [])
    daemon.client.plan.resolve(plan.id, action="retry")
    assert read(daemon.client.plan.wait(plan.id), "a.txt") == "a\n1\n"


def test_it_is_the_default_only_for_a_goal_whose_steps_may_run_side_by_side(daemon):
    goal = daemon.script("say({'steps': [{'id': 'a', 'title': str('side by side' in prompt)}]})")
    create = {"workspace": daemon.workspace, "profile": "ask", "max_parallel": 2}
    plans = [
        daemon.client.plan.wait(daemon.client.plan.create(**create | more).id)
        for more in (
            {"goal": goal},
            {"goal": goal, "isolation": "copy"},
            {"goal": goal, "max_parallel": 1},
            {"steps": [{"id": "a", "title": "False"}]},
        )
    ]
    assert [(plan.isolation, plan.steps[0].title) for plan in plans] == [
        ("per_step", "True"),
        *[("copy", "False")] * 3,
    ]


def in_order(daemon, *commands, **params):
    steps = [
        {"id": f"s{n}", "command": command, "depends_on": [f"s{n - 1}"][:n]}
        for n, command in enumerate(commands)
    ]
    return per_step(daemon, *steps, **params)


@pytest.mark.parametrize(
    ("commands", "printed", "changed"),
    [
        (["echo 1 > n.out", "echo 2 >> n.out", "cat n.out"], "1 2", []),
        (["touch log", "echo log >> .gitignore", "ls log"], "log", [".gitignore"]),
        (["touch b; git add b", "git diff --cached --name-only"], "b", ["b"]),
        (["rm -r pkg", "ls"], "a", ["pkg/m.py"]),
        (["rm -r pkg; echo file > pkg", "cat pkg"], "file", ["pkg", "pkg/m.py"]),
    ],
    ids=["ignored", "ignored later", "staged", "cache", "folder to file"],
)
def test_steps_in_order_end_as_in_one_copy(daemon, commands, printed, changed):
    files = "mkdir -p pkg/__pycache__; touch a pkg/m.py pkg/__pycache__/m.pyc"
    repository(daemon, files, ignored="*.out\n__pycache__\n")
    plan = in_order(daemon, *commands)
    assert (plan.status, plan.steps[-1].summary.split()) == ("completed", printed.split())
    assert changed_files(daemon, plan) == changed


def test_a_refused_merge_does_not_hold_up_the_other_steps(daemon):
    repository(daemon, ignored="x\n")
    meet, (gate, release) = meeting(daemon, 2), after_step(daemon, "a")
    plan = daemon.approved(
        {"id": "a", "command": f"{meet}; echo built > x"},
        {"id": "b", "command": f"{meet}; echo b > x; git add -f x; {gate.command}"},
        isolation="per_step",
        max_parallel=2,
        send=["x"],
    )
    assert release(plan).steps[1].error.kind == "merge_conflict"
    edit(
        daemon, plan, {"id": "a", "command": plan.steps[0].command}, {"id": "b", "command": "cat x"}
    )
    assert daemon.client.plan.wait(plan.id).steps[1].summary == "built"


def edit(daemon, plan, *steps):
    steps = [{"title": step["id"], **step} for step in steps]
    edited = daemon.client.plan.edit(plan.id, revision=plan.revision, steps=steps)
    daemon.client.plan.approve(plan.id, revision=edited.revision)


def test_a_step_that_is_edited_into_a_command_keeps_its_agents_work(daemon):
    repository(daemon)
    source = "open('half', 'w').write('h'); report(status='failed')"
    plan = per_step(daemon, daemon.agent_step(source), profile="auto")
    edit(daemon, plan, {"id": "a", "command": "cp half whole"})
    assert changed_files(daemon, daemon.client.plan.wait(plan.id)) == ["half", "whole"]
