"""Structured output: finds the JSON object in an agent's answer, and validates it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pilotd.json_finder import Candidate, find_objects
from pilotd_protocol.decoding import BadInput

T = TypeVar("T")

MAX_REPAIRS = 3
# Validation is slow next to finding, and an answer can hold a great many objects.
_CANDIDATES_TRIED = 200
REVISION_CHARS = 64 * 1024


@dataclass(frozen=True)
class Contract(Generic[T]):
    """The form that an answer must have."""

    # Tells the agent what to answer. It must not itself hold a valid answer to echo.
    form: str
    # Raises BadInput.
    parse: Callable[[Any], T]
    # An object that matches this, even a malformed one, outranks those before it or quoted in it.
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
    """The last object that fits. If none does, the error of the longest, as the likely attempt."""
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
    """Whether a malformed object encloses another, as far as its braces show."""
    span = outer.start, inner.start
    still_open = answer.count("{", *span) > answer.count("}", *span)
    return still_open and answer.find("}", inner.start + len(inner.text)) != -1
