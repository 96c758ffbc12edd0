"""Tells a person that a run's server cannot be used, and what will happen."""

from pilotd.backends.jobs import NoAnswer
from pilotd.runs.skill_runner.job import Job
from pilotd_protocol import Failure, ItemKind, RunStatus
from pilotd_protocol.durations import duration_text


class Outage:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._record = job.record
        self._cause: Failure | None = None

    def show(self, error: NoAnswer) -> None:
        """Show the run as disconnected. No person is needed, so nothing becomes pending."""
        self._cause = error.failure
        shown = self._record.run.error
        if shown is None:
            self._record.log.info("run.disconnected", error=error.failure.kind)
        if shown is None or not shown.hint.endswith(self._prospect):
            self._announce(error.failure)
        else:
            self._move(error.failure)

    def note_reply(self) -> None:
        # After a restart of the daemon, the next failed request brings the cause back.
        if self._cause is not None and self._record.run.error is not None:
            self._announce(self._cause)

    def end(self) -> None:
        self._cause = None
        if self._record.run.error is not None:
            self._record.transcript.add(ItemKind.STATUS, "The server answers again.")
            self._record.log.info("run.reconnected")
        self._record.update(connected=True, error=None)

    @property
    def _prospect(self) -> str:
        limit = self._record.limits.abandon_after
        then = (
            "the run goes on when the server is back"
            if self._job.current.answer is None
            else "your reply is kept, and is sent when the server is back"
        )
        longest = duration_text(limit)
        return f"The daemon keeps trying for up to {longest} (limits.abandon_after): {then}."

    def _announce(self, cause: Failure) -> None:
        text = f"{cause.message} {self._prospect}"
        self._record.transcript.add(ItemKind.STATUS, text, status=RunStatus.DISCONNECTED.value)
        self._move(cause)

    def _move(self, cause: Failure) -> None:
        error = Failure(cause.kind, cause.message, f"{cause.hint} {self._prospect}")
        self._record.move(RunStatus.DISCONNECTED, connected=False, error=error)
