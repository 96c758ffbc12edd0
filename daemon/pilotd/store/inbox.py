"""What waits for a person, across all runs and plans."""

from collections.abc import Collection
from datetime import datetime

import msgspec

from pilotd.store.log import EventLog
from pilotd.store.reader import Reader
from pilotd_protocol import Pending, PendingKind

# What an earlier release stored has no workspace.
_WAITING = """
    SELECT json_set(entry.value, '$.workspace', workspace)
    FROM runs, json_each(CAST(body AS TEXT), '$.pending') AS entry WHERE final = 0
    UNION ALL
    SELECT json_set(entry.value, '$.workspace', workspace)
    FROM plans, json_each(CAST(body AS TEXT), '$.pending') AS entry
    WHERE status IN ('proposed', 'waiting_user')
"""
_FACTS = """SELECT id, workspace, json_extract(
    CAST(body AS TEXT), '$.title', '$.finished_at', '$.error.message', '$.delivery.error.message'
)"""
# A follow-up's changes cover its parent's.
_WITH_CHANGES = f"""
    {_FACTS} FROM runs INDEXED BY runs_with_changes WHERE final AND ended IS NULL
    UNION ALL
    {_FACTS} FROM plans
    WHERE status IN ('completed', 'failed', 'cancelled') AND settled IS NULL
    AND delivery IS NOT 'pending' AND NOT EXISTS (
        SELECT 1 FROM plans AS later WHERE later.parent_id = plans.id AND later.settled IS NULL
    )
"""
_UNSEEN = """NOT EXISTS (
    SELECT 1 FROM views WHERE viewer = ?1 AND run_id = id
    AND (archived OR seen >= coalesce(json_extract(CAST(body AS TEXT), '$.status_seq'), 1))
)"""
_FAILED = f"""
    {_FACTS} FROM runs WHERE status = 'failed' AND plan_id IS NULL AND {_UNSEEN}
    UNION ALL
    {_FACTS} FROM plans
    WHERE (status = 'failed' OR (delivery = 'failed' AND settled IS NULL)) AND {_UNSEEN}
"""
_MESSAGE_CHARS = 2000
_Facts = tuple[str, datetime, str | None, str | None]


class Inbox:
    def __init__(self, reader: Reader, event_log: EventLog) -> None:
        self._reader = reader
        self._log = event_log

    async def read(
        self, include: Collection[str] = (), viewer: str = ""
    ) -> tuple[list[Pending], int]:
        """The entries, and the position that they are current to."""
        head, rows = self._log.head, self._reader.rows
        found = [msgspec.json.decode(entry, type=Pending) for (entry,) in await rows(_WAITING)]
        if "changes" in include:
            found += (_entry(PendingKind.CHANGES, *row) for row in await rows(_WITH_CHANGES))
        if "failures" in include:
            found += (_entry(PendingKind.FAILED, *row) for row in await rows(_FAILED, viewer))
        return found, head


def _entry(kind: PendingKind, work_id: str, workspace: str, facts: str) -> Pending:
    title, ended, error, of_delivery = msgspec.json.decode(facts, type=_Facts)
    what = (
        "Its changes wait to be applied." if kind is PendingKind.CHANGES else of_delivery or error
    )
    is_plan = work_id.startswith("plan_")
    return Pending(
        id=f"{kind}_{work_id}",
        kind=kind,
        message=f"{title}: {what}"[:_MESSAGE_CHARS],
        run_id=None if is_plan else work_id,
        plan_id=work_id if is_plan else None,
        workspace=workspace,
        created_at=ended,
    )
