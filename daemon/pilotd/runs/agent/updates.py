"""Puts what an agent sends on the run's record."""

from pilotd.backends.interface import Ask, Settings, ToolUpdate
from pilotd.runs.agent.requests import OpenRequests
from pilotd.runs.agent.turns import Turns
from pilotd.runs.record import RunRecord
from pilotd.runs.transcript import FINISHED
from pilotd.text import Tail
from pilotd_protocol import Choices, FormField, ItemKind, PermissionOption, Todo, Usage


class AgentUpdates:
    """A `SessionListener`."""

    def __init__(self, record: RunRecord, turns: Turns, requests: OpenRequests) -> None:
        self._record = record
        self._turns = turns
        self._requests = requests
        self._last_notice: str | None = None

    def text(self, kind: ItemKind, text: str, message_id: str | None) -> None:
        self.alive()
        if not text:
            return
        began = self._record.transcript.stream(kind, text, message_id)
        if (turn := self._turns.current) and kind is ItemKind.MESSAGE:
            if began:
                turn.last_message = Tail()
                turn.said.add("\n")
            turn.said.add(text)
            turn.last_message.add(text)

    def tool(self, update: ToolUpdate) -> None:
        self.alive()
        call, is_new = self._record.transcript.tool(update)
        if is_new:
            self._turns.count_call(update.id)
        if call.status in FINISHED:
            self._turns.iterations.call_ended(update.id)
        self._requests.call_updated(update)

    async def permission(self, call: ToolUpdate, options: list[PermissionOption]) -> Ask:
        self.alive()
        return await self._requests.permission(call, options)

    def question(self, message: str, fields: list[FormField]) -> Ask:
        return self._requests.question(message, fields)

    def round_mark(self) -> None:
        self._turns.count_response()

    def usage(self, usage: Usage) -> None:
        self._record.update(usage=usage)

    def todos(self, todos: list[Todo]) -> None:
        self._record.update(todos=todos)

    def settings(self, current: Settings, choices: Choices) -> None:
        mode = current["mode"]
        if self._turns.current and mode and mode != self._record.run.mode:
            self.notice(f"The agent's mode is now {mode}.")
        self._record.update(**current, choices=choices, synced=False)

    def notice(self, text: str) -> None:
        if text != self._last_notice:
            self._last_notice = text
            self._record.transcript.add(ItemKind.STATUS, text)

    def log(self, data: bytes) -> None:
        self._record.write_log(data)

    def alive(self) -> None:
        self._record.clock.sign_of_life()

    def lost(self) -> None:
        self._record.update(connected=False)

    async def wait_for_room(self) -> None:
        await self._record.wait_for_room()
