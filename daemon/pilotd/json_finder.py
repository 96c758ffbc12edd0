"""Finds the JSON in an answer: bare, fenced or amid prose."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pilotd_protocol.decoding import decode_json

# Each failure costs time in proportion to the text, so only so many are tolerated.
MAX_BROKEN = 1000
_ARRAYS_TRIED = 50
_CLOSING_BRACKETS = re.compile(r"[\s\]]*\]")
_OPENING = re.compile(r'\{\s*"')
# Not strict: models put raw line breaks inside strings.
_decoder = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class Candidate:
    start: int
    text: str
    value: Any = None
    error: str | None = None


def find_objects(text: str) -> list[Candidate]:
    """The outermost objects in order, and the broken starts of others."""
    found: list[Candidate] = []
    position = broken = 0
    while broken < MAX_BROKEN and (opening := _OPENING.search(text, position)):
        start = opening.start()
        try:
            value, position = _decoder.raw_decode(text, start)
            found.append(_candidate(text, start, position, value))
            continue
        except json.JSONDecodeError as error:
            near = text[max(start, error.pos - 30) : error.pos + 10]
            found.append(
                Candidate(start, text[start : error.pos + 1], error=f"{error.msg}: {near!r}")
            )
            # Quoted prose can swallow the opening of the real object.
            brace = text.rfind("{", start + 1, error.pos)
            swallowed = brace != -1 and _OPENING.fullmatch(text, brace, error.pos)
            position = brace if swallowed else max(error.pos, start + 1)
        except (ValueError, RecursionError):
            found.append(
                Candidate(start, text[start : start + 100], error="a value cannot be read")
            )
            position = max(position, start + 1)
        broken += 1
    return found


def find_last_array(text: str) -> Candidate | None:
    """The outermost array that ends with the text's last object. None if that is in no array."""
    last = text.rfind("}") + 1
    closing = _CLOSING_BRACKETS.match(text, last)
    if not (last and closing):
        return None
    for opening in islice(re.finditer(r"\[", text), _ARRAYS_TRIED):
        with suppress(ValueError, RecursionError):
            value, end = _decoder.raw_decode(text, opening.start())
            if end == closing.end():
                return _candidate(text, opening.start(), end, value)
    return Candidate(0, text, error="the array cannot be read")


def _candidate(text: str, start: int, end: int, value: Any) -> Candidate:
    # The second decoding refuses what cannot be stored, such as NaN.
    return Candidate(start, text[start:end], decode_json(json.dumps(value)))
