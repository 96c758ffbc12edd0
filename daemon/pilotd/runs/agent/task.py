"""A plan's run on an agent: it takes turns until the answer fits and the check passes."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import anyio.to_thread
import msgspec

from pilotd.errors import RunFailed
from pilotd.processes.launch import describe_exit
from pilotd.runs.agent import skill_run
from pilotd.runs.agent.executor import AgentExecutor
from pilotd.runs.agent.skill_run import SkillRun
from pilotd.runs.answers import Contract
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.spec import RunSpec, SkillCall, Task
from pilotd.text import ending, plain
from pilotd_protocol import FailureKind, Reply, RpcError
from pilotd_protocol.decoding import BadInput

T = TypeVar("T")

_CHECK_OUTPUT_CHARS = 8000


class TaskExecutor(AgentExecutor):
    @classmethod
    def accepts(cls, spec: RunSpec) -> bool:
        return isinstance(spec.work, Task | SkillCall)

    @classmethod
    def check(cls, uses: RunDependencies, spec: RunSpec) -> None:
        spec.required_profile.backend.require_agent()
        if isinstance(spec.work, SkillCall):
            uses.skills.package(spec.work.skill, spec.project)

    async def run(self) -> None:
        work = self.spec.work
        if isinstance(work, Task):
            await self._until_checked(work.prompt, partial(self._do_task, work))
            return
        assert isinstance(work, SkillCall)
        task = await anyio.to_thread.run_sync(self._stage, work)
        skill = await SkillRun.load(self.record, self._workplace)
        await skill.provide_dependencies(self._shell)
        await self._until_checked(f"{work.preface}\n\n{task}", partial(self._do_skill, skill))

    async def _until_checked(self, prompt: str, do: Callable[[str], Awaitable[None]]) -> None:
        await do(prompt)
        while check := await self._shell.failed_check(self.spec.check):
            self.record.retract_result()
            if self._turns.iterations.spent:
                raise check.failure(FailureKind.CHECK_FAILED)
            await do(
                f"The step is not done: its check {describe_exit(check.code)}. "
                f"Mend the cause, not the check.\n\nCheck:\n{self.spec.check}\n\n"
                f"Output:\n{ending(plain(check.output.text), _CHECK_OUTPUT_CHARS)}"
            )

    async def _do_task(self, task: Task, prompt: str) -> None:
        answer = await self._ask(prompt, task.contract)
        self.record.update(result=msgspec.to_builtins(answer))
        task.require_success(answer)

    async def _do_skill(self, skill: SkillRun, prompt: str) -> None:
        await skill.keep(await self._ask(prompt, skill.contract))

    async def _ask(self, prompt: str, contract: Contract[T]) -> T:
        """Take turns until the agent's answer fits."""
        message: T | Reply = Reply(f"{prompt}\n\n{contract.form}", from_daemon=True)
        while isinstance(message, Reply):
            message = await self._repairs.review(await self._conversation.turn(message), contract)
        return message

    def _stage(self, call: SkillCall) -> str:
        """A step's inputs may be what earlier steps made, so they are read only now. Blocks."""
        try:
            skill = self._uses.skills.package(call.skill, self.spec.project)
            return skill_run.stage(skill, call, self.spec, self._workplace)
        except (BadInput, RpcError) as error:
            raise RunFailed(FailureKind.INVALID_INPUT, str(error), "Change the step.") from None
