"""Runs a command, and then its check."""

from pilotd.runs.executor import Executor
from pilotd.runs.spec import Command, RunSpec
from pilotd.text import ending, plain
from pilotd_protocol import FailureKind

_SUMMARY_CHARS = 4000


class CommandExecutor(Executor):
    @classmethod
    def accepts(cls, spec: RunSpec) -> bool:
        return isinstance(spec.work, Command)

    async def run(self) -> None:
        assert isinstance(self.spec.work, Command)
        result = await self._shell.run(self.spec.work.line, "command")
        output, status = result.output.text, "failed" if result.code else "completed"
        self.record.update(
            output_text=output,
            output_truncated=result.output.truncated,
            result={"status": status, "summary": ending(plain(output), _SUMMARY_CHARS)},
        )
        if result.code:
            raise result.failure(FailureKind.COMMAND_FAILED)
        await self._require_acceptance()
