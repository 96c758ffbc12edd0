"""What a run's script can do: take turns with the agent, and run commands."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio
import anyio.abc
import anyio.lowlevel

from pilotd.backends.catalog import Setup
from pilotd.backends.interface import Job, Session
from pilotd.backends.shell import run_command
from pilotd.errors import RunFailed, internal_failure
from pilotd.runs.host import RunHost, Turn
from pilotd.runs.text import Tail, headline
from pilotd.workspaces.launcher import Launcher, describe_exit
from pilotd_protocol import Failure, FailureKind, ItemKind, Role, RunStatus, ToolKind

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
    def __init__(self, host: RunHost, setup: Setup | None, launcher: Launcher) -> None:
        self.record = host.record
        self.iterations = host.iterations
        self._host = host
        self._setup = setup
        self._launcher = launcher
        self._job = Job(self.record.run.id, self.record.run.workspace, self.record.limits)
        self._script = anyio.CancelScope()
        self._tasks = anyio.create_task_group()
        self._session: Session | None = None
        self.record.on_stop = self._wind_down

    async def carry_out(self, script: Script) -> Failure | None:
        """Run a script to its end, and then end every process of the run."""
        failure = None
        async with self._tasks:
            self._tasks.start_soon(self._watch_clock)
            try:
                with self._script:
                    await anyio.lowlevel.checkpoint_if_cancelled()
                    await script(self)
            except RunFailed as error:
                failure = error
            except Exception:
                self.record.log.exception("run.script_failed")
                failure = internal_failure()
            failure = self.record.stopping or failure
            self._tasks.cancel_scope.cancel()
        self._host.end_turn()
        return failure.failure if failure else None

    async def turn(self, prompt: str) -> Turn:
        session = self._session or await self._connect()
        turn = self._host.begin_turn()
        self.record.transcript.add(ItemKind.MESSAGE, prompt, role=Role.USER)
        try:
            finished = await session.prompt(prompt)
        finally:
            self._host.end_turn()
        if self.record.stopping:
            raise self.record.stopping
        # Some agents report a turn that a denial ended as cancelled.
        if not finished and not turn.denied:
            hint = "Run it again. If it repeats, see the agent's own log."
            raise RunFailed(FailureKind.AGENT_ERROR, "The agent cancelled its own turn.", hint)
        return turn

    async def command(self, line: str, name: str) -> CommandResult:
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
                transcript.stream(ItemKind.OUTPUT, text, parent_id=call.id)
                output.add(text)

        call.status = "unfinished"
        try:
            code = await run_command(self._launcher, self._job, self._host, line, keep)
            call.status, call.result = "failed" if code else "completed", describe_exit(code)
        finally:
            transcript.save(call)
        return CommandResult(code, output)

    async def _connect(self) -> Session:
        session: Session = await self._tasks.start(self._hold_session)
        timeout = self.record.limits.startup_timeout
        with anyio.move_on_after(timeout):
            await session.begin()
            self._session = session
            return session
        raise RunFailed(
            FailureKind.STARTUP_TIMEOUT,
            f"The agent did not open a session within {timeout:g} s.",
            "Check that the backend's command starts an ACP agent, or raise startup_timeout.",
        )

    async def _hold_session(self, *, task_status: anyio.abc.TaskStatus[Session]) -> None:
        assert self._setup is not None
        async with self._setup.slots:
            self.record.move(RunStatus.RUNNING)
            await self._setup.backend.serve(self._job, self._host, task_status=task_status)

    async def _watch_clock(self) -> None:
        self.record.stop(await self.record.clock.overrun())

    def _wind_down(self) -> None:
        if self._session is not None and self._host.turn is not None:
            # The cancel goes out before any answer, or the agent would try another call.
            self._session.cancel()
            self._script.deadline = anyio.current_time() + self.record.limits.cancel_grace
        else:
            self._script.cancel()
        self._host.withdraw_questions()
