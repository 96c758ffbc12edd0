"""The run as its backend sees it: takes updates, counts rounds and gates permissions."""

from dataclasses import dataclass, field

import anyio
import msgspec

from pilotd.backends.interface import ToolUpdate
from pilotd.config import Autonomy
from pilotd.errors import RunFailed
from pilotd.permissions.broker import Broker, Request
from pilotd.runs.iterations import Iterations
from pilotd.runs.record import RunRecord
from pilotd.runs.text import Tail, headline
from pilotd.runs.transcript import FINISHED, merge
from pilotd.store.journal import Journal
from pilotd_protocol import (
    FailureKind,
    Item,
    ItemKind,
    Pending,
    PendingKind,
    Permission,
    PermissionOption,
    PermissionStatus,
)

# opencode can ask about a call just before it sends the call's arguments.
_ARGUMENTS_WAIT = 0.5


@dataclass
class Turn:
    """What the agent has said and been refused since the prompt."""

    said: Tail = field(default_factory=Tail)
    last_message: Tail = field(default_factory=Tail)
    denied: list[str] = field(default_factory=list)


class RunHost:
    def __init__(
        self, record: RunRecord, journal: Journal, broker: Broker, autonomy: Autonomy
    ) -> None:
        self.record = record
        self.broker = broker
        self.autonomy: Autonomy = autonomy
        self._journal = journal
        self.iterations = Iterations(record.run.max_iterations)
        self.turn: Turn | None = None
        self.questions: list[_Question] = []
        # The last call that was asked about and never reported on. Its id may be used again.
        self._only_asked: str | None = None

    def begin_turn(self) -> Turn:
        self.iterations.turn_began()
        self._hold_cap()
        if self.record.stopping:
            raise self.record.stopping
        self.turn = Turn()
        self.record.clock.sign_of_life()
        self.record.clock.expects_signs = True
        return self.turn

    def end_turn(self) -> None:
        turn, self.turn = self.turn, None
        self.record.clock.expects_signs = False
        self.withdraw_questions()
        self.record.transcript.end_turn()
        if turn is not None and (answer := turn.last_message.text):
            self.record.update(output_text=answer, output_truncated=turn.last_message.truncated)

    def withdraw_questions(self) -> None:
        for question in list(self.questions):
            self.broker.withdraw(question.open(), self.closed_by() or "turn_ended")

    def closed_by(self) -> str | None:
        """Why nothing more may be granted, if that is so."""
        if self.record.stopping:
            return self.record.stopping.failure.kind.value
        return "turn_ended" if self.turn is None else None

    def text(self, kind: ItemKind, text: str, message_id: str | None) -> None:
        self.alive()
        if not text:
            return
        began = self.record.transcript.stream(kind, text, message_id)
        if self.turn is not None and kind is ItemKind.MESSAGE:
            if began:
                self.turn.last_message = Tail()
                self.turn.said.add("\n")
            self.turn.said.add(text)
            self.turn.last_message.add(text)

    def tool(self, update: ToolUpdate) -> None:
        self.alive()
        call, is_new = self.record.transcript.tool(update)
        if update.id == self._only_asked:
            self._only_asked = None
        if is_new:
            self._call_began(update.id)
        if call.status in FINISHED:
            self.iterations.call_ended(update.id)
        for question in self.questions:
            if question.update.id == update.id and update.input:
                question.arguments_known.set()

    def permission(self, call: ToolUpdate, options: list[PermissionOption]) -> "_Question":
        self.alive()
        # A request may be the only announcement of its call.
        known = self.record.transcript.call(call.id)
        unannounced = known is None or known.status in FINISHED or call.id == self._only_asked
        if known is None or unannounced:
            known = self.record.transcript.add_call(msgspec.structs.replace(call, status=None))
            self._only_asked = call.id
        self._call_began(call.id)
        question = _Question(self, call, known, options, unannounced)
        self.questions.append(question)
        if unannounced or known.input != {} or call.input:
            question.open()
        return question

    def connected(self, agent: str | None, session_id: str) -> None:
        self.record.update(agent=agent, session_id=session_id)

    def alive(self) -> None:
        self.record.clock.sign_of_life()

    async def room(self) -> None:
        limit = self.record.limits.max_output_bytes
        if self.record.transcript.bytes_written > limit:
            self.record.stop(
                RunFailed(
                    FailureKind.OUTPUT_LIMIT,
                    f"The run's output passed {limit} bytes.",
                    "Send large output to a file, or raise limits.max_output_bytes in the config.",
                )
            )
            # Reading no further bounds what an agent can store while it is being stopped.
            await anyio.sleep_forever()
        await self._journal.room()

    def _call_began(self, call_id: str) -> None:
        if self.turn is not None:
            self.iterations.call_began(call_id)
            self._hold_cap()

    def _hold_cap(self) -> None:
        self.record.update(iterations=self.iterations.used)
        if self.iterations.exceeded:
            self.record.stop(
                RunFailed(
                    FailureKind.ITERATION_CAP,
                    f"The agent was stopped at its cap of {self.iterations.cap} iterations.",
                    "Split the work into smaller steps, or retry to renew the iterations.",
                )
            )


class _Question:
    """One permission request, from the agent's asking to its being told."""

    def __init__(
        self,
        host: RunHost,
        update: ToolUpdate,
        call: Item,
        options: list[PermissionOption],
        unannounced: bool,
    ) -> None:
        self.update = update
        self.arguments_known = anyio.Event()
        self._host = host
        self._call = call
        self._options = options
        self._unannounced = unannounced
        self._request: Request | None = None
        self._item: Item | None = None

    def open(self) -> Request:
        if self._request is None:
            host = self._host
            self._request = host.broker.open(
                host.record.run,
                self._whole_call(),
                self._options,
                autonomy=host.autonomy,
                timeout=host.record.limits.permission_timeout,
                closed_by=host.closed_by(),
                changed=self._changed,
            )
            self.arguments_known.set()
        return self._request

    async def answer(self) -> str | None:
        if self._request is None:
            with anyio.move_on_after(_ARGUMENTS_WAIT):
                await self.arguments_known.wait()
        permission = await self._host.broker.outcome(self.open())
        # An agent that did not announce a call may not report its end either.
        if self._unannounced or permission.status is not PermissionStatus.ALLOWED:
            self._host.iterations.call_ended(self.update.id)
        return None if self._host.record.stopping else permission.option_id

    def _whole_call(self) -> Item:
        """A request often holds only part of what was said about its call."""
        known = self._host.record.transcript.call(self.update.id) or self._call
        call = merge(known, self.update)
        if isinstance(known.input, dict) and isinstance(call.input, dict):
            call.input = known.input | call.input
        call.paths = [*(known.paths or ()), *(self.update.paths or ())]
        return call

    def _changed(self, permission: Permission) -> None:
        host, record = self._host, self._host.record
        status = permission.status
        if status is not PermissionStatus.PENDING:
            host.questions.remove(self)
        if host.turn and status in (PermissionStatus.DENIED, PermissionStatus.EXPIRED):
            host.turn.denied.append(headline(permission.detail.command or permission.title, 200))
        if self._item is not None:
            self._item.status = status.value
            record.transcript.save(self._item)
            record.stop_waiting_for(permission.id)
            return
        self._item = record.transcript.add(
            ItemKind.PERMISSION, permission.title, status=status.value, permission_id=permission.id
        )
        if status is PermissionStatus.PENDING:
            record.wait_for(
                Pending(
                    id=permission.id,
                    kind=PendingKind.PERMISSION,
                    message=f"Allow {permission.kind}: {headline(permission.title, 200)}",
                    run_id=permission.run_id,
                    plan_id=permission.plan_id,
                    step_id=permission.step_id,
                    permission_id=permission.id,
                )
            )
