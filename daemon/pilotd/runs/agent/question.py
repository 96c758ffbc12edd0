"""A question that an agent asks in mid-turn."""

import anyio

from pilotd.backends.interface import Answer
from pilotd.runs.agent import forms
from pilotd.runs.record import RunRecord
from pilotd_protocol import FormField, ItemKind, PendingKind, Role, RunReply
from pilotd_protocol.decoding import BadInput

MESSAGE_CHARS = 20_000


class Question:
    def __init__(
        self,
        record: RunRecord,
        message: str,
        fields: list[FormField],
        *,
        too_late: bool,
    ) -> None:
        self.pending = record.pending(
            PendingKind.QUESTION,
            message[:MESSAGE_CHARS],
            record.limits.permission_timeout,
            options=forms.quick_replies(fields),
            fields=fields,
        )
        self.settled = anyio.Event()
        self._record = record
        self._answer = Answer("cancelled")
        if too_late:
            self.settled.set()
        else:
            record.transcript.add(ItemKind.MESSAGE, message, role=Role.ASSISTANT)
            record.wait_for(self.pending)

    def reply(self, reply: RunReply) -> None:
        """Answer it. If that raises BadInput, the question stays open."""
        if reply.files:
            raise BadInput("files: this question takes none.")
        fields = self.pending.fields
        if reply.decline or not (fields or forms.confirms(reply)):
            self._settle(Answer("declined"), ItemKind.STATUS, "The question was declined.")
            return
        values = forms.values_of(fields, reply) if fields else {}
        text = forms.as_shown(fields, values) or "Yes"
        self._settle(Answer("answered", values), ItemKind.MESSAGE, text)

    def withdraw(self, why: str) -> None:
        self._settle(Answer("cancelled"), ItemKind.STATUS, f"The question was withdrawn: {why}.")

    async def answer(self) -> Answer:
        with anyio.move_on_after(self._record.limits.permission_timeout):
            await self.settled.wait()
        self._settle(Answer("declined"), ItemKind.STATUS, "Nobody answered by the deadline.")
        await self._record.committed()
        return self._answer

    def _settle(self, answer: Answer, kind: ItemKind, text: str) -> None:
        if not self.settled.is_set():
            self.settled.set()
            self._answer = answer
            role = Role.USER if kind is ItemKind.MESSAGE else None
            self._record.transcript.add(kind, text, role=role)
            self._record.stop_waiting_for(self.pending.id)
            self._record.save(synced=True)
