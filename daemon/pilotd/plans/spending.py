"""Adds up what a plan's runs spend, and watches the budget of time."""

from collections.abc import Callable
from typing import TypeVar

import anyio
import anyio.abc
import msgspec

from pilotd_protocol import Plan, Run, RunStatus, Spent, Usage

N = TypeVar("N", int, float)


class Spending:
    def __init__(
        self,
        plan: Plan,
        tasks: anyio.abc.TaskGroup,
        save: Callable[[], None],
        out_of_time: Callable[[], None],
    ) -> None:
        self._plan = plan
        self._tasks = tasks
        self._save = save
        self._out_of_time = out_of_time
        self._counted: dict[str, Usage] = {}
        self._working: set[str] = set()
        self._since = 0.0
        self._timer = anyio.CancelScope()

    def observe(self, run: Run) -> bool:
        """Take in a run's change. Returns whether the totals are worth saving."""
        before = self._plan.spent
        counted = self._counted.pop(run.id, Usage())
        if not run.final:
            self._counted[run.id] = run.usage
        self._tick()
        spent = self._plan.spent = Spent(
            seconds=self._plan.spent.seconds,
            tokens=_plus(before.tokens, run.usage.total_tokens, counted.total_tokens),
            cost=_plus(before.cost, run.usage.cost, counted.cost),
            lower_bound=before.lower_bound or run.usage.lower_bound,
        )
        was_working = bool(self._working)
        self._working.discard(run.id)
        if run.status is RunStatus.RUNNING:
            self._working.add(run.id)
        if was_working != bool(self._working):
            self._restart_timer()
        return run.final or spent != msgspec.structs.replace(before, seconds=spent.seconds)

    def _tick(self) -> None:
        now, spent = anyio.current_time(), self._plan.spent
        if self._working:
            self._plan.spent = msgspec.structs.replace(
                spent, seconds=spent.seconds + now - self._since
            )
        self._since = now

    def _restart_timer(self) -> None:
        self._timer.cancel()
        if self._working and self._plan.budget.seconds is not None:
            self._timer = anyio.CancelScope()
            self._tasks.start_soon(self._watch_time, self._timer, self._plan.budget.seconds)

    async def _watch_time(self, timer: anyio.CancelScope, limit: float) -> None:
        with timer:
            while self._plan.spent.seconds < limit:
                # Saved as it goes, or a crash would hand the time back.
                interval = min(max(limit / 20, 0.1), 10)
                await anyio.sleep(min(interval, limit - self._plan.spent.seconds))
                if timer.cancel_called:
                    return
                self._tick()
                self._save()
            if not timer.cancel_called:
                self._out_of_time()


def _plus(total: N | None, now: N | None, counted: N | None) -> N | None:
    return total if now is None else (total or 0) + now - (counted or 0)
