"""A live plan's record: its status, its steps' statuses, and what it waits for."""

from collections.abc import Callable
from datetime import timedelta
from itertools import takewhile
from typing import Any

import anyio

from pilotd.logs import log, seconds_since
from pilotd.plans import graph
from pilotd.plans.transitions import PLAN_TRANSITIONS, STEP_TRANSITIONS, actions_of
from pilotd.store.journal import Journal, new_id
from pilotd_protocol import (
    Changes,
    Decision,
    Pending,
    PendingKind,
    Plan,
    PlanStatus,
    Run,
    Step,
    StepStatus,
)
from pilotd_protocol.base import now

REASON_CHARS = 4000


class PlanRecord:
    def __init__(self, journal: Journal, plan: Plan) -> None:
        # Called in the transaction that ends the plan.
        self.on_end: Callable[[], None] = lambda: None
        self.plan = plan
        self.frontier = graph.Frontier(plan.steps)
        self.ended = anyio.Event()
        self.log = log.bind(plan_id=plan.id, schedule_id=plan.schedule_id)
        self._journal = journal

    @property
    def approved(self) -> bool:
        return any(approval.revision == self.plan.revision for approval in self.plan.approvals)

    def broken_steps(self) -> list[Step]:
        return [step for step in self.plan.steps if step.status in graph.BROKEN]

    def save(self, *, new_status: bool = False) -> None:
        self.plan.actions = actions_of(self.plan)
        self._journal.plan(self.plan, new_status)

    def set_changes(self, changes: Changes) -> None:
        if changes is not self.plan.changes:
            self.plan.changes = changes
            self.log.info("plan.changes", changes=changes)
            self.save()

    def save_spent(self) -> None:
        self._journal.spent(self.plan)

    @property
    def planner_attempts(self) -> int:
        """Drafts since the last thing that a person decided."""
        recent = takewhile(lambda d: d.by == "daemon", reversed(self.plan.decisions))
        return 1 + sum(decision.step_id is None for decision in recent)

    def decide(self, step: Step | None, action: str, reason: str, by: str) -> None:
        """The caller saves the plan."""
        step_id = step.id if step else None
        self.log.info("plan.decided", step_id=step_id, action=action, by=by)
        self.plan.decisions.append(
            Decision(
                step_id=step_id,
                attempt=step.attempts if step else self.planner_attempts,
                action=action,
                reason=reason[:REASON_CHARS],
                by=by,
                time=now(),
            )
        )

    def is_escalated(self, step: Step) -> bool:
        last = next((d for d in reversed(self.plan.decisions) if d.step_id == step.id), None)
        return last is not None and (last.action, last.attempt) == ("escalate", step.attempts)

    def move(self, status: PlanStatus, **changes: Any) -> None:
        plan = self.plan
        # A plan that was never saved is taking its first status.
        if plan.seq and status not in PLAN_TRANSITIONS[plan.status]:
            raise AssertionError(f"a plan cannot go from {plan.status} to {status}")
        for name, value in changes.items():
            setattr(plan, name, value)
        if "steps" in changes:
            self.frontier = graph.Frontier(plan.steps)
        plan.status, plan.final = status, not PLAN_TRANSITIONS[status]
        plan.pending = self._own_pending()
        if plan.final:
            for step in plan.steps:
                if step.status is StepStatus.PENDING:
                    self.move_step(step, StepStatus.CANCELLED)
            plan.finished_at, plan.cancelling = now(), False
            self.ended.set()
            self.on_end()
        seconds = {"seconds": seconds_since(plan.created_at)} if plan.final else {}
        self.log.info("plan.status", status=status, revision=plan.revision, **seconds)
        self.save(new_status=True)

    def move_step(self, step: Step, status: StepStatus, **changes: Any) -> None:
        if status not in STEP_TRANSITIONS[step.status]:
            raise AssertionError(f"a step cannot go from {step.status} to {status}")
        step.status = status
        self.frontier.moved(step)
        for name, value in changes.items():
            setattr(step, name, value)
        self.log.info("step.status", step_id=step.id, run_id=step.run_id, status=status)
        self._journal.step(self.plan, step)

    def count_iterations(self, step: Step, iterations: int) -> None:
        if step.iterations != iterations:
            step.iterations = iterations
            self._journal.step(self.plan, step, synced=False)

    def update_blocked(self) -> None:
        blocked = graph.blocked_ids(self.plan.steps)
        for step in self.plan.steps:
            if step.status is StepStatus.PENDING and step.id in blocked:
                self.move_step(step, StepStatus.BLOCKED)
            elif step.status is StepStatus.BLOCKED and step.id not in blocked:
                self.move_step(step, StepStatus.PENDING)

    def mirror_pending(self, run: Run) -> None:
        """A plan waits for whatever its runs wait for, oldest first."""
        kept = [p for p in self.plan.pending if p.run_id != run.id or p in run.pending]
        pending = [*kept, *(p for p in run.pending if p not in kept)]
        if pending != self.plan.pending:
            self.plan.pending = pending
            self.save()

    def _own_pending(self) -> list[Pending]:
        plan = self.plan

        def ask(kind: PendingKind, message: str, **fields: Any) -> Pending:
            name = new_id("ask")
            fields |= {"interaction_id": name} if kind is PendingKind.FAILURE else {}
            if plan.wait_limit:
                fields["deadline"] = now() + timedelta(seconds=plan.wait_limit)
            return Pending(id=name, kind=kind, message=message, plan_id=plan.id, **fields)

        if plan.status is PlanStatus.PROPOSED:
            message = f"Approve revision {plan.revision} of: {plan.title}"
            return [ask(PendingKind.APPROVAL, message, revision=plan.revision)]
        if plan.status is not PlanStatus.WAITING_USER:
            return []
        failures = [
            ask(PendingKind.FAILURE, step.error.message, step_id=step.id, run_id=step.run_id)
            for step in self.broken_steps()
            if step.error
        ]
        why = plan.error.message if plan.error else ""
        run_id = plan.setup_run_id if plan.setup_status in graph.BROKEN else plan.planner_run_id
        return failures or [ask(PendingKind.FAILURE, why, run_id=run_id)]
