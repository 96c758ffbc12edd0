"""The permission requests and questions that an agent has open."""

from typing import Any

import msgspec

from pilotd.backends.interface import Ask, ToolUpdate, shallow
from pilotd.permissions.broker import ALLOW_OR_DENY, Asker, Broker
from pilotd.runs.agent.permission_request import PermissionRequest
from pilotd.runs.agent.question import Question
from pilotd.runs.agent.turns import Turns
from pilotd.runs.record import RunRecord
from pilotd.runs.transcript import FINISHED, REMEMBERED_CALLS
from pilotd.store.journal import new_id
from pilotd_protocol import FormField, LentTool, Permission, PermissionOption, PermissionStatus
from pilotd_protocol.decoding import BadInput


class OpenRequests:
    def __init__(self, record: RunRecord, turns: Turns, broker: Broker, asker: Asker) -> None:
        self._record = record
        self._turns = turns
        self._broker = broker
        self._asker = asker
        self._permissions: list[PermissionRequest] = []
        self._questions: list[Question] = []
        # The last call that was asked about and never reported on. Its id may be used again.
        self._only_asked: str | None = None
        # Calls that were announced, and neither asked about nor completed. The latest come last.
        self._unasked: dict[str, bool] = {}

    @property
    def questions(self) -> list[Question]:
        return [question for question in self._questions if not question.settled.is_set()]

    async def permission(
        self, call: ToolUpdate, options: list[PermissionOption]
    ) -> PermissionRequest:
        transcript, iterations = self._record.transcript, self._turns.iterations
        known = transcript.call(call.id)
        # An agent may still send a request that it had queued for a call which has since ended.
        announced = self._unasked.pop(call.id, False)
        if announced and (known is None or known.status in FINISHED):
            return self._withdrawn(call, options)
        # A request may be the only announcement of its call.
        unannounced = known is None or known.status in FINISHED or call.id == self._only_asked
        if known is None or unannounced:
            known = transcript.add_call(msgspec.structs.replace(call, status=None))
            self._only_asked = call.id
        self._turns.count_call(call.id)

        def settled(permission: Permission) -> None:
            self._permissions.remove(request)
            iterations.call_ran()
            # An agent that did not announce a call may not report its end either.
            if unannounced or permission.status is not PermissionStatus.ALLOWED:
                iterations.call_ended(call.id)

        request = PermissionRequest(
            self._record, self._turns, self._broker, self._asker, call, known, options, settled
        )
        self._permissions.append(request)
        if unannounced or known.input != {} or call.input:
            await request.open()
        return request

    async def permit_lent(self, tool: LentTool, arguments: dict[str, Any]) -> Permission:
        """Ask for a lent tool's call. Raises BadInput, with a reason for the agent, if refused."""
        if self._turns.closed_by():
            raise BadInput("This turn is over.")
        update = ToolUpdate(
            id=new_id("lent"), name=tool.id, title=tool.id, input=shallow(arguments)
        )
        request: PermissionRequest = PermissionRequest(
            self._record,
            self._turns,
            self._broker,
            self._asker,
            update,
            self._record.transcript.unsaved_call(update),
            ALLOW_OR_DENY,
            lambda _: self._permissions.remove(request),
            tool,
        )
        self._permissions.append(request)
        try:
            permission = (await request.open()).permission
            answer = await request.answer()
        finally:
            request.withdraw("withdrawn_by_agent")
        if answer.value != "allow":
            raise BadInput(f"Permission was not given ({permission.status}), so nothing was done.")
        return permission

    def question(self, message: str, fields: list[FormField]) -> Question:
        question = Question(self._record, message, fields, too_late=bool(self._turns.closed_by()))
        self._questions = [*self.questions, question]
        return question

    def call_updated(self, update: ToolUpdate) -> None:
        if update.id == self._only_asked:
            self._only_asked = None
        if update.announced:
            self._unasked[update.id] = True
            if len(self._unasked) > REMEMBERED_CALLS:
                del self._unasked[next(iter(self._unasked))]
        if update.status == "completed":
            self._unasked.pop(update.id, None)
        for request in [one for one in self._permissions if one.call_id == update.id]:
            self._unasked.pop(update.id, None)
            if update.status == "failed":
                request.withdraw("call_ended")
            elif update.input:
                request.arguments_known.set()

    def withdraw_all(self) -> None:
        asks: list[Ask] = [*self._permissions, *self.questions]
        for ask in asks:
            ask.withdraw(self._turns.closed_by() or "turn_ended")

    def _withdrawn(self, call: ToolUpdate, options: list[PermissionOption]) -> PermissionRequest:
        item = self._record.transcript.unsaved_call(call)
        request = PermissionRequest(
            self._record,
            self._turns,
            self._broker,
            self._asker,
            call,
            item,
            options,
            lambda _: None,
        )
        request.withdraw("call_ended")
        return request
