"""Totals of time, tokens and cost."""

from typing import Annotated, Literal

from msgspec import Struct

from pilotd_protocol.base import Params, Since, doc


class UsageRequest(Params, kw_only=True):
    since: Since = None
    by: Literal["day", "project", "backend"] = "day"
    timezone: Annotated[str, doc("An IANA name. It says when a day begins.")] = "UTC"


class UsageTotal(Struct, kw_only=True):
    """What some runs have used. Null means that none of them said."""

    key: Annotated[str, doc("The day, the project's folder or the backend.")]
    runs: int = 0
    seconds: Annotated[float | None, doc("Time at work, without waits.")] = None
    tokens: int | None = None
    cost: Annotated[float | None, doc("Also null if `costs` has several currencies.")] = None
    currency: str | None = None
    costs: Annotated[dict[str, float], doc("By currency.")] = {}
    incomplete: Annotated[
        list[str],
        doc("Of `seconds`, `tokens` and `cost`, those that some run did not say in full."),
    ] = []


class UsageSummary(Struct, kw_only=True):
    """The totals of the runs that are still stored."""

    by: str
    items: Annotated[list[UsageTotal], doc("In the order of their keys. At most 2,000.")]
    total: UsageTotal
