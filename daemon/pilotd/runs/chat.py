"""A chat or a skill run: takes turns while it has messages, and then waits for a person."""

import anyio

from pilotd.errors import RunFailed
from pilotd.runs.conversation import Conversation
from pilotd.runs.host import GO_ON
from pilotd.runs.record import overdue
from pilotd.runs.skill_work import SkillWork
from pilotd.runs.structured import review
from pilotd.text import ending
from pilotd_protocol import (
    ErrorKind,
    ItemKind,
    PendingKind,
    Reply,
    RpcError,
    RunStatus,
)
from pilotd_protocol.base import now

MAX_QUEUED_REPLIES = 20
_CONTEXT_CHARS = 2000


class Chat:
    """A person's requests are noted at once. `play` carries them out."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._record = conversation.record
        self._run = conversation.record.run
        self._skill: SkillWork | None = None
        self._leaving: str | None = None
        self._replied_since = False
        self.disconnects = 0
        self._wake = anyio.Event()

    def reply(self, reply: Reply) -> None:
        if len(self._run.queued_replies) >= MAX_QUEUED_REPLIES:
            raise RpcError(
                ErrorKind.OVERLOADED, f"{MAX_QUEUED_REPLIES} replies are queued already."
            )
        self._record.update(queued_replies=[*self._run.queued_replies, reply], synced=True)
        self._replied_since = True
        if self._idle and not self._leaving:
            self.connect()

    def connect(self) -> None:
        self._record.move(RunStatus.QUEUED, pending=[], error=None, synced=True)
        self._wake.set()

    def interrupt(self) -> None:
        self._conversation.cut("interrupted")

    def disconnect(self, by: str) -> None:
        self._leaving, self._replied_since = f"Disconnected by {by}.", False
        self._conversation.cut("disconnected")
        self._wake.set()

    def finish(self) -> bool:
        """Returns whether it ends now, and not after its turns."""
        self._conversation.closing = self._idle and not self._run.queued_replies
        self._record.update(interactive=False, interrupted=False, synced=True)
        self._wake.set()
        return self._conversation.closing

    async def play(self, _: Conversation) -> None:
        conversation, run = self._conversation, self._run
        if run.skill is not None:
            self._skill = await SkillWork.of(conversation)
        while not conversation.closing:
            if self._leaving:
                await self._disconnect()
            elif self._idle:
                await self._wait()
            else:
                try:
                    await self._work()
                except RunFailed as error:
                    # An agent that will not start again leaves the conversation as it was.
                    if self._record.stopping or run.status is not RunStatus.QUEUED or not run.turns:
                        raise
                    await self._disconnect(error)
                    continue
                if self._leaving or run.queued_replies:
                    continue
                if not self._awaits_person:
                    break
                conversation.link.release_slot()
                self._ask_for_reply()

    @property
    def _idle(self) -> bool:
        waiting = self._run.status in (RunStatus.WAITING_USER, RunStatus.DISCONNECTED)
        return waiting and self._record.turn is None

    @property
    def _awaits_person(self) -> bool:
        run = self._run
        return run.interrupted or (run.interactive if self._skill is None else bool(run.question))

    @property
    def _next_message(self) -> Reply | None:
        run = self._run
        # A crash can fall between a skill's answer and the reading of it.
        unread = self._skill and not (run.result_path or self._awaits_person)
        return next(iter(run.queued_replies), GO_ON if run.turn_unfinished or unread else None)

    async def _work(self) -> None:
        conversation, run, skill = self._conversation, self._run, self._skill
        first = self._next_message
        if first is None and not self._awaits_person:
            return
        if skill is not None:
            await skill.provide_dependencies(conversation)
        if not conversation.link.ready:
            self._record.move(RunStatus.QUEUED)
        if self._leaving or not await conversation.connect(first.text if first else ""):
            return
        if (message := self._next_message) is None:
            return
        self._record.clock.restart()
        if skill is not None and not (run.turns or message.text.endswith(skill.contract.form)):
            message = run.queued_replies[0] = Reply(f"{message.text}\n\n{skill.contract.form}")
        turn = await conversation.turn(message)
        if turn.cut == "interrupted":
            self._record.transcript.add(ItemKind.STATUS, "Interrupted.")
            self._record.update(turn_unfinished=False, interrupted=True)
        elif skill is not None and turn.cut is None:
            outcome = await review(self._record, turn, skill.contract)
            if isinstance(outcome, Reply):
                self._record.update(queued_replies=[outcome, *run.queued_replies])
            else:
                await skill.keep(outcome)

    def _ask_for_reply(self) -> None:
        record, question = self._record, self._run.question
        message = "" if self._run.interrupted else ending(self._run.output_text, _CONTEXT_CHARS)
        pending = record.pending(
            PendingKind.QUESTION,
            question.message if question else message or "Waiting for a reply.",
            record.limits.abandon_after,
            options=question.options if question else [],
            files=question.files if question else [],
        )
        record.move(RunStatus.WAITING_USER, pending=[pending], synced=True)

    async def _disconnect(self, error: RunFailed | None = None) -> None:
        link = self._conversation.link
        await link.close()
        link.release_slot()
        why, self._leaving = error.failure.message if error else self._leaving, None
        self.disconnects += 1
        self._record.disconnect(why or "", error.failure if error else None)
        if self._replied_since and error is None:
            self.connect()

    async def _wait(self) -> None:
        run, link = self._run, self._conversation.link
        deadline = run.pending[0].deadline
        assert deadline is not None
        left = (deadline - now()).total_seconds()
        if left <= 0:
            raise overdue(run.pending[0])
        # Each agent costs hundreds of megabytes, and a reply can start it again.
        parking = link.session is not None and run.resumable
        self._wake = anyio.Event()
        with anyio.move_on_after(min(left, self._record.limits.park_after) if parking else left):
            await self._wake.wait()
        if parking and not self._wake.is_set():
            await link.close()
