"""The rules of a plan's graph. Pure."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Any

from pilotd_protocol import ErrorKind, Plan, RpcError, Step, StepSpec, StepStatus
from pilotd_protocol.decoding import suggestion

MAX_STEPS = 10_000
MAX_ID_CHARS = 100
# Linux takes at most 128 KiB in one argument.
MAX_COMMAND_BYTES = 100_000
_PROBLEMS_SHOWN = 10

BROKEN = (StepStatus.FAILED, StepStatus.CANCELLED)


def invalid_plan(message: str, steps: Sequence[str] = ()) -> RpcError:
    return RpcError(ErrorKind.INVALID_PLAN, message, steps=list(dict.fromkeys(steps)))


def definition(step: StepSpec) -> dict[str, Any]:
    """The part of a step that is approved."""
    return {name: getattr(step, name) for name in StepSpec.__struct_fields__}


def needs_agent(step: StepSpec) -> bool:
    """Such a step needs a profile, counts iterations, and may be retried without a person."""
    return step.command is None


def reviewer(plan: Plan, step: StepSpec) -> str | None:
    return step.review or (plan.review if needs_agent(step) else None)


def validate(steps: Sequence[StepSpec]) -> None:
    if not 0 < len(steps) <= MAX_STEPS:
        raise invalid_plan(f"A plan needs between 1 and {MAX_STEPS} steps, not {len(steps)}.")
    counts = Counter(step.id for step in steps)
    problems = [(id_, "the id is used more than once.") for id_, n in counts.items() if n > 1]
    for step in steps:
        if len(problems) < _PROBLEMS_SHOWN:
            problems += [(step.id, problem) for problem in _problems(step, counts)]
    if problems := problems[:_PROBLEMS_SHOWN]:
        message = " ".join(f'Step "{id_[:MAX_ID_CHARS]}": {what}' for id_, what in problems)
        raise invalid_plan(message, [id_[:MAX_ID_CHARS] for id_, _ in problems])
    try:
        TopologicalSorter({step.id: step.depends_on for step in steps}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"These steps depend on each other in a cycle: {' -> '.join(cycle)}."
        raise invalid_plan(message, cycle) from None


def revise(plan_id: str, current: Sequence[Step], specs: Sequence[StepSpec]) -> list[Step]:
    """The steps of a new revision. Completed ones stay as they are; the rest start afresh."""
    before = {step.id: step for step in current}
    named = {spec.id for spec in specs}
    steps = [s for s in current if s.status is StepStatus.COMPLETED and s.id not in named]
    for spec in specs:
        old = before.get(spec.id)
        if old is None or old.status is not StepStatus.COMPLETED:
            attempts = old.attempts if old else 0
            steps.append(Step(**definition(spec), plan_id=plan_id, attempts=attempts))
        elif definition(spec) == definition(old):
            steps.append(old)
        else:
            raise invalid_plan(
                f'Step "{spec.id}" has completed and cannot change. Leave it as it is, or leave '
                "it out, and give new work a new id.",
                [spec.id],
            )
    validate(steps)
    return steps


class StepGraph:
    """Which steps can start. It is told of each change, so a step costs the same in any plan."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = {step.id: step for step in steps}
        self.unfinished = len(steps)
        self._in_order = steps
        self._places = {step.id: place for place, step in enumerate(steps)}
        # How many of each step's dependencies have yet to complete.
        self._awaited = {step.id: len(step.depends_on) for step in steps}
        self._dependants: defaultdict[str, list[Step]] = defaultdict(list)
        self._ready: list[int] = []
        for step in steps:
            # Decoding gave each edge a string of its own, which is most of a dense plan's memory.
            step.depends_on = [self.steps[id_].id for id_ in step.depends_on]
            for dependency in step.depends_on:
                self._dependants[dependency].append(step)
        for step in steps:
            self.moved(step)

    def moved(self, step: Step) -> None:
        if step.status is StepStatus.COMPLETED:
            self.unfinished -= 1
            for dependant in self._dependants[step.id]:
                self._awaited[dependant.id] -= 1
                self._offer(dependant)
        else:
            self._offer(step)

    def take_ready(self) -> Step | None:
        """The first pending step whose dependencies have all completed."""
        while self._ready:
            place = heappop(self._ready)
            # A step may have been offered twice.
            repeated = self._ready and self._ready[0] == place
            if not repeated and self._in_order[place].status is StepStatus.PENDING:
                return self._in_order[place]
        return None

    def dependencies(self, step: Step) -> list[Step]:
        return [self._in_order[n] for n in sorted({self._places[id_] for id_ in step.depends_on})]

    def dependants(self, step: Step) -> list[Step]:
        return self._dependants[step.id]

    def after(self, steps: Sequence[Step]) -> set[str]:
        """The ids of the steps that depend on any of these, at any distance."""
        found: set[str] = set()
        waiting = list(steps)
        while waiting:
            for step in self.dependants(waiting.pop()):
                if step.id not in found:
                    found.add(step.id)
                    waiting.append(step)
        return found

    def _offer(self, step: Step) -> None:
        if step.status is StepStatus.PENDING and not (self._awaited[step.id] or step.retry_at):
            heappush(self._ready, self._places[step.id])


def _problems(step: StepSpec, ids: Counter[str]) -> list[str]:
    problems = []
    if not (0 < len(step.id) <= MAX_ID_CHARS and step.id.isprintable()):
        problems.append(f"an id is 1 to {MAX_ID_CHARS} printable characters.")
    elif step.id != step.id.strip():
        problems.append("an id cannot start or end with a space.")
    if not step.title.strip():
        problems.append("the title is empty.")
    if step.skill is not None and step.command is not None:
        problems.append("give a command or a skill, not both.")
    if step.skill is None and (step.input or step.parameters):
        problems.append("input and parameters need a skill.")
    missing = next((name for name in step.depends_on if name not in ids), None)
    if missing is not None:
        others = (id_ for id_ in ids if id_ != step.id)
        problems.append(
            f'it depends on "{missing[:MAX_ID_CHARS]}", which is not a step. '
            + suggestion(missing, others)
        )
    lines = (("command", step.command), ("check", step.check))
    return problems + [problem for key, line in lines if (problem := line_problem(key, line))]


def line_problem(key: str, line: str | None) -> str | None:
    if line is not None and not line.strip():
        return f"the {key} is empty. Leave it out instead."
    if line is not None and ("\0" in line or len(line.encode()) > MAX_COMMAND_BYTES):
        return f"the {key} holds a NUL, or is over {MAX_COMMAND_BYTES} bytes."
    return None
