"""One attempt at a step: the command or the agent's work, then the report and the check."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

import anyio.to_thread
import msgspec

from pilotd.errors import RunFailed
from pilotd.runs.conversation import CommandResult, Conversation
from pilotd.runs.service import Runs
from pilotd.runs.skill_work import SkillWork
from pilotd.runs.structured import Contract, ask, ask_for_result
from pilotd.text import ending
from pilotd_protocol import FailureKind, Plan, Run, Step
from pilotd_protocol.decoding import convert

SUMMARY_CHARS = 4000
_CHECK_OUTPUT_CHARS = 8000
_ERROR_OUTPUT_CHARS = 1000


class Report(msgspec.Struct):
    status: Literal["completed", "failed"]
    summary: str


_REPORT = Contract(
    "When you stop, end your answer with one JSON object of this form:\n"
    '{"status": <"completed" or "failed">, "summary": <what you did, for the steps that follow>}\n'
    'Say "completed" only if the work is really done.',
    partial(convert, type_=Report),
    veto=re.compile(r'"status"\s*:\s*"fail', re.IGNORECASE),
)


async def attempt(plan: Plan, step: Step, runs: Runs, conversation: Conversation) -> None:
    if step.command is not None:
        await _run_command(step.command, step.check, conversation)
        return
    if job := runs.live[conversation.record.run.id].job:
        await job.play(conversation)
        # A job that has ended takes no more prompts, so a failed check is final.
        if step.check and (check := await conversation.command(step.check, "check")).code:
            conversation.record.update(result=None, result_path=None, artifacts=[])
            raise _failure(FailureKind.CHECK_FAILED, "check", check)
        return
    prompt = _prompt(plan, step, conversation.iterations.cap)
    if step.skill is None:
        await _until_checked(step, prompt, partial(_work, conversation), conversation)
        return
    task = await anyio.to_thread.run_sync(runs.stage_step, step, conversation.record.run)
    skill = await SkillWork.of(conversation)
    await skill.provide_dependencies(conversation)

    async def run_skill(prompt: str) -> None:
        await skill.keep(await ask(conversation, prompt, skill.contract))

    await _until_checked(step, f"{prompt}\n\n{task}", run_skill, conversation)


async def prepare(line: str, conversation: Conversation) -> None:
    await _run_command(line, None, conversation)


def summary_of(run: Run) -> str | None:
    summary = run.result.get("summary") if isinstance(run.result, dict) else None
    if run.skill and run.result and not isinstance(summary, str):
        summary = msgspec.json.encode(run.result).decode()
    return summary[:SUMMARY_CHARS] if summary else None


async def _run_command(line: str, check_line: str | None, conversation: Conversation) -> None:
    result = await conversation.command(line, "command")
    output = result.output.text
    report = Report("failed" if result.code else "completed", ending(output, SUMMARY_CHARS))
    conversation.record.update(
        output_text=output,
        output_truncated=result.output.truncated,
        result=msgspec.to_builtins(report),
    )
    if result.code:
        raise _failure(FailureKind.COMMAND_FAILED, "command", result)
    if check_line is not None and (check := await conversation.command(check_line, "check")).code:
        raise _failure(FailureKind.CHECK_FAILED, "check", check)


async def _work(conversation: Conversation, prompt: str) -> None:
    report = await ask_for_result(conversation, prompt, _REPORT)
    if report.status == "failed":
        raise RunFailed(
            FailureKind.REPORTED_FAILURE,
            f"The agent could not do the step: {report.summary[:SUMMARY_CHARS]}",
            "Remove the obstacle and retry, or change the step.",
        )


async def _until_checked(
    step: Step, prompt: str, work: Callable[[str], Awaitable[None]], conversation: Conversation
) -> None:
    while True:
        await work(prompt)
        if step.check is None:
            return
        check = await conversation.command(step.check, "check")
        if check.code == 0:
            return
        # The check has disproved the report, so it must not stand as the result.
        conversation.record.update(result=None, result_path=None, artifacts=[])
        if conversation.iterations.spent:
            raise _failure(FailureKind.CHECK_FAILED, "check", check)
        prompt = (
            f"The step is not done: its check {check.outcome}. Mend the cause, not the check.\n\n"
            f"Check:\n{step.check}\n\nOutput:\n{ending(check.output.text, _CHECK_OUTPUT_CHARS)}"
        )


def _prompt(plan: Plan, step: Step, rounds: int | None) -> str:
    parts = [
        "You are carrying out one step of a larger piece of work. Do this step only. "
        f"You have at most {rounds} rounds of tool calls; calls made in parallel are one round."
    ]
    if plan.goal:
        parts.append(f"The overall goal:\n{plan.goal}")
    if done := [other for other in plan.steps if other.id in step.depends_on]:
        lines = (f"- {other.id}: {other.summary or 'completed'}" for other in done)
        parts.append("What the earlier steps reported:\n" + "\n".join(lines))
    parts.append(f"Your step ({step.id}): {step.title}\n{step.instruction or ''}".rstrip())
    if step.guidance:
        parts.append(
            f"This is a new attempt. Check what the last one left behind.\n{step.guidance}"
        )
    if step.tool_hint:
        parts.append(f"Tools likely needed: {step.tool_hint}")
    if step.check:
        parts.append(f"Afterwards this will be run for you, and must exit 0:\n{step.check}")
    return "\n\n".join(parts)


def _failure(kind: FailureKind, noun: str, result: CommandResult) -> RunFailed:
    output = ending(result.output.text, _ERROR_OUTPUT_CHARS)
    message = f"The {noun} {result.outcome}" + (f": {output}" if output else ".")
    return RunFailed(kind, message, "Mend the cause and retry, or change the step.")
