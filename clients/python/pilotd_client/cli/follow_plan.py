"""Following a plan: its proposals, then its steps."""

from typing import TYPE_CHECKING, Literal

from pilotd_client import AsyncClient, AsyncSubscription
from pilotd_client.cli import views
from pilotd_client.cli.change_commands import offer
from pilotd_client.cli.follower import Follower
from pilotd_client.cli.outages import OutageNews, wait_text
from pilotd_client.cli.paging import gather
from pilotd_client.cli.questions import Action, ask_about_plan
from pilotd_client.cli.terminal import Terminal
from pilotd_protocol import (
    Changes,
    Event,
    EventType,
    ItemKind,
    Pending,
    PendingKind,
    Plan,
    PlanStatus,
    Run,
    Step,
    StepStatus,
)

if TYPE_CHECKING:
    from pilotd_client.cli.board import Board


class PlanFollower(Follower[Plan]):
    def __init__(
        self,
        client: AsyncClient,
        terminal: Terminal,
        plan: Plan,
        *,
        approve: bool,
        autonomy: Literal["contained"] | None,
        apply: bool,
        wait: bool,
    ) -> None:
        super().__init__(client, terminal, plan, wait=wait)
        self._approve = approve
        self._autonomy = autonomy
        self._applying = apply
        self._activity: dict[str | None, str] = {}
        self._decisions_shown = len(plan.decisions)
        self._warned: set[str] = set()
        self._outages = OutageNews()
        self._last_wait: str | None = None
        self._board: Board | None = None
        if terminal.live:
            from pilotd_client.cli import board

            self._board = board.Board()

    async def _begin(self) -> AsyncSubscription:
        types = [EventType.PLAN_UPDATED, EventType.STEP_UPDATED, EventType.RUN_UPDATED]
        types += [EventType.ITEM_ADDED, EventType.ITEM_UPDATED] if self._board else []
        self._report_plan()
        for run in (
            await gather(self._client.run.list, plan_id=self.subject.id, final=False)
        ).items:
            self._report_delay(run)
        return self._client.subscribe(after=self.subject.seq, plan_id=self.subject.id, types=types)

    async def _answer_unasked(self, pending: Pending) -> bool:
        if not (self._approve and pending.kind is PendingKind.APPROVAL):
            return False
        # --yes stands for one proposal, not for whatever comes later.
        self._approve = False
        await self._client.plan.approve(
            self.subject.id, revision=self.subject.revision, autonomy=self._autonomy
        )
        return True

    async def _question(self, pending: Pending) -> Action:
        return await ask_about_plan(self._client, self._terminal, self.subject, pending)

    def _apply(self, event: Event) -> None:
        data = event.data
        if data.plan is not None:
            before, self.subject = self.subject, data.plan
            for decision in self.subject.decisions[self._decisions_shown :]:
                self._print(views.decision_text(decision), "yellow")
            self._decisions_shown = len(self.subject.decisions)
            for name, old, new in (
                ("setup", before.setup_status, data.plan.setup_status),
                ("verify", before.verify_status, data.plan.verify_status),
            ):
                if new not in (old, None, StepStatus.PENDING):
                    self._print(f"{new:<9} {name}", "dim")
            if (before.status, before.revision) != (data.plan.status, data.plan.revision):
                self._report_change(before)
        elif data.step is not None:
            self.subject.seq = event.seq
            self._update_step(data.step)
        elif data.run is not None:
            self._report_delay(data.run)
        elif data.item is not None and data.item.kind is ItemKind.TOOL_CALL:
            self._activity[event.run_id] = f"{data.item.name}: {data.item.input_summary or ''}"
        elif data.item is not None and data.item.kind is ItemKind.STATUS:
            self._activity[event.run_id] = data.item.text

    def _update_step(self, step: Step) -> None:
        plan = self.subject
        index = next(n for n, old in enumerate(plan.steps) if old.id == step.id)
        old, plan.steps[index] = plan.steps[index], step
        drawn = self._board is not None and step.status is StepStatus.RUNNING
        never_ran = step.status is StepStatus.CANCELLED and step.error is None
        if step.reviews[-1:] not in ([], old.reviews[-1:]):
            self._print(views.review_text(step, step.reviews[-1]), "yellow")
        elif not (drawn or never_ran or step.status is StepStatus.PENDING):
            self._print(views.step_headline(step, plan), views.STATUS_STYLES.get(step.status))
            if step.status is not old.status and (outcome := views.step_outcome(step)):
                self._print(outcome)

    def _report_delay(self, run: Run) -> None:
        if (wait := wait_text(run)) and wait != self._last_wait:
            self._last_wait = wait
            self._print(wait, "yellow")
        if news := self._outages.about(run):
            self._print(news, "yellow")

    def _report_plan(self) -> None:
        plan = self.subject
        if plan.status is PlanStatus.DRAFTING:
            where = views.folder_text(plan.workspace)
            self._print(f"Drafting plan {plan.id} with {plan.profile}, in {where}...", "dim")
        else:
            self._print(views.plan_text(plan) + "\n")
            self._warned.update(plan.warnings)

    def _report_change(self, before: Plan) -> None:
        plan = self.subject
        if plan.status in (PlanStatus.DRAFTING, PlanStatus.PROPOSED):
            self._report_plan()
        elif plan.error and plan.error != before.error and not plan.final:
            self._print(views.failure_text(plan.error), "red")

    def _flush(self, *, pausing: bool) -> None:
        if self._board and (pausing or self._output):
            self._board.hide()
        super()._flush(pausing=pausing)
        if self._board and not pausing:
            self._board.show(self.subject, self._activity)

    async def _conclude(self) -> None:
        plan = self.subject
        if plan.final:
            done = sum(step.status is StepStatus.COMPLETED for step in plan.steps)
            tally = f"{done} of {len(plan.steps)} steps completed"
            self._terminal.say(f"Plan {plan.id} {plan.status}: {tally}.", "bold")
            if plan.error:
                self._terminal.say(views.failure_text(plan.error))
            if new := [text for text in plan.warnings if text not in self._warned]:
                self._terminal.say(views.warnings_text(new), "yellow")
            if plan.delivering:
                plan = self.subject = await self._client.plan.wait(plan.id)
            if plan.delivery:
                self._terminal.say(views.delivery_text(plan.delivery))
            if plan.changes is Changes.PENDING:
                await self._offer_changes(plan)

    async def _offer_changes(self, plan: Plan) -> None:
        applying = self._applying and plan.status is PlanStatus.COMPLETED
        self.subject = await offer(self._client, self._terminal, plan, applying=applying)
