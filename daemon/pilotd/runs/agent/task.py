"""A plan's run on an agent: it takes turns until the answer fits and the work is accepted."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import anyio.to_thread
import msgspec

from pilotd.errors import RunFailed
from pilotd.processes.launch import describe_exit
from pilotd.runs.agent import skill_run
from pilotd.runs.agent.builtin_tools import INVITATION
from pilotd.runs.agent.executor import AgentExecutor
from pilotd.runs.agent.skill_run import SkillRun
from pilotd.runs.agent.turns import AT_CAP
from pilotd.runs.answers import Contract
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.spec import Objection, RunSpec, SkillCall, Task
from pilotd.text import ending, plain
from pilotd_protocol import Failure, FailureKind, Reply, RpcError, RunKind
from pilotd_protocol.decoding import BadInput

T = TypeVar("T")

_CHECK_OUTPUT_CHARS = 8000
_HANDOVER_CHARS = 4000
_CLOSING = "You have used all your rounds. Call no tool now: that would end this turn at once."
_CLOSING_STEP = (
    "If the work is all there, report that it is completed, also if you could not test it. "
    "If not, hand over: say what is done, what is left and what you would do next."
)
_CLOSING_PLANNER = "Answer from what you know so far."
# What each adds to the cap's message. A reported failure is in the handover.
_UNDONE = {
    FailureKind.STALLED: "It could not hand over: {}",
    FailureKind.CHECK_FAILED: "{}",
    FailureKind.REPORTED_FAILURE: "",
}


class TaskExecutor(AgentExecutor):
    @classmethod
    def accepts(cls, spec: RunSpec) -> bool:
        return isinstance(spec.work, Task | SkillCall)

    @classmethod
    def check(cls, uses: RunDependencies, spec: RunSpec) -> None:
        spec.required_profile.backend.require_agent()
        if isinstance(spec.work, SkillCall):
            uses.skills.folder_holding(spec.work.skill, spec.project, None)

    @classmethod
    def check_skill(cls, uses: RunDependencies, spec: RunSpec) -> None:
        if isinstance(spec.work, SkillCall):
            uses.skills.package(spec.work.skill, spec.project)

    async def execute(self) -> Failure | None:
        failure = await super().execute()
        return self._at_cap(failure) if self._turns.closing else failure

    async def run(self) -> None:
        work = self.spec.work
        if earlier := await self._earlier_runs():
            self._connection.continue_from(earlier, may_begin_anew=self.spec.may_begin_anew)
        if isinstance(work, Task):
            await self._until_accepted(work.prompt, partial(self._do_task, work))
            return
        assert isinstance(work, SkillCall)
        task = await anyio.to_thread.run_sync(self._stage, work)
        skill = await SkillRun.load(self.record, self._workplace)
        await self._workplace.enter()
        await skill.provide_dependencies(self._shell)
        await self._until_accepted(f"{work.preface}\n\n{task}", partial(self._do_skill, skill))

    async def _until_accepted(self, task: str, do: Callable[[str], Awaitable[None]]) -> None:
        turns = self._turns
        await do(f"{task}\n\n{self._briefing}".rstrip())
        while True:
            claim = self.record.run.result
            try:
                if (objection := await self._why_not_done()) is None:
                    return
            except RunFailed:
                self.record.retract_result()
                raise
            self.record.retract_result()
            if turns.iterations.spent:
                raise objection.failure if turns.closing else _with_claim(objection.failure, claim)
            prompt = objection.prompt or await self._prepared_again(task)
            await self._conversation.connect(prompt)
            await do(prompt)

    async def _why_not_done(self) -> Objection | None:
        # Work that was cut short needs more proof than the agent's word.
        if self._turns.closing and self.spec.check is None and self.spec.kind is RunKind.STEP:
            why = "It says that the step is done, but no check can prove that."
            return Objection(self._turns.cap_failure(why))
        if check := await self._shell.failed_check(self.spec.check):
            return Objection(
                check.failure(FailureKind.CHECK_FAILED),
                f"The step is not done: its check {describe_exit(check.code)}. "
                f"Mend the cause, not the check.\n\nCheck:\n{self.spec.check}\n\n"
                f"Output:\n{ending(plain(check.output.text), _CHECK_OUTPUT_CHARS)}",
            )
        return await self._objection()

    async def _prepared_again(self, task: str) -> str:
        """Returns the next prompt."""
        assert self.spec.supervisor is not None
        # A process could put a link where the daemon is about to write.
        await self._connection.close()
        await self._workplace.bring_home()
        briefing = await self.spec.supervisor.prepare()
        await self._workplace.send()
        if self.record.run.resumable:
            return briefing
        self._connection.begin_anew()
        return f"{task}\n\nThat work has been done. {briefing}"

    async def _do_task(self, task: Task, prompt: str) -> None:
        contract = task.contract
        if task.learned and self._tools.may_save:
            contract = replace(contract, form=f"{contract.form}\n{INVITATION}")
        answer = await self._ask(prompt, contract)
        result = msgspec.to_builtins(answer)
        # It goes to its skill's file, where secrets are refused, and nowhere else.
        result.pop("learned", None)
        self.record.update(result=result)
        if self._turns.closing and isinstance(summary := result.get("summary"), str):
            self.record.update(handover=summary[:_HANDOVER_CHARS])
        if task.learned:
            self._tools.save_reported(task.learned(answer))
        task.require_success(answer)

    async def _do_skill(self, skill: SkillRun, prompt: str) -> None:
        await skill.keep(await self._ask(prompt, skill.contract))

    async def _ask(self, prompt: str, contract: Contract[T]) -> T:
        """Take turns until the agent's answer fits, or its rounds are used up."""
        files = [] if self.record.run.turns else self.spec.files
        message: T | Reply = Reply(f"{prompt}\n\n{contract.form}", files, from_daemon=True)
        while isinstance(message, Reply):
            if self._turns.iterations.spent:
                return await self._close(contract)
            turn = await self._conversation.turn(message)
            if turn.cut != AT_CAP:
                message = await self._repairs.review(turn, contract)
        return message

    async def _close(self, contract: Contract[T]) -> T:
        """Give the agent one turn with no tools, to answer or to hand over."""
        turns, record = self._turns, self.record
        turns.closing = True
        # An agent that had to be stopped by force, and cannot resume, has nothing to tell.
        can_go_on = record.run.turns and (self._connection.usable or record.run.resumable)
        if not (can_go_on or (self.spec.continues and not record.run.turns)):
            raise turns.cap_failure()
        ask = _CLOSING_STEP if self.spec.kind is RunKind.STEP else _CLOSING_PLANNER
        try:
            prompt = Reply(f"{_CLOSING} {ask}\n\n{contract.form}", from_daemon=True)
            turn = await self._conversation.turn(prompt)
        except RunFailed as error:
            raise turns.cap_failure(f"It could not hand over: {error}") from None
        answer = await self._repairs.last_answer(turn, contract)
        record.update(handover=ending(plain(turn.said.text), _HANDOVER_CHARS) or None)
        if answer is None or turn.cut:
            raise turns.cap_failure()
        return answer

    def _at_cap(self, failure: Failure | None) -> Failure | None:
        """After the closing turn, work that is not done has failed for want of rounds."""
        if failure is None or failure.kind not in _UNDONE:
            return failure
        return self._turns.cap_failure(_UNDONE[failure.kind].format(failure.message)).failure

    def _stage(self, call: SkillCall) -> str:
        """A step's inputs may be what earlier steps made, so they are read only now. Blocks."""
        try:
            skill = self._uses.skills.package(call.skill, self.spec.project)
            return skill_run.stage(skill, call, self.spec, self._workplace)
        except (BadInput, RpcError) as error:
            raise RunFailed(FailureKind.INVALID_INPUT, str(error), "Change the step.") from None


def _with_claim(error: RunFailed, claim: object) -> RunFailed:
    said, failure = claim.get("summary") if isinstance(claim, dict) else None, error.failure
    more = f"\nThe agent had reported: {plain(str(said))[:_HANDOVER_CHARS]}" if said else ""
    return RunFailed(failure.kind, failure.message + more, failure.hint)
