"""The scheduler's properties, over random graphs, failures, decisions and restarts. No daemon."""

import random
from collections import Counter, deque
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import msgspec
import pytest

from pilotd.plans import events, graph, triage
from pilotd.plans.budget import overrun
from pilotd.plans.scheduler import schedule
from pilotd.plans.state import Phase, PlanState, Result
from pilotd.plans.transitions import PLAN_TRANSITIONS, STEP_TRANSITIONS, actions_of
from pilotd_protocol import (
    Budget,
    Failure,
    FailureKind,
    Pending,
    Plan,
    PlanStatus,
    Spent,
    StepSpec,
    StepStatus,
)

NOW = datetime(2030, 1, 1, tzinfo=UTC)
COMPLETED = Result(status=StepStatus.COMPLETED)
BROKEN = ("failed", "cancelled")


def failed(kind, **fields):
    status = StepStatus.CANCELLED if kind == "cancelled" else StepStatus.FAILED
    return Result(status=status, error=Failure(FailureKind(kind), "It failed.", "Retry."), **fields)


def limited(now, seconds, fallback=None):
    reset = now + timedelta(seconds=seconds)
    error = Failure(FailureKind.RATE_LIMITED, "Too many.", "Wait.", reset)
    return Result(status=StepStatus.FAILED, error=error, retry_at=reset, fallback=fallback)


def spec(id_, *depends_on, command="true"):
    return StepSpec(id=id_, title=id_, command=command, depends_on=list(depends_on))


class Shell:
    """Carries out actions on paper, and checks each against what has been saved so far."""

    def __init__(self, **fields):
        defaults = {"max_parallel": 1, "on_failure": "escalate"}
        plan = Plan(
            id="plan",
            title="Plan",
            goal="A goal",
            status=PlanStatus.DRAFTING,
            profile="agent",
            workspace="/project",
            max_iterations=10,
            isolation="none",
            created_at=NOW,
            updated_at=NOW,
            **defaults | fields,
        )
        self.state = PlanState(plan, 10, 5)
        self.stored = deepcopy(plan)
        self.running = {}
        self.stopped = set()
        self.actions = []
        self.completed = set()
        self.can_start = lambda: True
        self.now = NOW
        self.alarms = set()
        self._ids = count()

    @property
    def plan(self):
        return self.state.plan

    def handle(self, *given):
        for event in given:
            self._apply(event)
        for _ in range(1000):
            if not self._apply(events.Advance()):
                break
        else:
            pytest.fail("The plan advances for ever.")
        assert self.stored == self.plan, "a change was not saved"
        self._check_at_rest()

    def approved(self, *specs):
        self.handle(events.Propose(graph.revise("plan", [], specs)), events.Approve("person"))
        return self

    def end(self, run_id, result):
        self.handle(events.Ended(replace(self.running[run_id], result=result)))

    def end_step(self, step_id, result):
        self.end(self.state.graph.steps[step_id].run_id, result)

    def sleep(self):
        self.now = min(self.alarms)
        self.alarms.remove(self.now)
        self.handle()

    def restart(self, began=True, by="crash"):
        self.state = PlanState(deepcopy(self.stored), 10, 5)
        self.alarms.clear()
        assert {attempt.run_id for attempt in self.state.open.values()} == set(self.running)
        result = failed("interrupted", began=began, interrupted_by=by)
        ended = [events.Ended(replace(one, result=result)) for one in self.state.open.values()]
        self.handle(*[events.Cancel("restart")] * self.plan.cancelling, *ended)

    def _apply(self, event):
        if isinstance(event, events.Ended):
            del self.running[event.attempt.run_id]
        waiting, actions = deque([event]), []
        while waiting:
            for action in schedule(self.state, waiting.popleft(), self.now):
                actions.append(action)
                match action:
                    case events.Start():
                        waiting.append(self._start(action.attempt))
                    case events.Stop():
                        assert action.run_id in self.running
                        self.stopped.add(action.run_id)
                    case events.Wake():
                        self.alarms.add(action.at)
                    case events.SaveStep():
                        self._save_step(action.step)
        if any(isinstance(action, events.SavePlan) for action in actions):
            before, after = self.stored.status, self.plan.status
            assert before is after or after in PLAN_TRANSITIONS[before]
            self.stored = deepcopy(self.plan)
        self.actions += actions
        return actions

    def _start(self, attempt):
        plan = self.plan
        assert not (plan.final or plan.cancelling)
        if attempt.phase in (Phase.STEP, Phase.SETUP):
            assert self.stored.status == "running"
            assert self.stored.approvals[-1].revision == plan.revision
        if attempt.phase is Phase.STEP:
            [step] = [step for step in self.stored.steps if step.id == attempt.step_id]
            assert step.status == "pending" and step.id not in self.completed
            assert self.completed.issuperset(step.depends_on)
            assert not (step.error and step.error.retry_at and step.error.retry_at > self.now)
            assert plan.setup_status in (None, "completed")
            assert all(other.phase is Phase.STEP for other in self.running.values())
            assert len(self.running) < plan.max_parallel
            assert plan.budget.tokens is None or (plan.spent.tokens or 0) < plan.budget.tokens
        else:
            assert not self.running
        if not self.can_start():
            return events.Ended(replace(attempt, result=failed("start_failed")))
        attempt = replace(attempt, run_id=f"run_{next(self._ids)}")
        self.running[attempt.run_id] = attempt
        return events.Started(attempt, "agent")

    def _save_step(self, step):
        for place, old in enumerate(self.stored.steps):
            if old.id == step.id:
                is_released = old.retry_at and old.retry_at <= self.now
                assert is_released or step.status in STEP_TRANSITIONS[old.status]
                self.stored.steps[place] = deepcopy(step)
        if step.status == "completed":
            self.completed.add(step.id)

    def _check_at_rest(self):
        plan, steps = self.plan, {step.id: step for step in self.plan.steps}
        assert self.completed == {id_ for id_, step in steps.items() if step.status == "completed"}
        # A plan that says it is at work has a run or an alarm, and one that waits has neither.
        delays = [step.retry_at for step in steps.values() if step.retry_at]
        # A plan can wait for a person and for a limit at once.
        delayed = delays and plan.status != "waiting_user"
        assert bool(self.running or delayed) == (plan.status in ("drafting", "running"))
        planner_is_at_work = plan.deciding_on or plan.status == "drafting"
        assert not delays or plan.cancelling or planner_is_at_work or min(delays) in self.alarms
        assert {step.run_id for step in steps.values() if step.status == "running"} == {
            run_id for run_id, attempt in self.running.items() if attempt.phase is Phase.STEP
        }
        if plan.status == "completed":
            assert self.completed == set(steps)
        if plan.cancelling:
            assert self.stopped.issuperset(self.running)
        elif plan.final:
            assert not any(step.status == "pending" for step in steps.values())
        elif plan.status in ("running", "waiting_user"):
            self._check_graph(steps)

    def _check_graph(self, steps):
        for step in steps.values():
            held = any(steps[id_].status in (*BROKEN, "blocked") for id_ in step.depends_on)
            assert (step.status == "blocked") == held
        steps_may_start = self.plan.status == "running" and all(
            attempt.phase is Phase.STEP for attempt in self.running.values()
        )
        if steps_may_start and len(self.running) < self.plan.max_parallel:
            pending = (step for step in steps.values() if step.status == "pending")
            due = (step for step in pending if not step.retry_at)
            assert not any(self.completed.issuperset(step.depends_on) for step in due)


class Play:
    """People, agents and crashes, each acting at random."""

    FAILURES = (
        *("check_failed", "reported_failure", "agent_exited", "provider_error"),
        *("cancelled", "auth_required"),
    )

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.names = count()
        setup = {"setup": "make", "setup_status": StepStatus.PENDING}
        self.shell = Shell(
            max_parallel=chance.randint(1, 4),
            on_failure=chance.choice(["auto", "auto", "escalate", "fail"]),
            budget=Budget(tokens=chance.choice([None, None, 1])),
            **chance.choice([{}, setup]),
        )
        self.shell.can_start = lambda: chance.random() > 0.02
        self.shell.handle(chance.choice([events.Draft(), self.proposal()]))

    def specs(self):
        chance, specs, earlier = self.chance, [], sorted(self.shell.completed)
        for _ in range(chance.randint(1, 7)):
            name, command = f"s{next(self.names)}", chance.choice(["true", None])
            needs = chance.sample(earlier, chance.randint(0, min(3, len(earlier))))
            specs.append(spec(name, *needs, command=command))
            earlier.append(name)
        chance.shuffle(specs)
        return specs

    def proposal(self):
        return events.Propose(graph.revise("plan", self.shell.plan.steps, self.specs()))

    def move(self):
        shell, luck = self.shell, self.chance.random()
        if luck < 0.02:
            shell.handle(events.Cancel("person"))
        elif luck < 0.07:
            shell.restart(self.chance.random() < 0.7, self.chance.choice(["crash", "stop"]))
        elif luck < 0.08 and shell.running:
            shell.plan.spent = shell.stored.spent = Spent(tokens=1)
        elif shell.state.delayed and shell.alarms and (luck < 0.3 or not shell.running):
            shell.sleep()
        elif shell.running:
            run_id = self.chance.choice(sorted(shell.running))
            shell.end(run_id, self.result(shell.running[run_id]))
        else:
            shell.handle(self.request())

    def result(self, attempt):
        chance, state = self.chance, self.shell.state
        if attempt.run_id in self.shell.stopped and chance.random() < 0.8:
            return failed("cancelled")
        if attempt.phase is Phase.STEP and chance.random() < 0.1:
            return limited(self.shell.now, chance.randint(1, 9), chance.choice([None, "other"]))
        if chance.random() < 0.3:
            return failed(chance.choice(self.FAILURES))
        answer = {"steps": msgspec.to_builtins(self.specs())}
        if attempt.phase is Phase.JUDGE:
            may_retry = not state.no_retry_because(state.step_of(attempt))
            action = chance.choice(["adapt", "escalate", *["retry"] * 2 * may_retry])
            answer |= {"action": action, "reason": "It seems best."}
        return replace(COMPLETED, answer=answer)

    def request(self):
        chance, state = self.chance, self.shell.state
        allowed = [name for name in actions_of(state.plan) if name != "cancel"]
        # The first is approve or resolve, which move the plan on.
        match chance.choice([*allowed, *allowed[:1] * 8, "expire"]):
            case "approve":
                return events.Approve("person")
            case "edit":
                return self.proposal()
            case "revise":
                return events.Draft("Again")
            case "reject":
                return events.Reject()
            case "expire":
                asked = Pending(id="ask", kind="failure", message="Well?")
                state.plan.pending = [asked]
                return events.Expire()
        if overrun(state.plan):
            state.plan.budget = Budget()
        broken = state.broken_steps()
        steps = chance.choice([broken, chance.sample(broken, min(1, len(broken)))])
        return events.Resolve(chance.choice([*["retry"] * 6, "adapt", "abort"]), steps, None, "me")


def test_every_rule_holds_at_every_moment_of_random_plans():
    seen = Counter()
    for seed in range(1500):
        play = Play(seed)
        try:
            for _ in range(500):
                if play.shell.plan.final:
                    break
                play.move()
            assert play.shell.plan.final
        except AssertionError as error:
            error.add_note(f"The seed is {seed}.")
            raise
        plan = play.shell.plan
        seen.update([plan.status.value, *{(one.by, one.action) for one in plan.decisions}])
    verdicts = [("planner", action) for action in ("retry", "adapt", "escalate")]
    rules = [("daemon", action) for action in ("retry", "wait", "fallback", "escalate")]
    for outcome in ("completed", "failed", "rejected", "cancelled", *verdicts, *rules):
        assert seen[outcome] > 10, outcome


@pytest.mark.parametrize("command", ["true", None])
@pytest.mark.parametrize("kind", sorted(FailureKind))
def test_nobody_but_a_person_repeats_a_command_or_gives_a_fourth_attempt(kind, command):
    shell = Shell(on_failure="auto").approved(spec("a", command=command))
    while shell.running:
        shell.end_step("a", failed(kind))
    retried = command is None and kind in triage.PASSING_FAULTS
    assert (shell.plan.status, shell.plan.steps[0].attempts) == (
        "waiting_user",
        3 if retried else 1,
    )


def test_a_limit_that_never_lifts_reaches_a_person_in_the_end():
    shell = Shell(on_failure="auto").approved(spec("a", command=None))
    while shell.plan.status == "running":
        shell.end_step("a", limited(shell.now, 60)) if shell.running else shell.sleep()
    assert shell.plan.steps[0].attempts == triage.MAX_EXCUSED + triage.MAX_ATTEMPTS


def test_a_failing_provider_is_given_longer_each_time():
    shell = Shell(on_failure="auto").approved(spec("a", command=None))
    for _ in range(3):
        shell.end_step("a", failed("provider_error"))
    starts = [action for action in shell.actions if isinstance(action, events.Start)]
    assert [start.attempt.delay for start in starts] == [0, 5, 20]


@pytest.mark.parametrize("result", [COMPLETED, failed("command_failed")])
def test_the_end_of_a_step_saves_steps_and_not_the_plan(result):
    shell = Shell().approved(spec("a"), spec("b"), spec("c"))
    shell.actions.clear()
    shell.end_step("a", result)
    saves = [action for action in shell.actions if not isinstance(action, events.Start)]
    assert [save.step.id for save in saves] == ["a", "b"]


def test_many_failures_are_decided_over_several_events_and_saved_once():
    shell = Shell(on_failure="auto")
    shell.can_start = lambda: False
    shell.approved(*(spec(f"s{n}") for n in range(600)))
    assert (shell.plan.status, len(shell.stored.decisions)) == ("waiting_user", 600)
    assert sum(isinstance(action, events.SavePlan) for action in shell.actions) == 3


def test_a_daemon_that_is_stopping_starts_nothing():
    shell = Shell().approved(spec("a"), spec("b"))
    [attempt] = shell.running.values()
    schedule(shell.state, events.Ended(replace(attempt, result=COMPLETED)), NOW)
    assert schedule(shell.state, events.Advance(daemon_stopping=True), NOW) == []
    [start] = schedule(shell.state, events.Advance(), NOW)
    assert start.attempt.step_id == "b"


def test_a_fault_stops_the_runs_and_then_fails_the_plan():
    shell = Shell(max_parallel=2).approved(spec("a"), spec("b"), spec("c"))
    shell.handle(events.Fault(failed("internal").error))
    assert len(shell.stopped) == 2 and not shell.plan.final
    shell.end_step("a", COMPLETED)
    shell.end_step("b", failed("internal"))
    assert (shell.plan.status, shell.plan.error.kind) == ("failed", "internal")
    assert [step.status for step in shell.plan.steps] == ["completed", "failed", "cancelled"]
