"""Structured output: find the JSON object in an answer, validate it, and ask for repairs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import anyio.to_thread
import msgspec

from pilotd.errors import RunFailed
from pilotd.json_finder import Candidate, find_objects
from pilotd.runs.conversation import Conversation
from pilotd.runs.record import RunRecord, Turn
from pilotd.text import ending
from pilotd_protocol import FailureKind, ItemKind, Reply, Validation
from pilotd_protocol.decoding import BadInput

T = TypeVar("T")

MAX_REPAIRS = 3
MAX_TURNS_AFTER_DENIALS = 10
# Validation is slow next to finding, and an answer can hold a great many objects.
_CANDIDATES_TRIED = 200
REVISION_CHARS = 64 * 1024


@dataclass(frozen=True)
class Contract(Generic[T]):
    # Tells the agent what to answer. It must not itself hold a valid answer to echo.
    form: str
    # Raises BadInput.
    parse: Callable[[Any], T]
    # A malformed object that says this is never passed over for one that it follows or quotes.
    veto: re.Pattern[str] | None = None
    # Another way to an answer, given the text, if no object in it fits. Raises BadInput.
    fallback: Callable[[str], T | None] | None = None
    # An answer that is taken before any object is looked for.
    whole: Callable[[str], T | None] = lambda _: None
    status: Callable[[T], str] = lambda _: "valid"


@dataclass(frozen=True)
class Reading(Generic[T]):
    text: str
    value: T | None = None
    error: str | None = None


def read_answer(answer: str, contract: Contract[T]) -> Reading[T]:
    """The last object that fits. Failing that, the longest, which is the likely attempt."""
    if (value := contract.whole(answer)) is not None:
        return Reading(answer, value)
    candidates = find_objects(answer)[-_CANDIDATES_TRIED:]
    vetoes = [c for c in candidates if contract.veto and contract.veto.search(c.text)]
    misfits: list[Reading[T]] = []
    for candidate in reversed(candidates):
        if any(veto.error and _quotes(answer, veto, candidate) for veto in vetoes):
            continue
        try:
            if candidate.error:
                raise BadInput(f"not valid JSON: {candidate.error}")
            return Reading(candidate.text, contract.parse(candidate.value))
        except BadInput as error:
            misfits.append(Reading(candidate.text, error=str(error)))
            if candidate in vetoes:
                return misfits[-1]
    try:
        if contract.fallback and (value := contract.fallback(answer)) is not None:
            return Reading(answer, value)
    except BadInput as error:
        return Reading(answer, error=str(error))
    nothing = Reading[T](answer, error="the answer holds no JSON object.")
    return max(misfits, key=lambda reading: len(reading.text), default=nothing)


def _quotes(answer: str, outer: Candidate, inner: Candidate) -> bool:
    """Where a broken object ends can only be guessed, from its braces."""
    span = outer.start, inner.start
    still_open = answer.count("{", *span) > answer.count("}", *span)
    return still_open and answer.find("}", inner.start + len(inner.text)) != -1


async def ask(conversation: Conversation, prompt: str, contract: Contract[T]) -> T:
    """Take turns until the agent answers in form."""
    message: T | Reply = Reply(f"{prompt}\n\n{contract.form}")
    while isinstance(message, Reply):
        message = await review(conversation.record, await conversation.turn(message), contract)
    return message


async def review(record: RunRecord, turn: Turn, contract: Contract[T]) -> T | Reply:
    """A turn's answer, or else what to tell the agent. A run has three repairs in all."""
    reading = await anyio.to_thread.run_sync(read_answer, turn.said.text, contract)
    text = ending(reading.text, REVISION_CHARS)
    repairs = record.run.validation.repairs if record.run.validation else 0
    if reading.value is not None:
        status = contract.status(reading.value)
        record.transcript.add(ItemKind.REVISION, text, status=status)
        record.update(validation=Validation(status, repairs, []))
        return reading.value
    if turn.denied and record.turns_after_denials < MAX_TURNS_AFTER_DENIALS:
        # Some agents end their turn at a denial. That is no attempt at an answer.
        record.turns_after_denials += 1
        refused = "".join(f"\n- {what}" for what in turn.denied[-20:])
        prompt = f"Permission was denied for:{refused}\nDo not ask again. Go on without it."
        return Reply(f"{prompt}\n\n{contract.form}")
    errors = [str(reading.error)]
    record.transcript.add(ItemKind.REVISION, text, status="invalid", errors=errors)
    record.update(validation=Validation("invalid", min(repairs + 1, MAX_REPAIRS), errors))
    if repairs == MAX_REPAIRS:
        raise RunFailed(
            FailureKind.INVALID_OUTPUT,
            f"The agent's answer was unusable after {MAX_REPAIRS} repairs: {reading.error}",
            f"See `pilotctl show {record.run.id}`. A more capable model may be needed.",
        )
    return Reply(f"Your answer could not be used: {reading.error}\n\n{contract.form}")


async def ask_for_result(conversation: Conversation, prompt: str, contract: Contract[T]) -> T:
    """Like `ask`, and the answer becomes the run's result."""
    value = await ask(conversation, prompt, contract)
    conversation.record.update(result=msgspec.to_builtins(value))
    return value
