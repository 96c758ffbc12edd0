"""Runs that wait for their server or a slot. They need no person, so nothing else would mention them."""

from pilotd_client.cli.terminal import one_line
from pilotd_protocol import AGENT_STARTING, FailureKind, Run


def outage_text(run: Run) -> str | None:
    if run.final or run.error is None or run.error.kind is not FailureKind.UNREACHABLE:
        return None
    return one_line(f"{run.error.message} {run.error.hint}")


class OutageNews:
    """Words an outage once, however many runs it holds up."""

    def __init__(self) -> None:
        self._told: dict[str | None, set[str]] = {}
        self._held_up: dict[str, str | None] = {}

    def about(self, run: Run) -> str | None:
        """What there is to say, given a run's latest state."""
        if text := outage_text(run):
            self._held_up[run.id] = run.backend
            told = self._told.setdefault(run.backend, set())
            is_new = text not in told
            told.add(text)
            return text if is_new else None
        if run.id not in self._held_up:
            return None
        del self._held_up[run.id]
        # A run that was cancelled or given up on says nothing about the server.
        if (run.final and run.error) or run.backend in self._held_up.values():
            return None
        del self._told[run.backend]
        return one_line(f'The server of "{run.backend}" answers again.')


def wait_text(run: Run) -> str | None:
    """Why a run is queued, unless that will pass in a moment."""
    if run.waiting_for in (None, AGENT_STARTING):
        return None
    return one_line(f"Waiting for: {run.waiting_for}")
