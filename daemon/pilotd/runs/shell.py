"""Runs a shell command as part of a run: a step's command, a check or an installation."""

import codecs
from dataclasses import dataclass

import anyio

from pilotd.errors import RunFailed
from pilotd.permissions.broker import Broker
from pilotd.processes.launch import Launch, describe_exit
from pilotd.runs.record import RunRecord
from pilotd.runs.workplace import Workplace
from pilotd.text import Tail, ending, headline, plain
from pilotd_protocol import FailureKind, Item, ItemKind, RunStatus, ToolKind

_ERROR_OUTPUT_CHARS = 1000


@dataclass(frozen=True)
class CommandResult:
    name: str
    code: int
    output: Tail

    def failure(self, kind: FailureKind) -> RunFailed:
        output = ending(plain(self.output.text), _ERROR_OUTPUT_CHARS)
        message = f"The {self.name} {describe_exit(self.code)}" + (f": {output}" if output else ".")
        return RunFailed(kind, message, "Mend the cause and retry, or change the step.")


class Shell:
    def __init__(self, record: RunRecord, workplace: Workplace, broker: Broker) -> None:
        self._record = record
        self._workplace = workplace
        self._broker = broker
        workplace.run_setup = self._set_up

    async def run(
        self, line: str, name: str, *, installing: bool = False, fetches: bool = False
    ) -> CommandResult:
        """Return once the command and all that it started have ended."""
        record = self._record
        await self._workplace.enter()
        record.move(RunStatus.RUNNING)
        call = record.transcript.add(
            ItemKind.TOOL_CALL,
            line,
            name=name,
            tool_kind=ToolKind.EXECUTE,
            status="in_progress",
            input={"command": line},
            input_summary=headline(line, 200),
        )
        call.status, output = "unfinished", Tail()
        try:
            if rule := await self._broker.screen(self._workplace.asker, call):
                message = f"The {name} is denied by the rule {rule}"
                hint = "Change the step, or the rule in the config."
                raise RunFailed(FailureKind.DENIED, message, hint)
            launch = await self._launch(line, installing, fetches)
            with record.clock.timing_command(name):
                code = await self._stream(launch, call, output)
            call.status, call.result = "failed" if code else "completed", describe_exit(code)
        finally:
            record.transcript.save(call)
        return CommandResult(name, code, output)

    async def failed_check(self, line: str | None) -> CommandResult | None:
        """Run a check, if there is one. Returns its result if it did not pass."""
        check = None if line is None else await self.run(line, "check")
        return check if check and check.code else None

    async def _set_up(self, line: str) -> None:
        """The plan's setup, on a new worker."""
        if (setup := await self.run(line, "setup", fetches=True)).code:
            failure = setup.failure(FailureKind.DEPENDENCIES_FAILED).failure
            hint = "On a pool the setup runs on each worker, so it must work a second time too."
            raise RunFailed(failure.kind, failure.message, hint)
        if network := self._workplace.network:
            network.withdraw_all("turn_ended")
        self._record.move(RunStatus.QUEUED)

    async def _launch(self, line: str, installing: bool, fetches: bool) -> Launch:
        place = self._workplace
        return Launch(
            run_id=self._record.run.id,
            role="command",
            label="The command",
            hint="Check the command and the workspace.",
            argv=[await place.placement.find_program("bash") or "/bin/sh", "-c", "--", line],
            folder=place.folder,
            confinement=await place.for_command(installing=installing, fetches=fetches),
            variables=place.variables,
            python=place.python,
            avoided=place.avoided,
        )

    async def _stream(self, launch: Launch, call: Item, output: Tail) -> int:
        def keep(text: str) -> None:
            if text:
                self._record.clock.sign_of_life()
                self._record.transcript.stream(ItemKind.OUTPUT, text, parent_id=call.id)
                output.add(text)

        process = await self._workplace.placement.start(launch)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(process.stop_after_exit, tasks.cancel_scope)
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                async for data in process.stdout:
                    keep(decoder.decode(data))
                    await self._record.wait_for_room()
                keep(decoder.decode(b"", final=True))
            return await process.wait()
        finally:
            await process.stop()
