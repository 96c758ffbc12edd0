"""Following a plan until it ends, or needs a person who is not here."""

from collections import deque
from typing import TYPE_CHECKING

import anyio

from pilotd_client import AsyncClient, AsyncSubscription, RpcError
from pilotd_client.cli import views
from pilotd_client.cli.exits import Exit, exit_for
from pilotd_client.cli.questions import ANSWERABLE, ask_about_plan
from pilotd_client.cli.terminal import Terminal, one_line
from pilotd_client.tasks import task_group
from pilotd_protocol import (
    Event,
    EventType,
    ItemKind,
    Pending,
    PendingKind,
    Plan,
    PlanStatus,
    Step,
    StepStatus,
)
from pilotd_protocol.decoding import BadInput

if TYPE_CHECKING:
    from pilotd_client.cli.board import Board


class PlanFollower:
    def __init__(
        self, client: AsyncClient, terminal: Terminal, plan: Plan, *, approve: bool, wait: bool
    ) -> None:
        self.plan = plan
        self._client = client
        self._terminal = terminal
        self._approve = approve
        self._wait = wait
        self._changed = anyio.Event()
        # Held back while a question is on the screen.
        self._lines: deque[tuple[str, str | None]] = deque()
        self._activity: dict[str | None, str] = {}
        self._announced: set[str] = set()
        self._board: Board | None = None
        if terminal.live:
            from pilotd_client.cli import board

            self._board = board.Board()

    async def follow(self) -> Exit:
        types = [EventType.PLAN_UPDATED, EventType.STEP_UPDATED]
        types += [EventType.ITEM_ADDED, EventType.ITEM_UPDATED] if self._board else []
        self._report_plan()
        subscription = self._client.subscribe(
            after=self.plan.seq, plan_id=self.plan.id, types=types
        )
        try:
            async with subscription as events, task_group() as tasks:
                tasks.start_soon(self._listen, events)
                await self._attend()
        finally:
            self._flush(clear=True)
        return self._conclude()

    async def _attend(self) -> None:
        while not self.plan.final:
            pending = next(iter(self.plan.pending), None)
            self._flush(clear=pending is not None)
            if pending is None:
                if self._board:
                    self._board.show(self.plan, self._activity)
                await self._changed.wait()
            elif self._approve and pending.kind is PendingKind.APPROVAL:
                # --yes stands for one proposal, not for whatever comes later.
                self._approve = False
                await self._client.plan.approve(self.plan.id, revision=self.plan.revision)
                await self._until_settled(pending)
            elif self._terminal.interactive and pending.kind in ANSWERABLE:
                await self._ask(pending)
            else:
                self._announce()
                if not self._wait:
                    return
                await self._changed.wait()

    async def _ask(self, pending: Pending) -> None:
        action = None
        async with task_group() as asking:

            async def withdraw_if_settled() -> None:
                await self._until_settled(pending)
                self._terminal.say("\nThat was settled elsewhere.", "dim")
                asking.cancel_scope.cancel()

            asking.start_soon(withdraw_if_settled)
            action = await ask_about_plan(self._client, self._terminal, self.plan, pending)
        try:
            if action is not None and await action() is not None:
                await self._until_settled(pending)
        except (RpcError, BadInput) as error:
            self._terminal.say(str(error), "red")

    async def _until_settled(self, pending: Pending) -> None:
        while pending in self.plan.pending:
            await self._changed.wait()

    async def _listen(self, events: AsyncSubscription) -> None:
        while batch := await events.next_batch():
            for event in batch:
                self._apply(event)
            self._changed.set()
            self._changed = anyio.Event()

    def _apply(self, event: Event) -> None:
        data = event.data
        if data.plan is not None:
            before, self.plan = self.plan, data.plan
            if (before.status, before.revision) != (self.plan.status, self.plan.revision):
                self._report_change(before)
        elif data.step is not None:
            self.plan.seq = event.seq
            self._update_step(data.step)
        elif data.item is not None and data.item.kind is ItemKind.TOOL_CALL:
            self._activity[event.run_id] = f"{data.item.name}: {data.item.input_summary or ''}"

    def _update_step(self, step: Step) -> None:
        index = next(n for n, old in enumerate(self.plan.steps) if old.id == step.id)
        old, self.plan.steps[index] = self.plan.steps[index], step
        drawn = self._board is not None and step.status is StepStatus.RUNNING
        never_ran = step.status is StepStatus.CANCELLED and step.error is None
        if not (drawn or never_ran or step.status is StepStatus.PENDING):
            self._lines.append(
                (views.step_headline(step, self.plan), views.STEP_STYLES.get(step.status))
            )
            if step.status is not old.status and (outcome := views.step_outcome(step)):
                self._lines.append((outcome, None))

    def _report_plan(self) -> None:
        if self.plan.status is PlanStatus.DRAFTING:
            self._lines.append((f"Drafting plan {self.plan.id} with {self.plan.profile}...", "dim"))
        else:
            self._lines.append((views.plan_text(self.plan) + "\n", None))

    def _report_change(self, before: Plan) -> None:
        if self.plan.status in (PlanStatus.DRAFTING, PlanStatus.PROPOSED):
            self._report_plan()
        elif self.plan.error and before.status is PlanStatus.DRAFTING and not self.plan.final:
            self._lines.append((views.failure_text(self.plan.error), "red"))

    def _announce(self) -> None:
        for pending in self.plan.pending:
            if pending.id not in self._announced:
                self._announced.add(pending.id)
                self._terminal.say(f"Waiting for a person: {one_line(pending.message)}", "yellow")
                self._terminal.say(f"  Answer with: {views.next_command(pending)}")

    def _flush(self, *, clear: bool) -> None:
        if self._board and (clear or self._lines):
            self._board.hide()
        while self._lines:
            self._terminal.say(*self._lines.popleft())

    def _conclude(self) -> Exit:
        plan = self.plan
        if plan.final:
            done = sum(step.status is StepStatus.COMPLETED for step in plan.steps)
            tally = f"{done} of {len(plan.steps)} steps completed"
            self._terminal.say(f"Plan {plan.id} {plan.status}: {tally}.", "bold")
            if plan.error:
                self._terminal.say(views.failure_text(plan.error))
        else:
            self._terminal.say(f"Come back with: pilotctl plan watch {plan.id}")
        if self._terminal.as_json:
            self._terminal.data(plan)
        return exit_for(plan.status, final=plan.final)
