"""Totals of what the stored runs have used."""

from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec

from pilotd.config import SHELL_BACKEND
from pilotd.store.reader import Reader
from pilotd_protocol import FailureKind, Usage, UsageRequest, UsageSummary, UsageTotal
from pilotd_protocol.decoding import BadInput

_MOST_KEYS = 2000
# A few at a time, so that other reads are not held up.
_SOME_RUNS = """
    SELECT n, created, workspace, backend, json_extract(
        CAST(body AS TEXT), '$.usage', '$.seconds', '$.error.kind', '$.turns', '$.request_id'
    ) FROM runs NOT INDEXED WHERE n > ? AND created >= ? ORDER BY n LIMIT 500
"""
_Facts = tuple[Usage, float | None, str | None, int, str | None]


class UsageTotals:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    async def summary(self, params: UsageRequest) -> UsageSummary:
        try:
            zone = ZoneInfo(params.timezone)
        except (KeyError, ValueError, OSError):
            raise BadInput('timezone: give an IANA name, such as "Europe/Paris".') from None
        since = params.since.timestamp() if params.since else 0
        totals, whole = dict[str, UsageTotal](), UsageTotal(key="")
        first = "SELECT min(n) - 1 FROM runs INDEXED BY runs_by_creation WHERE created >= ?"
        [(after,)] = await self._reader.rows(first, since)
        while rows := await self._reader.rows(_SOME_RUNS, after, since):
            for _, created, project, backend, facts in rows:
                day = datetime.fromtimestamp(created, zone).date().isoformat()
                key = {"day": day, "project": project, "backend": backend}[params.by]
                for total in (totals.setdefault(key, UsageTotal(key=key)), whole):
                    _add(total, backend, msgspec.json.decode(facts, type=_Facts))
            after = rows[-1][0]
        items = [totals[key] for key in sorted(totals)[-_MOST_KEYS:]]
        return UsageSummary(by=params.by, items=items, total=whole)


def _add(total: UsageTotal, backend: str, facts: _Facts) -> None:
    usage, seconds, error, turns, job = facts
    total.runs += 1
    if seconds is not None:
        total.seconds = round((total.seconds or 0) + seconds, 3)
    if usage.total_tokens is not None:
        total.tokens = (total.tokens or 0) + usage.total_tokens
    if usage.cost is not None:
        currency = usage.currency or ""
        total.costs[currency] = round(total.costs.get(currency, 0) + usage.cost, 8)
        is_alone = len(total.costs) == 1
        total.cost, total.currency = (
            (total.costs[currency], usage.currency) if is_alone else (None, None)
        )
    used_a_model = backend != SHELL_BACKEND and bool(turns or job)
    unsaid = {
        "seconds": seconds is None or error == FailureKind.INTERRUPTED,
        "tokens": used_a_model and (usage.total_tokens is None or usage.lower_bound),
        "cost": used_a_model and usage.cost is None,
    }
    total.incomplete = [name for name, so in unsaid.items() if so or name in total.incomplete]
