"""A program that checks one value against one schema, and prints what does not fit.

It reads `[schema, value, name, most]` as JSON. It imports nothing of pilotd, to start quickly.
"""

import json
import signal
import sys
from itertools import islice
from typing import Any

import jsonschema_rs

CPU_SECONDS = 2
_BACKTRACKS = 1_000_000


def describe(error: jsonschema_rs.ValidationError, name: str) -> str:
    """The place and the cause, such as `output.files[0]: 5 is not of type "string"`."""
    steps = (f"[{s}]" if isinstance(s, int) else f".{s[:100]}" for s in error.instance_path)
    # A message starts with the value, which can be long, and ends with the cause.
    return f"{name}{''.join(steps)[:500]}: {error.message[-300:]}"


def draft_of(schema: dict[str, Any]) -> Any:
    """The validator's class. An unknown `$schema` counts as the newest draft."""
    try:
        return jsonschema_rs.validator_cls_for(schema)
    except jsonschema_rs.ReferencingError:
        return jsonschema_rs.Draft202012Validator


def _misfits(schema: dict[str, Any], value: Any, name: str, most: int) -> list[str]:
    try:
        validator = draft_of(schema)(
            # The draft is chosen by now. An unknown `$schema` would be an error if it stayed.
            {key: inner for key, inner in schema.items() if key != "$schema"},
            validate_formats=False,
            offline=True,
            pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACKS),
        )
        return [describe(error, name) for error in islice(validator.iter_errors(value), most)]
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0][:300]
        return [f"{name} cannot be checked against its schema: {cause}."]


if __name__ == "__main__":
    # The kernel ends the process at the limit, even if the daemon has gone by then.
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    print(json.dumps(_misfits(*json.load(sys.stdin))))
