"""One JSON object a line on standard error, for our own logs and those of libraries."""

import logging
import sys

import structlog
from structlog.typing import Processor

from pilotd.masking import known_secrets

log: structlog.stdlib.BoundLogger = structlog.get_logger()


def configure_logs(level: str) -> None:
    shared: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True, key="time"),
        structlog.processors.format_exc_info,
    ]
    render = structlog.processors.JSONRenderer(default=str)
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=render, foreign_pre_chain=[*shared, structlog.stdlib.add_logger_name]
        )
    )
    # Libraries stay at warning: websockets prints request headers, and so tokens, at debug.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


class _Stderr:
    def msg(self, line: str) -> None:
        try:
            sys.stderr.write(known_secrets.mask(line) + "\n")
            sys.stderr.flush()
        except OSError:
            pass  # A closed pipe or a full disk must not fail the work that was being logged.

    debug = info = warning = error = critical = msg
