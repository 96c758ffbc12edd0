"""Records each change as an event and a row, encoded once and committed together."""

import secrets

import msgspec

from pilotd.store.log import Entry
from pilotd.store.writer import Table, Writer
from pilotd_protocol import EventType, Grant, Item, Permission, Plan, Run, Step
from pilotd_protocol.base import now

_RUNS = Table("runs", ("id",), ("plan_id", "backend", "final", "status", "body"))
_ITEMS = Table("items", ("n",), ("run_id", "status", "body"))
_PLANS = Table("plans", ("id",), ("status", "seq", "body"))
_STEPS = Table("steps", ("plan_id", "id"), ("seq", "body"))
_SPENDING = Table("spending", ("plan_id",), ("seq", "body"))
_PERMISSIONS = Table("permissions", ("id",), ("run_id", "plan_id", "status", "body"))
_GRANTS = Table("grants", ("id",), ("workspace", "active", "body"))
_PROFILES = Table("profiles", ("name",), ("body",))
_REPLACED_SKILLS = Table("replaced_skills", ("folder", "name"), ("content",))
_IDEMPOTENCY = Table("idempotency", ("key",), ("fingerprint", "object_id"))
_PROCESSES = Table("processes", ("run_id", "role"), ("pid", "started"))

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
        self.room = writer.room
        self._writer = writer
        self._next = head + 1

    def run(self, run: Run, new_status: bool, synced: bool) -> int:
        run.seq, run.updated_at = self._next, now()
        if new_status:
            run.status_seq = run.seq
        body = self._object(EventType.RUN_UPDATED, run, run.id, run.plan_id, synced)
        self._writer.put(
            _RUNS, (run.id, run.plan_id, run.backend, run.final, run.status.value, body)
        )
        return len(body)

    def plan(self, plan: Plan) -> None:
        plan.seq, plan.updated_at = self._next, now()
        for step in plan.steps:
            step.seq = plan.seq
        body = self._object(EventType.PLAN_UPDATED, plan, None, plan.id, synced=True)
        self._writer.put(_PLANS, (plan.id, plan.status.value, plan.seq, body))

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

    def profile(self, name: str, settings: object | None) -> None:
        if settings is None:
            self._writer.delete(_PROFILES, name)
        else:
            self._writer.put(_PROFILES, (name, _encode(settings)))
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
