"""Every legal change of a run's status."""

from pilotd_protocol import RunStatus as S

_ENDS = {S.COMPLETED, S.FAILED, S.CANCELLED}

RUN_TRANSITIONS: dict[S, set[S]] = {
    S.QUEUED: {S.RUNNING, S.FAILED, S.CANCELLED},
    S.RUNNING: {S.WAITING_PERMISSION, *_ENDS},
    S.WAITING_PERMISSION: {S.RUNNING, S.FAILED, S.CANCELLED},
    S.COMPLETED: set(),
    S.FAILED: set(),
    S.CANCELLED: set(),
}
