"""Follows a job to its end. Its status is the authority; streams only fill the transcript."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self
from urllib.parse import quote

import anyio
import anyio.to_thread
import msgspec

from pilotd.backends.dialog import Dialog
from pilotd.backends.jobs import ADMIN_TERMINAL, JobOrder, JobRecord, JobStatus, NoAnswer, Refused
from pilotd.backends.server_backend import ServerBackend
from pilotd.errors import RunFailed
from pilotd.placement.sandbox_policy import cannot_contain
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.executor import Executor
from pilotd.runs.record import RunListener, overdue
from pilotd.runs.skill_runner import files, ordering
from pilotd.runs.skill_runner.job import Job
from pilotd.runs.skill_runner.outage import Outage
from pilotd.runs.skill_runner.questions import JobQuestions
from pilotd.runs.skill_runner.sign_in import JobSignIn
from pilotd.runs.skill_runner.state import JobState
from pilotd.runs.skill_runner.transcript import JobTranscript
from pilotd.runs.slot import Slot
from pilotd.runs.spec import RunSpec, SkillCall
from pilotd_protocol import (
    Artifact,
    Failure,
    FailureKind,
    ItemKind,
    PendingKind,
    Role,
    RpcError,
    Run,
    RunReply,
    RunStatus,
    SignInStatus,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput
from pilotd_protocol.durations import duration_text

STEP_ARTIFACTS = "Pilot/Artifacts"
# Pauses double from a part of `poll_interval`. They stop at it, or at a multiple after failures.
_FIRST_PAUSE, _LONGEST_BACKOFF = 1 / 16, 15


class SkillRunnerExecutor(Executor):
    """A person's requests are noted at once, and `run` acts on them."""

    def __init__(
        self,
        uses: RunDependencies,
        spec: RunSpec,
        run: Run,
        listener: RunListener | None,
        state: JobState | None = None,
    ) -> None:
        super().__init__(uses, spec, run, listener)
        run.sandboxed, run.sandbox_reason = False, "it runs on the Skill-Runner's server"
        run.seen_at = None
        self._profile, self._folder = spec.required_profile, self._workplace.own_folder
        backend, state = self._profile.backend, state or JobState.of(spec)
        self._job = Job(self.record, self._folder, backend, uses.journal, state)
        self._slot = Slot(backend, self.record)
        self._transcript = JobTranscript(self.record, self._job)
        self._questions = JobQuestions(self._job)
        self._sign_in = JobSignIn(self._job)
        self._outage = Outage(self._job)
        self._wake = anyio.Event()
        self._activity = anyio.CancelScope()
        self._pauses = 0
        self._ending = False
        self._told_of_queue = False
        self._read_at: object = None
        # The job's mark at the last status, until that round has gone through.
        self._unfinished: object = None
        self._stuck_since = anyio.current_time()

    @classmethod
    def accepts(cls, spec: RunSpec) -> bool:
        backend = spec.profile and spec.profile.backend
        return isinstance(backend, ServerBackend) and isinstance(spec.work, SkillCall)

    @classmethod
    def check(cls, uses: RunDependencies, spec: RunSpec) -> None:
        if spec.contained:
            raise cannot_contain("a Skill-Runner works on a server, outside the sandbox")
        if given := [*spec.settings, *(["files"] if spec.files and spec.standalone else [])]:
            raise BadInput(
                f"{given[0]}: a Skill-Runner takes files as inputs, and the config's model."
            )

    @classmethod
    def new_run(cls, uses: RunDependencies, spec: RunSpec) -> Run:
        profile = spec.required_profile
        # A job cannot work in the user's folder, so only a plan's gets its artifacts there.
        run = super().new_run(uses, replace(spec, workspace=None) if spec.standalone else spec)
        run.backend, run.engine = profile.backend.name, profile.backend.known.engine
        return msgspec.structs.replace(run, resumable=True, **profile.settings)

    @classmethod
    async def recover(
        cls, uses: RunDependencies, spec: RunSpec, run: Run, listener: RunListener | None
    ) -> Self | None:
        state = await uses.queries.job(run.id, JobState)
        if state is None or run.backend != spec.required_profile.backend.name:
            return None
        executor = cls(uses, spec, run, listener, state)
        if state.attempt.phase == "started" and not run.pending:
            executor._slot.take_if_free()
        return executor

    @classmethod
    async def abandon(cls, uses: RunDependencies, run: Run) -> bool:
        if state := await uses.queries.job(run.id, JobState):
            uses.journal.job(run.id, None)
            if state.attempt.id:
                uses.journal.stray_job(run, state.attempt.id)
        return state is not None

    async def prepare(self) -> None:
        # With the server down, the run waits for it, and is checked then.
        with suppress(NoAnswer):
            await self._order()

    def begin(self) -> None:
        self._job.save()
        super().begin()

    async def run(self) -> None:
        try:
            await self._follow()
        except BaseException as error:
            # When it is the daemon that stops, the job goes on, and the next start takes it up.
            if self.record.stopping or isinstance(error, Exception):
                self._sign_in.end(SignInStatus.FAILED, "The run has ended.")
                self._ending = True
                self._transcript.release()
                self._questions.show_unsent()
                await self._job.abandon(for_good=True)
            raise
        self._sign_in.end(SignInStatus.SUCCEEDED)
        # A job that has ended takes no more prompts, so a failed check is final.
        self._slot.release()
        try:
            await self._require_acceptance()
        except RunFailed:
            self.record.retract_result()
            raise

    async def execute(self) -> Failure | None:
        try:
            return await super().execute()
        finally:
            self._slot.release()

    def conclude(self, failure: Failure | None) -> None:
        self._uses.journal.job(self.spec.id, None)

    @property
    def delays_shutdown(self) -> bool:
        return False

    def actions(self) -> set[str]:
        run = self.record.run
        disconnected = run.status is RunStatus.DISCONNECTED
        possible = {
            "reply": any(pending.kind is PendingKind.QUESTION for pending in run.pending),
            "connect": disconnected,
            "disconnect": self.spec.standalone and not disconnected,
        }
        return {action for action, holds in possible.items() if holds}

    def reply(self, reply: RunReply) -> None:
        self._questions.reply(reply)
        self._outage.note_reply()
        self._poll_now()

    async def sign_in(self, dialog: Dialog) -> None:
        if dialog.method == ADMIN_TERMINAL:
            await super().sign_in(dialog)
            return
        if self._ending:
            dialog.end(SignInStatus.FAILED, "The run has ended.")
        self._sign_in.begin(dialog)
        self._poll_now()
        while not dialog.sign_in.final:
            await dialog.changed.wait()
            if dialog.has_submission:
                self._poll_now()

    async def disconnect(self, by: str) -> None:
        self.record.disconnect(f"Disconnected by {by}. The job goes on at the server.")
        self._sign_in.end(SignInStatus.CANCELLED, "The run was disconnected.")
        self._activity.cancel()
        self._poll_now()

    def connect(self) -> None:
        if self._detached:
            self.record.move(RunStatus.QUEUED, pending=[], error=None, synced=True)
        self._poll_now()

    @property
    def _detached(self) -> bool:
        return any(pending.kind is PendingKind.RECONNECT for pending in self.record.run.pending)

    def _poll_now(self) -> None:
        self._pauses, self._stuck_since = 0, anyio.current_time()
        self._wake.set()

    async def _follow(self) -> None:
        failures = 0
        while True:
            self._check_deadline()
            self._wake, longest = anyio.Event(), 1
            if self._detached:
                self._slot.release()
            else:
                try:
                    with anyio.CancelScope() as self._activity:
                        succeeded, self._unfinished = await self._round(), None
                        if self.record.run.request_id is not None:
                            self._outage.end()
                        if succeeded:
                            return
                    # A round that only gave up on a lost request has not heard from the server.
                    if self._job.current.phase == "started" or self._job.turned_away:
                        failures = 0
                    longest = 1 if self._job.current.phase == "started" else _LONGEST_BACKOFF
                except NoAnswer as error:
                    # Waiting will not mend the config, and no job is there to lose.
                    if error.forbidden and self.record.run.request_id is None:
                        hint = error.failure.hint
                        raise RunFailed(FailureKind.START_FAILED, str(error), hint) from None
                    # The server answers 500 once when a sign-in ends, and is then itself again.
                    failures, longest = failures + 1, _LONGEST_BACKOFF
                    if (failures > 1 or error.slow) and not self._detached:
                        self._show_outage(error)
                except Refused as error:
                    if not (error.stale or error.busy):
                        hint = "See the server's log. It deletes jobs after some days."
                        message = f"The server no longer serves the job: {error}"
                        raise RunFailed(FailureKind.RESUME_FAILED, message, hint) from None
            part = min(_FIRST_PAUSE * 2 ** min(self._pauses, 20), longest)
            self._pauses += 1
            with anyio.move_on_after(part * self._job.server.config.poll_interval):
                await self._wake.wait()

    async def _round(self) -> bool:
        """Read the job's status once, and act on it. Returns whether the job has succeeded."""
        job = self._job
        if job.current.phase != "started" or job.current.answer is not None:
            if self.record.run.status is not RunStatus.DISCONNECTED:
                self._show(RunStatus.QUEUED)
            await self._slot.take()
            await (self._questions.deliver() if job.current.answer else self._start())
            if job.current.phase != "started" or job.current.answer is not None:
                return False
        job_id = job.current.id
        failed_at, self._unfinished = self._unfinished, None
        status = await self._job.server.status(job_id)
        self._unfinished = status.mark
        # If it was another route that failed, this answer does not show it mended.
        if status.mark != failed_at:
            self._outage.end()
        if status.state != "queued":
            self._sign_in.went_on()
        if status.state in ("queued", "running"):
            self._slot.take_if_free()
            await self._active(status)
            return False
        if status.mark != self._read_at:
            await self._job.server.history(job_id, job.current.cursor, self._transcript.take)
            self._transcript.release()
            self._read_at = status.mark
        if status.state == "ended":
            return await self._ended(status)
        self._slot.release()
        prompt = await self._job.server.prompt(job_id)
        if status.state == "waiting_auth":
            if await self._sign_in.step(prompt):
                self._poll_now()
        elif prompt.question is not None and job.current.answer is None:
            self._sign_in.resumed()
            self._sign_in.went_on()
            self._sign_in.end(SignInStatus.SUCCEEDED)
            self._questions.ask(prompt.question)
        return False

    async def _order(self) -> JobOrder:
        state = self._job.state
        state.order = await ordering.prepare(
            state.task, self._profile, self._uses.skills, self._folder
        )
        return state.order

    async def _start(self) -> None:
        record, state = self.record, self._job.state
        if state.order is None:
            try:
                state.order = await self._order()
            except (BadInput, RpcError) as error:
                raise RunFailed(
                    FailureKind.INVALID_INPUT, str(error), "Change the input."
                ) from None
        if not record.run.turns:
            # The order has the defaults, and the task has the files as the user named them.
            inputs = state.order.input | state.task.input
            given = {"input": inputs, "parameters": state.order.parameters}
            lines = (f"{k}: {msgspec.json.encode(v).decode()}" for k, v in given.items() if v)
            text = "\n".join([f'Run the skill "{state.task.skill}".', *lines])
            record.transcript.add(ItemKind.MESSAGE, text, role=Role.USER, from_daemon=True)
            record.update(turns=1, interactive=state.order.interactive)
        await self._job.start()
        if self._job.turned_away:
            self._outage.end()
            self._show(RunStatus.QUEUED)
            record.explain_wait("Room in the server's queue.")
            if not self._told_of_queue:
                self._told_of_queue = True
                notice = "The server's queue is full. The daemon keeps trying to start the job."
                record.transcript.add(ItemKind.STATUS, notice)

    async def _active(self, status: JobStatus) -> None:
        job, server = self._job, self._job.server
        current = job.current
        self._questions.close()
        self._sign_in.resumed()
        if status.state == "queued":
            self._show(RunStatus.QUEUED)
            self.record.explain_wait("The server to take the job from its queue.")
            if current.resume_by is not None and current.resume_by <= now():
                await job.renew("The server did not resume the job after the sign-in.")
            return
        self._sign_in.went_on()
        self._show(RunStatus.RUNNING)
        before = current.cursor

        async def has_stopped() -> bool:
            return (await server.status(current.id)).state != "running"

        async def take(record: JobRecord) -> None:
            self._outage.end()
            self._show(RunStatus.RUNNING)
            await self._transcript.take(record)

        try:
            await server.stream(current.id, before, take, has_stopped)
        except NoAnswer:
            # Behind a proxy that breaks streams, this is how the transcript grows.
            await server.history(current.id, current.cursor, self._transcript.take)
        if current.cursor > before:
            self._pauses = 0

    async def _ended(self, status: JobStatus) -> bool:
        job, record = self._job, self.record
        if status.dropped and (job.current.signing_in or not job.current.cursor):
            await job.renew("The server restarted, and dropped the job.")
            return False
        outcome = await self._job.server.outcome(job.current.id)
        if failure := outcome.failure:
            self.record.write_log(outcome.details.encode())
            job.current.id = ""
            raise RunFailed(failure.kind, failure.message, failure.hint)
        self._sign_in.resumed()
        self._show(RunStatus.RUNNING)
        artifacts = await self._fetch(outcome.artifacts) if outcome.artifacts else []
        had = record.run.result_path
        await record.keep_result(self._folder, outcome.result, artifacts)
        record.update(iterations=max(1, record.run.iterations))
        if had is None:
            self._transcript.accept(outcome.result)
        return True

    async def _fetch(self, names: list[str]) -> list[Artifact]:
        run, limit = self.record.run, self.record.limits.max_output_bytes
        target = Path(run.workspace)
        if run.step_id is not None:
            target = target / STEP_ARTIFACTS / quote(run.step_id, safe="").replace(".", "%2E")
        try:
            with tempfile.TemporaryFile(dir=self._folder) as bundle:
                await self._job.server.download(self._job.current.id, bundle, limit)
                return await anyio.to_thread.run_sync(
                    files.unpack_artifacts, bundle, names, target, limit
                )
        except (BadInput, Refused, OSError) as error:
            message = f"The job succeeded, but its artifacts cannot be kept: {error}"
            hint = f"Fetch them from the server, under the request id {run.request_id}."
            raise RunFailed(FailureKind.INVALID_OUTPUT, message, hint) from None

    def _show(self, status: RunStatus) -> None:
        run = self.record.run
        if status is not run.status and run.error is None and not self._detached:
            self._pauses, self._stuck_since = 0, anyio.current_time()
            self.record.move(status, pending=[], question=None)

    def _show_outage(self, error: NoAnswer) -> None:
        if self.record.run.error is None:
            self._stuck_since = anyio.current_time()
        self._outage.show(error)
        self._sign_in.server_is_down(error)

    def _check_deadline(self) -> None:
        run, limit = self.record.run, self.record.limits.abandon_after
        for pending in run.pending:
            if pending.deadline is not None and pending.deadline <= now():
                raise overdue(pending)
        stuck = run.status in (RunStatus.QUEUED, RunStatus.DISCONNECTED) and not run.pending
        if stuck and anyio.current_time() - self._stuck_since > limit:
            message = f"The server did not get on with the job for {duration_text(limit)}."
            message += f" {run.error.message}" if run.error else ""
            raise RunFailed(FailureKind.EXPIRED, message, "Check the server, and run it again.")
