"""What a follow-up's agents are told: its goal, and the plans before it. Pure."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from pilotd.plans.commits import completed_steps
from pilotd.text import ending, headline
from pilotd_protocol import Comment, Plan, Step, StepStatus
from pilotd_protocol.decoding import BadInput

_OPENING = "This follows up earlier work, whose changes are in the folder already.\n\n"
_HISTORY_CHARS, _GOAL_CHARS, _SUMMARY_CHARS, _STEPS_TOLD = 20_000, 4000, 600, 25


def goal_of(feedback: str | None, comments: Sequence[Comment]) -> str | None:
    lines = []
    for comment in comments:
        path = PurePosixPath(comment.path)
        if path.is_absolute() or ".." in path.parts:
            raise BadInput(f'comments: "{comment.path[:200]}" must be relative to the workspace.')
        lines.append(f"{path}{f', line {comment.line}' if comment.line else ''}: {comment.text}")
    remarks = "\n".join(["Address these comments:", *lines]) if lines else ""
    return "\n\n".join(filter(None, ((feedback or "").strip(), remarks))) or None


def of(parent: Plan, until: Step | None) -> str:
    """`until` is the last of the parent's steps whose changes are kept."""
    kept = {step.id for step in completed_steps(parent, until)}
    lines = [f"An earlier plan ({parent.status}): {(parent.goal or parent.title)[:_GOAL_CHARS]}"]
    for step in parent.steps[-_STEPS_TOLD:]:
        said = headline(step.error.message if step.error else step.summary or "", _SUMMARY_CHARS)
        undone = step.status is StepStatus.COMPLETED and step.id not in kept
        lines.append(
            f"- {headline(step.title)} ({'taken back' if undone else step.status}): {said}"
        )
    if parent.error:
        lines.append(f"It ended thus: {parent.error.message}")
    before = (parent.history or "").removeprefix(_OPENING)
    return _OPENING + ending("\n\n".join([before, "\n".join(lines)]), _HISTORY_CHARS)
