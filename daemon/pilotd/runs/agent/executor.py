"""What chats and tasks share: an agent, its tools, its settings and its questions."""

from contextlib import suppress
from functools import partial

import msgspec

from pilotd.backends.interface import SETTINGS, Settings, check_choice, option_value
from pilotd.errors import RunFailed
from pilotd.runs.agent.builtin_tools import BuiltinTools
from pilotd.runs.agent.connection import AgentConnection
from pilotd.runs.agent.conversation import Conversation
from pilotd.runs.agent.history import retell
from pilotd.runs.agent.lent_tools import LentTools
from pilotd.runs.agent.repairs import AnswerRepairs
from pilotd.runs.agent.requests import OpenRequests
from pilotd.runs.agent.turns import Turns
from pilotd.runs.agent.updates import AgentUpdates
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.executor import Executor
from pilotd.runs.record import RunListener
from pilotd.runs.spec import RunSpec
from pilotd_protocol import (
    Choices,
    ErrorKind,
    Failure,
    PendingKind,
    RpcError,
    Run,
    RunReply,
    RunStatus,
)


class AgentExecutor(Executor):
    def __init__(
        self, uses: RunDependencies, spec: RunSpec, run: Run, listener: RunListener | None
    ) -> None:
        super().__init__(uses, spec, run, listener)
        record, place, profile = self.record, self._workplace, spec.required_profile
        sign = profile.backend.require_agent().round_sign
        self._turns = turns = Turns(record, sign, lambda why: self._conversation.cut(why))
        self._requests = requests = OpenRequests(record, turns, uses.broker, place.asker)
        self._tools = BuiltinTools(record, place, uses.skills, turns, requests)
        self._connection = AgentConnection(
            record,
            profile,
            place,
            AgentUpdates(record, turns, requests, titled=spec.titled),
            self._tools,
            LentTools(run, place, uses.loans, requests),
            partial(retell, uses.queries, run),
            self._tasks,
        )
        self._conversation: Conversation = Conversation(record, turns, requests, self._connection)
        self._repairs = AnswerRepairs(record)

    @classmethod
    def new_run(cls, uses: RunDependencies, spec: RunSpec) -> Run:
        profile = spec.required_profile
        options = {**profile.rules.options, **spec.settings.get("options", {})}
        settings = {**profile.settings, **spec.settings, "options": options}
        run = super().new_run(uses, spec)
        return msgspec.structs.replace(run, backend=profile.backend.name, **settings)

    async def execute(self) -> Failure | None:
        try:
            failure = await super().execute()
        finally:
            self._connection.release()
        self._conversation.end_turn(finished=False)
        return failure

    def conclude(self, failure: Failure | None) -> None:
        if failure is None:
            self._tools.confirm_saved_skills()

    @property
    def delays_shutdown(self) -> bool:
        return self.record.run.status is RunStatus.RUNNING

    def actions(self) -> set[str]:
        run = self.record.run
        possible = {
            "reply": any(pending.kind is PendingKind.QUESTION for pending in run.pending),
            "configure": run.choices != Choices(),
        }
        return {action for action, holds in possible.items() if holds}

    def reply(self, reply: RunReply) -> None:
        if not self._answer_question(reply):
            raise RpcError(ErrorKind.ALREADY_SETTLED, "That question is no longer open.")

    async def configure(self, settings: Settings) -> None:
        run, mode = self.record.run, settings.get("mode")
        if mode and mode != run.mode:
            if run.session_id:
                check_choice("mode", mode, run.choices.modes)
            self.spec.required_profile.backend.check_mode(mode, self._workplace.autonomy)
        try:
            told = await self._connection.configure(settings)
        except RunFailed as error:
            raise RpcError(ErrorKind.INVALID_STATE, error.failure.message) from None
        except TimeoutError:
            raise RpcError(ErrorKind.INVALID_STATE, "The agent did not answer in time.") from None
        if not told and not run.final:
            self._configure_later(settings)

    def _configure_later(self, settings: Settings) -> None:
        """Keep settings for the agent's next start."""
        run, options = self.record.run, settings.get("options", {})
        if run.session_id:
            for name in settings.keys() & SETTINGS:
                check_choice(name, settings[name], getattr(run.choices, f"{name}s"))
            options = {name: option_value(name, options[name], run.choices) for name in options}
        # What is on offer depends on the model, so old values may no longer be there.
        if settings.get("model") in (None, run.model):
            self.record.update(**{**settings, "options": run.options | options}, synced=True)
        else:
            self.record.update(**{"effort": None, **settings, "options": options}, synced=True)

    def _answer_question(self, reply: RunReply) -> bool:
        """Give a reply to a question that was asked in mid-turn. Returns False if none is open."""
        for question in self._requests.questions:
            if reply.interaction_id in (None, question.pending.id):
                question.reply(reply)
                return True
        return False

    async def _earlier_runs(self) -> list[Run]:
        """Those whose conversation this one goes on with, the latest first."""
        runs = [self.record.run]
        # The first of them may have been deleted for their age.
        with suppress(RpcError):
            while runs[-1].continues is not None:
                runs.append(await self._uses.queries.run(runs[-1].continues))
        return [run for run in runs[1:] if run.session_id == runs[1].session_id]

    def _wait_for_another_run(self, what: str) -> None:
        # That run may need this very slot.
        self._connection.slot.release()
        super()._wait_for_another_run(what)

    def _began_waiting(self) -> None:
        self.spec.required_profile.backend.slots.look_again()

    def _begin_stopping(self) -> None:
        if self._turns.current is None:
            super()._begin_stopping()
        else:
            self._conversation.cancel_turn()
