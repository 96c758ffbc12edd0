"""The notices for one target, delivered one at a time. One that fails holds up no other."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio

from pilotd.backends.catalog import Catalog
from pilotd.logs import log, seconds_since
from pilotd.notifications.delivery import deliver
from pilotd.processes.launcher import Launcher
from pilotd.store.journal import Journal
from pilotd_protocol import Notice

MAX_QUEUED = 1000
GIVE_UP_AFTER = 3 * 86_400
_LONGEST_PAUSE = 900


@dataclass
class _Queued:
    notice: Notice
    due: float
    tries: int = 0


class Outbox:
    def __init__(
        self,
        name: str,
        catalog: Catalog,
        journal: Journal,
        launcher: Launcher,
        is_current: Callable[[Notice], bool],
        complete: Callable[[Notice], Awaitable[Notice]],
    ) -> None:
        self._name = name
        self._catalog = catalog
        self._journal = journal
        self._launcher = launcher
        self._is_current = is_current
        self._complete = complete
        self._queue: dict[str, _Queued] = {}
        self._grew = anyio.Event()

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, notice: Notice) -> None:
        target = self._catalog.config.notifications.get(self._name)
        delay = target.delay if target and notice.pending else 0
        due = anyio.current_time() + max(0, delay - seconds_since(notice.time))
        self._queue[notice.id] = _Queued(notice, due)
        if len(self._queue) > MAX_QUEUED:
            self._drop(next(iter(self._queue.values())).notice, "Too many were queued.")
        self._grew.set()

    async def run(self) -> None:
        while True:
            self._grew = anyio.Event()
            first = min(self._queue.values(), key=lambda queued: queued.due, default=None)
            if first is not None and first.due <= anyio.current_time():
                # Nobody is told of what a crash could take back.
                await self._journal.committed()
                await self._try(first)
            else:
                with anyio.move_on_after(first.due - anyio.current_time() if first else None):
                    await self._grew.wait()

    async def _try(self, queued: _Queued) -> None:
        notice, target = queued.notice, self._catalog.config.notifications.get(self._name)
        if target is None:
            self._drop(notice, "Its target is no longer in the config.")
            return
        if not self._is_current(notice):
            self._remove(notice)
            return
        began, queued.tries = anyio.current_time(), queued.tries + 1
        try:
            error = await deliver(await self._complete(notice), target, self._launcher)
        except Exception:
            log.exception("notice.fault", **self._facts(notice))
            error = "A fault in the daemon."
        facts = {"tries": queued.tries, "seconds": round(anyio.current_time() - began, 3)}
        if error is None:
            log.info("notice.delivered", **self._facts(notice), **facts)
            self._remove(notice)
        elif seconds_since(notice.time) > GIVE_UP_AFTER:
            self._drop(notice, error)
        else:
            log.warning("notice.failed", **self._facts(notice), **facts, error=error)
            queued.due = anyio.current_time() + min(2 ** (queued.tries - 1), _LONGEST_PAUSE)

    def _drop(self, notice: Notice, why: str) -> None:
        log.error("notice.dropped", **self._facts(notice), error=why)
        self._remove(notice)

    def _remove(self, notice: Notice) -> None:
        self._queue.pop(notice.id, None)
        self._journal.notice_ended(self._name, notice)

    def _facts(self, notice: Notice) -> dict[str, str | None]:
        ids = {key: getattr(notice, key) for key in ("run_id", "plan_id", "schedule_id")}
        return {"target": self._name, "notice_id": notice.id, "type": notice.type, **ids}
