"""Exit codes: one for each outcome."""

from enum import IntEnum

from pilotd_protocol import Plan, Run


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NEEDS_PERSON = 3
    REJECTED = 4
    CANCELLED = 5
    UNREACHABLE = 6
    REFUSED = 7
    DETACHED = 130


_BY_STATUS = {
    "completed": Exit.OK,
    "failed": Exit.FAILED,
    "rejected": Exit.REJECTED,
    "cancelled": Exit.CANCELLED,
}


def exit_for(work: Run | Plan) -> Exit:
    if isinstance(work, Plan) and work.delivery and work.delivery.error:
        return Exit.FAILED
    return _BY_STATUS.get(work.status, Exit.FAILED) if work.final else Exit.NEEDS_PERSON
