"""Records an agent's turns, and counts their rounds against the cap."""

from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from pilotd.backends.interface import RoundSign
from pilotd.errors import RunFailed, at_cap
from pilotd.runs.iterations import Iterations
from pilotd.runs.record import RunRecord
from pilotd.text import Tail, headline
from pilotd_protocol import FailureKind, Reply, RunStatus, TurnSummary

RECENT_TURNS = 10
AT_CAP = FailureKind.ITERATION_CAP.value
GO_ON = Reply(
    "Your last turn was cut off. Check what had already been done, then continue from there.",
    from_daemon=True,
)


@dataclass
class Turn:
    """What the agent has said and been refused since the prompt."""

    said: Tail = field(default_factory=Tail)
    last_message: Tail = field(default_factory=Tail)
    denied: list[str] = field(default_factory=list)
    acted: bool = False
    # Why a person or the cap cut it short without ending the run.
    cut: str | None = None


class Turns:
    """`cut` ends the current turn, and not the run."""

    def __init__(self, record: RunRecord, sign: RoundSign, cut: Callable[[str], None]) -> None:
        # Set for the turn that follows the cap, which is no round and may use no tool.
        self.closing = False
        # The last one of the turn that was cut may be marked late.
        self._responses_in_closing = 0
        self._cut = cut
        self.current: Turn | None = None
        # The turn that text belongs to. Some agents send the last of it after the turn has ended.
        self.latest: Turn | None = None
        self.iterations = Iterations(record.run.max_iterations, sign, record.run.iterations)
        self._record = record

    def closed_by(self) -> str | None:
        """Why the agent may be granted nothing more, if that is so."""
        if self._record.stopping:
            return self._record.stopping.failure.kind.value
        if self.closing:
            return AT_CAP
        return "turn_ended" if self.current is None else self.current.cut

    def cap_failure(self, more: str = "") -> RunFailed:
        return at_cap(self.iterations.cap, more)

    def begin(self, message: Reply) -> Turn:
        record, run = self._record, self._record.run
        if not self.closing:
            self.iterations.turn_began()
        if record.exhausted:
            record.stop(record.exhausted)
        if record.stopping:
            raise record.stopping
        turn = self.current = self.latest = Turn()
        record.log.info("run.prompt", prompt=message.text)
        record.transcript.add_message(message)
        record.clock.expects_signs = True
        recent = [*run.recent_turns, TurnSummary(headline(message.label or message.text, 200), "")]
        record.move(
            RunStatus.RUNNING,
            turns=run.turns + 1,
            turn_unfinished=True,
            interrupted=False,
            error=None,
            question=None,
            result_path=None,
            iterations=self.iterations.used,
            queued_replies=[reply for reply in run.queued_replies if reply is not message],
            recent_turns=recent[-RECENT_TURNS:],
            synced=True,
        )
        return turn

    def close(self) -> Turn | None:
        """From now on the agent is granted nothing. Pass the turn to `record_end`."""
        turn, self.current = self.current, None
        self._record.clock.expects_signs = False
        return turn

    def record_end(self, turn: Turn, *, finished: bool) -> None:
        self._record.run.turn_unfinished = not finished
        self.record_answer(turn)
        self._record.transcript.make_searchable(turn.said.text)

    def record_answer(self, turn: Turn) -> None:
        run = self._record.run
        if answer := turn.last_message.text:
            run.output_text, run.output_truncated = answer, turn.last_message.truncated
            run.summary = headline(answer, 200)
            run.recent_turns[-1] = TurnSummary(run.recent_turns[-1].prompt, run.summary)
        self._record.save()

    def take_back(self, turn: Turn, message: Reply) -> Reply:
        """Undo a turn that was refused for want of a sign-in. Returns the message to send next."""
        run = self._record.run
        began_anew = run.turns == 1 and not (turn.acted and run.resumable)
        if turn.acted and not began_anew:
            return GO_ON
        self.uncount(turn)
        message, self.latest = msgspec.structs.replace(message, in_transcript=True), None
        self._record.update(
            # Some agents keep no session whose only prompt was refused.
            turns=0 if began_anew else run.turns,
            turn_unfinished=False,
            queued_replies=[message, *run.queued_replies],
            recent_turns=run.recent_turns[:-1],
        )
        return message

    def uncount(self, turn: Turn) -> None:
        """A turn that the provider refused at once was no round."""
        if not (turn.acted or self.closing):
            self.iterations.turn_refused()
            self._record.update(iterations=self.iterations.used)

    def count_call(self, call_id: str) -> None:
        if self.current is not None:
            self.current.acted = True
            self.iterations.call_began(call_id)
            self._record.update(iterations=self.iterations.used)
            if self._record.exhausted:
                self._record.stop(self._record.exhausted)
            elif self.closing or self.iterations.exceeded:
                self._cut_at_cap()

    def count_response(self) -> None:
        # A response may be the final answer, which a spent budget does not cut off.
        if self.current is not None:
            self.iterations.marked()
            self._record.update(iterations=self.iterations.used)
            self._responses_in_closing += self.closing
            if self._responses_in_closing > 2 if self.closing else self.iterations.exceeded:
                self._cut_at_cap()

    def _cut_at_cap(self) -> None:
        if self.current is not None and self.current.cut is None:
            self._cut(AT_CAP)
