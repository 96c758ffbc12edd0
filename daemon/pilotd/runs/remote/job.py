"""Follows a job to its end. Its status is the authority; streams only fill the transcript."""

import tempfile
from pathlib import Path
from urllib.parse import quote

import anyio
import anyio.to_thread
import msgspec

from pilotd.backends.catalog import ResolvedProfile
from pilotd.backends.dialog import Dialog
from pilotd.backends.jobs import JobRecord, JobStatus, NoAnswer, Refused
from pilotd.errors import RunFailed
from pilotd.runs.conversation import Conversation
from pilotd.runs.host import RunHost
from pilotd.runs.record import overdue
from pilotd.runs.remote import files, ordering
from pilotd.runs.remote.fold import Fold
from pilotd.runs.remote.hold import JobHold
from pilotd.runs.remote.questions import JobQuestions
from pilotd.runs.remote.sign_in import JobSignIn
from pilotd.runs.remote.state import JobState
from pilotd.runs.skill_work import keep_result
from pilotd.skills.service import Skills
from pilotd.store.journal import Journal
from pilotd_protocol import (
    Artifact,
    FailureKind,
    ItemKind,
    PendingKind,
    Role,
    RpcError,
    RunReply,
    RunStatus,
    SignInStatus,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

STEP_ARTIFACTS = "Pilot/Artifacts"
# Pauses double from a part of `poll_interval`. They stop at it, or at a multiple after failures.
_FIRST_PAUSE, _LONGEST_BACKOFF = 1 / 16, 15


class RemoteJob:
    """A person's requests are noted at once. `play` carries them out."""

    def __init__(
        self,
        host: RunHost,
        setup: ResolvedProfile,
        skills: Skills,
        journal: Journal,
        state: JobState,
    ) -> None:
        self.hold = JobHold(host, setup.backend, journal, state)
        self._host = host
        self._record = host.record
        self._setup = setup
        self._skills = skills
        self._fold = Fold(host, self.hold)
        self._questions = JobQuestions(self.hold)
        self._sign_in = JobSignIn(self.hold)
        self._wake = anyio.Event()
        self._activity = anyio.CancelScope()
        self._pauses = 0
        self._ending = False
        self._read_at: object = None
        # The job's mark at the last status, until that round has gone through.
        self._unfinished: object = None
        self._stuck_since = anyio.current_time()

    def reply(self, reply: RunReply) -> None:
        self._questions.reply(reply)
        self._nudge()

    async def sign_in(self, dialog: Dialog) -> None:
        if self._ending:
            dialog.end(SignInStatus.FAILED, "The run has ended.")
        self._sign_in.begin(dialog)
        dialog.on_change = self._nudge
        self._nudge()
        await dialog.until(lambda _: False)

    def disconnect(self, by: str) -> None:
        self._record.disconnect(f"Disconnected by {by}. The job goes on at the server.")
        self._sign_in.end(SignInStatus.CANCELLED, "The run was disconnected.")
        self._activity.cancel()
        self._nudge()

    def connect(self) -> None:
        if self._detached:
            self._record.move(RunStatus.QUEUED, pending=[], error=None, synced=True)
        self._nudge()

    async def play(self, conversation: Conversation) -> None:
        try:
            await self._follow(conversation)
        except BaseException as error:
            # When it is the daemon that stops, the job goes on, and the next start takes it up.
            if self._record.stopping or isinstance(error, Exception):
                self._sign_in.end(SignInStatus.FAILED, "The run has ended.")
                self._ending = True
                await self.hold.let_go(for_good=True)
            raise
        self._sign_in.end(SignInStatus.SUCCEEDED)

    @property
    def _detached(self) -> bool:
        return any(pending.kind is PendingKind.RECONNECT for pending in self._record.run.pending)

    def _nudge(self) -> None:
        self._pauses, self._stuck_since = 0, anyio.current_time()
        self._wake.set()

    async def _follow(self, conversation: Conversation) -> None:
        failures = 0
        while True:
            self._check_deadline()
            self._wake, longest = anyio.Event(), 1
            if self._detached:
                conversation.link.release_slot()
            else:
                try:
                    with anyio.CancelScope() as self._activity:
                        succeeded, self._unfinished = await self._round(conversation), None
                        if self._record.run.request_id is not None:
                            self._reached()
                        if succeeded:
                            return
                    failures = 0
                    longest = 1 if self.hold.attempt.phase == "started" else _LONGEST_BACKOFF
                except NoAnswer as error:
                    # Waiting will not mend the config, and no job is there to lose.
                    if error.forbidden and self._record.run.request_id is None:
                        hint = error.failure.hint
                        raise RunFailed(FailureKind.START_FAILED, str(error), hint) from None
                    # The server answers 500 once when a sign-in ends, and is then itself again.
                    failures, longest = failures + 1, _LONGEST_BACKOFF
                    if failures > 1 and not self._detached:
                        self._show_outage(error)
                except Refused as error:
                    if not (error.stale or error.busy):
                        hint = "See the server's log. It deletes jobs after some days."
                        message = f"The server no longer serves the job: {error}"
                        raise RunFailed(FailureKind.RESUME_FAILED, message, hint) from None
            part = min(_FIRST_PAUSE * 2 ** min(self._pauses, 20), longest)
            self._pauses += 1
            with anyio.move_on_after(part * self.hold.server.config.poll_interval):
                await self._wake.wait()

    async def _round(self, conversation: Conversation) -> bool:
        """Returns whether the job has succeeded."""
        hold, link = self.hold, conversation.link
        if hold.attempt.phase != "started" or hold.attempt.answer is not None:
            if self._record.run.status is not RunStatus.DISCONNECTED:
                self._show(RunStatus.QUEUED)
            await link.take_slot()
            await (self._questions.deliver() if hold.attempt.answer else self._start())
            if hold.attempt.phase != "started" or hold.attempt.answer is not None:
                return False
        job = hold.attempt.id
        failed_at, self._unfinished = self._unfinished, None
        status = await self.hold.server.status(job)
        self._unfinished = status.mark
        # If it was another route that failed, this answer does not show it mended.
        if status.mark != failed_at:
            self._reached()
        if status.state != "queued":
            self._sign_in.went_on()
        if status.state in ("queued", "running"):
            link.take_slot_if_free()
            await self._active(status)
            return False
        if status.mark != self._read_at:
            await self.hold.server.history(job, hold.attempt.cursor, self._fold.take)
            self._read_at = status.mark
        if status.state == "ended":
            return await self._ended(status)
        link.release_slot()
        prompt = await self.hold.server.prompt(job)
        if status.state == "waiting_auth":
            if await self._sign_in.step(prompt):
                self._nudge()
        elif prompt.question is not None and hold.attempt.answer is None:
            self._sign_in.resumed()
            self._sign_in.went_on()
            self._sign_in.end(SignInStatus.SUCCEEDED)
            self._questions.ask(prompt.question)
        return False

    async def _start(self) -> None:
        record, state = self._record, self.hold.state
        if state.order is None:
            try:
                state.order = await ordering.prepare(
                    state.task, self._setup, self._skills, self._host.folder
                )
            except (BadInput, RpcError) as error:
                raise RunFailed(
                    FailureKind.INVALID_INPUT, str(error), "Change the input."
                ) from None
        if not record.run.turns:
            given = {"input": state.task.input, "parameters": state.task.parameters}
            lines = (f"{k}: {msgspec.json.encode(v).decode()}" for k, v in given.items() if v)
            text = "\n".join([f'Run the skill "{state.task.skill}".', *lines])
            record.transcript.add(ItemKind.MESSAGE, text, role=Role.USER)
            record.update(turns=1, interactive=state.order.interactive)
        await self.hold.start()

    async def _active(self, status: JobStatus) -> None:
        hold, server = self.hold, self.hold.server
        attempt = hold.attempt
        self._questions.close()
        self._sign_in.resumed()
        if status.state == "queued":
            self._show(RunStatus.QUEUED)
            if attempt.resume_by is not None and attempt.resume_by <= now():
                await hold.renew("The server did not resume the job after the sign-in.")
            return
        self._sign_in.went_on()
        self._show(RunStatus.RUNNING)
        before = attempt.cursor

        async def has_stopped() -> bool:
            return (await server.status(attempt.id)).state != "running"

        async def take(record: JobRecord) -> None:
            self._reached()
            self._show(RunStatus.RUNNING)
            await self._fold.take(record)

        try:
            await server.stream(attempt.id, before, take, has_stopped)
        except NoAnswer:
            # Behind a proxy that breaks streams, this is how the transcript grows.
            await server.history(attempt.id, attempt.cursor, self._fold.take)
        if attempt.cursor > before:
            self._pauses = 0

    async def _ended(self, status: JobStatus) -> bool:
        hold, record = self.hold, self._record
        if status.dropped and (hold.attempt.signing_in or not hold.attempt.cursor):
            await hold.renew("The server restarted, and dropped the job.")
            return False
        outcome = await self.hold.server.outcome(hold.attempt.id)
        if failure := outcome.failure:
            self._host.log(outcome.details.encode())
            hold.attempt.id = ""
            raise RunFailed(failure.kind, failure.message, failure.hint)
        self._sign_in.resumed()
        self._show(RunStatus.RUNNING)
        artifacts = await self._fetch(outcome.artifacts) if outcome.artifacts else []
        had = record.run.result_path
        await keep_result(record, self._host.folder, outcome.result, artifacts)
        record.update(iterations=max(1, record.run.iterations))
        if had is None:
            self._fold.accept(outcome.result)
        return True

    async def _fetch(self, names: list[str]) -> list[Artifact]:
        run, limit = self._record.run, self._record.limits.max_output_bytes
        target = Path(run.workspace)
        if run.step_id is not None:
            target = target / STEP_ARTIFACTS / quote(run.step_id, safe="").replace(".", "%2E")
        try:
            with tempfile.TemporaryFile(dir=self._host.folder) as bundle:
                await self.hold.server.download(self.hold.attempt.id, bundle, limit)
                return await anyio.to_thread.run_sync(
                    files.unpack_artifacts, bundle, names, target, limit
                )
        except (BadInput, Refused, OSError) as error:
            message = f"The job succeeded, but its artifacts cannot be kept: {error}"
            hint = f"Fetch them from the server, under the request id {run.request_id}."
            raise RunFailed(FailureKind.INVALID_OUTPUT, message, hint) from None

    def _show(self, status: RunStatus) -> None:
        run = self._record.run
        if status is not run.status and run.error is None and not self._detached:
            self._pauses, self._stuck_since = 0, anyio.current_time()
            self._record.move(status, pending=[], question=None)

    def _reached(self) -> None:
        if self._record.run.error is not None:
            self._record.transcript.add(ItemKind.STATUS, "The server answers again.")
            self._record.log.info("run.reconnected")
        self._record.update(connected=True, error=None)

    def _show_outage(self, error: NoAnswer) -> None:
        """It needs no person, so nothing is added to what is pending."""
        record = self._record
        if record.run.error is None:
            record.transcript.add(ItemKind.STATUS, str(error), status=RunStatus.DISCONNECTED.value)
            record.log.info("run.disconnected", error=error.failure.kind)
            self._stuck_since = anyio.current_time()
        record.move(RunStatus.DISCONNECTED, connected=False, error=error.failure)

    def _check_deadline(self) -> None:
        run, limit = self._record.run, self._record.limits.abandon_after
        for pending in run.pending:
            if pending.deadline is not None and pending.deadline <= now():
                raise overdue(pending)
        stuck = run.status in (RunStatus.QUEUED, RunStatus.DISCONNECTED) and not run.pending
        if stuck and anyio.current_time() - self._stuck_since > limit:
            message = f"The server did not get on with the job for {limit:g} s."
            raise RunFailed(FailureKind.EXPIRED, message, "Check the server, and run it again.")
