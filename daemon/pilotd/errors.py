"""The daemon's own exceptions. Refused calls use the protocol's RpcError."""

from pilotd.storable import storable
from pilotd_protocol import Failure, FailureKind


class CannotStart(Exception):
    """The daemon cannot start. The message is for the operator."""


class RunFailed(Exception):
    """Ends a run with a reason."""

    def __init__(self, kind: FailureKind, message: str, hint: str) -> None:
        super().__init__(message)
        self.failure = Failure(kind, storable(message), storable(hint))


def internal_failure(ended: str = "the run") -> RunFailed:
    message = f"A fault in the daemon ended {ended}."
    return RunFailed(FailureKind.INTERNAL, message, "See the daemon's log.")


def cancelled_by(who: str) -> RunFailed:
    hint = "Part of the work may have been done."
    return RunFailed(FailureKind.CANCELLED, f"Cancelled by {who}.", hint)
