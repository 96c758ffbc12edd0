"""The committed event log: recent events from memory, older ones from the table."""

from bisect import bisect_right
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import anyio
import msgspec

from pilotd.store.reader import PAGE_BYTES, Reader
from pilotd_protocol import Event, EventType

RECENT_BYTES = 3 << 20
_ENTRIES_PER_READ = 2000
_CHANGES = {EventType.RUN_UPDATED.value: "run_id", EventType.PLAN_UPDATED.value: "plan_id"}


class Entry(NamedTuple):
    """A row of the events table."""

    seq: int
    type: str
    run_id: str | None
    plan_id: str | None
    item: int | None
    body: bytes


@dataclass(frozen=True)
class Selection:
    run_id: str | None = None
    plan_id: str | None = None
    types: frozenset[str] | None = None

    def holds(self, entry: Entry) -> bool:
        return (
            (self.run_id is None or entry.run_id == self.run_id)
            and (self.plan_id is None or entry.plan_id == self.plan_id)
            and (self.types is None or entry.type in self.types)
        )


class EventLog:
    def __init__(self, reader: Reader, log_id: str, head: int, pruned: int) -> None:
        # The last event that has been deleted.
        self.pruned = pruned
        self.id = log_id
        self.head = head
        self._reader = reader
        self._recent: list[Entry] = []
        self._recent_bytes = 0
        self._recent_after = head
        self._grew = anyio.Event()
        self._watches: WeakValueDictionary[tuple[str | None, bool], Watch] = WeakValueDictionary()

    @classmethod
    async def open(cls, reader: Reader) -> Self:
        [(last,)] = await reader.rows("SELECT coalesce(max(seq), 0) FROM events")
        meta = {row[0]: row[1] for row in await reader.rows("SELECT key, value FROM meta")}
        pruned = meta.get("pruned", 0)
        return cls(reader, meta["log_id"], max(last, pruned), pruned)

    def publish(self, entries: list[Entry]) -> None:
        """Called once the entries are committed."""
        if not entries:
            return
        self.head = entries[-1].seq
        self._recent += entries
        for entry in entries:
            self._recent_bytes += len(entry.body)
            field = _CHANGES.get(entry.type)
            if field and self._watches:
                self._wake(getattr(entry, field), False, True)
                if (entry.plan_id, True) in self._watches and _run_waits(entry):
                    self._wake(entry.plan_id, True)
        if self._recent_bytes > RECENT_BYTES:
            self._forget_oldest()
        self._grew.set()
        self._grew = anyio.Event()

    def prune(self, through: int) -> None:
        """Deleted events must not live on in memory."""
        self.pruned = max(self.pruned, through)
        if through > self._recent_after:
            self._recent, self._recent_bytes, self._recent_after = [], 0, self.head

    async def wait_past(self, seq: int) -> None:
        while self.head <= seq:
            await self._grew.wait()

    def watch(self, object_id: str, *, attention: bool = False) -> "Watch":
        """Fires at the next committed change of a run or plan.

        With `attention`, it also fires when one of the plan's runs waits for a person.
        """
        return self._watches.setdefault((object_id, attention), Watch())

    async def read(
        self, after: int, selection: Selection, limit: int = _ENTRIES_PER_READ
    ) -> tuple[list[bytes], int]:
        """A frame's worth of encoded events, and the position that they reach."""
        if after >= self._recent_after:
            return self._read_recent(after, selection, limit)
        head = self.head
        types = None if selection.types is None else msgspec.json.encode(selection.types).decode()
        conditions = {
            "seq > ?": after,
            "seq <= ?": head,
            "run_id = ?": selection.run_id,
            "plan_id = ?": selection.plan_id,
            "type IN (SELECT value FROM json_each(?))": types,
        }
        rows, more = await self._reader.page("events", "body", conditions, limit, key="seq")
        return [body for (body,) in rows], more or head

    def _wake(self, object_id: str | None, *attention: bool) -> None:
        for kind in attention:
            if watch := self._watches.pop((object_id, kind), None):
                watch.changed.set()

    def _read_recent(self, after: int, selection: Selection, limit: int) -> tuple[list[bytes], int]:
        bodies: list[bytes] = []
        size = 0
        for index in range(bisect_right(self._recent, after, key=itemgetter(0)), len(self._recent)):
            entry = self._recent[index]
            if selection.holds(entry):
                size += len(entry.body)
                if bodies and (size > PAGE_BYTES or len(bodies) == limit):
                    return bodies, after
                bodies.append(entry.body)
            after = entry.seq
        return bodies, self.head

    def _forget_oldest(self) -> None:
        count = 0
        while self._recent_bytes > RECENT_BYTES // 2:
            self._recent_bytes -= len(self._recent[count].body)
            count += 1
        self._recent_after = self._recent[count - 1].seq
        del self._recent[:count]


def _run_waits(entry: Entry) -> bool:
    run = msgspec.json.decode(entry.body, type=Event).data.run
    return run is not None and bool(run.pending)


class Watch:
    """Held weakly by the log, so one that nobody waits on any more costs nothing."""

    def __init__(self) -> None:
        self.changed = anyio.Event()
