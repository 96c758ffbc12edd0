"""A live run's record: its status, what it waits for, and its transcript."""

from collections.abc import Callable
from typing import Any

import anyio

from pilotd.config import Limits
from pilotd.errors import RunFailed
from pilotd.logs import log
from pilotd.runs.clock import Clock
from pilotd.runs.transcript import Transcript
from pilotd.runs.transitions import RUN_TRANSITIONS
from pilotd.store.journal import Journal
from pilotd_protocol import Failure, FailureKind, ItemKind, Pending, Run, RunStatus
from pilotd_protocol.base import now

Observer = Callable[[Run], None]


class RunRecord:
    """The observer hears of each change inside its transaction."""

    def __init__(self, journal: Journal, run: Run, limits: Limits, observer: Observer) -> None:
        self.run = run
        self.limits = limits
        self.clock = Clock(limits)
        self.transcript = Transcript(journal, run)
        self.stopping: RunFailed | None = None
        self.on_stop: Callable[[], None] = lambda: None
        self.ended = anyio.Event()
        self.log = log.bind(
            run_id=run.id, plan_id=run.plan_id, step_id=run.step_id, backend=run.backend
        )
        self._journal = journal
        self._observer = observer

    def update(self, **changes: Any) -> None:
        if any(getattr(self.run, name) != value for name, value in changes.items()):
            for name, value in changes.items():
                setattr(self.run, name, value)
            self._journal.run(self.run, synced=self.run.final)
            self._observer(self.run)

    def move(self, status: RunStatus, **changes: Any) -> None:
        if status is not self.run.status and status not in RUN_TRANSITIONS[self.run.status]:
            raise AssertionError(f"a run cannot go from {self.run.status} to {status}")
        self.clock.set_running(status is RunStatus.RUNNING)
        self.update(status=status, **changes)

    def wait_for(self, pending: Pending) -> None:
        self._set_pending([*self.run.pending, pending])

    def stop_waiting_for(self, pending_id: str) -> None:
        self._set_pending([pending for pending in self.run.pending if pending.id != pending_id])

    def stop(self, reason: RunFailed) -> None:
        """The first reason stands, whatever the agent says afterwards."""
        if self.stopping is None:
            self.stopping = reason
            self.on_stop()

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
            seconds=round((now() - self.run.created_at).total_seconds(), 3),
        )
        self.move(status, final=True, pending=[], error=failure, finished_at=now())
        self.ended.set()

    def _set_pending(self, pending: list[Pending]) -> None:
        self.move(RunStatus.WAITING_PERMISSION if pending else RunStatus.RUNNING, pending=pending)
