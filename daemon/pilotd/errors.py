"""The daemon's own exceptions. Refused calls use the protocol's RpcError."""

from datetime import datetime

from pilotd.storable import storable
from pilotd_protocol import Failure, FailureKind

# The model cannot be used now, whatever it is asked. Another provider's could be.
PROVIDER_OUT = frozenset(
    {
        FailureKind.PROVIDER_ERROR,
        FailureKind.PROVIDER_OVERLOADED,
        FailureKind.RATE_LIMITED,
        FailureKind.USAGE_LIMIT,
        FailureKind.NO_CREDIT,
    }
)


class StateLost(Exception):
    """The state folder can no longer be trusted, so the daemon must end."""


class CannotStart(Exception):
    """The daemon cannot start. The message is for the operator."""


class RunFailed(Exception):
    """Ends a run with a reason."""

    def __init__(
        self, kind: FailureKind, message: str, hint: str, retry_at: datetime | None = None
    ) -> None:
        super().__init__(message)
        self.failure = Failure(kind, storable(message), storable(hint), retry_at)


def internal_failure(ended: str = "the run") -> RunFailed:
    message = f"A fault in the daemon ended {ended}."
    return RunFailed(FailureKind.INTERNAL, message, "See the daemon's log.")


def at_cap(cap: int | None, more: str = "") -> RunFailed:
    message = f"The agent was stopped at its cap of {cap} iterations. {more}".strip()
    hint = "Continue or retry the step to renew its iterations, or split it into smaller steps."
    return RunFailed(FailureKind.ITERATION_CAP, message, hint)


def cancelled_by(who: str) -> RunFailed:
    hint = "Part of the work may have been done."
    return RunFailed(FailureKind.CANCELLED, f"Cancelled by {who}.", hint)
