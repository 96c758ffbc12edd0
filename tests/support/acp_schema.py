"""Checks what the daemon sent to an agent against ACP's own version 1 schema."""

import json
from functools import cache

import jsonschema

from tests.support.tools import TOOLS, installed

# The older way to pick a model, for agents without config options. The schema has dropped it.
_OLDER = {"session/set_model": {"sessionId", "modelId"}}
# npm brings the schema. The quick tests install nothing, so they check only if it is there.
required = True


@cache
def _definitions():
    path = installed("schemas", "node_modules/@agentclientprotocol/sdk/schema/v1/schema.json")
    return json.loads(path.read_text())["$defs"]


@cache
def _validator(name):
    return jsonschema.Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": _definitions()})


@cache
def _type_of(method):
    named = (name for name, schema in _definitions().items() if schema.get("x-method") == method)
    return next(name for name in named if not name.endswith("Response"))


def validate_result(method, result):
    _validator(_type_of(method).replace("Request", "Response")).validate(result)


def validate(message):
    if not (required or (TOOLS / "schemas/installed.txt").exists()):
        return
    assert message["jsonrpc"] == "2.0"
    method = message.get("method")
    if method in _OLDER:
        assert message["params"].keys() == _OLDER[method]
    elif method:
        name = _type_of(method)
        assert ("id" in message) == name.endswith("Request")
        _validator(name).validate(message["params"])
    elif "error" in message:
        _validator("Error").validate(message["error"])
    else:
        name = "RequestPermission" if "outcome" in message["result"] else "CreateElicitation"
        _validator(f"{name}Response").validate(message["result"])
