"""What a run's script can do: take turns with the agent, and run commands."""

import errno
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.lowlevel

from pilotd.backends.catalog import ResolvedProfile
from pilotd.backends.shell import run_command
from pilotd.errors import RunFailed, internal_failure
from pilotd.processes.launcher import Launcher, describe_exit
from pilotd.runs.agent_link import AgentLink
from pilotd.runs.host import RunHost
from pilotd.runs.record import Turn
from pilotd.text import Tail, headline
from pilotd_protocol import Failure, FailureKind, ItemKind, Reply, RunStatus, ToolKind

# A script returns to complete its run, or raises RunFailed.
Script = Callable[["Conversation"], Awaitable[None]]


@dataclass(frozen=True)
class CommandResult:
    code: int
    output: Tail

    @property
    def outcome(self) -> str:
        return describe_exit(self.code)


class Conversation:
    def __init__(self, host: RunHost, setup: ResolvedProfile | None, launcher: Launcher) -> None:
        self.record = host.record
        self.iterations = host.iterations
        self.folder = host.folder
        self.view = host.site.view
        self.closing = False
        self._host = host
        self._launcher = launcher
        self._script = anyio.CancelScope()
        # The connecting or the turn that is under way.
        self._activity = anyio.CancelScope()
        self._tasks = anyio.create_task_group()
        self._link = AgentLink(host, setup, self._tasks) if setup else None
        self.record.on_stop = self._wind_down

    @property
    def link(self) -> AgentLink:
        assert self._link is not None, "only a command runs without a profile"
        return self._link

    async def carry_out(self, script: Script) -> Failure | None:
        """Run a script to its end, and then end every process of the run."""
        failure = None
        try:
            async with self._tasks:
                self._tasks.start_soon(self._watch_clock)
                try:
                    with self._script:
                        await anyio.lowlevel.checkpoint_if_cancelled()
                        await script(self)
                except RunFailed as error:
                    failure = error
                except Exception as error:
                    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                        hint = "Free some space, and run it again."
                        failure = RunFailed(FailureKind.DISK_FULL, "The disk is full.", hint)
                    else:
                        self.record.log.exception("run.script_failed")
                        failure = internal_failure()
                failure = self.record.stopping or failure
                self.closing = True
                self._tasks.cancel_scope.cancel()
        finally:
            if self._link:
                self._link.release_slot()
        self._host.end_turn(finished=False)
        return failure.failure if failure else None

    async def connect(self, topic: str) -> bool:
        """Returns False if that was cut short."""
        with anyio.CancelScope() as self._activity:
            await self.link.connect(topic)
        return not self._activity.cancel_called

    async def turn(self, message: Reply) -> Turn:
        while True:
            if not (self.link.usable or await self.connect(message.text)):
                return Turn(cut="disconnected")
            turn = self._host.begin_turn(message)
            try:
                return await self._take(turn, message)
            except RunFailed as error:
                if error.failure.kind is not FailureKind.AUTH_REQUIRED or self.record.stopping:
                    raise
                message = self._host.take_back(turn, message)
                self.link.refusal = error

    async def _take(self, turn: Turn, message: Reply) -> Turn:
        session = self.link.session
        assert session is not None
        if self.record.run.turns == 1 and (skills := self.link.introduction):
            message = Reply(f"{message.text}\n\n{skills}", message.files)
        finished = False
        with anyio.CancelScope() as self._activity:
            try:
                # Sent with no await since it was recorded, so no cut can come between the two.
                finished = await session.prompt(message)
            except RunFailed:
                # An agent may answer a cancel with an error, or by leaving.
                if not turn.cut:
                    self._host.end_turn(finished=False)
                    raise
        self._host.end_turn(finished=not (turn.cut or self.record.stopping))
        if self.record.stopping:
            raise self.record.stopping
        if self._activity.cancelled_caught:
            await self.link.close()
        # Some agents report a turn that a denial ended as cancelled.
        if not (finished or turn.cut or turn.denied):
            hint = "Run it again. If it repeats, read the run's log."
            raise RunFailed(FailureKind.AGENT_ERROR, "The agent cancelled its own turn.", hint)
        return turn

    def cut(self, why: str) -> None:
        """End the connecting or the turn, but not the run."""
        if self.record.turn is None:
            self._activity.cancel()
        else:
            self.record.turn.cut = self.record.turn.cut or why
            self._cancel_turn()

    def use_python(self, environment: Path) -> None:
        self._host.python = str(environment)

    async def command(self, line: str, name: str, *, installing: bool = False) -> CommandResult:
        self.record.move(RunStatus.RUNNING)
        transcript = self.record.transcript
        call = transcript.add(
            ItemKind.TOOL_CALL,
            line,
            name=name,
            tool_kind=ToolKind.EXECUTE,
            status="in_progress",
            input={"command": line},
            input_summary=headline(line, 200),
        )
        output = Tail()

        def keep(text: str) -> None:
            if text:
                self.record.clock.sign_of_life()
                transcript.stream(ItemKind.OUTPUT, text, parent_id=call.id)
                output.add(text)

        call.status = "unfinished"
        try:
            self._host.screen(call)
            job = self._host.job(command=True, installing=installing)
            with self.record.clock.timing_command(name):
                code = await run_command(self._launcher, job, self._host, line, keep)
            call.status, call.result = "failed" if code else "completed", describe_exit(code)
        finally:
            transcript.save(call)
        return CommandResult(code, output)

    async def _watch_clock(self) -> None:
        self.record.stop(await self.record.clock.overrun(self._note_silence))

    def _note_silence(self, notice: str) -> None:
        self.record.log.warning("run.command_silent")
        self.record.transcript.add(ItemKind.STATUS, notice)

    def _wind_down(self) -> None:
        if self.record.turn is None:
            self._script.cancel()
        else:
            self._cancel_turn()

    def _cancel_turn(self) -> None:
        # The cancel goes out before any answer, or the agent would try another call.
        if self.link.session is not None:
            self.link.session.cancel()
        grace = anyio.current_time() + self.record.limits.cancel_grace
        self._activity.deadline = min(self._activity.deadline, grace)
        self._host.withdraw_asks()
