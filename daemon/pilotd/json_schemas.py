"""JSON Schemas that others wrote. Import it when first needed, and validate in a thread."""

from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any

import regex
from jsonschema import (
    Draft202012Validator,
    SchemaError,
    _keywords,
    _legacy_keywords,
    _utils,
    validators,
)
from referencing import Registry
from referencing.exceptions import Unresolvable

from pilotd_protocol.decoding import BadInput

PATTERN_SECONDS = 1

# A pattern that backtracks would stop the whole daemon, since `re` has no time limit and holds
# the interpreter's lock. jsonschema has no setting for its engine.
for _module in (_keywords, _legacy_keywords, _utils):
    _search = partial(regex.search, timeout=PATTERN_SECONDS, concurrent=True)
    vars(_module)["re"] = SimpleNamespace(search=_search)


def misfits(schema: dict[str, Any], value: Any, name: str, most: int) -> list[str]:
    # An empty registry, so that a `$ref` is never fetched.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        found = list(islice(validator.iter_errors(value), most))
    except (Unresolvable, RecursionError) as error:
        return [f"the {name} schema has a reference that cannot be followed: {error}"[:300]]
    except (TimeoutError, regex.error) as error:
        return [f"the {name} schema has a pattern that cannot be tried on this text: {error}."]
    return [f"{name}{error.json_path[1:]}: {error.message[-300:]}" for error in found]


def require_valid(schema: Any, name: str) -> None:
    try:
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise SchemaError("it must be an object")
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except (SchemaError, RecursionError) as error:
        cause = getattr(error, "message", "it is nested too deeply")
        raise BadInput(f"{name}: not a JSON Schema: {cause[:300]}.") from None
