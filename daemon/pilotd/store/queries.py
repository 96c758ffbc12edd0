"""Reading committed objects. Each is stamped with the position that it is current to."""

import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import msgspec

from pilotd.storable import storable
from pilotd.store.collector import collector_paused
from pilotd.store.journal import item_number
from pilotd.store.log import EventLog
from pilotd.store.reader import Reader, Row
from pilotd.store.search import match_expression
from pilotd_protocol import (
    ErrorKind,
    Event,
    Failure,
    Firing,
    Grant,
    Item,
    Notice,
    Page,
    PageParams,
    Pending,
    Permission,
    Plan,
    PlanStatus,
    RpcError,
    Run,
    Schedule,
    Spent,
    Step,
    Token,
)
from pilotd_protocol.base import SearchParams

T = TypeVar("T")
Stored = TypeVar("Stored", Run, Permission, Item, Plan, Grant, Schedule, Firing)

_PLAN_COLUMNS = """body, (
    SELECT group_concat(steps.body) FROM steps
    WHERE steps.plan_id = plans.id AND steps.seq > plans.seq
), (
    SELECT json_array(spending.seq, json(CAST(spending.body AS TEXT))) FROM spending
    WHERE spending.plan_id = plans.id AND spending.seq > plans.seq
), (
    SELECT json_group_array(json(entry.value))
    FROM runs INDEXED BY runs_by_final, json_each(CAST(runs.body AS TEXT), '$.pending') AS entry
    WHERE plans.status IN ('drafting', 'running') AND runs.final = 0 AND runs.plan_id = plans.id
)"""
_WITH_DELAYS = """
    SELECT id FROM plans WHERE status = 'waiting_user' AND EXISTS (
        SELECT 1 FROM steps
        WHERE plan_id = plans.id AND json_extract(CAST(steps.body AS TEXT), '$.retry_at') NOT NULL
    )
"""
_HOSTS = """
    SELECT DISTINCT json_extract(CAST(body AS TEXT), '$.detail.address') AS address
    FROM permissions INDEXED BY permissions_by_plan
    WHERE plan_id = ? AND status = 'allowed' AND address NOT NULL ORDER BY 1
"""
_SKILLS_SAVED = """
    SELECT DISTINCT entry.value
    FROM runs INDEXED BY runs_by_plan, json_each(CAST(body AS TEXT), '$.skills_saved') AS entry
    WHERE plan_id = ? AND status = 'completed' AND backend != 'shell' ORDER BY 1
"""
_ITEM_SIZE = "length(body) + (SELECT total(length(events.body)) FROM events WHERE item = items.n)"


class Queries:
    """The log's head is taken before each query, so no reply claims more than it holds."""

    def __init__(self, reader: Reader, event_log: EventLog) -> None:
        self._reader = reader
        self._log = event_log

    async def run(self, run_id: str) -> Run:
        head = self._log.head
        return _decode((await self._one("run", "body", run_id))[0], Run, head)

    async def permission(self, permission_id: str) -> Permission:
        head = self._log.head
        return _decode((await self._one("permission", "body", permission_id))[0], Permission, head)

    async def plan(self, plan_id: str) -> Plan:
        head = self._log.head
        return _decode_plan(await self._one("plan", _PLAN_COLUMNS, plan_id), head)

    async def require(self, *, run_id: str | None = None, plan_id: str | None = None) -> None:
        """A filter on an id that does not exist is a mistake, not an empty list."""
        for noun, object_id in (("run", run_id), ("plan", plan_id)):
            if object_id is not None:
                await self._one(noun, "1", object_id)

    async def runs(
        self,
        page: PageParams,
        *,
        status: str | None = None,
        plan_id: str | None = None,
        backend: str | None = None,
        final: bool | None = None,
        viewer: str | None = None,
        archived: bool = False,
        standalone: bool = False,
    ) -> Page[Run]:
        head = self._log.head
        in_archive = "IN (SELECT run_id FROM views WHERE viewer = ? AND archived)"
        where = {
            "status = ?": status,
            "plan_id = ?": plan_id,
            "(plan_id IS NULL) = ?": standalone or None,
            "backend = ?": backend,
            "final = ?": final,
            f"id {'' if archived else 'NOT'} {in_archive}": viewer,
        }
        rows, more = await self._newest("run", "body", where, page)
        return _page([_decode(body, Run, head) for (body,) in rows], more, head)

    async def plans(self, page: PageParams, *, status: str | None = None) -> Page[Plan]:
        head = self._log.head
        rows, more = await self._newest("plan", _PLAN_COLUMNS, {"status = ?": status}, page)
        return _page([_decode_plan(row, head) for row in rows], more, head)

    async def follow_ups_of(self, plan_id: str) -> list[str]:
        rows = await self._reader.rows("SELECT id FROM plans WHERE parent_id = ?", plan_id)
        return [follow_up for (follow_up,) in rows]

    async def plans_being_delivered(self) -> list[str]:
        rows = await self._reader.rows("SELECT id FROM plans WHERE delivery = 'pending'")
        return [plan_id for (plan_id,) in rows]

    async def first_to_continue(self, run: Run) -> str | None:
        sql = "SELECT id FROM runs WHERE continues = ? ORDER BY n LIMIT 1"
        return next((run_id for (run_id,) in await self._reader.rows(sql, run.id)), None)

    async def hosts_reached(self, plan_id: str) -> list[str]:
        return [address for (address,) in await self._reader.rows(_HOSTS, plan_id)]

    async def skills_saved(self, plan_id: str) -> list[str]:
        """By the plan's runs that completed."""
        return [name for (name,) in await self._reader.rows(_SKILLS_SAVED, plan_id)]

    async def waiting_plans_with_delays(self) -> list[str]:
        """Those that wait for a person while a step of theirs may have a `retry_at`."""
        return [plan_id for (plan_id,) in await self._reader.rows(_WITH_DELAYS)]

    async def permissions(
        self,
        page: PageParams,
        *,
        status: str | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
    ) -> Page[Permission]:
        head = self._log.head
        where = {
            "n > ?": position(page),
            "status = ?": status,
            "run_id = ?": run_id,
            "plan_id = ?": plan_id,
        }
        rows, more = await self._reader.page("permissions", "body", where, page.limit)
        return _page([_decode(body, Permission, head) for (body,) in rows], more, head)

    async def grants(self, page: PageParams, *, workspace: str | None = None) -> Page[Grant]:
        head = self._log.head
        where = {"n > ?": position(page), "active = ?": True, "workspace = ?": workspace}
        rows, more = await self._reader.page("grants", "body", where, page.limit)
        return _page([_decode(body, Grant, head) for (body,) in rows], more, head)

    async def transcript(
        self, page: PageParams, *, run_id: str, status: str | None = None, kinds: Sequence[str] = ()
    ) -> Page[Item]:
        head = self._log.head
        where = {"n > ?": position(page), "run_id = ?": run_id, "status = ?": status}
        of_kind = "json_extract(CAST(body AS TEXT), '$.kind') IN (SELECT value FROM json_each(?))"
        where[of_kind] = msgspec.json.encode(kinds).decode() if kinds else None
        rows, more = await self._reader.page("items", "body", where, page.limit, size=_ITEM_SIZE)
        items = [_decode(body, Item, head) for (body,) in rows]
        deltas = await self._reader.rows(
            "SELECT item, body FROM events WHERE item IN (SELECT value FROM json_each(?)) "
            "AND seq <= ? ORDER BY item, seq",
            msgspec.json.encode([item_number(item) for item in items]).decode(),
            head,
        )
        texts: defaultdict[int, list[str]] = defaultdict(list)
        for number, body in deltas:
            texts[number].append(msgspec.json.decode(body, type=Event).data.text or "")
        for item in items:
            item.text += "".join(texts[item_number(item)])
        return _page(items, more, head)

    async def schedule(self, schedule_id: str) -> Schedule:
        head = self._log.head
        return _decode((await self._one("schedule", "body", schedule_id))[0], Schedule, head)

    async def schedules(self, page: PageParams) -> Page[Schedule]:
        head = self._log.head
        where = {"n > ?": position(page)}
        rows, more = await self._reader.page("schedules", "body", where, page.limit)
        return _page([_decode(body, Schedule, head) for (body,) in rows], more, head)

    async def firing(self, firing_id: str) -> Firing:
        head = self._log.head
        return _decode((await self._one("firing", "body", firing_id))[0], Firing, head)

    async def firings(
        self, page: PageParams, *, schedule_id: str | None = None, status: str | None = None
    ) -> Page[Firing]:
        head = self._log.head
        where = {"n < ?": position(page), "schedule_id = ?": schedule_id, "status = ?": status}
        rows, more = await self._reader.page("firings", "body", where, page.limit, descending=True)
        return _page([_decode(body, Firing, head) for (body,) in rows], more, head)

    async def tokens(self) -> list[tuple[Token, str]]:
        rows = await self._reader.rows("SELECT body, sha256 FROM tokens")
        return [(msgspec.json.decode(body, type=Token), sha256) for body, sha256 in rows]

    async def notices(self) -> list[tuple[str, Notice]]:
        rows = await self._reader.rows("SELECT target, body FROM notices ORDER BY rowid")
        return [(target, msgspec.json.decode(body, type=Notice)) for target, body in rows]

    async def profiles(self) -> dict[str, dict[str, Any]]:
        rows = await self._reader.rows("SELECT name, body FROM profiles")
        return {name: msgspec.json.decode(body) for name, body in rows}

    async def provider_limits(self) -> dict[str, Failure]:
        sql = "SELECT substr(key, 7), value FROM meta WHERE key LIKE 'limit %'"
        rows = await self._reader.rows(sql)
        return {backend: msgspec.json.decode(body, type=Failure) for backend, body in rows}

    async def replaced_skill(self, folder: str, name: str) -> bytes | None:
        sql = "SELECT content FROM replaced_skills WHERE folder = ? AND name = ?"
        return next((content for (content,) in await self._reader.rows(sql, folder, name)), None)

    async def idempotency_key(self, key: str) -> tuple[str, str] | None:
        """The fingerprint of the call that used a key, and the id of its object."""
        rows = await self._reader.rows(
            "SELECT fingerprint, object_id FROM idempotency WHERE key = ?", key
        )
        return (rows[0][0], rows[0][1]) if rows else None

    async def job(self, run_id: str, type_: type[T]) -> T | None:
        rows = await self._reader.rows("SELECT body FROM jobs WHERE run_id = ?", run_id)
        return msgspec.json.decode(rows[0][0], type=type_) if rows else None

    async def stray_jobs(self, backend: str) -> list[str]:
        sql = "SELECT request_id FROM stray_jobs WHERE backend = ?"
        return [job for (job,) in await self._reader.rows(sql, backend)]

    async def processes(self) -> dict[str, list[tuple[int, float]]]:
        """Each run's recorded pids and start times. A run can die before it records one."""
        rows = await self._reader.rows(
            "SELECT run_id, pid, started FROM processes "
            "UNION ALL SELECT id, NULL, NULL FROM runs WHERE status IN ('queued', 'running')"
        )
        found: dict[str, list[tuple[int, float]]] = {run_id: [] for run_id, *_ in rows}
        for run_id, pid, started in rows:
            found[run_id] += [(pid, started)] if pid else []
        return found

    async def _newest(
        self, noun: str, columns: str, where: dict[str, Any], page: PageParams
    ) -> tuple[list[Row], int | None]:
        table, key = f"{noun}s", "n"
        if isinstance(page, SearchParams):
            where |= {"workspace = ?": _real_folder(page.workspace)}
            where |= {"created >= ?": page.since and page.since.timestamp()}
            if page.query and page.query.strip():
                # The index leads, in its own order, so that a page ends the search.
                index, key = f"{noun}_search", f"{noun}_search.rowid"
                table = f"{index} CROSS JOIN {table} ON n = {key}"
                where |= {f"{index} MATCH ?": match_expression(page.query)}
        where |= {f"{key} < ?": position(page)}
        return await self._reader.page(table, columns, where, page.limit, key=key, descending=True)

    async def _one(self, noun: str, columns: str, object_id: str) -> Row:
        rows = await self._reader.rows(f"SELECT {columns} FROM {noun}s WHERE id = ?", object_id)
        if not rows:
            raise RpcError(ErrorKind.NOT_FOUND, f'No {noun} has the id "{object_id[:100]}".')
        return rows[0]


async def every(query: Callable[..., Awaitable[Page[T]]], **filters: object) -> list[T]:
    """All the pages of a list."""
    found: list[T] = []
    cursor = None
    while True:
        page = await query(PageParams(cursor=cursor, limit=1000), **filters)
        found += page.items
        if (cursor := page.next_cursor) is None:
            return found


def position(page: PageParams) -> int | None:
    if page.cursor is None:
        return None
    if not (page.cursor.isascii() and page.cursor.isdigit() and len(page.cursor) < 18):
        raise RpcError(ErrorKind.INVALID_PARAMS, "cursor: pass a page's next_cursor as it came.")
    return int(page.cursor)


def _real_folder(path: str | None) -> str | None:
    """It need no longer exist."""
    if path is not None and ("\0" in path or not os.path.isabs(path)):
        raise RpcError(ErrorKind.INVALID_PARAMS, "workspace: give an absolute path.")
    return path and storable(os.path.realpath(path))


def _page(items: list[T], more: int | None, head: int) -> Page[T]:
    return Page(items=items, next_cursor=None if more is None else str(more), seq=head)


def _decode(body: bytes, type_: type[Stored], head: int) -> Stored:
    value = msgspec.json.decode(body, type=type_)
    value.seq = max(value.seq, head)
    return value


@collector_paused()
def _decode_plan(row: Row, head: int) -> Plan:
    body, later, spending, of_runs = row
    plan = _decode(body, Plan, head)
    changed = {step.id: step for step in msgspec.json.decode(f"[{later or ''}]", type=list[Step])}
    plan.steps = [changed.get(step.id, step) for step in plan.steps]
    # A large plan is not saved at each change of what its runs wait for.
    if plan.status in (PlanStatus.DRAFTING, PlanStatus.RUNNING):
        pending = msgspec.json.decode(of_runs, type=list[Pending])
        plan.pending = sorted(pending, key=lambda entry: entry.created_at)
    if spending is not None:
        seq, plan.spent = msgspec.json.decode(spending, type=tuple[int, Spent])
        plan.seq = max(plan.seq, seq)
    plan.seq = max([plan.seq, *(step.seq for step in changed.values())])
    for step in plan.steps:
        step.seq = plan.seq
    return plan
