"""Which parts of a JSON Schema describe a value. Pure."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]


def parts_of(schemas: list[Any], root: Schema, value: Any, *, certain: bool) -> list[Schema]:
    """The schemas, and those that they refer to or are made of.

    A union's branches count if they can describe the value. With `certain`, only a sole such
    branch does.
    """
    found: dict[int, Schema] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop(0)
        if not isinstance(schema, dict) or id(schema) in found:
            continue
        found[id(schema)] = schema
        waiting += [*_listed(schema, "allOf"), _referred(schema, root)]
        for union in ("anyOf", "oneOf"):
            fitting = [one for one in _listed(schema, union) if _can_describe(one, root, value)]
            waiting += [] if certain and len(fitting) > 1 else fitting
    return list(found.values())


def properties_of(schema: Schema) -> dict[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_by(schema: Schema) -> list[Any]:
    return _listed(schema, "required")


def of_property(parts: list[Schema], name: str) -> list[Any]:
    return [properties_of(part).get(name, part.get("additionalProperties")) for part in parts]


def of_item(parts: list[Schema], index: int) -> list[Any]:
    found = []
    for part in parts:
        # Before draft 2020-12, `items` could be a list that did the job of `prefixItems`.
        older = _listed(part, "items")
        leading = older or _listed(part, "prefixItems")
        rest = part.get("additionalItems" if older else "items")
        found.append(leading[index] if index < len(leading) else rest)
    return found


def _listed(schema: Schema, key: str) -> list[Any]:
    listed = schema.get(key)
    return listed if isinstance(listed, list) else []


def _referred(schema: Schema, root: Schema) -> Any:
    start, *steps = unquote(str(schema.get("$ref"))).split("/")
    if start == "#":
        with suppress(LookupError, TypeError, ValueError):
            place: Any = root
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                place = place[int(key) if isinstance(place, list) else key]
            return place
    return None


def _can_describe(branch: Any, root: Schema, value: Any) -> bool:
    """Judged by an object's required keys and constants, which is how unions tell their cases."""
    if not isinstance(branch, dict):
        return False
    for schema in (branch, _referred(branch, root), *_listed(branch, "allOf")):
        if not (isinstance(schema, dict) and isinstance(value, dict)):
            continue
        if "object" not in (_listed(schema, "type") or [schema.get("type", "object")]):
            return False
        specs = {k: spec for k, spec in properties_of(schema).items() if isinstance(spec, dict)}
        absent = (str(name) for name in required_by(schema) if str(name) not in value)
        if any("default" not in specs.get(name, {}) for name in absent):
            return False
        for name in specs.keys() & value.keys():
            allowed = [specs[name]["const"]] if "const" in specs[name] else specs[name].get("enum")
            if isinstance(allowed, list) and value[name] not in allowed:
                return False
    return True
