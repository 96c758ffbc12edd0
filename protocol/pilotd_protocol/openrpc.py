"""The method table as an OpenRPC document."""

from typing import Any

import msgspec

from pilotd_protocol.base import Params
from pilotd_protocol.errors import ERRORS
from pilotd_protocol.methods import CALLBACKS, METHODS, NOTIFICATIONS
from pilotd_protocol.version import __version__

Json = dict[str, Any]


def openrpc_document() -> Json:
    methods = list(METHODS.values())
    types = [*(t for m in methods for t in (m.params, m.result)), *NOTIFICATIONS.values()]
    types += [type_ for pair in CALLBACKS.values() for type_ in pair]
    found, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(types, found, strict=True))
    described = [
        {
            "name": method.name,
            "summary": method.summary,
            "x-scopes": list(method.scopes),
            "paramStructure": "by-name",
            "params": _parameters(schemas[method.params.__name__]),
            "result": {"name": "result", "schema": schema_of[method.result]},
        }
        for method in methods
    ]
    referred = msgspec.json.encode(schemas).decode()
    for params in {t for t in types if isinstance(t, type) and issubclass(t, Params)}:
        if f'/{params.__name__}"' not in referred:
            del schemas[params.__name__]
    return {
        "openrpc": "1.3.2",
        "info": {"title": "pilotd", "version": __version__},
        "methods": described,
        "components": {
            "schemas": schemas,
            "errors": {
                kind.value: {"code": code, "message": meaning}
                for kind, (code, meaning) in ERRORS.items()
            },
        },
        "x-notifications": {name: schema_of[type_] for name, type_ in NOTIFICATIONS.items()},
        "x-callbacks": {
            name: {"params": schema_of[params], "result": schema_of[result]}
            for name, (params, result) in CALLBACKS.items()
        },
    }


def _parameters(schema: Json) -> list[Json]:
    parameters = [
        {"name": name, "required": name in schema["required"], "schema": field}
        for name, field in schema["properties"].items()
    ]
    # OpenRPC wants the required ones first.
    return sorted(parameters, key=lambda parameter: not parameter["required"])
