"""The planner run: asks an agent for steps, and holds its answer to the rules of a plan."""

from collections.abc import Collection
from functools import partial
from typing import Any

import msgspec

from pilotd.changes.warnings import Topic
from pilotd.json_finder import find_last_array
from pilotd.plans import graph
from pilotd.plans.step_work import SANDBOX_FACTS
from pilotd.runs.answers import Contract
from pilotd.runs.spec import Task
from pilotd_protocol import Plan, RpcError, Step, StepInput, StepSpec, StepStatus
from pilotd_protocol.decoding import BadInput, convert
from pilotd_protocol.plans import Notes

STEP_FORM = """\
{"id": <short unique name>, "title": <one line>, "instruction": <what to do, in full>, \
"tool_hint": <tools likely needed>, "depends_on": [<ids of steps that must finish first>], \
"check": <shell command that exits 0 only if the step worked>}
Every value but depends_on is a string. Leave out keys that you do not need. A step that is \
just a shell command can give "command" in place of "instruction"."""
PROPOSAL_KEYS = """\
"steps": [<step>, ...], "notes": <what you found out that every step needs: the layout, the \
conventions, the command that runs the tests>, "setup": <a shell command to run once before the \
steps, such as to install what is missing into a folder that git ignores; \
leave it out if none is needed>, "verify": <a shell command that must exit 0 after the last step, \
such as the one that runs all the tests; leave it out if there is none>"""
_FORM = f"""\
End your answer with one JSON object of this form: {{{PROPOSAL_KEYS}}}
Each step is {STEP_FORM}"""

# An agent's proposal cannot pick these.
_NOT_THE_PLANNERS = {
    *("profile", "review", "autonomy", "max_iterations", "max_parallel", "timeout"),
    *(name for name in Step.__struct_fields__ if name not in StepSpec.__struct_fields__),
}
_SHOWN = ("status", "summary", "error", *StepSpec.__struct_fields__)


class Proposal(msgspec.Struct):
    steps: list[StepSpec]
    # None leaves the plan's as they are.
    setup: str | None = None
    notes: Notes | None = None
    verify: str | None = None
    # The keys that it had and may not set.
    unused: list[str] = []


def task(plan: Plan, rounds: int) -> Task:
    """The planner's task, whose answer is a Proposal."""
    contract = Contract(_FORM, partial(parse, plan), fallback=partial(_bare_list, plan))
    return Task(_prompt(plan, rounds), contract)


def powers(plan: Plan) -> str:
    if plan.contained:
        return (
            "You may run any command. The project is read-only to you, but you can try a setup or "
            "a check in /tmp. Nothing that you make there reaches the steps."
        )
    return (
        "You may read and search the files in the working folder, also with commands such as ls, "
        "cat, grep, sed -n and git log. Any other command is refused, and you can change nothing."
    )


def _prompt(plan: Plan, rounds: int) -> str:
    parts = [
        "You are the planner. Break the goal below into steps, and do not carry them out. "
        f"{powers(plan)} You have at most {rounds} rounds of tool calls, "
        "so call tools in parallel.",
        f"Goal:\n{plan.goal or plan.title}",
        *([plan.history] if plan.history else []),
        _how_steps_run(plan),
    ]
    if plan.overlaps:
        parts.append(
            f"Some files hold conflict markers: {', '.join(plan.overlaps[:20])}. A step that "
            "settles them is put before yours, so plan none for that."
        )
    if plan.verify:
        parts.append(f"The plan completes only if this passes after the last step:\n{plan.verify}")
    if plan.setup:
        parts.append(f"This setup runs first. One that you propose replaces it:\n{plan.setup}")
    if plan.notes:
        parts.append(f"Every step gets these notes. Any that you give replace them:\n{plan.notes}")
    if plan.steps:
        parts += [
            steps_so_far(plan),
            "Answer with the whole new list of the steps that are still to do. Leave out "
            "completed ones: they are kept, and others may depend on them.",
        ]
    if plan.feedback:
        parts.append(f"What to change:\n{plan.feedback}")
    return "\n\n".join(parts)


def _how_steps_run(plan: Plan) -> str:
    place = "this folder itself"
    if plan.pools:
        place = (
            "a copy of this folder on another machine, at another path. It has the git history "
            "and untracked files, but no ignored ones, such as installed packages: a setup runs "
            "on each machine to make those, so it must work when it is repeated. The person gets "
            "one diff of the files that git does not ignore, so no step should commit or push"
        )
    elif plan.isolation != "none":
        elsewhere = any(text.startswith(Topic.PATH) for text in plan.warnings)
        path = (
            "at another path"
            if elsewhere
            else "shown at this same path, so that virtual environments work"
        )
        copies = "a private copy" if plan.isolation == "per_step" else "one private copy"
        place = (
            f"{copies} of this folder, {path}. It has the git history and all untracked "
            "and ignored files. The person gets one diff of the files that git does not ignore, "
            "so no step should commit or push"
        )
    order = "one at a time" if plan.max_parallel == 1 else f"up to {plan.max_parallel} at a time"
    facts = [
        "A person reviews the steps first. They may then leave, so no step should need them.",
        f"Steps run {order}, in {place}. Write paths relative to it.",
        "Each goes to a fresh agent, which sees only the goal, your notes, that step's "
        "instruction and the summaries of the steps that it depends on.",
        f"That agent has {plan.max_iterations} rounds of tool calls, for reading, editing and "
        "testing together. So name the files and functions in each instruction, keep each step "
        "small, and use as few steps as will do.",
        "Give a check wherever a command can prove the result. It costs no round, and the agent "
        "is shown its output if it fails. Checks, commands and the setup each run in a new bash "
        "in that folder, with no virtual environment activated.",
    ]
    if plan.isolation == "per_step":
        facts.insert(
            2,
            "Steps that do not depend on each other may run side by side, each in a copy of its "
            "own. A step is sure to see only the work of those in its depends_on, and is merged "
            "once its check passes. Let independent work run side by side, but order steps that "
            "would edit the same lines.",
        )
    if plan.arguments:
        facts.append(f"Commands get these environment variables: {', '.join(plan.arguments)}.")
    if plan.contained:
        facts.append(f"All of it runs in a sandbox, as you do. {SANDBOX_FACTS}")
    return "How the steps will run:" + "".join(f"\n- {fact}" for fact in facts)


def steps_so_far(plan: Plan) -> str:
    lines = (msgspec.json.encode(_shown(step)).decode() for step in plan.steps)
    return "\n".join(["These are the steps so far, one a line:", *lines])


def _shown(step: Step) -> dict[str, Any]:
    shown = {key: msgspec.to_builtins(value) for key in _SHOWN if (value := getattr(step, key))}
    if step.status in graph.BROKEN and step.changed_files:
        shown["changed_files"] = step.changed_files
    return shown


def parse(plan: Plan, value: Any, other_keys: Collection[str] = ()) -> Proposal:
    """`other_keys` are those that the caller reads from the same object."""
    steps = value.get("steps")
    if not isinstance(steps, list) or not steps:
        raise BadInput('"steps" must be a list of at least one step.')
    given = convert([_tidy(step) for step in steps], list[StepInput], at="steps")
    specs = [StepSpec(**graph.definition(step)) for step in given]
    before = {step.id: step for step in plan.steps}
    known = {"steps", "setup", "notes", "verify", *other_keys}
    unused = [key for key, entry in value.items() if key not in known and not _is_empty(entry)]
    for spec, written in zip(specs, steps, strict=True):
        old = before.get(spec.id)
        # What it merely repeats from the steps so far is no proposal.
        shown = _shown(old) if old else {}
        proposed = (k for k, v in written.items() if not _is_empty(v) and v != shown.get(k))
        unused += (f'{key} of step "{spec.id}"' for key in proposed if key in _NOT_THE_PLANNERS)
        # A profile that a person chose stays with its step, as long as the work is the same.
        if old and (old.instruction or old.title, old.command) == (
            spec.instruction or spec.title,
            spec.command,
        ):
            spec.profile = old.profile
        spec.review = old.review if old else None
    try:
        revised = graph.revise(plan.id, plan.steps, specs)
    except RpcError as error:
        raise BadInput(error.message) from None
    mends_verify = _command(value, "verify") not in (None, plan.verify)
    if all(step.status is StepStatus.COMPLETED for step in revised) and not mends_verify:
        raise BadInput("every step listed has already completed. List the work that is left.")
    more = {key: _command(value, key) for key in ("setup", "verify")}
    more["notes"] = _joined(value.get("notes"), "\n")
    proposal = convert({"steps": [], **{k: v for k, v in more.items() if v}}, Proposal)
    for key, line in (("setup", proposal.setup), ("verify", proposal.verify)):
        if problem := graph.line_problem(key, line):
            raise BadInput(problem)
    return msgspec.structs.replace(proposal, steps=specs, unused=unused)


def _command(proposal: dict[str, Any], key: str) -> Any:
    line = _joined(proposal.get(key), " && ")
    return None if str(line).strip().lower() in ("", "none", "null", "n/a") else line


def _bare_list(plan: Plan, answer: str) -> Proposal | None:
    """A list of steps with no object around it."""
    array = find_last_array(answer)
    if array is None or array.error or answer[: array.start].rstrip().endswith('":'):
        return None
    return parse(plan, {"steps": array.value})


def _tidy(step: Any) -> Any:
    """Leave out keys that are empty or not the planner's, and mend harmless shapes."""
    if not isinstance(step, dict):
        return step
    step = {k: v for k, v in step.items() if k not in _NOT_THE_PLANNERS and not _is_empty(v)}
    separators = {"tool_hint": ", ", "instruction": "\n", "id": ""}
    mended = {
        key: _joined(step[key], between) for key, between in separators.items() if key in step
    }
    if "depends_on" in step:
        ids = step["depends_on"]
        mended["depends_on"] = [
            _joined(id_, "") for id_ in (ids if isinstance(ids, list) else [ids])
        ]
    return step | mended


def _joined(value: Any, between: str) -> Any:
    """A number, or a list of texts, as one text. Anything else is left for validation to name."""
    if type(value) in (int, float):
        return str(value)
    texts = between and isinstance(value, list) and all(isinstance(one, str) for one in value)
    return between.join(value) if texts else value


def _is_empty(value: Any) -> bool:
    """Models write these for nothing."""
    return value in (None, "", [], {})
