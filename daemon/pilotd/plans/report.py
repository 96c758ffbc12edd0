"""A plan's report in Markdown, for a person, a notice or a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from pilotd.plans.registry import LivePlans
from pilotd.store.queries import Queries
from pilotd.text import plain, plain_line
from pilotd_protocol import (
    Changes,
    FailureKind,
    Plan,
    PlanDiff,
    PlanDiffRequest,
    RpcError,
    Step,
    StepStatus,
)
from pilotd_protocol.durations import duration_text

# GitHub takes 65,536 characters in the description of a pull request.
_STEPS_CHARS, _LIST_CHARS, _TEXT_CHARS, _LINE_CHARS = 30_000, 5000, 2000, 300
# What would be markup, a mention or a reference in a line of plain words.
_ACTIVE = re.compile(r"[\\`*\[\]<>&#@~|!$]|\b_|_\b|://|www\.")
_PASSED = {StepStatus.COMPLETED: "passed", StepStatus.FAILED: "failed"}


class Reports:
    def __init__(self, plans: LivePlans, queries: Queries) -> None:
        self._plans = plans
        self._queries = queries

    async def of(self, plan_id: str) -> str:
        plan, diff = await self._queries.plan(plan_id), None
        if plan.copy and "diff" in plan.actions:
            with suppress(RpcError):
                live = await self._plans.load(plan_id)
                diff = await live.changes.diff(PlanDiffRequest(plan_id=plan_id))
        hosts = await self._queries.hosts_reached(plan_id)
        return markdown(plan, diff, hosts, await self._queries.skills_saved(plan_id))


def markdown(plan: Plan, diff: PlanDiff | None, hosts: Sequence[str], skills: Sequence[str]) -> str:
    """What people and agents wrote stands as code, so that it can link to and mention nothing."""
    unknown_hosts = "Not known, since the plan was not contained."
    sections = {
        "Goal": plan.goal and _block(plan.goal),
        "Steps": _within(_STEPS_CHARS, [_step(n, s) for n, s in enumerate(plan.steps, 1)], "\n\n"),
        "Files changed": _files(plan, diff),
        "Hosts reached": _listed(hosts) or ("None." if plan.contained else unknown_hosts),
        "Skills learned": _listed(skills),
        "Warnings": plan.warnings and _block("\n".join(plan.warnings)),
    }
    errors = filter(None, (plan.error, plan.delivery.error if plan.delivery else None))
    parts = [
        f"# {_words(plan.title)}",
        "\n".join(f"- **{name}:** {value}" for name, value in _facts(plan) if value),
        *(_block(error.message) for error in errors),
        *(f"## {name}\n\n{text}" for name, text in sections.items() if text),
    ]
    return "\n\n".join(parts) + "\n"


def _facts(plan: Plan) -> Iterator[tuple[str, str | None]]:
    done = sum(step.status is StepStatus.COMPLETED for step in plan.steps)
    yield "Status", f"{plan.status}, with {done} of {len(plan.steps)} steps completed"
    yield (
        "Plan",
        _code(plan.id) + (f", following up {_code(plan.parent_id)}" if plan.parent_id else ""),
    )
    yield "Waits for", ", ".join(_code(one.message) for one in plan.pending[:10])
    yield "Schedule", plan.schedule_id and _code(plan.schedule_id)
    yield "Folder", _code(plan.workspace)
    yield "Arguments", ", ".join(_code(f"{k}={v}") for k, v in plan.arguments.items())[:_LIST_CHARS]
    for approval in plan.approvals[-5:]:
        when = f"{approval.time:%Y-%m-%d %H:%M} UTC"
        contained = ", to work in its sandbox" if approval.autonomy else ""
        yield "Approved", f"revision {approval.revision} by {_code(approval.by)}, {when}{contained}"
    for name, line, status in (
        ("Setup", plan.setup, plan.setup_status),
        ("Verify", plan.verify, plan.verify_status),
    ):
        yield name, line and status and f"{_code(line)} {_PASSED.get(status, 'has not passed')}"
    spent = plan.spent
    tokens = (
        "unknown" if spent.tokens is None else "at least " * spent.lower_bound + f"{spent.tokens}"
    )
    yield "Time at work", duration_text(spent.seconds)
    yield "Tokens", tokens
    yield "Cost", "unknown" if spent.cost is None else f"{round(spent.cost, 4):.15g}"
    if delivery := plan.delivery:
        state = "" if plan.delivering else f", {delivery.state}"
        address = f", at {_code(delivery.address)}" if delivery.address and state else ""
        yield "Branch", f"{_code(delivery.branch)}{state}{address}"


def _step(number: int, step: Step) -> str:
    facts = [f"{step.status.capitalize()}."]
    if step.attempts > 1:
        facts.append(f"{step.attempts} attempts.")
    if step.command:
        facts.append(f"Command: {_code(step.command)}.")
    if step.check:
        failed = step.error and step.error.kind is FailureKind.CHECK_FAILED
        how = "passed" if step.status is StepStatus.COMPLETED else "failed" if failed else ""
        facts.append(f"Check: {_code(step.check)} {how}".strip() + ".")
    parts = [f"### {number}. {_words(step.title)}", " ".join(facts)]
    parts += [_block(text) for text in (step.summary, step.error and step.error.message) if text]
    for review in step.reviews[-3:]:
        verdict = "accepted it" if review.accepted else "sent it back"
        parts.append(f"The reviewer {_code(review.profile)} {verdict}.")
        parts += [_block(review.findings)] if review.findings else []
    return "\n\n".join(parts)


def _files(plan: Plan, diff: PlanDiff | None) -> str:
    if plan.isolation == "none":
        return "Not known, since the plan worked in the folder itself."
    if plan.changes is Changes.DISCARDED:
        return "The changes were discarded."
    if diff is None or not diff.total_files:
        return "None." if plan.changes is Changes.NONE else "The diff cannot be read."
    lines = [
        f"- {_code(file.path)}: {file.status}"
        + ("" if file.additions is None else f", +{file.additions} -{file.deletions}")
        for file in diff.files
    ]
    return _within(_LIST_CHARS, lines, "\n", diff.total_files)


def _listed(names: Iterable[str]) -> str:
    return _within(_LIST_CHARS, [f"- {_code(name)}" for name in names], "\n")


def _within(chars: int, entries: list[str], between: str, total: int | None = None) -> str:
    shown = []
    for entry in entries:
        if (chars := chars - len(entry)) < 0:
            break
        shown.append(entry)
    more = (total or len(entries)) - len(shown)
    return between.join(shown) + (f"\n\nAnd {more} more." if more else "")


def _words(text: str) -> str:
    line = plain_line(text)[:_LINE_CHARS]
    return _code(line) if _ACTIVE.search(line) else line


def _code(text: str) -> str:
    line = plain_line(text)
    line = line if len(line) <= _LINE_CHARS else f"{line[:_LINE_CHARS]}..."
    ticks, space = _fence(line, 1), " " * ("`" in line)
    return f"{ticks}{space}{line}{space}{ticks}"


def _block(text: str) -> str:
    text = plain(text).strip()
    text = text if len(text) <= _TEXT_CHARS else f"{text[:_TEXT_CHARS]}..."
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
