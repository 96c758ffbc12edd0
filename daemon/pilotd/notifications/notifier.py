"""Turns changes into notices, which are stored in the transaction of the change."""

from contextlib import suppress
from typing import Any

import anyio.abc
import msgspec

from pilotd.backends.catalog import Catalog
from pilotd.notifications.delivery import deliver
from pilotd.notifications.outbox import Outbox
from pilotd.plans.report import Reports
from pilotd.plans.transitions import failure_of, has_ended, has_failed
from pilotd.processes.launcher import Launcher
from pilotd.store.database import Store
from pilotd.store.journal import new_id
from pilotd.workspaces.copies import project_of
from pilotd_protocol import (
    Changes,
    DeliveryState,
    ErrorKind,
    Notice,
    PendingKind,
    Plan,
    RpcError,
    Run,
    Schedule,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import suggestion

MESSAGE_CHARS = 4000
_PLANS_OWN = (PendingKind.APPROVAL, PendingKind.FAILURE)


class Notifier:
    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        launcher: Launcher,
        reports: Reports,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._launcher = launcher
        self._reports = reports
        self._tasks = tasks
        self._outboxes: dict[str, Outbox] = {}
        self._resumed = anyio.Event()
        # What each run or plan waits for.
        self._waiting: dict[str, set[str]] = {}

    async def listen(self) -> None:
        """Start to turn changes into notices. Call it before recovery, and `resume` after."""
        for pending in (await self._store.inbox.read())[0]:
            owner = pending.plan_id if pending.kind in _PLANS_OWN else pending.run_id
            self._waiting.setdefault(owner or "", set()).add(pending.id)
        for target, notice in await self._store.queries.notices():
            self._outbox(target).add(notice)
        self._store.journal.on_change = self._changed

    def resume(self) -> None:
        self._resumed.set()

    def backlog(self) -> dict[tuple[str], int]:
        return {
            (name,): len(self._outboxes.get(name, ()))
            for name in self._catalog.config.notifications
        }

    def about_schedule(self, schedule: Schedule, type_: str, status: str, message: str) -> None:
        self._post(type_, schedule.title, message, status=status, schedule_id=schedule.id)

    async def test(self, name: str) -> Notice:
        targets = self._catalog.config.notifications
        if name not in targets:
            hint = suggestion(name, targets)
            raise RpcError(ErrorKind.NOT_FOUND, f'No notification is named "{name[:100]}". {hint}')
        notice = Notice(
            id=new_id("notice"), type="test", time=now(), title="pilotd", message="A test."
        )
        if error := await deliver(notice, targets[name], self._launcher):
            raise RpcError(ErrorKind.UNAVAILABLE, f'"{name}" did not take the notice. {error}')
        return notice

    def _changed(self, work: Run | Plan, new_status: bool) -> None:
        told = self._waiting.pop(work.id, ())
        if not (work.pending or work.final):
            return
        is_plan = isinstance(work, Plan)
        facts: dict[str, Any] = {
            "status": work.status.value,
            "schedule_id": work.schedule_id,
            "workspace": project_of(work),
        }
        facts |= (
            {"plan_id": work.id}
            if isinstance(work, Plan)
            else {"run_id": work.id, "plan_id": work.plan_id}
        )
        # A plan also lists what its runs wait for, which they announce themselves.
        for pending in (p for p in work.pending if (p.kind in _PLANS_OWN) == is_plan):
            self._waiting.setdefault(work.id, set()).add(pending.id)
            if pending.id not in told:
                self._post("waiting", work.title, pending.message, pending=pending, **facts)
        if has_ended(work) and new_status and facts["plan_id"] in (None, work.id):
            type_ = "failed" if has_failed(work) else "finished"
            self._post(type_, work.title, _outcome(work), **facts)
            if work.status == "completed" and _is_unapplied(work):
                self._post("waiting", work.title, _outcome(work), **facts)

    def _post(self, type_: str, title: str, message: str, **facts: Any) -> None:
        notice = None
        for name, target in self._catalog.config.notifications.items():
            if type_ in target.on and (facts["schedule_id"] or not target.scheduled_only):
                notice = notice or Notice(
                    id=new_id("notice"),
                    type=type_,
                    time=now(),
                    title=title[:200],
                    message=message[:MESSAGE_CHARS],
                    **facts,
                )
                self._store.journal.notice(name, notice)
                self._outbox(name).add(notice)

    def _is_current(self, notice: Notice) -> bool:
        """Whether a notice is still worth sending. It is not once its request is answered."""
        waiting = self._waiting.get(notice.run_id or notice.plan_id or "", ())
        return notice.pending is None or notice.pending.id in waiting

    async def _with_report(self, notice: Notice) -> Notice:
        """It is added as the notice is sent, since the diff cannot be read within a transaction."""
        if notice.plan_id and not (notice.run_id or notice.pending):
            with suppress(RpcError):
                return msgspec.structs.replace(
                    notice, report=await self._reports.of(notice.plan_id)
                )
        return notice

    def _outbox(self, name: str) -> Outbox:
        if name not in self._outboxes:
            journal = self._store.journal
            outbox = Outbox(
                name, self._catalog, journal, self._launcher, self._is_current, self._with_report
            )
            self._outboxes[name] = outbox
            self._tasks.start_soon(self._deliver, outbox, name=f"notices to {name}")
        return self._outboxes[name]

    async def _deliver(self, outbox: Outbox) -> None:
        await self._resumed.wait()
        await outbox.run()


def _outcome(work: Run | Plan) -> str:
    delivery = work.delivery if isinstance(work, Plan) else None
    if error := failure_of(work):
        text = f"{error.message} {error.hint}"
    elif delivery and delivery.state is DeliveryState.DELIVERED:
        text = f"It is delivered on the branch {delivery.branch}. {delivery.address or ''}".strip()
    else:
        text = (work.summary if isinstance(work, Run) else "") or f"It is {work.status}."
    return f"{text} Its changes wait to be applied." if _is_unapplied(work) else text


def _is_unapplied(work: Run | Plan) -> bool:
    return work.changes is Changes.PENDING
