"""What a step's run is given to do, and what is kept of its report. Pure."""

import re
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Literal

import msgspec

from pilotd.errors import RunFailed
from pilotd.runs.answers import Contract
from pilotd.runs.spec import Command, SkillCall, Task, Work
from pilotd.text import plain
from pilotd_protocol import FailureKind, Plan, Run, Step, StepStatus
from pilotd_protocol.decoding import convert

SUMMARY_CHARS = 4000
SANDBOX_FACTS = (
    "Outside this folder, the home folder is hidden. The network reaches package indexes. A "
    "connection to any other host waits for a person, who may be away, so avoid those."
)


class Report(msgspec.Struct, omit_defaults=True):
    status: Literal["completed", "failed"]
    summary: str
    # It is checked as it is saved, so that a bad one does not spoil the report.
    learned: Any = None


_REPORT = Contract(
    "When you stop, end your answer with one JSON object of this form:\n"
    '{"status": <"completed" or "failed">, '
    '"summary": <what you did, for the user and later steps>}\n'
    'Say "completed" only if you did all of the work.',
    partial(convert, type_=Report),
    veto=re.compile(r'"status"\s*:\s*"fail', re.IGNORECASE),
)


def work_of(plan: Plan, step: Step, dependencies: Sequence[Step], rounds: int | None) -> Work:
    if step.command is not None:
        return Command(step.command)
    prompt = _prompt(plan, step, dependencies, rounds)
    if step.skill is not None:
        return SkillCall(step.skill, step.input, step.parameters, preface=prompt)
    return Task(prompt, _REPORT, _require_success, learned=attrgetter("learned"))


def summary_of(run: Run) -> str | None:
    summary = run.result.get("summary") if isinstance(run.result, dict) else None
    if run.skill and run.result and not isinstance(summary, str):
        summary = msgspec.json.encode(run.result).decode()
    summary = summary or run.handover
    return plain(summary)[:SUMMARY_CHARS] if summary else None


def _require_success(report: Report) -> None:
    if report.status == "failed":
        raise RunFailed(
            FailureKind.REPORTED_FAILURE,
            f"The agent could not do the step: {plain(report.summary)[:SUMMARY_CHARS]}",
            "Remove the obstacle and retry, or change the step.",
        )


def _prompt(plan: Plan, step: Step, dependencies: Sequence[Step], rounds: int | None) -> str:
    if step.continues and not step.cut_off:
        return (
            f"A person has given you {rounds} more rounds of tool calls for the step "
            f'"{step.id}", and you may use tools again. Go on from where you stopped.\n\n'
            f"{step.guidance}"
        )
    parts = [
        "You are carrying out one step of a larger piece of work. Do this step only. "
        f"You have at most {rounds} rounds of tool calls; calls made in parallel are one round."
    ]
    if plan.goal:
        parts.append(f"The overall goal:\n{plan.goal}")
    if plan.history:
        parts.append(plan.history)
    if plan.notes:
        parts.append(f"What is known about the project already:\n{plan.notes}")
    if plan.setup and plan.setup_status is StepStatus.COMPLETED:
        parts.append(f"This setup has run before the steps:\n{plan.setup}")
    if dependencies:
        lines = (
            f"- {other.id}: {other.summary or 'completed'}"
            + (" (Its check then passed.)" if other.check else "")
            for other in dependencies
        )
        parts.append("What the earlier steps reported:\n" + "\n".join(lines))
    parts.append(f"Your step ({step.id}): {step.title}\n{step.instruction or ''}".rstrip())
    if step.guidance:
        parts.append(
            f"This is a new attempt. Check what the last one left behind.\n{step.guidance}"
        )
    if step.cut_off:
        # The rest is said again, since an agent may not have saved the turn that was cut off.
        parts.append(
            "A restart has cut off your work on this step. Check what had already been done, "
            "then go on from there."
        )
    if step.tool_hint:
        parts.append(f"Tools likely needed: {step.tool_hint}")
    if step.check:
        parts.append(
            "You need not run this check yourself: it is run after your report, at no round's "
            "cost. If it fails, you get its output and your remaining rounds to mend it:"
            f"\n{step.check}"
        )
    if plan.isolation == "per_step":
        parts.append(
            "You work in a copy of your own, which is merged afterwards. Other steps may be "
            "changing theirs meanwhile, so change no more than this step needs."
        )
    if plan.contained:
        parts.append(f"You work in a sandbox. {SANDBOX_FACTS}")
    return "\n\n".join(parts)
