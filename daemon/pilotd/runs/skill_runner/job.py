"""A run's job on the server: starts it at most once, renews it, and abandons it."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import Literal

import anyio

from pilotd.backends.entry import BackendEntry
from pilotd.backends.jobs import JobServer, NoAnswer, Refused
from pilotd.errors import RunFailed
from pilotd.runs.record import RunRecord
from pilotd.runs.skill_runner import files
from pilotd.runs.skill_runner.state import JobState, ServerJob
from pilotd.store.journal import Journal
from pilotd_protocol import FailureKind, ItemKind

MAX_JOBS = 20
# Polls for which a request whose answer was lost is given time to take effect.
_SETTLING_POLLS = 3
_CANCEL_PATIENCE = 5


class Job:
    def __init__(
        self,
        record: RunRecord,
        folder: Path,
        backend: BackendEntry,
        journal: Journal,
        state: JobState,
    ) -> None:
        self.backend = backend
        self.record = record
        self.state = state
        # The backend's count of sign-ins when this job last had the engine's credentials tried.
        self.sign_ins = backend.sign_ins.value
        # Whether the last try to start it found the server's queue full.
        self.turned_away = False
        self._folder = folder
        self._journal = journal

    @property
    def server(self) -> JobServer:
        return self.backend.require_server()

    @property
    def current(self) -> ServerJob:
        return self.state.attempt

    def save(self, *, synced: bool = False) -> None:
        self._journal.job(self.record.run.id, self.state, synced=synced)

    async def start(self) -> None:
        """Try to start the job. If it has not started, the caller tries again after a pause."""
        self.turned_away = False
        try:
            if self.current.phase == "new":
                await self._create()
            else:
                await self._look_for_it()
        except Refused as error:
            if not error.busy:
                hint = "Check the input, and the backend's engine, provider and model."
                message = f"The server refused the job: {error}"
                if "engine" in str(error).lower():
                    message = f"{message.rstrip('.')}. {self.server.engine_setting}"
                raise RunFailed(FailureKind.INVALID_INPUT, message, hint) from None
            self.turned_away = True
            await self.abandon()

    async def renew(self, why: str) -> None:
        if self.state.attempts >= MAX_JOBS:
            hint = "Sign in on the server's admin page, and run it again."
            raise RunFailed(FailureKind.AGENT_ERROR, f"{MAX_JOBS} jobs got nowhere. {why}", hint)
        self.state.attempts += 1
        self.record.log.info("job.renewed", request_id=self.current.id, reason=why)
        self.record.transcript.add(ItemKind.STATUS, f"{why} A fresh job takes its place.")
        await self.abandon()

    async def abandon(self, *, for_good: bool = False) -> None:
        """Cancel the current job. A server that cannot be told now is told when it is back."""
        old, self.state.attempt = self.current, ServerJob()
        # With no state stored, a restart ends the run, and starts no other job.
        self._journal.job(self.record.run.id, None if for_good else self.state, synced=True)
        # A job whose creation was not answered is known only by its tag.
        stray = old.id or (old.phase == "creating" and f"{self.state.task.skill}/{old.tag}")
        if stray:
            self._journal.stray_job(self.record.run, stray)
        # A request that was cut off may yet take effect, so that job is left for later.
        if stray and old.phase == "started":
            with anyio.move_on_after(_CANCEL_PATIENCE, shield=True), suppress(NoAnswer):
                await end_stray(self.backend, self._journal, stray)
                return
            notice = "The server does not answer. Its job will be cancelled when it is back."
            self.record.transcript.add(ItemKind.STATUS, notice)

    async def _create(self) -> None:
        current, order = self.current, self.state.order
        assert order is not None
        current.tag, self.sign_ins = (
            f"PILOT_{secrets.token_hex(8).upper()}",
            self.backend.sign_ins.value,
        )
        await self._before("creating")
        try:
            current.id, owed = await self.server.create(order, current.tag)
        except (NoAnswer, Refused) as error:
            if not (isinstance(error, NoAnswer) and error.sent):
                current.phase = "new"
                self.save()
            raise
        if owed:
            await self._before("uploading")
            inputs, package = (self._folder / name for name in (files.INPUTS, files.PACKAGE))
            await self.server.upload(
                current.id,
                inputs if inputs.exists() else None,
                None if order.installed else package,
            )
        self._started()

    async def _look_for_it(self) -> None:
        """Find a job whose creation or upload got no answer. A repeat would run it twice."""
        current, order = self.current, self.state.order
        assert order is not None
        for _ in range(_SETTLING_POLLS):
            await anyio.sleep(self.server.config.poll_interval)
            with suppress(Refused):
                if order.installed and not current.id:
                    current.id = await self.server.find(order.installed, current.tag) or ""
                if current.id and (await self.server.status(current.id)).admitted:
                    self._started()
                    return
        await self.abandon()

    async def _before(self, phase: Literal["creating", "uploading"]) -> None:
        self.current.phase = phase
        self.save(synced=True)
        await self._journal.committed()

    def _started(self) -> None:
        self.current.phase = "started"
        self.save(synced=True)
        self.record.update(request_id=self.current.id)
        self.record.log.info("job.started", request_id=self.current.id)


async def end_stray(backend: BackendEntry, journal: Journal, stray: str) -> None:
    """Cancel a job that no run wants, given by its id or its skill and tag. Raises NoAnswer."""
    server = backend.require_server()
    skill, _, name = stray.rpartition("/")
    try:
        if job := await server.find(skill, name) if skill else name:
            await server.cancel(job)
    except Refused as error:
        if error.busy:
            return
    journal.stray_job_ended(backend.name, stray)
