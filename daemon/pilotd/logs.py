"""One JSON object a line on standard error, for our own logs and those of libraries.

Each event is also counted, whatever the level, and /metrics shows the counts.
"""

import json
import logging
import os
import re
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import partialmethod
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from pilotd.masking import MASK, TOKEN_PREFIX, Secrets, known_secrets
from pilotd_protocol.base import now

log: structlog.stdlib.BoundLogger = structlog.get_logger()

# By event, status and backend.
counts: Counter[tuple[str, str, str]] = Counter()
durations: defaultdict[tuple[str, str, str], float] = defaultdict(float)

_TOKEN = re.compile(rf"{TOKEN_PREFIX}[\w-]{{43}}")
# Fields with what a person or an agent wrote.
_PROMPT_FIELDS = ("prompt", "text")
# The journal splits a line at 48 KiB.
_JOURNAL_LINE_BYTES = 40_000


def configure_logs(
    level: str = "info", form: str = "auto", prompts: bool = False, secrets: Iterable[str] = ()
) -> None:
    levels = logging.getLevelNamesMapping()
    least = levels[level.upper()]
    (masked := Secrets()).add(*secrets)

    def count_and_filter(_: object, __: str, line: EventDict) -> EventDict:
        key = (line["event"], str(line.get("status") or ""), line.get("backend") or "")
        counts[key] += 1
        if "seconds" in line:
            durations[key] += line["seconds"]
        if levels[line["level"].upper()] < least or ("prompt" in line and not prompts):
            raise structlog.DropEvent
        hidden = () if prompts else _PROMPT_FIELDS
        return {
            key: value for key, value in line.items() if value is not None and key not in hidden
        }

    def mask(_: object, __: str, text: Any) -> str:
        return _TOKEN.sub(MASK, masked.mask(known_secrets.mask(text)))

    output = _Stderr()
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        count_and_filter,
        structlog.processors.TimeStamper(fmt="iso", utc=True, key="time"),
        structlog.processors.format_exc_info,
        _renderer(form),
        mask,
    ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(min(least, logging.INFO)),
        logger_factory=lambda *_: output,
    )
    # Libraries stay at warning: websockets prints request headers, and so tokens, at debug.
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    threading.excepthook = sys.unraisablehook = _uncaught


def count_unlogged(event: str, status: str = "") -> None:
    counts[event, status, ""] += 1


def seconds_since(start: datetime) -> float:
    return round(max(0, (now() - start).total_seconds()), 3)


def _renderer(form: str) -> Processor:
    terminal = sys.stderr.isatty()
    if form == "json" or (form == "auto" and not terminal):
        return structlog.processors.JSONRenderer(default=str)
    console = structlog.dev.ConsoleRenderer(
        colors=terminal and not os.environ.get("NO_COLOR"),
        timestamp_key="time",
        pad_event_to=22,
        exception_formatter=structlog.dev.plain_traceback,
    )

    def readable(logger: Any, name: str, line: EventDict) -> str:
        return console(logger, name, {key: _printable(key, value) for key, value in line.items()})

    return readable


def _printable(key: str, value: Any) -> Any:
    if isinstance(value, int | float | list):
        return value
    kept = "\n" if key == "exception" else ""
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in str(value))


def _uncaught(fault: Any) -> None:
    log.error("library.fault", exc_info=(fault.exc_type, fault.exc_value, fault.exc_traceback))


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        facts = {"logger": record.name, "message": record.getMessage(), "exc_info": record.exc_info}
        if record.levelno > logging.WARNING:
            log.error("library.log", **facts)
        else:
            log.warning("library.log", **facts)


class _Stderr:
    def __init__(self) -> None:
        self._is_journal = _goes_to_journal()

    def _write(self, priority: int, text: str) -> None:
        if self._is_journal:
            # The journal takes the prefix for the line's priority, and removes it.
            text = "\n".join(f"<{priority}>{line}" for line in _shortened(text).split("\n"))
        try:
            sys.stderr.write(text + "\n")
            sys.stderr.flush()
        except OSError:
            pass  # A closed pipe or a full disk must not fail the work that was being logged.

    debug = partialmethod(_write, 7)
    info = partialmethod(_write, 6)
    warning = partialmethod(_write, 4)
    error = exception = partialmethod(_write, 3)


def _goes_to_journal() -> bool:
    """A program whose output goes elsewhere can have inherited the variable."""
    try:
        info = os.fstat(2)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{info.st_dev}:{info.st_ino}"


def _shortened(text: str) -> str:
    """A JSON line that is too long loses the middle of its long values."""
    if len(text) <= _JOURNAL_LINE_BYTES or not text.startswith("{"):
        return text
    line, kept = json.loads(text), _JOURNAL_LINE_BYTES // 2
    while len(text) > _JOURNAL_LINE_BYTES and (kept := kept // 2):
        long = {key: str(value) for key, value in line.items() if len(str(value)) > 2 * kept}
        text = json.dumps(line | {key: f"{v[:kept]}...{v[-kept:]}" for key, v in long.items()})
    return text
