"""The planner run: asks an agent for steps, and holds its answer to the rules of a plan."""

from functools import partial
from typing import Any

import msgspec

from pilotd.plans import graph
from pilotd.runs.answers import Contract
from pilotd.runs.spec import Task
from pilotd_protocol import Plan, RpcError, StepInput, StepSpec, StepStatus
from pilotd_protocol.decoding import BadInput, convert

STEP_FORM = """\
{"id": <short unique name>, "title": <one line>, "instruction": <what to do, in full>, \
"tool_hint": <tools likely needed>, "depends_on": [<ids of steps that must finish first>], \
"check": <shell command that exits 0 only if the step worked>}
Every value is a string, or a list of strings. Only id and title are required. A step that is just \
a shell command can give "command" in place of "instruction"."""
_FORM = f"""\
End your answer with one JSON object of this form: {{"steps": [<step>, ...]}}
Each step is {STEP_FORM}"""

# An agent's proposal cannot pick these.
_NOT_THE_PLANNERS = {"profile", "autonomy", "max_iterations", "max_parallel", "timeout"}


class Proposal(msgspec.Struct):
    steps: list[StepSpec]


def task(plan: Plan, rounds: int) -> Task:
    """The planner's task, whose answer is a Proposal."""
    return Task(_prompt(plan, rounds), Contract(_FORM, partial(parse, plan)))


def _prompt(plan: Plan, rounds: int) -> str:
    parts = [
        "You are the planner. Break the goal below into steps, and do not carry them out. "
        "You may read and search the files in the working folder; you cannot change anything. "
        f"You have at most {rounds} rounds of tool calls, so call tools in parallel.",
        f"Goal:\n{plan.goal or plan.title}",
        "A person will review the steps. Then each goes to a fresh agent, which sees only the "
        "goal, that step's instruction and the summaries of the steps that it depends on, and "
        f"has {plan.max_iterations} rounds of tool calls. So keep each step small and "
        "self-contained, use as few as will do, and give a check wherever a command can prove "
        "the result. The steps may run in a copy of this folder, so write paths relative to it.",
    ]
    if plan.steps:
        parts += [
            steps_so_far(plan),
            "Answer with the whole new list of the steps that are still to do. Leave out "
            "completed ones: they are kept, and others may depend on them.",
        ]
    if plan.feedback:
        parts.append(f"What to change:\n{plan.feedback}")
    return "\n\n".join(parts)


def steps_so_far(plan: Plan) -> str:
    shown = ("status", "summary", "error", *StepSpec.__struct_fields__)
    steps = ({key: value for key in shown if (value := getattr(step, key))} for step in plan.steps)
    lines = (msgspec.json.encode(step).decode() for step in steps)
    return "\n".join(["These are the steps so far, one a line:", *lines])


def parse(plan: Plan, value: Any) -> Proposal:
    steps = value.get("steps")
    if not isinstance(steps, list) or not steps:
        raise BadInput('"steps" must be a list of at least one step.')
    given = convert([_tidy(step) for step in steps], list[StepInput], at="steps")
    specs = [StepSpec(**graph.definition(step)) for step in given]
    before = {step.id: step for step in plan.steps}
    for spec in specs:
        # A profile that a person chose stays with its step, as long as the work is the same.
        old = before.get(spec.id)
        if old and (old.instruction or old.title, old.command) == (
            spec.instruction or spec.title,
            spec.command,
        ):
            spec.profile = old.profile
    try:
        revised = graph.revise(plan.id, plan.steps, specs)
    except RpcError as error:
        raise BadInput(error.message) from None
    if all(step.status is StepStatus.COMPLETED for step in revised):
        raise BadInput("every step listed has already completed. List the work that is left.")
    return Proposal(specs)


def _tidy(step: Any) -> Any:
    """Drop keys that are empty or not the planner's. Models write null or "" for nothing."""
    if not isinstance(step, dict):
        return step
    return {k: v for k, v in step.items() if k not in _NOT_THE_PLANNERS and v not in (None, "")}
