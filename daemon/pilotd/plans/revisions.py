"""What a new revision changes, for the person who is to approve it. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix

import msgspec

from pilotd.plans import graph
from pilotd_protocol import Difference, Plan, Revised, Step, StepStatus

Settings = Mapping[str, str | None]

_MAX_DIFFERENCES = 100
_MAX_FAILURES = 10
_MAX_CHARS = 2000
_CONTEXT_CHARS = 200


def settings_of(plan: Plan) -> Settings:
    """What a revision holds besides its steps."""
    return {"setup": plan.setup, "verify": plan.verify, "notes": plan.notes}


def compare(
    plan: Plan, earlier: Settings, steps: Sequence[Step], by: str, reason: str | None
) -> Revised:
    """`plan` has the new settings already, and still the old steps."""
    found = [
        _difference(None, name, old, new)
        for name, new in settings_of(plan).items()
        if (old := earlier[name]) != new
    ]
    found += _of_steps(plan.steps, steps)
    failed = [step for step in plan.steps if step.status is StepStatus.FAILED]
    failures = [f"{step.title}: {step.error.message}" for step in failed if step.error]
    if not failures and plan.error:
        failures = [plan.error.message]
    return Revised(
        by=by,
        reason=_shortened(_text(reason), 0),
        failures=[text[:_MAX_CHARS] for text in failures[:_MAX_FAILURES]],
        differences=found[:_MAX_DIFFERENCES],
        total_differences=len(found),
    )


def _of_steps(before: Sequence[Step], after: Sequence[Step]) -> Iterator[Difference]:
    old_steps, new_steps = ({step.id: step for step in steps} for steps in (before, after))
    titles = {step.id: step.title for step in (*before, *after)}

    for step in before:
        if step.id not in new_steps:
            yield _difference(step, "step", step.title, None)
            # Proof that goes with its step is easily overlooked.
            for name in ("check", "review"):
                if proof := getattr(step, name):
                    yield _difference(step, name, proof, None)
    for step in after:
        if (old := old_steps.get(step.id)) is None:
            yield _difference(step, "step", None, step.title)
            continue
        for name, now in graph.definition(step).items():
            if (was := getattr(old, name)) != now:
                if name == "depends_on":
                    was, now = (", ".join(titles[one] for one in ids) for ids in (was, now))
                yield _difference(step, name, was, now)


def _difference(step: Step | None, field: str, old: object, new: object) -> Difference:
    before, after = _text(old), _text(new)
    # Of long texts, the part where they begin to differ is kept.
    start = max(0, len(commonprefix([before, after])) - _CONTEXT_CHARS)  # noqa: RUF071
    start *= max(len(before), len(after)) > _MAX_CHARS
    return Difference(
        step_id=step.id if step else None,
        title=step.title if step else None,
        field=field,
        before=_shortened(before, start),
        after=_shortened(after, start),
    )


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode() if value else ""


def _shortened(text: str, start: int) -> str | None:
    end = start + _MAX_CHARS
    return "..." * (start > 0) + text[start:end] + "..." * (len(text) > end) or None
