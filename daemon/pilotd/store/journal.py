"""Records each change as an event and a row, encoded once and committed together."""

import secrets
from collections.abc import Callable

import msgspec

from pilotd.store.log import Entry
from pilotd.store.search import SearchIndex
from pilotd.store.writer import META, Table, Writer
from pilotd_protocol import (
    Changes,
    EventType,
    Failure,
    Firing,
    Grant,
    Item,
    Notice,
    Permission,
    Plan,
    PlanStatus,
    Run,
    Schedule,
    Step,
    Token,
)
from pilotd_protocol.base import now

_RUNS = Table(
    "runs",
    ("id",),
    ("plan_id", "backend", "final", "ended", "status", "body", "workspace", "created", "continues"),
    fixed=("plan_id", "backend", "workspace", "created", "continues"),
)
_ITEMS = Table("items", ("n",), ("run_id", "status", "body"), fixed=("run_id",))
_PLANS = Table(
    "plans",
    ("id",),
    ("status", "seq", "settled", "body", "delivery", "workspace", "created", "parent_id"),
    fixed=("workspace", "created", "parent_id"),
)
_STEPS = Table("steps", ("plan_id", "id"), ("seq", "body"))
_SPENDING = Table("spending", ("plan_id",), ("seq", "body"))
_PERMISSIONS = Table(
    "permissions", ("id",), ("run_id", "plan_id", "status", "body"), fixed=("run_id", "plan_id")
)
_GRANTS = Table("grants", ("id",), ("workspace", "active", "body"))
_PROFILES = Table("profiles", ("name",), ("body",))
_REPLACED_SKILLS = Table("replaced_skills", ("folder", "name"), ("content",))
_IDEMPOTENCY = Table("idempotency", ("key",), ("fingerprint", "object_id"))
_PROCESSES = Table("processes", ("run_id", "role"), ("pid", "started"))

_SCHEDULES = Table("schedules", ("id",), ("body",))
_FIRINGS = Table("firings", ("id",), ("schedule_id", "status", "created", "body"))
_TOKENS = Table("tokens", ("name",), ("sha256", "body"))
_NOTICES = Table("notices", ("target", "id"), ("body",))
_JOBS = Table("jobs", ("run_id",), ("body",))
_STRAY_JOBS = Table("stray_jobs", ("backend", "request_id"), ("run_id",))
_encode = msgspec.json.Encoder().encode


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(6)}"


def item_number(item: Item) -> int:
    return int(item.id.removeprefix("item_"))


class Journal:
    """Await `committed()` before telling a client of a change or acting on it.

    A method that returns a number returns the bytes that it wrote.
    """

    def __init__(self, writer: Writer, head: int) -> None:
        self.committed = writer.committed
        self.wait_for_room = writer.wait_for_room
        # Hears of a run or a plan, and whether its status is new, inside the transaction.
        self.on_change: Callable[[Run | Plan, bool], None] = lambda *_: None
        self.search_index = SearchIndex(writer)
        self._writer = writer
        self._next = head + 1

    def run(self, run: Run, new_status: bool, synced: bool) -> int:
        run.seq, run.updated_at = self._next, now()
        if new_status:
            run.status_seq = run.seq
        body = self._object(EventType.RUN_UPDATED, run, run.id, run.plan_id, synced)
        done = run.final and run.changes is not Changes.PENDING
        ended = run.updated_at.timestamp() if done else None
        row = run.id, run.plan_id, run.backend, run.final, ended, run.status.value, body
        self._writer.put(_RUNS, (*row, run.origin, run.created_at.timestamp(), run.continues))
        self.on_change(run, new_status)
        return len(body)

    def plan(self, plan: Plan, new_status: bool, *, synced: bool) -> None:
        plan.seq, plan.updated_at = self._next, now()
        if new_status:
            plan.status_seq = plan.seq
        for step in plan.steps:
            step.seq = plan.seq
        body = self._object(EventType.PLAN_UPDATED, plan, None, plan.id, synced)
        done = plan.final and plan.changes is not Changes.PENDING
        settled = plan.updated_at.timestamp() if done else None
        delivery = plan.delivery and plan.delivery.state.value
        row = plan.id, plan.status.value, plan.seq, settled, body, delivery
        self._writer.put(
            _PLANS, (*row, plan.workspace, plan.created_at.timestamp(), plan.parent_id)
        )
        if new_status and plan.status is not PlanStatus.RUNNING:
            self.search_index.set_plan(plan)
        self.on_change(plan, new_status)

    def step(self, plan: Plan, step: Step, *, synced: bool = True) -> None:
        plan.seq = step.seq = self._next
        body = self._object(EventType.STEP_UPDATED, step, step.run_id, plan.id, synced)
        self._writer.put(_STEPS, (plan.id, step.id, step.seq, body))

    def spent(self, plan: Plan) -> None:
        plan.seq = self._next
        body = self._object(EventType.PLAN_SPENT, plan.spent, None, plan.id, synced=False)
        self._writer.put(_SPENDING, (plan.id, plan.seq, body))

    def permission(self, request: Permission) -> None:
        request.seq = self._next
        ids = request.run_id, request.plan_id
        settled = request.settled_at is not None
        body = self._object(EventType.PERMISSION_UPDATED, request, *ids, synced=settled)
        self._writer.put(_PERMISSIONS, (request.id, *ids, request.status.value, body))

    def grant(self, grant: Grant) -> None:
        grant.seq = self._next
        body = self._object(
            EventType.GRANT_UPDATED, grant, grant.run_id, grant.plan_id, synced=True
        )
        self._writer.put(_GRANTS, (grant.id, grant.workspace, grant.ended_at is None, body))

    def item(self, run: Run, item: Item) -> int:
        """Add an item that has no id yet, or update one."""
        type_ = EventType.ITEM_UPDATED if item.id else EventType.ITEM_ADDED
        item.seq = self._next
        item.id = item.id or f"item_{item.seq}"
        body = self._object(type_, item, run.id, run.plan_id, synced=False)
        self._writer.put(_ITEMS, (item_number(item), run.id, item.status, body))
        return len(body)

    def delta(self, run: Run, item: Item, text: str) -> int:
        data = {"item_id": item.id, "text": text}
        return self._event(EventType.ITEM_DELTA, data, run.id, run.plan_id, item=item_number(item))

    def schedule(self, schedule: Schedule) -> None:
        schedule.seq, schedule.updated_at = self._next, now()
        body = self._object(EventType.SCHEDULE_UPDATED, schedule, None, None, synced=True)
        if schedule.deleted:
            self._writer.delete(_SCHEDULES, schedule.id)
        else:
            self._writer.put(_SCHEDULES, (schedule.id, body))

    def firing(self, firing: Firing) -> None:
        firing.seq, created = self._next, firing.created_at.timestamp()
        body = self._object(EventType.FIRING_UPDATED, firing, None, None, synced=True)
        row = (firing.id, firing.schedule_id, firing.status.value, created, body)
        self._writer.put(_FIRINGS, row)

    def token(self, token: Token, sha256: str) -> None:
        self._writer.put(_TOKENS, (token.name, sha256, _encode(token)))
        self._writer.sync()

    def notice(self, target: str, notice: Notice) -> None:
        self._writer.put(_NOTICES, (target, notice.id, _encode(notice)))

    def notice_ended(self, target: str, notice: Notice) -> None:
        self._writer.delete(_NOTICES, target, notice.id)

    def profile(self, name: str, settings: object | None) -> None:
        if settings is None:
            self._writer.delete(_PROFILES, name)
        else:
            self._writer.put(_PROFILES, (name, _encode(settings)))
        self._writer.sync()

    def provider_limit(self, backend: str, limit: Failure | None) -> None:
        if limit is None:
            self._writer.delete(META, f"limit {backend}")
        else:
            self._writer.put(META, (f"limit {backend}", _encode(limit)))
        self._writer.sync()

    def replaced_skill(self, folder: str, name: str, content: bytes) -> None:
        self._writer.put(_REPLACED_SKILLS, (folder, name, content))
        self._writer.sync()

    def idempotency_key(self, key: str, fingerprint: str, object_id: str) -> None:
        self._writer.put(_IDEMPOTENCY, (key, fingerprint, object_id))

    def job(self, run_id: str, state: object | None, *, synced: bool = False) -> None:
        if state is None:
            self._writer.delete(_JOBS, run_id)
        else:
            self._writer.put(_JOBS, (run_id, _encode(state)))
        if synced:
            self._writer.sync()

    def stray_job(self, run: Run, job: str) -> None:
        self._writer.put(_STRAY_JOBS, (run.backend, job, run.id))

    def stray_job_ended(self, backend: str, job: str) -> None:
        self._writer.delete(_STRAY_JOBS, backend, job)

    def stopped(self) -> None:
        """Tells the next start that this was no crash."""
        self._writer.put(META, ("stopped", True))

    def process(self, run_id: str, role: str, pid: int, started: float) -> None:
        self._writer.put(_PROCESSES, (run_id, role, pid, started))

    def process_ended(self, run_id: str, *role: str) -> None:
        self._writer.delete(_PROCESSES, run_id, *role)

    def _object(
        self, type_: EventType, value: object, run_id: str | None, plan_id: str | None, synced: bool
    ) -> bytes:
        body = _encode(value)
        field = "spent" if type_ is EventType.PLAN_SPENT else type_.partition(".")[0]
        self._event(type_, {field: msgspec.Raw(body)}, run_id, plan_id, synced)
        return body

    def _event(
        self,
        type_: EventType,
        data: object,
        run_id: str | None,
        plan_id: str | None,
        synced: bool = False,
        item: int | None = None,
    ) -> int:
        seq = self._next
        head = {"seq": seq, "time": now(), "type": type_, "run_id": run_id, "plan_id": plan_id}
        body = _encode({**head, "data": data})
        self._next += 1
        self._writer.append(Entry(seq, type_.value, run_id, plan_id, item, body), synced=synced)
        return len(body)
