"""Starts runs, keeps the live ones, and takes over those that the last daemon left."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio.abc

from pilotd.backends.catalog import Catalog, Setup
from pilotd.backends.interface import SETTINGS
from pilotd.config import SHELL_BACKEND, ProfileConfig
from pilotd.errors import RunFailed, internal_failure
from pilotd.permissions.broker import Broker
from pilotd.runs.agent_log import AgentLog
from pilotd.runs.chat import Chat
from pilotd.runs.confining import Confining
from pilotd.runs.conversation import Conversation, Script
from pilotd.runs.host import RunHost
from pilotd.runs.record import Observer, RunRecord
from pilotd.runs.text import headline
from pilotd.runs.workspace import check_files, resolve_workspace
from pilotd.store.journal import Journal, new_id
from pilotd.store.queries import Queries, every
from pilotd.workspaces.launcher import Launcher
from pilotd_protocol import (
    Failure,
    FailureKind,
    ItemKind,
    Reply,
    RpcError,
    Run,
    RunKind,
    RunStart,
    RunStatus,
)
from pilotd_protocol.base import now

INTERRUPTED = Failure(
    FailureKind.INTERRUPTED,
    "The daemon stopped while this was running.",
    "Part of the work may have been done. Check the workspace before you run it again.",
)


@dataclass
class LiveRun:
    record: RunRecord
    setup: Setup | None
    host: RunHost
    conversation: Conversation
    chat: Chat | None = None
    # Runs once the processes have ended, and before the run does.
    afterwards: Callable[[], Awaitable[None]] | None = None


class Runs:
    def __init__(
        self,
        journal: Journal,
        queries: Queries,
        catalog: Catalog,
        broker: Broker,
        launcher: Launcher,
        logs: Path,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self.live: dict[str, LiveRun] = {}
        self._journal = journal
        self._queries = queries
        self._catalog = catalog
        self._broker = broker
        self._launcher = launcher
        self._logs = logs
        self._tasks = tasks

    async def recover(self) -> None:
        """A chat waits to be connected again. Any other run fails, and its plan takes over."""
        for run in await every(self._queries.runs, final=False):
            items = [
                item
                for state in ("pending", "in_progress")
                for item in await every(self._queries.transcript, run_id=run.id, status=state)
            ]
            try:
                setup = self._catalog.setup(run.profile) if run.kind is RunKind.CHAT else None
            except RpcError:
                setup = None
            record = RunRecord(self._journal, run, setup.limits if setup else self._catalog.limits)
            for item in items:
                item.status = "expired" if item.kind is ItemKind.PERMISSION else "unfinished"
                record.transcript.save(item)
            if setup is None:
                self._broker.grants.end_with(run.id)
                record.finish(INTERRUPTED)
                continue
            if run.status is not RunStatus.DISCONNECTED:
                record.disconnect("Disconnected when the daemon stopped.")
            self._launch(record, setup, None)

    def chat(self, params: RunStart) -> Run:
        setup, workspace = self._catalog.setup(params.profile), resolve_workspace(params.workspace)
        if params.mode:
            setup.backend.check_mode(params.mode, setup.profile.autonomy)
        return self.start(
            RunKind.CHAT,
            None,
            setup,
            title=params.title or headline(params.prompt),
            workspace=workspace,
            origin=workspace,
            interactive=params.interactive,
            queued_replies=[Reply(params.prompt, check_files(params.files))],
            **{name: value for name in SETTINGS if (value := getattr(params, name))},
        )

    def start(
        self,
        kind: RunKind,
        script: Script | None,
        setup: Setup | None,
        *,
        shell: bool = False,
        observer: Observer | None = None,
        afterwards: Callable[[], Awaitable[None]] | None = None,
        tree: str | None = None,
        **fields: Any,
    ) -> Run:
        """Record a run with these fields. Its script starts after the caller's next await."""
        agent = None if shell else setup
        run = Run(
            id=new_id("run"),
            kind=kind,
            profile=setup.name if setup else None,
            backend=agent.backend.name if agent else SHELL_BACKEND,
            created_at=now(),
            updated_at=now(),
            **{**(agent.settings if agent else {}), **fields},
        )
        limits = setup.limits if setup else self._catalog.limits
        record = RunRecord(self._journal, run, limits, observer)
        live = self._launch(record, setup, script)
        live.afterwards, live.host.tree = afterwards, tree
        record.save(new_status=True, synced=True)
        record.log.info("run.created", kind=kind, profile=run.profile, sandboxed=run.sandboxed)
        return run

    def stop(self, run_id: str, reason: RunFailed) -> None:
        if live := self.live.get(run_id):
            live.record.stop(reason)

    def exhaust(self, run_id: str, reason: RunFailed) -> None:
        if live := self.live.get(run_id):
            live.record.exhausted = reason

    def cancel(self, run_id: str, by: str) -> None:
        hint = "Part of the work may have been done."
        self.stop(run_id, RunFailed(FailureKind.CANCELLED, f"Cancelled by {by}.", hint))

    async def finished(self, run_id: str) -> Run:
        """A run that is not live."""
        await self._journal.committed()
        return await self._queries.run(run_id)

    def confining(self, rules: ProfileConfig) -> Confining:
        return Confining.of(rules, self._launcher.sandbox)

    def log_of(self, run_id: str) -> AgentLog:
        return AgentLog(self._logs, run_id)

    def _launch(self, record: RunRecord, setup: Setup | None, script: Script | None) -> LiveRun:
        """With no script, the run is a chat."""
        run = record.run
        confining = self.confining(setup.profile if setup else self._catalog.rules(None))
        run.sandboxed, run.sandbox_reason = confining.reason is None, confining.reason
        host = RunHost(record, setup, confining, self._journal, self._broker, self.log_of(run.id))
        conversation = Conversation(host, setup, self._launcher)
        live = self.live[record.run.id] = LiveRun(record, setup, host, conversation)
        if script is None:
            live.chat = Chat(conversation)
            script = live.chat.play
        self._tasks.start_soon(self._execute, live, script, name=record.run.id)
        return live

    async def _execute(self, live: LiveRun, script: Script) -> None:
        """A fault here ends this run, and never the daemon."""
        record = live.record
        try:
            failure = await live.conversation.carry_out(script)
            if live.afterwards is not None:
                await live.afterwards()
        except Exception:
            record.log.exception("run.backend_failed")
            failure = internal_failure().failure
        del self.live[record.run.id]
        try:
            self._broker.grants.end_with(record.run.id)
            record.finish(failure)
        except Exception:
            record.log.exception("run.finish_failed")
