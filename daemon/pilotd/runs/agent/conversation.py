"""Takes turns with an agent."""

import re

import anyio

from pilotd.errors import PROVIDER_OUT, RunFailed
from pilotd.runs.agent.connection import AgentConnection
from pilotd.runs.agent.requests import OpenRequests
from pilotd.runs.agent.turns import Turn, Turns
from pilotd.runs.record import RunRecord
from pilotd_protocol import FailureKind, Reply

_SLASH_COMMAND = re.compile(r"/[\w:.-]+(\s|$)")


class Conversation:
    def __init__(
        self, record: RunRecord, turns: Turns, requests: OpenRequests, connection: AgentConnection
    ) -> None:
        self._record = record
        self._turns = turns
        self._requests = requests
        self._connection = connection
        # The connecting or the turn that is under way.
        self._activity = anyio.CancelScope()

    async def connect(self, topic: str) -> bool:
        """Start the agent if need be. Returns False if that was cut short."""
        with anyio.CancelScope() as self._activity:
            await self._connection.connect(topic)
        return not self._activity.cancel_called

    async def turn(self, message: Reply) -> Turn:
        """Send a message and wait for the whole answer, through a sign-in if one is needed."""
        while True:
            if not (self._connection.usable or await self.connect(message.text)):
                return Turn(cut="disconnected")
            turn = self._turns.begin(message)
            try:
                return await self._take(turn, message)
            except RunFailed as error:
                if error.failure.kind in PROVIDER_OUT:
                    self._turns.uncount(turn)
                    self._connection.provider_failed(error.failure)
                if error.failure.kind is not FailureKind.AUTH_REQUIRED or self._record.stopping:
                    raise
                message = self._turns.take_back(turn, message)
                self._connection.refusal = error

    def cut(self, why: str) -> None:
        """End the connecting or the turn, but not the run."""
        if (turn := self._turns.current) is None:
            self._activity.cancel()
        else:
            turn.cut = turn.cut or why
            self.cancel_turn()

    def cancel_turn(self) -> None:
        # The cancel goes out before any answer, or the agent would try another call.
        if self._connection.session is not None:
            self._connection.session.cancel()
        grace = anyio.current_time() + self._record.limits.cancel_grace
        self._activity.deadline = min(self._activity.deadline, grace)
        self._requests.withdraw_all()

    def end_turn(self, *, finished: bool) -> None:
        turn = self._turns.close()
        self._requests.withdraw_all()
        self._record.transcript.end_turn()
        if turn is not None:
            self._turns.record_end(turn, finished=finished)

    async def _take(self, turn: Turn, message: Reply) -> Turn:
        record, session = self._record, self._connection.session
        assert session is not None
        # An agent would take more text for the arguments of its slash command.
        if (skills := self._connection.introduction) and not _SLASH_COMMAND.match(message.text):
            message = Reply(f"{message.text}\n\n{skills}", message.files)
            self._connection.introduction = None
        if self._connection.history:
            message = Reply(f"{self._connection.history}\n\n{message.text}", message.files)
        finished = False
        with anyio.CancelScope() as self._activity:
            try:
                # Sent with no await since it was recorded, so no cut can come between the two.
                finished = await session.prompt(message)
            except RunFailed:
                # An agent may answer a cancel with an error, or by leaving.
                if not turn.cut:
                    self.end_turn(finished=False)
                    raise
        self._connection.history = None
        self.end_turn(finished=not (turn.cut or record.stopping))
        if record.stopping:
            raise record.stopping
        if self._activity.cancelled_caught:
            await self._connection.close()
        if finished:
            self._connection.note_whether_tools_were_listed()
        # Some agents report a turn that a denial ended as cancelled.
        if not (finished or turn.cut or turn.denied):
            hint = "Run it again. If it repeats, read the run's log."
            raise RunFailed(FailureKind.AGENT_ERROR, "The agent cancelled its own turn.", hint)
        return turn
