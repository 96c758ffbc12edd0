"""Plans, steps and permission requests as lines of text."""

import os
from collections.abc import Iterable
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from pilotd_client.cli.terminal import indented, one_line
from pilotd_protocol import (
    Decision,
    Deliver,
    Delivery,
    DeliveryState,
    Failure,
    FailureKind,
    Pending,
    PendingKind,
    Permission,
    Plan,
    Review,
    Revised,
    Run,
    Step,
    StepStatus,
)
from pilotd_protocol.durations import duration_text

APPROVE_CONTAINED = "approve, and let it work in its sandbox"
STATUS_STYLES = {"completed": "green", "failed": "red", "blocked": "yellow", "running": "cyan"}
_SUMMARY_LINES = 20


def plan_text(plan: Plan) -> str:
    """Nothing is shortened: this is what a person approves."""
    lines = [f"Plan {plan.id}, revision {plan.revision}, {plan.status}: {one_line(plan.title)}"]
    if plan.goal and plan.goal != plan.title:
        lines.append(indented("goal:   ", plan.goal, 2))
    copies = "a private copy for each step" if plan.isolation == "per_step" else "a private copy"
    where = "in place" if plan.isolation == "none" else f"in {copies}, changes {plan.changes}"
    lines.append(f"  folder: {one_line(plan.workspace)} ({where})")
    if plan.contained:
        unasked = ", and its agents work there without asking" if plan.autonomy else ""
        lines.append(f"  contained: its sandbox is the boundary{unasked}")
    verified = (
        "" if plan.verify_status in (None, StepStatus.PENDING) else f" [{plan.verify_status}]"
    )
    after = f", from just after its step {plan.from_step}" if plan.from_step else ""
    settings = {
        "follows": plan.parent_id and plan.parent_id + after,
        "overlaps": ", ".join(plan.overlaps),
        "arguments": "\n".join(f"{name}={value}" for name, value in plan.arguments.items()),
        "files": ", ".join(map(os.path.basename, plan.files)),
        "notes": plan.notes,
        "setup": plan.setup,
        "verify": plan.verify and plan.verify + verified,
        "review": plan.review and f"each agent's step, by {plan.review}",
        "deliver": plan.deliver and deliver_text(plan.deliver),
        "leave out": ", ".join(plan.leave_out),
        "pool": ", ".join(plan.pools) or plan.pool,
        "send": plan.pools and ", ".join(plan.send),
    }
    lines += [indented(f"{key + ':':<7} ", str(text), 2) for key, text in settings.items() if text]
    if plan.profile:
        lines.append(f"  profile: {plan.profile}, at most {plan.max_iterations} iterations a step")
    if spending := spending_text(plan):
        lines.append(f"  spent: {spending}")
    for number, step in enumerate(plan.steps, 1):
        state = "" if step.status is StepStatus.PENDING else f" [{step.status}]"
        lines += ["", f"{number:>2}. {one_line(step.id)}: {one_line(step.title)}{state}"]
        fields = {
            "after": ", ".join(step.depends_on),
            "do": step.instruction,
            "tools": step.tool_hint,
            "profile": f"{step.fallback}, as a fallback" if step.fallback else step.profile,
            "waits": step.retry_at and f"until {local_time(step.retry_at)}",
            "command": step.command,
            "skill": step.skill,
            "input": step.input,
            "params": step.parameters,
            "check": step.check,
            "review": step.review,
            "summary": step.summary if step.error is None else None,
            "error": step.error and step.error.message,
            "run": step.run_id,
        }
        lines += [indented(f"{key + ':':<9}", str(v).strip("\n")) for key, v in fields.items() if v]
        lines += [*_handover(step, 4), *(review_text(step, one, 4) for one in step.reviews[-1:])]
    if plan.revised:
        lines += ["", _revised_text(plan.revision, plan.revised)]
    if plan.warnings:
        lines += ["", warnings_text(plan.warnings)]
    if plan.decisions:
        lines += ["", *map(decision_text, plan.decisions)]
    if plan.error:
        lines += ["", failure_text(plan.error)]
    if plan.delivery:
        lines += ["", delivery_text(plan.delivery)]
    return "\n".join(lines)


def _revised_text(revision: int, revised: Revised) -> str:
    lines = [f"Changed since revision {revision - 1}, by {one_line(revised.by)}:"]
    lines += [indented("failed: ", text, 2) for text in revised.failures]
    lines += [indented("why:    ", revised.reason, 2)] if revised.reason else []
    for one in revised.differences:
        verb = "added" if not one.before else "removed" if not one.after else "changed"
        what = f"step {one.step_id}" if one.step_id else one.field
        what = f"the {one.field} of {what}" if one.step_id and one.field != "step" else what
        label = f"{verb} {one_line(what)}{', which was' * (verb == 'changed')}: "
        lines.append(indented(label, one.before or one.after or "", 2))
    if more := revised.total_differences - len(revised.differences):
        lines.append(f"  and {more} more")
    return "\n".join(lines)


def deliver_text(deliver: Deliver) -> str:
    return f"on the branch {deliver.branch}" + (f", to {deliver.to}" if deliver.to else "")


def delivery_text(delivery: Delivery) -> str:
    if delivery.error:
        return failure_text(delivery.error)
    if delivery.state is DeliveryState.EMPTY:
        return "Nothing was delivered, since nothing changed."
    verb = "Delivered" if delivery.state is DeliveryState.DELIVERED else "Being delivered"
    address = f": {delivery.address}" if delivery.address else "."
    return one_line(f"{verb} on the branch {delivery.branch}{address}")


def review_text(step: Step, review: Review, margin: int = 0) -> str:
    verdict = "accepted" if review.accepted else "sent back"
    head = " " * margin + one_line(f"{verdict:<9} {step.id}, by {review.profile}")
    return f"{head}\n{indented('| ', review.findings, margin + 10)}" if review.findings else head


def folder_text(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return one_line(f"~{path[len(home) :]}" if home and f"{path}/".startswith(f"{home}/") else path)


def warnings_text(warnings: Iterable[str]) -> str:
    return "\n".join(indented("warning: ", text, 2) for text in warnings)


def spending_text(plan: Plan) -> str:
    parts = []
    for name in ("seconds", "tokens", "cost"):
        spent, limit = getattr(plan.spent, name), getattr(plan.budget, name)
        if name == "seconds" and (spent or limit):
            of = f" of {duration_text(limit)}" if limit else ""
            parts.append(f"time {duration_text(spent)}{of}")
        elif spent or limit:
            places = 4 if name == "cost" else 0
            amount = "unknown" if spent is None else f"{round(spent, places):.15g}"
            if name == "tokens" and spent and plan.spent.lower_bound:
                amount = f"at least {amount}"
            parts.append(f"{name} {amount}" + (f" of {limit:.15g}" if limit else ""))
    return ", ".join(parts)


def decision_text(decision: Decision) -> str:
    subject = one_line(decision.step_id or "the plan")
    return f"{decision.action:<9} {subject}, decided by {decision.by}: {one_line(decision.reason)}"


def watch_command(subject: Run | Plan) -> str:
    return f"pilotctl {'plan ' if isinstance(subject, Plan) else ''}watch {subject.id}"


def step_headline(step: Step, plan: Plan) -> str:
    count = f" (iteration {step.iterations}/{plan.max_iterations})" if step.iterations else ""
    return f"{step.status:<9} {one_line(step.id)}: {one_line(step.title)}{count}"


def step_outcome(step: Step) -> str | None:
    if step.error:
        return "\n".join([failure_text(step.error, margin=10), *_handover(step, 10)])
    lines = (step.summary or "").split("\n")
    if len(lines) > _SUMMARY_LINES:
        lines = ["...", *lines[-_SUMMARY_LINES:]]
    return indented("| ", "\n".join(lines), 10) if step.summary else None


def _handover(step: Step, margin: int) -> list[str]:
    at_cap = step.error is not None and step.error.kind is FailureKind.ITERATION_CAP
    return [indented("handover: ", step.summary, margin)] if at_cap and step.summary else []


def failure_text(failure: Failure, margin: int = 2) -> str:
    reset = f" The limit resets at {local_time(failure.retry_at)}." if failure.retry_at else ""
    return "\n".join(
        [
            indented("error: ", f"{failure.message} ({failure.kind})", margin),
            indented("hint:  ", failure.hint + reset, margin),
        ]
    )


def permission_text(request: Permission) -> str:
    if request.detail.address:
        return one_line(f"Permission for {request.source} to connect to {request.detail.address}")
    lines = [one_line(f"Permission for {request.source} to {request.kind}: {request.title}")]
    if request.rule == "not_understood":
        lines.append("  A deny rule might apply to this, and the daemon cannot tell.")
    if request.detail.paths and not request.detail.diffs:
        lines.append(indented("paths: ", "\n".join(request.detail.paths), 2))
    lines.append(indented("| ", request.preview, 2))
    if request.prefix:
        lines.append(f"  prefix: {one_line(request.prefix)}")
    return "\n".join(lines)


def wider_match(request: Permission) -> tuple[Literal["prefix", "kind"], str] | None:
    """What more than this very call an answer can be remembered for, and the words for that."""
    if request.prefix:
        return "prefix", f"all `{one_line(request.prefix)}` commands"
    return ("kind", "all edits") if "kind" in request.matches else None


def can_continue(plan: Plan, pending: Pending) -> bool:
    return any(step.can_continue for step in plan.steps if step.id == pending.step_id)


def next_command(pending: Pending, subject: Run | Plan | None = None) -> str:
    """How to answer from a shell."""
    plan = subject if isinstance(subject, Plan) else None
    if pending.kind is PendingKind.APPROVAL:
        contained = " [--autonomy contained]" if plan and plan.can_contain else ""
        return f"pilotctl plan approve {pending.plan_id} --revision {pending.revision}{contained}"
    if pending.kind is PendingKind.FAILURE:
        more = "continue|" if plan and can_continue(plan, pending) else ""
        return f"pilotctl plan resolve {pending.plan_id} {more}retry|adapt|abort"
    if pending.kind is PendingKind.PERMISSION:
        return f"pilotctl permissions allow|deny {pending.permission_id}"
    if pending.kind is PendingKind.QUESTION:
        options = "|".join(one_line(option.id) for option in pending.options)
        answer = f"--option {options}" if options else "TEXT"
        answer = " ".join("--file FILE" for _ in pending.files) or answer
        return f"pilotctl reply {pending.run_id} {answer} --to {pending.id}"
    if pending.kind is PendingKind.RECONNECT:
        return f"pilotctl connect {pending.run_id}"
    if pending.kind is PendingKind.AUTH:
        return f"pilotctl auth {pending.run_id}"
    if pending.kind is PendingKind.CHANGES:
        return f"pilotctl diff|apply|discard {pending.plan_id or pending.run_id}"
    if pending.kind is PendingKind.FAILED:
        return f"pilotctl show {pending.plan_id or pending.run_id}"
    return "a newer pilotctl"


def local_time(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M")


def local_zone() -> str | None:
    linked = os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2]
    try:
        return ZoneInfo(os.environ.get("TZ", "").lstrip(":") or linked).key
    except (KeyError, ValueError, OSError):
        return None
