"""Holds an agent's answers to a contract, and words the requests for repairs."""

from typing import TypeVar

import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.runs.agent.turns import Turn
from pilotd.runs.answers import MAX_REPAIRS, REVISION_CHARS, Contract, Reading, read_answer
from pilotd.runs.record import RunRecord
from pilotd.text import ending
from pilotd_protocol import FailureKind, ItemKind, Reply, Validation

T = TypeVar("T")

MAX_TURNS_AFTER_DENIALS = 10
_AFTER_DENIAL = "Go on without that. Repeat any other call that was cut off with it."
_TAIL_QUIET, _LONGEST_TAIL = 0.4, 5


class AnswerRepairs:
    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._turns_after_denials = 0

    async def last_answer(self, turn: Turn, contract: Contract[T]) -> T | None:
        """The answer of a turn after which there can be no repair."""
        reading = await _read(turn, contract)
        return (
            None if reading.value is None else self._accept(reading.value, reading.text, contract)
        )

    async def review(self, turn: Turn, contract: Contract[T]) -> T | Reply:
        """A turn's answer, or else what to tell the agent. A run has three repairs in all."""
        record = self._record
        reading = await _read(turn, contract)
        text = ending(reading.text, REVISION_CHARS)
        repairs = record.run.validation.repairs if record.run.validation else 0
        if reading.value is not None:
            return self._accept(reading.value, reading.text, contract)
        if turn.denied and self._turns_after_denials < MAX_TURNS_AFTER_DENIALS:
            # Some agents end their turn at a denial. That is no attempt at an answer.
            self._turns_after_denials += 1
            refused = "".join(f"\n- {what}" for what in turn.denied[-20:])
            prompt = f"Permission was denied for:{refused}\n{_AFTER_DENIAL}"
            return Reply(f"{prompt}\n\n{contract.form}", from_daemon=True)
        errors = [str(reading.error)]
        record.transcript.add(ItemKind.REVISION, text, status="invalid", errors=errors)
        record.update(validation=Validation("invalid", min(repairs + 1, MAX_REPAIRS), errors))
        if repairs == MAX_REPAIRS:
            raise RunFailed(
                FailureKind.INVALID_OUTPUT,
                f"The agent's answer was unusable after {MAX_REPAIRS} repairs: {reading.error}",
                f"See `pilotctl show {record.run.id}`. A more capable model may be needed.",
            )
        prompt = f"Your answer could not be used: {reading.error}"
        return Reply(f"{prompt}\n\n{contract.form}", from_daemon=True)

    def _accept(self, value: T, text: str, contract: Contract[T]) -> T:
        record, status = self._record, contract.status(value)
        record.transcript.add(ItemKind.REVISION, ending(text, REVISION_CHARS), status=status)
        repairs = record.run.validation.repairs if record.run.validation else 0
        record.update(validation=Validation(status, repairs, []))
        return value


async def _read(turn: Turn, contract: Contract[T]) -> Reading[T]:
    """Read a turn's answer. If it does not fit, the rest of it may still be on its way."""
    deadline = anyio.current_time() + _LONGEST_TAIL
    while True:
        said = turn.said.text
        reading = await anyio.to_thread.run_sync(read_answer, said, contract)
        if reading.value is not None or anyio.current_time() > deadline:
            return reading
        await anyio.sleep(_TAIL_QUIET)
        if turn.said.text == said:
            return reading
