"""Puts what an agent sends on the run's record."""

from pilotd.backends.interface import Ask, Settings, ToolUpdate
from pilotd.runs.agent.requests import OpenRequests
from pilotd.runs.agent.turns import Turns
from pilotd.runs.record import RunRecord
from pilotd.runs.transcript import FINISHED
from pilotd.text import Tail, headline
from pilotd_protocol import (
    Choices,
    FormField,
    ItemKind,
    PermissionOption,
    Role,
    SlashCommand,
    Todo,
    Usage,
)


class AgentUpdates:
    """A `SessionListener`."""

    def __init__(
        self, record: RunRecord, turns: Turns, requests: OpenRequests, *, titled: bool
    ) -> None:
        self._titled = titled
        self._record = record
        self._turns = turns
        self._requests = requests
        self._last_notice: str | None = None

    def text(self, kind: ItemKind, text: str, message_id: str | None) -> None:
        self.alive()
        if not text:
            return
        began = self._record.transcript.stream(kind, text, message_id)
        if (turn := self._turns.latest) and kind is ItemKind.MESSAGE:
            if began and turn is self._turns.current:
                turn.last_message = Tail()
                turn.said.add("\n")
            turn.said.add(text)
            turn.last_message.add(text)
            if self._turns.current is None and not self._record.run.final:
                self._turns.record_answer(turn)

    def image(self, encoded: str) -> None:
        self.alive()
        path = self._record.keep_image(encoded)
        text = "[image]" if path else "[an image that could not be kept]"
        images = [path] if path else None
        self._record.transcript.add(ItemKind.MESSAGE, text, role=Role.ASSISTANT, images=images)

    def tool(self, update: ToolUpdate) -> None:
        self.alive()
        record, turn = self._record, self._turns.current
        if record.transcript.is_late(update):
            return
        update.images = [path for image in update.images if (path := record.keep_image(image))]
        cut_off = turn is not None and bool(turn.cut or record.stopping)
        call, is_new = record.transcript.tool(update, cut_off=cut_off)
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

    def commands(self, commands: list[SlashCommand]) -> None:
        # Every change of a run stores the list again, and only a chat can use it.
        if self._record.run.interactive:
            self._record.update(commands=commands)

    def title(self, title: str) -> None:
        run, title = self._record.run, headline(title, 200)
        if title:
            follows = not self._titled or run.title == run.agent_title
            self._record.update(agent_title=title, title=title if follows else run.title)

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
