import json
import socket
from functools import reduce

import pytest

from pilotd.json_schemas import misfits, require_valid
from pilotd_protocol.decoding import BadInput

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
UNCHECKED = "input cannot be checked against its schema: "


def problems(schema, value):
    require_valid(schema, "schema")
    return misfits(schema, value, "input", 3)


def nested(depth, wrap, innermost):
    return reduce(lambda inner, _: wrap(inner), range(depth), innermost)


def chain(length):
    links = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}]} for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": {**links, str(length): {"type": "integer"}}}


def test_a_misfit_names_its_place_and_its_cause():
    schema = {"properties": {"tags": {"items": {"type": "string"}}}}
    assert problems(schema, {"tags": ["a", 1, 2, 3, 4]}) == [
        f'input.tags[{n}]: {n} is not of type "string"' for n in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("schema", "fits", "does_not"),
    [
        ({"prefixItems": [{"type": "string"}]}, ["a", 1], [1]),
        ({"$schema": "urn:unknown", "prefixItems": [{"type": "string"}]}, ["a"], [1]),
        ({"$schema": DRAFT_7, "items": [{"type": "string"}]}, ["a", 1], [1]),
        ({"$schema": DRAFT_4, "maximum": 3, "exclusiveMaximum": True}, 2, 3),
        ({"$schema": DRAFT_7, "type": "string", "format": "email"}, "no address", 1),
        ({"pattern": r"^(?!x)(\w)\1(?<=a)"}, "aa", "ab"),
        ({"type": "array", "items": {"$ref": "#"}}, [[[]]], [[1]]),
        (nested(198, lambda inner: {"not": inner}, {"type": "string"}), "a", 1),
        ({"type": "array", "allOf": [{"$ref": "#"}]}, [], 1),
    ],
)
def test_the_dialect(schema, fits, does_not):
    assert not problems(schema, fits)
    assert not problems(schema, does_not)[0].startswith(UNCHECKED)


def test_a_reference_is_never_fetched(tmp_path):
    (file := tmp_path / "schema.json").write_text(json.dumps({"type": "integer"}))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        for target in (file.as_uri(), url, "#/$defs/missing"):
            [problem] = problems({"$schema": url, "$ref": target}, 1)
            assert problem.startswith(UNCHECKED) and target.lstrip("#") in problem
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("schema", "value", "cause"),
    [
        ({"pattern": "(?=.*z)a"}, "a" * 200_000, "took over"),
        (chain(20_000), 1, "references"),
        ({"items": {"$ref": "#"}}, nested(100_000, lambda inner: [inner], []), "nested too deeply"),
    ],
    ids=["slow pattern", "long chain of references", "deep value"],
)
def test_a_check_that_would_hang_or_crash_only_fails(schema, value, cause):
    [problem] = problems(schema, value)
    assert problem.startswith(UNCHECKED) and cause in problem


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ([], "it must be an object"),
        ({"properties": {"a": {"type": "text"}}}, 'properties.a.type: "text"'),
        ({"pattern": "("}, r'pattern: "\(" is not a "regex"'),
        ({"$schema": DRAFT_7, "patternProperties": {"(": {}}}, "regex"),
        (nested(100_000, lambda inner: {"not": inner}, {}), "nested more than 200 deep"),
    ],
    ids=["list", "type", "pattern", "key pattern", "deep"],
)
def test_what_is_no_schema_is_refused_with_the_cause(schema, cause):
    with pytest.raises(BadInput, match=f"^mine: not a JSON Schema: .*{cause}"):
        require_valid(schema, "mine")
