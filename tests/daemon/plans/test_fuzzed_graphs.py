"""Random graphs of steps that edit shared files, each in a copy of its own."""

import random

from tests.support.projects import per_step, repository, sh

FILES = "abc"
# It keeps both sides' lines, as a good agent would.
AGENT = """
import subprocess
while True:
    conflict = "merge conflict" in prompt
    todo = "sed -i '/^[<=>]/d' a b c" if conflict else {command!r}
    subprocess.run(["sh", "-ec", todo], check=True)
    report()
    end_turn()
"""


def pytest_generate_tests(metafunc):
    metafunc.parametrize("case", range(150 if metafunc.config.getoption("--long") else 3))


def random_steps(daemon, chance):
    """Each adds its id to some files, after noting all the ids that it can see."""
    steps, wrote, before = [], {}, {}
    for number in range(chance.randint(3, 8)):
        id_ = f"step{number}"
        depends_on = [step["id"] for step in steps if chance.random() < 0.3]
        before[id_] = set(depends_on).union(*(before[name] for name in depends_on))
        wrote[id_] = chance.sample(FILES, chance.randint(1, 2))
        edits = (f"sed -i '/^line {chance.randint(1, 6)}$/a {id_}' {name}" for name in wrote[id_])
        command = f"grep -s step a b c built/* > saw-{id_} || true; {'; '.join(edits)}; "
        command += f"mkdir -p built; echo {id_} > built/{id_}"
        step = {"id": id_, "command": command}
        if chance.random() < 0.5:
            step = daemon.agent_step(AGENT.format(command=command), id_)
        fails = {"check": "false"} if "command" in step and chance.random() < 0.15 else {}
        steps.append({**step, "depends_on": depends_on, **fails})
    return steps, wrote, before


def test_no_completed_work_is_lost_and_each_step_saw_its_dependencies(daemon, request, case):
    chance = random.Random(f"{request.config.getoption('--seed')} {case}")
    repository(daemon, "seq -f 'line %g' 6 | tee a b > c", ignored="built/\n")
    steps, wrote, before = random_steps(daemon, chance)
    settings = {"profile": chance.choice(["auto", "boxed"]), "max_parallel": chance.randint(2, 5)}
    plan = per_step(daemon, *steps, on_failure="escalate", send=["built/"], **settings)
    while overlapped := [s for s in plan.steps if s.error and s.error.kind == "merge_conflict"]:
        assert overlapped[0].command, "An agent did not get its overlap."
        daemon.client.plan.resolve(plan.id, action="retry", step_id=overlapped[0].id)
        plan = daemon.client.plan.wait(plan.id)
    assert [s.error for s in plan.steps if s.error and s.error.kind != "check_failed"] == []
    plan = plan if plan.final else daemon.client.plan.resolve(plan.id, action="abort")
    completed = [step.id for step in plan.steps if step.status == "completed"]
    for id_ in completed:
        patch = daemon.client.plan.diff(plan.id, step_id=id_).patch.split("\n")
        assert [line for line in patch if line[1:5] == "step"].count(f"+{id_}") == len(wrote[id_])
        assert not [line for line in patch if line.startswith("+step") and line != f"+{id_}"]
    if completed:
        daemon.client.plan.apply(plan.id)
    for name in FILES:
        lines = sh(daemon, f"cat {name}").split("\n")[:-1]
        expected = [f"line {n}" for n in range(1, 7)] + [i for i in completed if name in wrote[i]]
        assert sorted(lines) == sorted(expected)
    for id_ in completed:
        seen = set(sh(daemon, f"cat saw-{id_}").split())
        for other in before[id_]:
            assert seen >= {f"{name}:{other}" for name in (*wrote[other], f"built/{other}")}
        assert {entry.partition(":")[2] for entry in seen} <= set(completed)
