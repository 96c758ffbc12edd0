"""Lengths of time, as people write them."""

import re

_UNITS = {"d": 86_400, "h": 3600, "m": 60}
_SIZES = {"w": 604_800, **_UNITS, "s": 1}
_PART = r"([0-9]+(?:\.[0-9]+)?)([smhdw]|$)"


def duration_text(seconds: float) -> str:
    """Such as `6h`, `1h 30m` or `2.5s`."""
    left, parts = round(seconds, 3 if seconds < 1 else 1 if seconds < 60 else 0), []
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        parts += [f"{count:.0f}{unit}"] if count else []
    return " ".join([*parts, f"{left:g}s"] if left or not parts else parts)


def parse_duration(text: str) -> float | None:
    """The seconds in a text such as `90s` or `1h30m`, or None if it is no such text."""
    text = "".join(text.split()).lower()
    if len(text) > 100 or not re.fullmatch(f"(?:{_PART})+", text):
        return None
    return sum(float(count) * _SIZES[unit or "s"] for count, unit in re.findall(_PART, text))
