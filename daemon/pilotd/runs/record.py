"""A live run's record: its status, what it waits for, and its transcript."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
import msgspec

from pilotd.changes.refusals import change_actions
from pilotd.config import Limits
from pilotd.errors import RunFailed
from pilotd.logs import log, seconds_since
from pilotd.runs.clock import Clock
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.images import ImageFolder
from pilotd.runs.log_file import LogFile
from pilotd.runs.transcript import Transcript
from pilotd.runs.transitions import RUN_TRANSITIONS
from pilotd.state_folder import write_private
from pilotd.store.journal import new_id
from pilotd.text import headline
from pilotd_protocol import (
    Artifact,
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
from pilotd_protocol.decoding import BadInput

# Hears of each change of a run inside its transaction. It must start nothing.
RunListener = Callable[[Run], None]

INLINE_RESULT_BYTES = 256 * 1024
_ACTIONS = (
    "reply",
    "withdraw",
    "configure",
    "interrupt",
    "finish",
    "connect",
    "disconnect",
    "cancel",
)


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
    """`actions` gives what the executor allows now, and `on_stop` makes it stop.

    `on_wait` is called when the run begins to wait for a person in mid-turn.
    """

    def __init__(
        self,
        uses: RunDependencies,
        run: Run,
        limits: Limits,
        actions: Callable[[], set[str]] = set,
        on_stop: Callable[[], None] = lambda: None,
        listener: RunListener | None = None,
        on_wait: Callable[[], None] = lambda: None,
    ) -> None:
        self.run = run
        waits = ("permission_timeout", "auth_timeout", "abandon_after") if run.wait_limit else ()
        shorter = {name: min(getattr(limits, name), run.wait_limit or 0) for name in waits}
        self.limits = msgspec.structs.replace(limits, **shorter)
        # The daemon is stopping, so the run must not take a slot and begin new work.
        self.held_back = False
        self.clock = Clock(limits)
        self.transcript = Transcript(uses.journal, run)
        self.images = ImageFolder(uses.state, run.id)
        self.stopping: RunFailed | None = None
        # Stops the run at its next round, so that an answer which is on its way still counts.
        self.exhausted: RunFailed | None = None
        self.changed = anyio.Event()
        self.log = log.bind(
            run_id=run.id,
            plan_id=run.plan_id,
            step_id=run.step_id,
            backend=run.backend,
            schedule_id=run.schedule_id,
        )
        self.committed = uses.journal.committed
        self._journal = uses.journal
        self._log_file = LogFile(uses.state.logs, run.id)
        self._logged_bytes = 0
        self._working_since: float | None = None
        self._actions = actions
        self._on_stop = on_stop
        self._on_wait = on_wait
        self._listener = listener

    def save(self, *, new_status: bool = False, synced: bool = False) -> None:
        allowed = set() if self.run.final else {"cancel", *self._actions()}
        # A sign-in made by other means is announced with `connect`.
        allowed |= {"connect"} if self.run.status is RunStatus.WAITING_AUTH else set()
        self.run.actions = [action for action in _ACTIONS if action in allowed]
        self.run.actions += change_actions(self.run) if self.run.copy else []
        self.transcript.bytes_written += self._journal.run(self.run, new_status, synced)
        self.changed.set()
        self.changed = anyio.Event()

    def update(self, *, synced: bool = False, **changes: Any) -> None:
        changes = {name: new for name, new in changes.items() if getattr(self.run, name) != new}
        for name, value in changes.items():
            setattr(self.run, name, value)
        if changes:
            self.save(new_status="status" in changes, synced=synced)
            if self._listener:
                self._listener(self.run)

    def move(self, status: RunStatus, **changes: Any) -> None:
        # A connection can wait for its permission from one turn or command into the next.
        if status is RunStatus.RUNNING and any(
            one.kind is PendingKind.PERMISSION for one in changes.get("pending", self.run.pending)
        ):
            status = RunStatus.WAITING_PERMISSION
        if status is not self.run.status and status not in RUN_TRANSITIONS[self.run.status]:
            raise AssertionError(f"a run cannot go from {self.run.status} to {status}")
        self.clock.set_running(status is RunStatus.RUNNING)
        if status is not self.run.status:
            self._count_time(status)
        if status is not RunStatus.QUEUED:
            changes["waiting_for"] = None
        self.update(status=status, **changes)

    def explain_wait(self, reason: str | None) -> None:
        """Say what the run waits for, if it is queued."""
        if self.run.status is RunStatus.QUEUED:
            self.update(waiting_for=reason)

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
            workspace=run.origin,
            interaction_id=name if kind is PendingKind.QUESTION else None,
            deadline=now() + timedelta(seconds=timeout),
            **fields,
        )

    def wait_for(self, pending: Pending) -> None:
        self._set_pending([*self.run.pending, pending])
        self._on_wait()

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

    async def keep_result(self, folder: Path, result: Any, files: list[Artifact]) -> None:
        """Save a skill's result as a file in `folder`, and on the run unless it is large."""
        path, encoded = folder / "result.json", msgspec.json.encode(result)
        await anyio.to_thread.run_sync(write_private, path, encoded)
        inline = result if len(encoded) <= INLINE_RESULT_BYTES else None
        self.update(result=inline, result_path=str(path), artifacts=files)

    def retract_result(self) -> None:
        """For a result that the check has disproved."""
        self.update(result=None, result_path=None, artifacts=[])

    def keep_image(self, encoded: str) -> str | None:
        """Store an image that the agent sent. Returns its path, or None if it cannot be."""
        self._logged_bytes += len(encoded)
        try:
            return self.images.add(encoded)
        except (BadInput, OSError):
            return None

    def write_log(self, data: bytes) -> None:
        self._logged_bytes += len(data)
        self._log_file.write(data)

    async def wait_for_room(self) -> None:
        """Wait until the store can take more output. Past the limit, stop the run."""
        limit = self.limits.max_output_bytes
        if self.transcript.bytes_written + self._logged_bytes > limit:
            message = f"The run's output passed {limit} bytes."
            hint = "Send large output to a file, or raise limits.max_output_bytes in the config."
            self.stop(RunFailed(FailureKind.OUTPUT_LIMIT, message, hint))
            # Reading no further bounds what an agent can store while it is being stopped.
            await anyio.sleep_forever()
        await self._journal.wait_for_room()

    async def overrun(self) -> RunFailed:
        """Return when the run passes a limit on time."""

        def note_silence(notice: str) -> None:
            self.log.warning("run.command_silent")
            self.transcript.add(ItemKind.STATUS, notice)

        return await self.clock.overrun(note_silence)

    def stop(self, reason: RunFailed) -> None:
        """Make the run end. The first reason stands, whatever the agent says afterwards."""
        if self.stopping is None:
            self.stopping = reason
            self._on_stop()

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
        for reply in self.run.queued_replies:
            self.transcript.add_message(reply, status="unsent")
        if not self.run.session_id:
            # An agent's answers were added turn by turn.
            self.transcript.make_searchable(self.run.output_text)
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

    def _count_time(self, status: RunStatus) -> None:
        time, run = anyio.current_time(), self.run
        if self._working_since is not None and run.seconds is not None:
            run.seconds = round(run.seconds + time - self._working_since, 3)
        self._working_since = time if status is RunStatus.RUNNING else None

    def _set_pending(self, pending: list[Pending]) -> None:
        only_questions = pending and all(one.kind is not PendingKind.PERMISSION for one in pending)
        self.move(RunStatus.WAITING_USER if only_questions else RunStatus.RUNNING, pending=pending)
