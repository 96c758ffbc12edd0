"""What travels to a node, and what comes home."""

import json

import pytest

from tests.support.projects import (
    FOLDERS,
    SAVE,
    changed_files,
    contents,
    in_copy,
    per_step,
    printed,
    read,
    repository,
    sh,
    warning,
)
from tests.support.skills import install
from tests.support.waiting import until

CHANGES = """
    echo more >> text; printf 'c\\r\\n' >> crlf; printf '\\2' >> binary; rm gone; chmod +x script
    rm becomes-folder; mkdir becomes-folder; echo y > becomes-folder/in; rm -r dir; echo z > dir
    ln -sf crlf link; ln -s /nowhere dangling; echo q > "$(printf 'a"b\\nc\\377')"
    mkdir -p new/empty
"""


def node_of(daemon, run_id):
    return daemon.client.run.get(run_id).placement.node


@pytest.mark.parametrize("kind", ["dirty", "subfolder", "outside git"])
def test_apply_gives_what_the_same_commands_give_in_the_folder(daemon, engine, kind):
    (twin := daemon.root / "twin").mkdir()
    sh(daemon, f"{FOLDERS[kind]}\n{CHANGES}", twin)
    sh(daemon, FOLDERS[kind])
    top = daemon.workspace
    daemon.workspace = top / "sub" if kind == "subfolder" else top
    plan = in_copy(daemon, CHANGES)
    assert plan.status == "completed", plan.steps[0].error
    run = daemon.client.run.get(plan.steps[0].run_id)
    assert (plan.pools, run.placement.pool, run.sandboxed) == (["lab"], "lab", True)
    assert run.placement.node in engine.nodes
    daemon.client.plan.apply(plan.id)
    assert contents(top) == contents(twin)
    until(lambda: not engine.left())


def test_git_has_its_history_and_a_steps_commit_comes_home(daemon):
    repository(daemon)
    sh(daemon, f"echo b > b.txt; {SAVE}; git tag -am one v1; echo staged > c.txt; git add c.txt")
    sh(daemon, "git remote add origin https://me:secret@example.org/x.git; echo later >> c.txt")
    asked = "git log --format=%s; git describe; git status --short; git diff --cached; git fsck"
    plan = in_copy(daemon, f"set -e; {asked}", "! grep -r secret .git && git commit -qam mine")
    assert plan.steps[0].summary.strip() == sh(daemon, asked).strip()
    assert plan.status == "completed", plan.steps[1].error
    assert "main" in warning(plan, "Commits that steps made")
    sh(daemon, f"git fetch -q {plan.copy.folder} main:theirs; git fsck")
    assert sh(daemon, "git show theirs:c.txt") == "staged\nlater\n"


def test_ignored_files_travel_only_if_they_are_sent(daemon):
    repository(daemon, ignored=".env\\nbuild/\\n")
    sh(daemon, "echo key > .env; mkdir build; echo 1 > build/model.bin; echo 2 > build/other")
    assert ".env, build" in warning(daemon.propose({"id": "a", "command": ":"}), "Ignored files")
    listing = "find . -type f -not -path './.git/*' | sort"
    # No longer ignored, they still stay behind.
    plan = in_copy(
        daemon,
        ": > .gitignore; echo 3 > build/new.bin",
        listing,
        send=["*.bin"],
        isolation="per_step",
    )
    listed = ["./.gitignore", "./a.txt", "./build/model.bin", "./build/new.bin"]
    assert plan.steps[1].summary.split() == listed
    assert (read(plan, "build/new.bin"), changed_files(daemon, plan)) == ("3\n", [".gitignore"])


def test_a_copy_plan_keeps_one_worker_and_sets_it_up_once(daemon):
    repository(daemon, ignored="deps\\n")
    plan = in_copy(
        daemon, "echo a >> deps", "cat deps", setup="echo set >> deps", verify="test -s deps"
    )
    assert (plan.status, plan.steps[1].summary.split()) == ("completed", ["set", "a"])
    assert [line["event"] for line in daemon.logs].count("worker.started") == 1


def test_steps_spread_over_nodes_and_each_worker_runs_the_setup(daemon, engine):
    repository(daemon, ignored="deps\\n")
    gates = {name: daemon.gate() for name in "ab"}
    steps = [
        {"id": name, "command": f"echo begun; {gate.command}; cp deps {name}"}
        for name, gate in gates.items()
    ]
    last = {"id": "c", "command": "cat a b deps a.txt", "depends_on": ["a", "b"]}
    setup = "echo set >> deps; echo once >> a.txt"
    plan = daemon.approved(*steps, last, isolation="per_step", max_parallel=2, setup=setup)
    for name in gates:
        began = daemon.until(lambda e, n=name: e.data.run.step_id == n, types=["run.updated"])
        daemon.until_text("begun", run_id=began.data.run.id)
    for gate in gates.values():
        gate.open()
    plan = daemon.client.plan.wait(plan.id)
    assert "only if send names them" in warning(plan, "Ignored files")
    assert plan.steps[2].summary.split() == ["set", "set", "set", "a", "once"]
    assert {node_of(daemon, step.run_id) for step in plan.steps[:2]} == engine.nodes.keys()
    assert [file.path for file in daemon.client.plan.diff(plan.id, step_id="b").files] == ["b"]
    assert changed_files(daemon, plan) == ["a", "a.txt", "b"]


def test_a_failed_steps_files_do_not_reach_the_next_on_its_worker(start_daemon):
    daemon = start_daemon(pool={"max_runs": 1})
    repository(daemon)
    steps = {"id": "a", "command": "touch bad; rm a.txt; false"}, {"id": "b", "command": "ls"}
    plan = per_step(daemon, *steps, max_parallel=1, on_failure="escalate")
    assert [(step.status, step.summary.strip()) for step in plan.steps[1:]] == [
        ("completed", "a.txt")
    ]


def test_a_follow_up_starts_from_the_plans_files_on_the_same_pool(daemon):
    repository(daemon)
    first = in_copy(daemon, "echo b >> a.txt")
    step = {"id": "more", "title": "More", "command": "echo c >> a.txt; git log --oneline"}
    plan = daemon.client.plan.follow_up(first.id, steps=[step])
    plan = daemon.client.plan.wait(daemon.client.plan.approve(plan.id, revision=1).id)
    assert node_of(daemon, plan.steps[0].run_id)
    daemon.client.plan.apply(plan.id)
    assert sh(daemon, "cat a.txt") == "a\nb\nc\n"


def test_a_client_reads_the_files_of_a_step_at_work(daemon):
    gate = daemon.gate()
    plan = daemon.approved({"id": "a", "command": f"echo x > made; echo begun; {gate.command}"})
    run_id = daemon.until_text("begun", plan_id=plan.id).run_id
    assert [entry.name for entry in daemon.client.run.files(run_id).items] == ["made"]
    there = f"{daemon.client.run.get(run_id).seen_at}/made"
    assert daemon.client.run.read_file(run_id, path=there).content == "x\n"
    gate.open()


def test_a_planner_reads_the_project_on_the_pool_and_changes_nothing(daemon):
    repository(daemon, ignored=".env\\n")
    sh(daemon, "echo key > .env; chmod 200 .env")
    goal = daemon.script("""
        names = " ".join(sorted(os.listdir()))
        say({"steps": [{"id": "a", "title": names, "command": "true"}]})
        try: open("planted", "w")
        except OSError: pass
    """)
    plan = daemon.client.plan.wait(daemon.plan_goal(goal).id)
    assert plan.steps[0].title == ".gitignore a.txt"
    assert node_of(daemon, plan.planner_run_id)
    assert sh(daemon, "ls; find .env -perm 200") == "a.txt\n.env\n"


SKILL = """
    folder = re.search(r"are in (\\S+)\\. The working", prompt)[1]
    source = re.search(r"- source: (\\S+)", prompt)[1].strip('"')
    os.makedirs("out", exist_ok=True)
    open("out/report.md", "w").write(open(source).read() + os.listdir(folder + "/assets")[0][-4:])
    say(dict(__SKILL_DONE__=True, summary="done", report="out/report.md"))
"""


@pytest.mark.parametrize("as_step", [True, False])
def test_a_skill_gets_its_files_and_its_artifact_comes_home(daemon, as_step):
    repository(daemon, ignored="out/\\nsource.txt\\n")
    (source := daemon.workspace / "source.txt").write_text("given ")
    call = {"skill": install(daemon, SKILL), "input": {"source": str(source)}}
    if as_step:
        run_id = daemon.run_plan({"id": "a", **call}, profile="boxed").steps[0].run_id
    else:
        run_id = daemon.client.run.start(profile="remote", **call).id
    run = daemon.client.run.wait(run_id, until="final")
    assert run.status == "completed" and run.placement.node, run.error
    assert daemon.client.run.read_file(run.id, path=run.artifacts[0].path).content == "given json"


def test_a_skill_that_is_saved_on_a_node_is_loaded_by_the_next_step(daemon):
    repository(daemon)
    save = 'tool("save_skill", name="how-to", description="How", method="Like so."); report()'
    load = """
        text = tool("load_skill", name="how-to")
        report(open(re.search(r"are in (.+)\\.\\)", text)[1] + "/SKILL.md").read())
    """
    steps = daemon.agent_step(save), daemon.agent_step(load, "b", depends_on=["a"])
    plan = daemon.run_plan(*steps, profile="boxed")
    assert "Like so." in plan.steps[1].summary, plan.steps
    assert "Like so." in sh(daemon, "cat Pilot/Skills/how-to/SKILL.md")


def test_a_chat_works_in_a_copy_gets_attachments_and_outlasts_its_worker(daemon):
    repository(daemon, ignored="*.log\\n")
    (outside := daemon.root / "home/note.txt").write_text("ted")
    (ignored := daemon.workspace / "note.log").write_text("no")
    daemon.when_resumed("say(open('first').read())")
    source = """
        sent = [json.loads(line) for line in open(os.environ["HOME"] + "/received.jsonl")]
        write("first", "".join(open(b["uri"][7:]).read() for b in sent[-1]["params"]["prompt"][1:]))
    """
    run = daemon.waiting_chat(source, "remote", files=[str(ignored), str(outside)])
    assert [file.path for file in daemon.client.run.diff(run.id).files] == ["first"]
    daemon.restart()
    daemon.client.run.reply(run.id, text="Go on")
    daemon.until_text("noted", run_id=run.id)
    daemon.client.run.wait(daemon.client.run.finish(run.id).id, until="final")
    daemon.client.run.apply(run.id)
    assert sh(daemon, "cat first") == "noted"


@pytest.mark.ssh
def test_a_node_is_sent_only_what_it_has_not_seen(start_daemon, engine):
    daemon = start_daemon(pool={"hosts": ["box1"]})
    repository(daemon, "head -c 3000000 /dev/urandom > large")

    def stored():
        return sum(p.stat().st_size for p in engine.nodes["box1"].home.rglob("*.pack"))

    assert printed(daemon, "wc -c < large").strip() == "3000000"
    cold = stored()
    sh(daemon, f"echo more > small; {SAVE}")
    assert json.loads(printed(daemon, "git rev-list --count HEAD")) == 2
    assert cold > 3_000_000 and stored() - cold < 20_000
