"""A live run's record: its status, what it waits for, and its transcript."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import anyio
import msgspec

from pilotd.config import Limits
from pilotd.errors import RunFailed
from pilotd.logs import log, seconds_since
from pilotd.runs.clock import Clock
from pilotd.runs.transcript import Transcript
from pilotd.runs.transitions import RUN_TRANSITIONS, actions_of
from pilotd.store.journal import Journal, new_id
from pilotd.text import Tail, headline
from pilotd_protocol import (
    AuthMethod,
    Failure,
    FailureKind,
    ItemKind,
    Pending,
    PendingKind,
    Run,
    RunStatus,
)
from pilotd_protocol.base import now

Observer = Callable[[Run], None]


@dataclass
class Turn:
    """What the agent has said and been refused since the prompt."""

    said: Tail = field(default_factory=Tail)
    last_message: Tail = field(default_factory=Tail)
    denied: list[str] = field(default_factory=list)
    acted: bool = False
    # Why a person cut it short without ending the run.
    cut: str | None = None


def overdue(pending: Pending) -> RunFailed:
    if pending.kind is PendingKind.AUTH:
        hint = "Sign in with `pilotctl auth`, and run it again."
        return RunFailed(FailureKind.AUTH_REQUIRED, f"Nobody signed in. {pending.message}", hint)
    return RunFailed(
        FailureKind.EXPIRED,
        "Nobody came back to this run in time.",
        "Start a new run. limits.abandon_after in the config sets how long one waits.",
    )


class RunRecord:
    """The observer hears of each change inside its transaction."""

    def __init__(
        self, journal: Journal, run: Run, limits: Limits, observer: Observer | None = None
    ) -> None:
        self.run = run
        waits = ("permission_timeout", "auth_timeout", "abandon_after") if run.wait_limit else ()
        shorter = {name: min(getattr(limits, name), run.wait_limit or 0) for name in waits}
        self.limits = msgspec.structs.replace(limits, **shorter)
        # The daemon is stopping, so the run begins no work that it is not already at.
        self.held_back = False
        self.clock = Clock(limits)
        self.transcript = Transcript(journal, run)
        self.turn: Turn | None = None
        self.turns_after_denials = 0
        self.stopping: RunFailed | None = None
        # Stops the run at its next round, so that an answer which is on its way still counts.
        self.exhausted: RunFailed | None = None
        self.on_stop: Callable[[], None] = lambda: None
        self.changed = anyio.Event()
        self.log = log.bind(
            run_id=run.id,
            plan_id=run.plan_id,
            step_id=run.step_id,
            backend=run.backend,
            schedule_id=run.schedule_id,
        )
        self._journal = journal
        self.observer = observer

    def save(self, *, new_status: bool = False, synced: bool = False) -> None:
        self.run.actions = actions_of(self.run, in_turn=self.turn is not None)
        self.transcript.bytes_written += self._journal.run(self.run, new_status, synced)
        self.changed.set()
        self.changed = anyio.Event()

    def update(self, *, synced: bool = False, **changes: Any) -> None:
        changes = {name: new for name, new in changes.items() if getattr(self.run, name) != new}
        for name, value in changes.items():
            setattr(self.run, name, value)
        if changes:
            self.save(new_status="status" in changes, synced=synced)
            if self.observer:
                self.observer(self.run)

    def move(self, status: RunStatus, **changes: Any) -> None:
        if status is not self.run.status and status not in RUN_TRANSITIONS[self.run.status]:
            raise AssertionError(f"a run cannot go from {self.run.status} to {status}")
        self.clock.set_running(status is RunStatus.RUNNING)
        self.update(status=status, **changes)

    async def until(self, condition: Callable[[Run], object]) -> Run:
        while not (self.run.final or condition(self.run)):
            await self.changed.wait()
        return self.run

    def pending(self, kind: PendingKind, message: str, timeout: float, **fields: Any) -> Pending:
        run, name = self.run, fields.get("permission_id") or new_id("ask")
        return Pending(
            id=name,
            kind=kind,
            message=message,
            run_id=run.id,
            plan_id=run.plan_id,
            step_id=run.step_id,
            interaction_id=name if kind is PendingKind.QUESTION else None,
            deadline=now() + timedelta(seconds=timeout),
            **fields,
        )

    def wait_for(self, pending: Pending) -> None:
        self._set_pending([*self.run.pending, pending])

    def stop_waiting_for(self, pending_id: str) -> None:
        self._set_pending([pending for pending in self.run.pending if pending.id != pending_id])

    def await_sign_in(self, message: str, methods: list[AuthMethod]) -> Pending:
        pending = next((p for p in self.run.pending if p.kind is PendingKind.AUTH), None)
        if pending is None:
            self.transcript.add(ItemKind.STATUS, message, status=RunStatus.WAITING_AUTH.value)
            self.log.info("run.waiting_auth")
            pending = self.pending(PendingKind.AUTH, message, self.limits.auth_timeout)
        pending = msgspec.structs.replace(pending, methods=methods)
        self.move(RunStatus.WAITING_AUTH, pending=[pending], question=None, synced=True)
        return pending

    def closed_by(self) -> str | None:
        """Why the agent may be granted nothing more, if that is so."""
        if self.stopping:
            return self.stopping.failure.kind.value
        return "turn_ended" if self.turn is None else self.turn.cut

    def stop(self, reason: RunFailed) -> None:
        """The first reason stands, whatever the agent says afterwards."""
        if self.stopping is None:
            self.stopping = reason
            self.on_stop()

    def disconnect(self, why: str, error: Failure | None = None) -> None:
        self.transcript.add(ItemKind.STATUS, why, status=RunStatus.DISCONNECTED.value)
        self.log.info("run.disconnected", error=error and error.kind)
        pending = self.pending(PendingKind.RECONNECT, why, self.limits.abandon_after)
        self.move(
            RunStatus.DISCONNECTED, pending=[pending], connected=False, error=error, synced=True
        )

    def finish(self, failure: Failure | None) -> None:
        status = RunStatus.COMPLETED
        if failure is not None:
            cancelled = failure.kind is FailureKind.CANCELLED
            status = RunStatus.CANCELLED if cancelled else RunStatus.FAILED
        text = "Completed." if failure is None else failure.message
        self.transcript.add(ItemKind.STATUS, text, status=status.value)
        self.log.info(
            "run.finished",
            status=status,
            error=failure and failure.kind,
            iterations=self.run.iterations,
            seconds=seconds_since(self.run.created_at),
        )
        self.move(
            status,
            final=True,
            pending=[],
            connected=False,
            error=failure,
            summary=self.run.summary if failure is None else headline(text, 200),
            finished_at=now(),
            synced=True,
        )

    def _set_pending(self, pending: list[Pending]) -> None:
        status = RunStatus.WAITING_USER if pending else RunStatus.RUNNING
        if any(entry.kind is PendingKind.PERMISSION for entry in pending):
            status = RunStatus.WAITING_PERMISSION
        self.move(status, pending=pending)
