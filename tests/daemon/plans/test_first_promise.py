"""No step starts before its revision is approved, nor before its dependencies have completed."""

import random

import pytest

from tests.support.wire import refused


def random_steps(chance, generation, completed):
    """Each command leaves a trace, so that the log is checked against what really ran."""
    steps, earlier = [], list(completed)
    for number in range(chance.randint(1, 7)):
        name = f"g{generation}s{number}"
        ending = chance.choice(["true"] * 5 + ["false", f"! mkdir {name}"])
        command = f"echo start {name} >> trace; {ending} && echo end {name} >> trace"
        depends_on = chance.sample(earlier, chance.randint(0, min(3, len(earlier))))
        steps.append({"id": name, "title": name, "command": command, "depends_on": depends_on})
        earlier.append(name)
    chance.shuffle(steps)
    return steps


def play(daemon, chance):
    """Act at random as a person might, until the plan ends."""
    plans = daemon.client.plan
    plan = daemon.propose(
        *random_steps(chance, 0, []),
        max_parallel=chance.randint(1, 4),
        on_failure=chance.choice(["escalate", "escalate", "escalate", "fail"]),
    )
    for generation in range(1, 12):
        plan = plans.wait(plan.id)
        if plan.final:
            return plan
        if chance.random() < 0.35:
            completed = [step.id for step in plan.steps if step.status == "completed"]
            steps = random_steps(chance, generation, completed)
            plans.edit(plan.id, revision=plan.revision, steps=steps)
            with refused("stale_revision"):
                plans.approve(plan.id, revision=plan.revision)
            with refused("invalid_state"):
                plans.resolve(plan.id, action="retry")
        elif plan.status == "proposed":
            plans.approve(plan.id, revision=plan.revision)
        else:
            plans.resolve(plan.id, action="retry", step_id=chance.choice(plan.pending).step_id)
    plan = plans.wait(plan.id)
    return plan if plan.final else plans.cancel(plan.id)


@pytest.mark.parametrize("seed", range(40))
def test_steps_start_only_when_approved_and_ready(daemon, seed):
    final = play(daemon, random.Random(seed))

    plan, steps, started, dependencies = None, {}, [], {}
    for event in daemon.events(plan_id=final.id, types=["plan.updated", "step.updated"]):
        if event.data.plan:
            plan, steps = event.data.plan, {step.id: step for step in event.data.plan.steps}
            continue
        step = event.data.step
        assert steps[step.id].status != "completed"
        steps[step.id] = step
        if step.status == "running":
            assert plan.status == "running"
            assert plan.approvals[-1].revision == plan.revision
            assert all(steps[name].status == "completed" for name in step.depends_on)
            assert sum(s.status == "running" for s in steps.values()) <= plan.max_parallel
            started.append(step.id)
            dependencies[step.id] = step.depends_on

    lines = [line.split() for line in (daemon.plans_folder() / "trace").read_text().splitlines()]
    assert sorted(name for what, name in lines if what == "start") == sorted(started)
    ended = set()
    for what, name in lines:
        assert name not in ended
        assert ended.issuperset(dependencies[name])
        ended |= {name} if what == "end" else set()
    assert ended == {step.id for step in final.steps if step.status == "completed"}
    assert (final.status == "completed") == (len(ended) == len(final.steps))
