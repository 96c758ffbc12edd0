"""The API reference, from the OpenRPC document."""

import json
from typing import Any

from pilotd_protocol import openrpc_document

Json = dict[str, Any]

_HEAD = """\
# API reference

Generated from the method table by `make generate`. `rpc.discover` returns the same as OpenRPC.
[The protocol](protocol.md) explains connecting, paging and events.
"""


def reference() -> str:
    document = openrpc_document()
    lines = [_HEAD, "## Methods\n"]
    for method in document["methods"]:
        returns = _type(method["result"]["schema"])
        scopes = " and ".join(f"`{scope}`" for scope in method["x-scopes"]) or "none"
        lines += [f"### {method['name']}\n"]
        lines += [f"{method['summary']} Returns {returns}. Scope: {scopes}.\n"]
        rows = [
            [f"`{p['name']}`", _type(p["schema"]), _default(p), p["schema"].get("description", "")]
            for p in method["params"]
        ]
        lines += _table(["Parameter", "Type", "Default", "Meaning"], rows)
    lines += ["## Notifications\n"]
    rows = [[f"`{name}`", _type(schema)] for name, schema in document["x-notifications"].items()]
    lines += _table(["Method", "Parameters"], rows)
    lines += ["## Calls to a client\n"]
    callbacks = document["x-callbacks"].items()
    rows = [[f"`{name}`", _type(c["params"]), _type(c["result"])] for name, c in callbacks]
    lines += _table(["Method", "Parameters", "Result"], rows)
    lines += ["## Errors\n"]
    errors = document["components"]["errors"].items()
    rows = [[f"`{kind}`", str(error["code"]), error["message"]] for kind, error in errors]
    lines += _table(["`data.kind`", "Code", "Meaning"], rows)
    lines += ["## Types\n"]
    for name, schema in sorted(document["components"]["schemas"].items()):
        if not name.startswith("Page_"):
            lines += [f"### {name}\n", " ".join(schema.get("description", "").split()) + "\n"]
            lines += [f"One of {_type(schema)}.\n"] if "enum" in schema else []
            fields = schema.get("properties", {}).items()
            rows = [[f"`{key}`", _type(f), f.get("description", "")] for key, f in fields]
            lines += _table(["Field", "Type", "Meaning"], rows)
    return "\n".join(lines)


def _table(head: list[str], rows: list[list[str]]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows)]
    return [*lines, ""] if rows else []


def _default(parameter: Json) -> str:
    if parameter["required"]:
        return "required"
    default = parameter["schema"].get("default")
    return "" if default is None else f"`{json.dumps(default)}`"


def _type(schema: Json) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name.startswith("Page_"):
            return f"a page of {_type({'$ref': name.split('_')[1]})}"
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(sorted(map(_type, schema["anyOf"]), key=lambda name: name == "null"))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("type") == "array":
        return f"list of {_type(schema.get('items', {}))}"
    return "time" if schema.get("format") == "date-time" else str(schema.get("type", "any"))
