"""Saves a live plan and its steps, and keeps the list of what it waits for."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import anyio
import anyio.abc

from pilotd.logs import count_unlogged, log, seconds_since
from pilotd.plans import graph
from pilotd.plans.state import PlanState
from pilotd.plans.transitions import actions_of
from pilotd.store.collector import collector_paused
from pilotd.store.journal import Journal, new_id
from pilotd_protocol import Decision, Pending, PendingKind, PlanStatus, Review, Run, Step
from pilotd_protocol.base import now

# Saving a plan takes time in proportion to its steps. So a plan of more steps than this, when
# only `pending` has changed, pauses between saves for a time in the same proportion.
_SMALL_PLAN, _PAUSE_PER_STEP = 50, 0.001
_LINES_PER_EVENT = 100


class PlanRecord:
    def __init__(self, journal: Journal, state: PlanState, tasks: anyio.abc.TaskGroup) -> None:
        self.state = state
        self.plan = state.plan
        self.ended = anyio.Event()
        self.log = log.bind(plan_id=self.plan.id, schedule_id=self.plan.schedule_id)
        self.journal = journal
        self._tasks = tasks
        self._saved_pending = self.plan.pending
        self._next_pending_save = 0.0
        self._save_is_due = False
        self._lines = 0

    def save(self, *, new_status: bool = False, synced: bool = True) -> None:
        plan = self.plan
        if new_status:
            plan.pending = self._own_pending()
            seconds = {"seconds": seconds_since(plan.created_at)} if plan.final else {}
            self.log.info("plan.status", status=plan.status, revision=plan.revision, **seconds)
        plan.actions, self._saved_pending = actions_of(plan), plan.pending
        self.journal.plan(plan, new_status, synced=synced)
        if plan.final:
            self.ended.set()

    def save_delivery(self) -> None:
        """Its new state is news, like a new status."""
        self.plan.actions = actions_of(self.plan)
        self.journal.plan(self.plan, True, synced=True)

    def save_step(self, step: Step) -> None:
        if self._past_log_limit():
            count_unlogged("step.status", step.status.value)
        else:
            self.log.info("step.status", step_id=step.id, run_id=step.run_id, status=step.status)
        self.journal.step(self.plan, step)
        self.state.graph.steps[step.id].seq = step.seq

    def save_spent(self) -> None:
        self.journal.spent(self.plan)

    def count_iterations(self, step: Step, iterations: int) -> None:
        if step.iterations != iterations:
            step.iterations = iterations
            self.journal.step(self.plan, step, synced=False)

    def set_reviews(self, step: Step, reviews: list[Review]) -> None:
        step.reviews = reviews
        self.log.info("step.reviewed", step_id=step.id, accepted=reviews[-1].accepted)
        self.journal.step(self.plan, step)

    def log_decision(self, decision: Decision) -> None:
        if self._past_log_limit():
            count_unlogged("plan.decided")
        else:
            self.log.info(
                "plan.decided", step_id=decision.step_id, action=decision.action, by=decision.by
            )

    @contextmanager
    def bounded_log(self) -> Iterator[None]:
        """Limit the lines about steps, since writing thousands at once would hold up clients."""
        self._lines = 0
        yield
        if self._lines > _LINES_PER_EVENT:
            self.log.info("plan.more_changes", count=self._lines - _LINES_PER_EVENT)

    def mirror_pending(self, run: Run) -> None:
        """Make the plan wait for whatever its runs wait for, oldest first."""
        plan = self.plan
        kept = [p for p in plan.pending if p.run_id != run.id or p in run.pending]
        pending = [*kept, *(p for p in run.pending if p not in kept)]
        if pending == plan.pending:
            return
        plan.pending = pending
        if anyio.current_time() >= self._next_pending_save:
            self._save_pending()
        elif not self._save_is_due:
            # Nothing is lost meanwhile: a read of the plan takes `pending` from its runs.
            self._save_is_due = True
            self._tasks.start_soon(self._save_pending_later)

    def _save_pending(self) -> None:
        if self.plan.pending != self._saved_pending:
            self.save(synced=False)
            if (steps := len(self.plan.steps)) > _SMALL_PLAN:
                self._next_pending_save = anyio.current_time() + steps * _PAUSE_PER_STEP

    async def _save_pending_later(self) -> None:
        while anyio.current_time() < self._next_pending_save:
            await anyio.sleep_until(self._next_pending_save)
        self._save_is_due = False
        self._save_pending()

    def _past_log_limit(self) -> bool:
        """Count a line of the log. Returns whether it is one too many."""
        self._lines += 1
        return self._lines > _LINES_PER_EVENT

    @collector_paused()
    def _own_pending(self) -> list[Pending]:
        plan = self.plan

        def ask(kind: PendingKind, message: str, **fields: Any) -> Pending:
            name = new_id("ask")
            fields |= {"interaction_id": name} if kind is PendingKind.FAILURE else {}
            if plan.wait_limit:
                fields["deadline"] = now() + timedelta(seconds=plan.wait_limit)
            return Pending(
                id=name,
                kind=kind,
                message=message,
                plan_id=plan.id,
                workspace=plan.workspace,
                **fields,
            )

        if plan.status is PlanStatus.PROPOSED:
            message = f"Approve revision {plan.revision} of: {plan.title}"
            return [ask(PendingKind.APPROVAL, message, revision=plan.revision)]
        if plan.status is not PlanStatus.WAITING_USER:
            return []
        failures = [
            ask(PendingKind.FAILURE, step.error.message, step_id=step.id, run_id=step.run_id)
            for step in self.state.broken_steps()
            if step.error
        ]
        why = plan.error.message if plan.error else ""
        commands = (plan.setup_status, plan.setup_run_id), (plan.verify_status, plan.verify_run_id)
        run_id = next((id_ for st, id_ in commands if st in graph.BROKEN), plan.planner_run_id)
        return failures or [ask(PendingKind.FAILURE, why, run_id=run_id)]
