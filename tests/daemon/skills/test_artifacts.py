"""Which results of a package are accepted."""

import json

import pytest

from tests.daemon.skills.test_skill_runs import run_skill
from tests.support.skills import install

FILE = {"type": "string", "x-type": "artifact"}


def holding(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def answered(daemon, schema, result, before="open('a.md', 'w')"):
    name = install(daemon, f"{before}; say(dict({result!r}, __SKILL_DONE__=True))")
    path = daemon.root / "made" / name / "assets/output.schema.json"
    path.write_text(json.dumps(schema))
    daemon.client.skill.import_(path=path.parents[1], replace=True)
    return run_skill(daemon, name)


def names(run):
    return [artifact.path.rpartition("/files/")[2] for artifact in run.artifacts]


CASES = [
    holding(["kind", "note"], kind={"const": "noted"}, note=FILE),
    holding(["kind"], kind={"const": "plain"}, note=FILE),
]


@pytest.mark.parametrize("absent", ["", " ", "missing.md", ".", "../missing.md"])
def test_every_kind_of_optional_artifact_is_skipped_when_it_is_not_there(daemon, absent):
    schema = holding(
        ["kept"],
        kept=FILE,
        note=FILE,
        file={"x-type": "file"},
        manifest={"x-type": "artifact-manifest"},
        nullable={"anyOf": [{"$ref": "#/$defs/File"}, {"type": "null"}]},
        nested=holding(["path"], path=FILE),
        listed={"items": FILE},
        keyed={"additionalProperties": FILE},
    ) | {"$defs": {"File": FILE}}
    result = dict.fromkeys(("note", "file", "manifest", "nullable"), absent)
    result |= {
        "kept": "a.md",
        "nested": {"path": absent},
        "listed": [absent],
        "keyed": {"k": absent},
    }
    run = answered(daemon, schema, result)
    assert (run.result, run.validation.repairs, names(run)) == (result, 0, ["a.md"])
    notes = [item for item in daemon.transcript(run.id, "status") if "skipped" in item.text]
    assert len(notes) == (7 if absent.strip() else 0)


@pytest.mark.parametrize(
    ("schema", "result"),
    [
        (holding(["note"], note=FILE), {"note": ""}),
        (holding(["note"], note=FILE), {"note": "missing.md"}),
        (holding(["in"], **{"in": holding(["note"], note=FILE)}), {"in": {"note": ""}}),
        ({"type": "object", "oneOf": CASES}, {"kind": "noted", "note": ""}),
    ],
)
def test_a_required_artifact_must_be_there(daemon, schema, result):
    run = answered(daemon, schema, result)
    assert run.error.kind == "invalid_output"
    assert "is not a file" in daemon.transcript(run.id, "revision")[0].errors[0]


def test_only_the_case_that_the_result_is_decides_what_is_required(daemon):
    run = answered(daemon, {"type": "object", "oneOf": CASES}, {"kind": "plain", "note": ""})
    assert (run.status, run.validation.repairs) == ("completed", 0)


def test_paths_are_spelled_as_freely_as_on_a_server(daemon):
    before = "os.mkdir('d'); open('d/a', 'w'); open('m', 'w').write(json.dumps({'x': ' d/a'}))"
    schema = holding(["a", "m"], a={"x-type": "Artifact"}, m={"x-type": "artifact-manifest"})
    run = answered(daemon, schema, {"a": "d\\a", "m": " m\n"}, before)
    assert names(run) == ["d/a", "m", "d/a"]


def test_a_manifest_that_is_there_must_list_files_that_are(daemon):
    before = "open('m', 'w').write(json.dumps({'x': 'gone'}))"
    run = answered(daemon, holding(m={"x-type": "artifact-manifest"}), {"m": "m"}, before)
    assert '"gone" is not a file' in daemon.transcript(run.id, "revision")[0].errors[0]


def test_a_result_that_lacks_only_the_marker_is_taken_when_repairs_run_out(daemon):
    run = run_skill(daemon, install(daemon, "; end_turn(); ".join(["say(dict(summary='s'))"] * 4)))
    assert (run.result, run.validation.repairs) == ({"summary": "s"}, 3)


def test_a_question_stands_without_its_malformed_hints(daemon):
    hints = {"kind": None, "options": ["A", {"value": 1}, 5, {"label": "B"}], "files": "none"}
    source = f"say(dict(__SKILL_DONE__=False, message='Which?', ui_hints={hints}))"
    run = run_skill(daemon, install(daemon, source, ["interactive"]))
    assert [option.id for option in run.pending[0].options] == ["A", "B"]
    daemon.client.run.cancel(run.id)
