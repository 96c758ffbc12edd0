"""Every legal change of a run's status, and what a person can do in each."""

from pilotd_protocol import Choices, PendingKind, Run, RunKind
from pilotd_protocol import RunStatus as S

_STOPS = {S.DISCONNECTED, S.FAILED, S.CANCELLED}

_WAITS = {S.WAITING_USER, S.WAITING_AUTH}
RUN_TRANSITIONS: dict[S, set[S]] = {
    S.QUEUED: {S.RUNNING, S.WAITING_USER, S.WAITING_AUTH, S.COMPLETED, *_STOPS},
    S.RUNNING: {*_WAITS, S.WAITING_PERMISSION, S.QUEUED, S.COMPLETED, *_STOPS},
    S.WAITING_PERMISSION: {S.RUNNING, S.WAITING_USER, *_STOPS},
    S.WAITING_USER: {S.QUEUED, S.RUNNING, *_WAITS, S.WAITING_PERMISSION, S.COMPLETED, *_STOPS},
    S.WAITING_AUTH: {S.QUEUED, S.RUNNING, S.WAITING_USER, *_STOPS},
    S.DISCONNECTED: {S.QUEUED, S.RUNNING, *_WAITS, S.COMPLETED, S.FAILED, S.CANCELLED},
    S.COMPLETED: set(),
    S.FAILED: set(),
    S.CANCELLED: set(),
}


def actions_of(run: Run, *, in_turn: bool) -> list[str]:
    if run.final:
        return []
    own = run.kind in (RunKind.CHAT, RunKind.SKILL)
    # A job on a server takes no turns, and has no settings.
    chat = own and run.engine is None
    disconnected = run.status is S.DISCONNECTED
    asking = any(pending.kind is PendingKind.QUESTION for pending in run.pending)
    can_return = run.resumable or not run.turns
    possible = {
        "reply": (chat and (can_return or not disconnected)) or asking,
        "configure": run.choices != Choices() or (chat and not run.connected),
        "interrupt": chat and in_turn,
        "finish": run.kind is RunKind.CHAT
        and not (disconnected and (run.queued_replies or run.turn_unfinished)),
        "connect": (disconnected and can_return) or run.status is S.WAITING_AUTH,
        "disconnect": own and not disconnected and can_return,
        "cancel": True,
    }
    return [action for action, holds in possible.items() if holds]
