"""Checks JSON Schemas that others wrote, and values against them. Import it when first needed."""

import functools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import jsonschema_rs

from pilotd.json_schemas import program
from pilotd_protocol.decoding import BadInput
from pilotd_protocol.durations import duration_text

_META_SCHEMAS: dict[type, str] = {
    jsonschema_rs.Draft4Validator: "http://json-schema.org/draft-04/schema#",
    jsonschema_rs.Draft6Validator: "http://json-schema.org/draft-06/schema#",
    jsonschema_rs.Draft7Validator: "http://json-schema.org/draft-07/schema#",
    jsonschema_rs.Draft201909Validator: "https://json-schema.org/draft/2019-09/schema",
    jsonschema_rs.Draft202012Validator: "https://json-schema.org/draft/2020-12/schema",
}
_MAX_DEPTH = 200
_WAIT_SECONDS = 60
_WIDE = re.compile(r"\\(?:u|U[0-9a-fA-F]{4})(?!00)[0-9a-fA-F]{4}|\\?[^\0-\xff]|(\\.)")


def misfits(schema: dict[str, Any], value: Any, name: str, most: int) -> list[str]:
    """Up to `most` ways in which a value breaks a schema. It blocks, so call it in a thread.

    The check runs in a process of its own. jsonschema-rs holds the interpreter's lock, its
    limit on backtracking does not bound time, and a long chain of `$ref` overflows its stack.
    """
    if not schema:
        return []
    try:
        done = subprocess.run(
            # Without `site` it starts sooner, so it is told where the library is.
            [sys.executable, "-SP", program.__file__],
            env={**os.environ, "PYTHONPATH": str(Path(jsonschema_rs.__file__).parents[1])},
            input=json.dumps([schema, value, name, most]).encode(),
            capture_output=True,
            timeout=_WAIT_SECONDS,
            start_new_session=True,
        )
    except RecursionError:
        cause = "it is nested too deeply"
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = f"the check did not run ({error})"
    else:
        if done.returncode == 0:
            return list(json.loads(done.stdout))
        cause = (
            f"it took over {duration_text(program.CPU_SECONDS)}. "
            "Simplify the schema's patterns and references"
            if done.returncode == -signal.SIGPROF
            else "the check crashed. The schema's references may be nested too deeply"
        )
    return [f"{name} cannot be checked against its schema: {cause}."]


def require_valid(schema: Any, name: str) -> None:
    """Raise BadInput unless this is a JSON Schema. Its references are not followed."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise BadInput(f"{name}: not a JSON Schema: it must be an object.")
    # jsonschema-rs recurses without a limit, and an overflow of its stack would end the daemon.
    if _depth(schema) > _MAX_DEPTH:
        raise BadInput(f"{name}: not a JSON Schema: it is nested more than {_MAX_DEPTH} deep.")
    try:
        draft = program.draft_of(schema)
        _meta_validator(_META_SCHEMAS[draft]).validate(schema)
    except jsonschema_rs.ValidationError as error:
        cause = program.describe(error, "").lstrip(".: ")
        raise BadInput(f"{name}: not a JSON Schema: {cause}.") from None


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]
    return depth


@functools.cache
def _meta_validator(uri: str) -> jsonschema_rs.Validator:
    # Formats are on for the sake of patterns. A reference is judged when it is followed.
    formats = {"regex": _is_pattern, "uri": lambda _: True, "uri-reference": lambda _: True}
    return jsonschema_rs.validator_for(
        {"$ref": uri}, formats=formats, validate_formats=True, offline=True
    )


def _is_pattern(text: str) -> bool:
    """Judges syntax with `re`, since jsonschema-rs would hold the interpreter's lock to compile."""
    try:
        re.compile(_WIDE.sub(_narrowed, text))
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def _narrowed(found: re.Match[str]) -> str:
    """`re` goes through each character of a range, so wide ranges are cut short."""
    return found[1] or "\xff"
