"""A plan in the editor: its proposals, its steps' progress, and its changes."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count

import anyio

from pilotd_client import AsyncSubscription, ConnectionFailed, RpcError
from pilotd_client.acp import updates
from pilotd_client.acp.editor import Json
from pilotd_client.acp.feed import Feed
from pilotd_client.acp.patches import diffs_of
from pilotd_client.cli import views
from pilotd_client.cli.outages import wait_text
from pilotd_client.tasks import task_group
from pilotd_protocol import (
    Changes,
    Event,
    EventType,
    Pending,
    PendingKind,
    Plan,
    PlanDiff,
    PlanStatus,
    Run,
    Step,
    StepStatus,
)

_TYPED_ANSWERS = (PendingKind.QUESTION, PendingKind.FAILURE)
_PATCH_CHARS = 50_000
_NOT_DRAWN = re.compile(r"^(rename from|old mode|new file mode 1[02](?!0644))", re.MULTILINE)
# Each offer is a tool call of its own.
_offers = count(1)


class PlanFeed(Feed[Plan]):
    # The diff that the person was last offered.
    shown: PlanDiff | None = None
    _last_wait: str | None = None

    @property
    def at_rest(self) -> bool:
        plan = self.subject
        return (
            plan.final or self.holds_put_off or any(p.kind in _TYPED_ANSWERS for p in plan.pending)
        )

    async def replay(self) -> None:
        plan = self.subject
        self._screen.update(
            updates.chunk("user_message", f"/plan {plan.goal or plan.title}", plan.id)
        )
        self._screen.say(updates.fenced(views.plan_text(plan)))
        self._screen.update(updates.plan_entries(plan))

    async def offer_changes(self) -> None:
        plan, screen = self.subject, self._screen
        if plan.changes is not Changes.PENDING:
            return
        diff = self.shown = await self._client.plan.diff(plan.id)
        self._warn(text for text in diff.warnings if text not in plan.warnings)
        card, chosen = self._card_of(diff, "Apply the changes"), None
        name = card["toolCallId"]
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._withdraw_when_dealt_with, tasks.cancel_scope)
                chosen = await screen.choose(
                    card, [("apply", "Apply", "allow_once"), ("keep", "Not now", "reject_once")]
                )
        finally:
            screen.close_card(name, done=chosen == "apply")
        if chosen == "apply":
            self.subject = await self.apply()
        screen.say(
            "The changes wait for `/apply`, `/branch`, `/deliver`, `/follow_up` or `/discard`."
            if self.subject.changes is Changes.PENDING
            else f"The changes are {self.subject.changes}."
        )

    async def await_delivery(self) -> None:
        plan = self.subject = await self._client.plan.wait(self.subject.id, until="final")
        if plan.delivery:
            self._screen.say(updates.fenced(views.delivery_text(plan.delivery)))

    async def show_changes(self, step_id: str | None) -> None:
        diff = await self._client.plan.diff(self.subject.id, step_id=step_id)
        self.shown = self.shown if step_id else diff
        self._warn(diff.warnings)
        card = self._card_of(diff, "Changes") | {"status": "completed"}
        self._screen.update({"sessionUpdate": "tool_call", **card})

    def _card_of(self, diff: PlanDiff, title: str) -> Json:
        plan = self.subject
        cut = diff.next_offset is not None or len(diff.patch) > _PATCH_CHARS
        diffs = diffs_of(diff.patch[:_PATCH_CHARS], plan.workspace)
        # A binary file, a rename and a change of mode show only in the patch.
        is_drawn = len(diffs) == diff.total_files and not _NOT_DRAWN.search(diff.patch)
        text = "" if is_drawn else diff.patch[:_PATCH_CHARS]
        text += f"\nThe rest: pilotctl plan diff {plan.id}" if cut else ""
        name, files = f"{plan.id}-changes-{next(_offers)}", diff.total_files
        title = f"{title} to {files} file{'s' * (files != 1)}"
        return updates.card(name, title, text, "edit", diffs)

    async def apply(self) -> Plan:
        """What was shown, and only that. A warning that is new is shown in place of applying."""
        seen, now = self.shown, await self._client.plan.diff(self.subject.id)
        known = seen.warnings if seen else self.subject.warnings
        self.shown = now
        if seen and seen.snapshot != now.snapshot:
            # A second `/apply` must not pass what was never shown.
            self.shown = seen
        elif new := [text for text in now.warnings if text not in known]:
            self._warn(new)
            self._screen.say("To go ahead, use `/apply` again.")
            return self.subject
        return await self._client.plan.apply(self.subject.id, snapshot=(seen or now).snapshot)

    def _warn(self, warnings: Iterable[str]) -> None:
        if text := views.warnings_text(warnings):
            self._screen.say(updates.fenced(text))

    async def _withdraw_when_dealt_with(self, offer: anyio.CancelScope) -> None:
        async with self._subscribe() as events:
            async for event in events:
                if (plan := event.data.plan) and plan.changes is not Changes.PENDING:
                    self.subject = plan
                    offer.cancel()

    def _subscribe(self) -> AsyncSubscription:
        types = [EventType.PLAN_UPDATED, EventType.STEP_UPDATED, EventType.RUN_UPDATED]
        return self._client.subscribe(after=self._cursor, plan_id=self.subject.id, types=types)

    def _apply(self, event: Event) -> None:
        before = updates.plan_entries(self.subject)
        if (plan := event.data.plan) is not None:
            old, self.subject = self.subject, plan
            for decision in plan.decisions[len(old.decisions) :]:
                self._screen.say(updates.fenced(views.decision_text(decision)))
            if plan.error and plan.error != old.error:
                self._screen.say(updates.fenced(views.failure_text(plan.error, 0)))
            if plan.status is not PlanStatus.PROPOSED and plan.approvals:
                self._warn(text for text in plan.warnings if text not in old.warnings)
            if plan.final and not old.final:
                done = sum(step.status is StepStatus.COMPLETED for step in plan.steps)
                self._screen.say(
                    f"The plan is {plan.status}: {done} of {len(plan.steps)} steps completed."
                )
        elif (step := event.data.step) is not None:
            self.subject.seq = event.seq
            self._update_step(step)
        elif event.data.run is not None:
            self._tell_wait(event.data.run)
        if (entries := updates.plan_entries(self.subject)) != before:
            self._screen.update(entries)

    async def follow(self) -> None:
        # Its planner may have been queued before the events that follow.
        with suppress(RpcError, ConnectionFailed):
            for run in (await self._client.run.list(plan_id=self.subject.id, final=False)).items:
                self._tell_wait(run)
        await super().follow()

    def _tell_wait(self, run: Run) -> None:
        if (wait := wait_text(run)) and wait != self._last_wait:
            self._last_wait = wait
            self._screen.say(updates.fenced(wait))

    def _update_step(self, step: Step) -> None:
        steps = self.subject.steps
        index = next(n for n, old in enumerate(steps) if old.id == step.id)
        old, steps[index] = steps[index], step
        if step.status is not old.status and step.status in (
            StepStatus.COMPLETED,
            StepStatus.FAILED,
        ):
            lines = views.step_headline(step, self.subject), views.step_outcome(step)
            self._screen.say(updates.fenced("\n".join(filter(None, lines))))

    async def _ask(self, pending: Pending) -> None:
        if pending.kind is PendingKind.APPROVAL:
            await self._ask_approval(pending)
        elif pending.kind is PendingKind.FAILURE:
            if pending == self.subject.pending[0]:
                refresh = ", `/refresh`" if self.subject.copy else ""
                can_continue = any(step.can_continue for step in self.subject.steps)
                more = "`/more` for more rounds, " if can_continue else ""
                self._screen.say(f"Go on with {more}`/retry`{refresh}, `/adapt` or `/abort`.")
        else:
            if pending.kind is PendingKind.QUESTION:
                self._screen.say(f"A step asks:\n{updates.fenced(pending.message)}")
            await self._ask_for_run(pending)

    async def _ask_approval(self, pending: Pending) -> None:
        plan, chosen = self.subject, None
        steps = len(plan.steps)
        card = updates.card(pending.id, f"Run this plan of {steps} step{'s' * (steps != 1)}", "")
        options = [
            ("approve", "Approve", "allow_once"),
            ("reject", "Reject", "reject_once"),
            ("later", "Not yet", "reject_always"),
        ]
        if plan.can_contain:
            options.insert(1, ("contained", views.APPROVE_CONTAINED.capitalize(), "allow_always"))
        self._screen.say(updates.fenced(views.plan_text(plan)))
        try:
            chosen = await self._screen.choose(card, options)
        finally:
            self._screen.close_card(pending.id, done=chosen in ("approve", "contained"))
        if chosen in ("approve", "contained"):
            await self._client.plan.approve(
                plan.id,
                revision=pending.revision or 0,
                autonomy="contained" if chosen == "contained" else None,
            )
        elif chosen == "reject":
            await self._client.plan.reject(plan.id)
        else:
            self._screen.say("Change it with `/revise FEEDBACK`, or come back with `/continue`.")
            self._put_off.add(pending.id)
