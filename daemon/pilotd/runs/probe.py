"""Starts a backend's agent once, with no prompt, to learn its state, version and choices."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from pilotd.backends.entry import BackendEntry
from pilotd.backends.interface import Answer, SessionSpec, Settings
from pilotd.config import Limits
from pilotd.errors import RunFailed
from pilotd.runs.agent_link import AgentProcess
from pilotd.runs.confining import Confining
from pilotd.runs.remote.watch import greet
from pilotd.store.journal import new_id
from pilotd_protocol import Choices


class _Onlooker:
    """A host that notes the choices, and refuses all that it is asked."""

    def __init__(self) -> None:
        self.choices = Choices()

    def settings(self, current: Settings, choices: Choices) -> None:
        self.choices = choices

    def _ignore(self, *_: object, **__: object) -> None:
        pass

    def _refuse(self, *_: object, **__: object) -> "_Onlooker":
        return self

    text = tool = round_mark = usage = todos = notice = log = alive = lost = withdraw = _ignore
    permission = question = _refuse

    async def answer(self) -> Answer:
        return Answer("cancelled")

    async def room(self) -> None:
        pass


async def probe(backend: BackendEntry, limits: Limits, confining: Confining) -> None:
    """The outcome is left on the backend's entry."""
    if backend.server is not None:
        await greet(backend)
        return
    onlooker = _Onlooker()
    async with backend.probing, anyio.create_task_group() as tasks:
        process = AgentProcess(backend, tasks)
        try:
            with errand(limits, confining) as job:
                _, greeting = await process.open(job, onlooker, {})
                backend.started(greeting, onlooker.choices)
                await process.close()
        except RunFailed as error:
            backend.failed(error.failure)


@contextmanager
def errand(limits: Limits, confining: Confining) -> Iterator[SessionSpec]:
    """A job for an agent that belongs to no run, in an empty folder."""
    with tempfile.TemporaryDirectory(prefix="pilotd-", ignore_cleanup_errors=True) as folder:
        yield SessionSpec(
            new_id("probe"), folder, limits, confining.confinement("probe", (folder,))
        )
