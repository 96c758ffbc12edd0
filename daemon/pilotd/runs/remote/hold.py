"""A run's hold on its job: starting it at most once, and letting go of it."""

import secrets
from contextlib import suppress
from typing import Literal

import anyio

from pilotd.backends.entry import BackendEntry
from pilotd.backends.jobs import JobServer, NoAnswer, Refused
from pilotd.errors import RunFailed
from pilotd.runs.host import RunHost
from pilotd.runs.remote import files
from pilotd.runs.remote.state import Attempt, JobState
from pilotd.store.journal import Journal
from pilotd_protocol import FailureKind, ItemKind

MAX_JOBS = 20
# Polls for which a request whose answer was lost is given time to take effect.
_SETTLING_POLLS = 3
_CANCEL_PATIENCE = 5


class JobHold:
    def __init__(
        self, host: RunHost, backend: BackendEntry, journal: Journal, state: JobState
    ) -> None:
        self.backend = backend
        self.record = host.record
        self.state = state
        # The backend's count of sign-ins when this job last had the engine's credentials tried.
        self.sign_ins = backend.sign_ins.value
        self._folder = host.folder
        self._journal = journal

    @property
    def server(self) -> JobServer:
        assert self.backend.server is not None
        return self.backend.server

    @property
    def attempt(self) -> Attempt:
        return self.state.attempt

    def save(self, *, synced: bool = False) -> None:
        self._journal.job(self.record.run.id, self.state, synced=synced)

    async def start(self) -> None:
        """Returns with the job started, or with a try for the caller to repeat after a pause."""
        try:
            if self.attempt.phase == "new":
                await self._create()
            else:
                await self._look_for_it()
        except Refused as error:
            if not error.busy:
                hint = "Check the input, and the backend's engine, provider and model."
                message = f"The server refused the job: {error}"
                raise RunFailed(FailureKind.INVALID_INPUT, message, hint) from None
            await self.let_go()

    async def renew(self, why: str) -> None:
        if self.state.attempts >= MAX_JOBS:
            hint = "Sign in on the server's admin page, and run it again."
            raise RunFailed(FailureKind.AGENT_ERROR, f"{MAX_JOBS} jobs got nowhere. {why}", hint)
        self.state.attempts += 1
        self.record.log.info("job.renewed", request_id=self.attempt.id, reason=why)
        self.record.transcript.add(ItemKind.STATUS, f"{why} A fresh job takes its place.")
        await self.let_go()

    async def let_go(self, *, for_good: bool = False) -> None:
        """A server that cannot be told now is told when it is back."""
        old, self.state.attempt = self.attempt, Attempt()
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

    async def _create(self) -> None:
        attempt, order = self.attempt, self.state.order
        assert order is not None
        attempt.tag, self.sign_ins = (
            f"PILOT_{secrets.token_hex(8).upper()}",
            self.backend.sign_ins.value,
        )
        await self._before("creating")
        try:
            attempt.id, owed = await self.server.create(order, attempt.tag)
        except (NoAnswer, Refused) as error:
            if not (isinstance(error, NoAnswer) and error.sent):
                attempt.phase = "new"
                self.save()
            raise
        if owed:
            await self._before("uploading")
            inputs, package = (self._folder / name for name in (files.INPUTS, files.PACKAGE))
            await self.server.upload(
                attempt.id,
                inputs if inputs.exists() else None,
                None if order.installed else package,
            )
        self._started()

    async def _look_for_it(self) -> None:
        """Neither request may be repeated: each would run the job a second time."""
        attempt, order = self.attempt, self.state.order
        assert order is not None
        for _ in range(_SETTLING_POLLS):
            await anyio.sleep(self.server.config.poll_interval)
            with suppress(Refused):
                if order.installed and not attempt.id:
                    attempt.id = await self.server.find(order.installed, attempt.tag) or ""
                if attempt.id and (await self.server.status(attempt.id)).admitted:
                    self._started()
                    return
        await self.let_go()

    async def _before(self, phase: Literal["creating", "uploading"]) -> None:
        self.attempt.phase = phase
        self.save(synced=True)
        await self._journal.committed()

    def _started(self) -> None:
        self.attempt.phase = "started"
        self.save(synced=True)
        self.record.update(request_id=self.attempt.id)
        self.record.log.info("job.started", request_id=self.attempt.id)


async def end_stray(backend: BackendEntry, journal: Journal, stray: str) -> None:
    """`stray` is a job's id, or its skill and tag. Raises NoAnswer."""
    assert backend.server is not None
    skill, _, name = stray.rpartition("/")
    try:
        if job := await backend.server.find(skill, name) if skill else name:
            await backend.server.cancel(job)
    except Refused as error:
        if error.busy:
            return
    journal.stray_job_ended(backend.name, stray)
