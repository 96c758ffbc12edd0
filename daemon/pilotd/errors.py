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


def internal_failure() -> RunFailed:
    return RunFailed(
        FailureKind.INTERNAL, "A fault in the daemon ended the run.", "See the daemon's log."
    )
