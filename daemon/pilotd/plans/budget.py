"""Whether a plan has used up its budget. Pure."""

from pilotd.errors import RunFailed
from pilotd_protocol import FailureKind, Plan


def overrun(plan: Plan) -> RunFailed | None:
    for name in ("seconds", "tokens", "cost"):
        limit, spent = getattr(plan.budget, name), getattr(plan.spent, name)
        if limit is not None and spent is not None and spent >= limit:
            return RunFailed(
                FailureKind.BUDGET_EXCEEDED,
                f"The plan has used up its budget: {name} {spent:g} of {limit:g}.",
                "Retry with a larger budget, or abort.",
            )
    return None
