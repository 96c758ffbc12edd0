"""Finds why an engine failed in what it printed. Pure."""

from contextlib import suppress
from typing import Any

from pilotd.text import headline, plain_line
from pilotd_protocol.decoding import BadInput, decode_json

_LINES_READ = 200
_STDERR_LINES = 5
_CAUSE_CHARS = 1000


def final_error(stdout: str) -> str | None:
    """The error with which the engine's events end. One that it recovered from does not count."""
    events = [event for line in _last_lines(stdout) if (event := _event(line))]
    return _error_in(events[-1]) if events else None


def cause_of_exit(stdout: str, stderr: str) -> str | None:
    """For an engine that exited with an error: its last error event, or else its last words."""
    lines = _last_lines(stdout)
    reported = next(filter(None, (_error_in(_event(line)) for line in reversed(lines))), None)
    words = (
        _last_lines(stderr)[-_STDERR_LINES:] or [line for line in lines if not _event(line)][-1:]
    )
    return reported or _shortened(" ".join(words))


def _last_lines(text: str) -> list[str]:
    return [line for line in text.rsplit("\n", _LINES_READ)[-_LINES_READ:] if line.strip()]


def _event(line: str) -> dict[str, Any]:
    with suppress(BadInput):
        if isinstance(event := decode_json(line), dict):
            return event
    return {}


def _error_in(event: dict[str, Any]) -> str | None:
    """OpenCode and Kilo send `error`, Codex `turn.failed`, and the rest a failed `result`."""
    kind = event.get("type")
    if kind not in ("error", "turn.failed") and not (kind == "result" and event.get("is_error")):
        return None
    places = (
        ("error", "data", "message"),
        ("error", "message"),
        ("error",),
        ("message",),
        ("result",),
        ("errors",),
        ("error", "name"),
    )
    for place in places:
        value: Any = event
        for key in place:
            value = value.get(key) if isinstance(value, dict) else None
        text = " ".join(map(str, value)) if isinstance(value, list) else value
        if isinstance(text, str) and (text := _shortened(text)):
            return text
    return None


def _shortened(text: str) -> str | None:
    return headline(plain_line(text[: 10 * _CAUSE_CHARS]), _CAUSE_CHARS) or None
