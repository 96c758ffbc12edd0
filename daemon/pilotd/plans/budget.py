"""Whether a plan has used up its budget. Pure."""

from pilotd.errors import RunFailed
from pilotd_protocol import FailureKind, Plan
from pilotd_protocol.durations import duration_text


def overrun(plan: Plan) -> RunFailed | None:
    for name in ("seconds", "tokens", "cost"):
        limit, spent = getattr(plan.budget, name), getattr(plan.spent, name)
        if limit is not None and spent is not None and spent >= limit:
            shown = duration_text if name == "seconds" else "{:g}".format
            what = "time" if name == "seconds" else name
            return RunFailed(
                FailureKind.BUDGET_EXCEEDED,
                f"The plan has used up its budget: {what} {shown(spent)} of {shown(limit)}.",
                "Retry with a larger budget, or abort.",
            )
    return None
