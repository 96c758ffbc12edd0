"""Starts runs, keeps the live ones, and takes over those that the last daemon left."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio.abc
import anyio.lowlevel
import anyio.to_thread

from pilotd.backends.catalog import Catalog, ResolvedProfile
from pilotd.backends.interface import SETTINGS
from pilotd.backends.jobs import NoAnswer
from pilotd.config import SHELL_BACKEND, ProfileConfig
from pilotd.errors import RunFailed, internal_failure
from pilotd.permissions.broker import Broker
from pilotd.processes.launcher import Launcher
from pilotd.runs import skill_work
from pilotd.runs.agent_log import AgentLog
from pilotd.runs.borrowing import Borrowing
from pilotd.runs.chat import Chat
from pilotd.runs.confining import Confining
from pilotd.runs.conversation import Conversation, Script
from pilotd.runs.host import RunHost
from pilotd.runs.record import Observer, RunRecord
from pilotd.runs.remote import ordering
from pilotd.runs.remote.job import RemoteJob
from pilotd.runs.remote.state import Attempt, JobState, Task
from pilotd.runs.site import Site
from pilotd.skills.service import Skills
from pilotd.state_folder import StateFolder
from pilotd.store.journal import Journal, new_id
from pilotd.store.queries import Queries, every
from pilotd.text import headline
from pilotd.tools.server import ToolServer
from pilotd.workspaces.access import CopyAccess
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
    Step,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

INTERRUPTED = Failure(
    FailureKind.INTERRUPTED,
    "The daemon stopped while this was running.",
    "Part of the work may have been done. Check the workspace before you run it again.",
)

_KEPT = (RunKind.CHAT, RunKind.SKILL)
# Runs once a run's processes have ended. It is given the failure, if any, and has the last word.
Afterwards = Callable[[Failure | None], Awaitable[Failure | None]]


@dataclass
class LiveRun:
    record: RunRecord
    setup: ResolvedProfile | None
    host: RunHost
    conversation: Conversation
    chat: Chat | None = None
    job: RemoteJob | None = None
    afterwards: Afterwards | None = None


class Runs:
    def __init__(
        self,
        journal: Journal,
        queries: Queries,
        catalog: Catalog,
        broker: Broker,
        launcher: Launcher,
        skills: Skills,
        tools: ToolServer,
        state: StateFolder,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self.live: dict[str, LiveRun] = {}
        self.stopping = False
        # Runs wait for it, so that the jobs which are at work get their slots back first.
        self.recovered = anyio.Event()
        self._left: dict[str, tuple[RunRecord, ResolvedProfile, JobState]] = {}
        self._journal = journal
        self._queries = queries
        self._catalog = catalog
        self._broker = broker
        self._launcher = launcher
        self._skills = skills
        self._tools = tools
        self._state = state
        self._tasks = tasks

    async def recover(self) -> None:
        """A job is followed again, and a chat or skill waits to be connected. Any other run fails.

        A step's job is left for its plan to `resume`.
        """
        for run in await every(self._queries.runs, final=False):
            items = [
                item
                for state in ("pending", "in_progress")
                for item in await every(self._queries.transcript, run_id=run.id, status=state)
            ]
            job = await self._queries.job(run.id, JobState)
            setup = self._setup_to_keep(run, job)
            record = RunRecord(self._journal, run, setup.limits if setup else self._catalog.limits)
            for item in items:
                item.status = "expired" if item.kind is ItemKind.PERMISSION else "unfinished"
                record.transcript.save(item)
            if setup is None:
                if job is not None and job.attempt.id:
                    self._journal.stray_job(run, job.attempt.id)
                self._finish(record, INTERRUPTED)
            elif job is not None and run.kind is RunKind.STEP:
                self._left[run.id] = record, setup, job
            else:
                cut_off = job is None and run.status is not RunStatus.DISCONNECTED
                if cut_off:
                    record.disconnect("Disconnected when the daemon stopped.")
                chat = self._launch(record, setup, None, job).chat
                # Nobody is watching a scheduled run, to connect it.
                if cut_off and chat and run.schedule_id and "connect" in run.actions:
                    chat.connect()

    async def wind_down(self) -> None:
        """Start nothing more, and return once no agent or command here is at work."""
        self.stopping = True
        for live in self.live.values():
            live.record.held_back = True
        while working := [live.record for live in self.live.values() if _at_work(live)]:
            await working[0].changed.wait()

    def resume(
        self,
        run_id: str,
        script: Script,
        observer: Observer,
        afterwards: Afterwards,
        copy: CopyAccess | None,
    ) -> None:
        record, setup, job = self._left.pop(run_id)
        record.observer = observer
        self._launch(record, setup, script, job, copy).afterwards = afterwards

    def _setup_to_keep(self, run: Run, job: JobState | None) -> ResolvedProfile | None:
        try:
            setup = self._catalog.profile(run.profile) if job or run.kind in _KEPT else None
        except RpcError:
            return None
        same_kind = setup and (setup.backend.server is None) == (job is None)
        return (
            setup
            if setup and same_kind and (not job or setup.backend.name == run.backend)
            else None
        )

    def check(self, params: RunStart) -> tuple[ResolvedProfile, str | None]:
        """Returns the run's profile and workspace."""
        if (params.skill is None) == (not params.prompt):
            raise BadInput('Give either a "prompt" or a "skill".')
        if params.skill is None and (params.workspace is None or params.input or params.parameters):
            raise BadInput('A prompt needs a "workspace", and takes no input or parameters.')
        setup = self._catalog.profile(params.profile)
        workspace = params.workspace and self._catalog.path_policy.workspace(params.workspace)
        if setup.backend.server is not None and params.skill is not None:
            if given := [name for name in (*SETTINGS, "files") if getattr(params, name)]:
                raise BadInput(
                    f"{given[0]}: a Skill-Runner takes files as inputs, and the config's model."
                )
            return setup, workspace
        setup.backend.require_agent()
        if params.scope == "server":
            raise BadInput(f'scope: the backend "{setup.backend.name}" is not a Skill-Runner.')
        if params.mode:
            setup.backend.check_mode(params.mode, setup.rules.autonomy)
        self._catalog.path_policy.files(params.files)
        return setup, workspace

    async def check_whole(self, params: RunStart) -> None:
        """With the skill and its inputs, for a run that is to start later."""
        setup, workspace = self.check(params)
        if params.skill is not None and setup.backend.server is None:
            skill = await anyio.to_thread.run_sync(
                self._skills.package, params.skill, workspace, params.scope
            )
            await anyio.to_thread.run_sync(
                skill.check, params.input, params.parameters, None, setup.path_policy
            )

    async def begin(self, params: RunStart, **own: Any) -> Run:
        """Start a chat, or a skill run, with some fields of the caller's `own`."""
        setup, workspace = self.check(params)
        if setup.backend.server is not None and params.skill is not None:
            return await self._begin_job(params, params.skill, setup, workspace, own)
        prompt, files = params.prompt or "", params.files
        fields: dict[str, Any] = {
            name: value for name in SETTINGS if (value := getattr(params, name))
        }
        fields |= {"workspace": workspace, "origin": workspace, "interactive": params.interactive}
        if params.skill is not None:
            prompt = await anyio.to_thread.run_sync(self._stage, params, setup, workspace, fields)
        return self.start(
            RunKind.CHAT if params.skill is None else RunKind.SKILL,
            None,
            setup,
            title=params.title or params.skill or headline(prompt),
            queued_replies=[Reply(prompt, files)],
            **fields | own,
        )

    async def _begin_job(
        self,
        params: RunStart,
        skill: str,
        setup: ResolvedProfile,
        workspace: str | None,
        own: dict[str, Any],
    ) -> Run:
        task = Task(
            skill=skill,
            scope=params.scope,
            input=params.input,
            parameters=params.parameters,
            interactive=params.interactive,
            project=workspace,
        )
        job, folder = (
            JobState(task=task, attempt=Attempt()),
            self.folder_of(run_id := new_id("run")),
        )
        # With the server down, the run waits for it, and is checked then.
        with suppress(NoAnswer):
            job.order = await ordering.prepare(task, setup, self._skills, folder)
        return self.start(
            RunKind.SKILL,
            None,
            setup,
            job=job,
            id=run_id,
            skill=skill,
            title=params.title or skill,
            interactive=params.interactive,
            workspace=str(folder / "files"),
            origin=workspace or str(folder.parent),
            **own,
        )

    def check_skill(self, name: str, workspace: str) -> None:
        self._skills.package(name, workspace)

    def stage_step(self, step: Step, run: Run) -> str:
        """The task for a step's skill. Its inputs may be what earlier steps made. Blocks."""
        values = {"input": step.input, "parameter": step.parameters}
        try:
            skill = self._skills.package(step.skill or "", run.origin)
            setup, folder = self._catalog.profile(run.profile), self.folder_of(run.id)
            site = self.live[run.id].host.site
            return skill_work.stage(
                skill, folder, setup, values, site.folder, inputs_from=site.view
            )
        except (BadInput, RpcError) as error:
            raise RunFailed(FailureKind.INVALID_INPUT, str(error), "Change the step.") from None

    def _stage(
        self,
        params: RunStart,
        setup: ResolvedProfile,
        workspace: str | None,
        fields: dict[str, Any],
    ) -> str:
        """Adds the skill run's own to `fields`. Blocks."""
        skill, run_id = (
            self._skills.package(params.skill or "", workspace, params.scope),
            new_id("run"),
        )
        if params.interactive and "interactive" not in skill.modes and skill.manifest:
            raise BadInput(f'interactive: the skill "{params.skill}" has no such mode.')
        folder, values = (
            self.folder_of(run_id),
            {"input": params.input, "parameter": params.parameters},
        )
        prompt = skill_work.stage(skill, folder, setup, values, workspace)
        fields |= {"id": run_id, "skill": params.skill, "dependencies": skill.dependencies}
        fields["interactive"] = params.interactive or "auto" not in skill.modes
        if workspace is None:
            # One origin for all such runs, so that they share a cache and grants.
            fields |= {"workspace": str(folder / "files"), "origin": str(folder.parent)}
        return prompt

    def start(
        self,
        kind: RunKind,
        script: Script | None,
        setup: ResolvedProfile | None,
        *,
        shell: bool = False,
        observer: Observer | None = None,
        afterwards: Afterwards | None = None,
        copy: CopyAccess | None = None,
        job: JobState | None = None,
        **fields: Any,
    ) -> Run:
        """Record a run with these fields. Its script starts after the caller's next await."""
        agent = None if shell else setup
        run = Run(
            kind=kind,
            profile=setup.name if setup else None,
            backend=agent.backend.name if agent else SHELL_BACKEND,
            created_at=now(),
            updated_at=now(),
            **{"id": new_id("run"), **(agent.settings if agent else {}), **fields},
        )
        limits = setup.limits if setup else self._catalog.limits
        record = RunRecord(self._journal, run, limits, observer)
        live = self._launch(record, setup, script, job, copy)
        if live.job is not None:
            run.engine, run.resumable = live.job.hold.server.config.engine, True
            live.job.hold.save()
        live.afterwards = afterwards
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

    def folder_of(self, run_id: str) -> Path:
        return self._state.work / run_id

    def log_of(self, run_id: str) -> AgentLog:
        return AgentLog(self._state.logs, run_id)

    def _launch(
        self,
        record: RunRecord,
        setup: ResolvedProfile | None,
        script: Script | None,
        job: JobState | None,
        copy: CopyAccess | None = None,
    ) -> LiveRun:
        """With no script, the run is a chat or a skill run."""
        run, record.held_back = record.run, self.stopping
        confining = self.confining(setup.rules if setup else self._catalog.rules(None))
        run.sandboxed, run.sandbox_reason = confining.reason is None, confining.reason
        host = RunHost(
            record,
            setup,
            self._journal,
            self._broker,
            self.log_of(run.id),
            self._skills,
            self.folder_of(run.id),
            Site(run.workspace, confining, copy),
        )
        run.seen_at = host.site.folder if job is None and host.site.view.seen else None
        conversation = Conversation(host, setup, self._launcher)
        live = self.live[record.run.id] = LiveRun(record, setup, host, conversation)
        if job is not None and setup is not None:
            run.sandboxed, run.sandbox_reason = False, "it runs on the Skill-Runner's server"
            live.job = RemoteJob(host, setup, self._skills, self._journal, job)
            script = script or live.job.play
            if job.attempt.phase == "started" and not run.pending:
                conversation.link.take_slot_if_free()
        elif script is None:
            live.chat = Chat(conversation)
            script = live.chat.play
        self._tasks.start_soon(self._execute, live, script, name=record.run.id)
        return live

    async def _execute(self, live: LiveRun, script: Script) -> None:
        """A fault here ends this run, and never the daemon."""
        record, host, token = live.record, live.host, ""
        if not self.recovered.is_set():
            await self.recovered.wait()
        try:
            has_agent = record.run.backend != SHELL_BACKEND and live.job is None
            if has_agent:
                lent = Borrowing(host, self._tools.loans).tools
                token, host.tools = self._tools.open(lambda: [*host.equipment.tools(), *lent()])
            failure = await live.conversation.carry_out(script)
            if failure is not None:
                # A daemon that stops closes its agents, which is not their failure.
                await anyio.lowlevel.checkpoint_if_cancelled()
            if live.afterwards is not None:
                failure = await live.afterwards(failure)
            if failure is None:
                host.equipment.confirm_saved()
        except Exception:
            record.log.exception("run.backend_failed")
            failure = internal_failure().failure
        self._tools.close(token)
        del self.live[record.run.id]
        try:
            self._finish(record, failure)
        except Exception:
            record.log.exception("run.finish_failed")

    def _finish(self, record: RunRecord, failure: Failure | None) -> None:
        self._broker.grants.end_with(record.run.id)
        if record.run.engine is not None:
            self._journal.job(record.run.id, None)
        record.finish(failure)


def _at_work(live: LiveRun) -> bool:
    """A job goes on without the daemon. A command is queued for only an instant."""
    run = live.record.run
    return live.job is None and (run.status is RunStatus.RUNNING or run.backend == SHELL_BACKEND)
