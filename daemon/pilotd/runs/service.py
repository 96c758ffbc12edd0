"""Starts, cancels and recovers runs."""

import os
from functools import partial

import anyio.abc

from pilotd.backends.catalog import Catalog, Setup
from pilotd.config import SHELL_BACKEND, Autonomy
from pilotd.errors import RunFailed, internal_failure
from pilotd.permissions.broker import Broker
from pilotd.runs.conversation import Conversation, Script
from pilotd.runs.host import RunHost
from pilotd.runs.record import Observer, RunRecord
from pilotd.runs.text import headline
from pilotd.runs.transitions import RUN_TRANSITIONS
from pilotd.store.journal import Journal, new_id
from pilotd.store.queries import Queries, every
from pilotd.workspaces.launcher import Launcher
from pilotd_protocol import (
    ErrorKind,
    Failure,
    FailureKind,
    ItemKind,
    RpcError,
    Run,
    RunKind,
    RunStart,
)
from pilotd_protocol.base import now

INTERRUPTED = Failure(
    FailureKind.INTERRUPTED,
    "The daemon stopped while this was running.",
    "Part of the work may have been done. Check the workspace before you run it again.",
)


class Runs:
    def __init__(
        self,
        journal: Journal,
        queries: Queries,
        catalog: Catalog,
        broker: Broker,
        launcher: Launcher,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self.live: dict[str, RunRecord] = {}
        self._journal = journal
        self._queries = queries
        self._catalog = catalog
        self._broker = broker
        self._launcher = launcher
        self._tasks = tasks

    async def recover(self) -> None:
        """Close the runs that the last daemon left open."""
        for status in (status for status, ways in RUN_TRANSITIONS.items() if ways):
            for run in await every(self._queries.runs, status=status):
                await self._launcher.end_leftovers(run.id)
                items = [
                    item
                    for state in ("pending", "in_progress")
                    for item in await every(self._queries.transcript, run_id=run.id, status=state)
                ]
                record = RunRecord(self._journal, run, self._catalog.limits, _unobserved)
                for item in items:
                    item.status = "expired" if item.kind is ItemKind.PERMISSION else "unfinished"
                    record.transcript.save(item)
                record.finish(INTERRUPTED)

    def chat(self, params: RunStart) -> Run:
        return self.start(
            RunKind.CHAT,
            partial(_chat, params.prompt),
            title=params.title or headline(params.prompt),
            workspace=resolve_workspace(params.workspace),
            setup=self._catalog.setup(params.profile),
        )

    def start(
        self,
        kind: RunKind,
        script: Script,
        *,
        title: str,
        workspace: str,
        setup: Setup | None,
        shell: bool = False,
        max_iterations: int | None = None,
        plan_id: str | None = None,
        step_id: str | None = None,
        observer: Observer | None = None,
    ) -> Run:
        """Record a run. Its script starts after the caller's next await."""
        run = Run(
            id=new_id("run"),
            kind=kind,
            title=title,
            profile=setup.name if setup else None,
            backend=SHELL_BACKEND if shell or setup is None else setup.backend_name,
            workspace=workspace,
            plan_id=plan_id,
            step_id=step_id,
            max_iterations=max_iterations,
            created_at=now(),
            updated_at=now(),
        )
        limits = setup.limits if setup else self._catalog.limits
        record = self.live[run.id] = RunRecord(self._journal, run, limits, observer or _unobserved)
        self._journal.run(run, synced=True)
        record.log.info("run.created", kind=kind, profile=run.profile)
        autonomy: Autonomy = "read_only"
        if setup and kind is not RunKind.PLANNER:
            autonomy = setup.autonomy
        host = RunHost(record, self._journal, self._broker, autonomy)
        self._tasks.start_soon(
            self._execute, Conversation(host, setup, self._launcher), script, name=run.id
        )
        return run

    def stop(self, run_id: str, by: str) -> None:
        if record := self.live.get(run_id):
            hint = "Part of the work may have been done."
            record.stop(RunFailed(FailureKind.CANCELLED, f"Cancelled by {by}.", hint))

    async def cancel(self, run_id: str, by: str) -> Run:
        record = self.live.get(run_id)
        if record is None:
            await self._journal.committed()
            run = await self._queries.run(run_id)
            if run.error and run.error.kind is FailureKind.CANCELLED:
                return run
            raise RpcError(ErrorKind.INVALID_STATE, f"The run {run.id} has already {run.status}.")
        self.stop(run_id, by)
        await record.ended.wait()
        return record.run

    async def _execute(self, conversation: Conversation, script: Script) -> None:
        record = conversation.record
        try:
            failure = await conversation.carry_out(script)
        except Exception:
            record.log.exception("run.backend_failed")
            failure = internal_failure().failure
        del self.live[record.run.id]
        record.finish(failure)


def resolve_workspace(path: str) -> str:
    problem = None
    if "\0" in path or not os.path.isabs(path):
        problem = "is not an absolute path"
    elif not os.path.isdir(path):
        problem = "is not a folder" if os.path.exists(path) else "does not exist"
    elif (resolved := os.path.realpath(path)) != resolved.encode(errors="replace").decode():
        problem = "leads to a path that is not UTF-8"
    if problem:
        raise RpcError(ErrorKind.INVALID_PARAMS, f'workspace: "{path[:500]}" {problem}.')
    return resolved


async def _chat(prompt: str, conversation: Conversation) -> None:
    await conversation.turn(prompt)


def _unobserved(run: Run) -> None:
    pass
