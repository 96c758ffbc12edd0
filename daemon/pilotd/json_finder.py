"""Finds the JSON objects in an answer: bare, fenced or amid prose."""

import json
import re
from dataclasses import dataclass
from typing import Any

from pilotd_protocol.decoding import decode_json

# Each failure costs time in proportion to the text, so only so many are tolerated.
MAX_BROKEN = 1000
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
            found.append(Candidate(start, text[start:position], decode_json(json.dumps(value))))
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
