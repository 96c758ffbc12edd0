"""Schema defaults, as the agent gets them. tests/skill_runner has the same for a server."""

import json

import pytest

from tests.daemon.skills.test_skill_runs import run_skill
from tests.support.skills import install
from tests.support.wire import refused

ECHO = "say(dict(__SKILL_DONE__=True, summary=re.search(r'<<(.*)>>', prompt)[1]))"
TONE = {"properties": {"tone": {"default": "dry"}}}


def package(daemon, which, schema, template, source=ECHO):
    name = install(daemon, source, entrypoint={"prompts": {"common": f"<<{template}>>"}})
    folder = daemon.root / "made" / name
    (folder / f"assets/{which}.schema.json").write_text(json.dumps(schema))
    (folder / "assets/style.txt").write_text("house style")
    daemon.client.skill.import_(path=folder, replace=True)
    return name


CASES = {
    "left out": ({"default": "en"}, {}, {"x": "en"}),
    "false": ({"default": False}, {}, {"x": False}),
    "given, though empty": ({"default": "en"}, {"x": ""}, {"x": ""}),
    "given as null": ({"default": "en"}, {"x": None}, {"x": None}),
    "in a given object": (TONE, {"x": {"n": 1}}, {"x": {"n": 1, "tone": "dry"}}),
    "in an absent object": (TONE, {}, {"x": {"tone": "dry"}}),
    "in a default": (TONE | {"default": {"n": 1}}, {}, {"x": {"n": 1, "tone": "dry"}}),
    "not enough for an object": (TONE | {"required": ["n"]}, {}, {}),
    "in items": ({"items": TONE}, {"x": [{}, {"tone": 1}]}, {"x": [{"tone": "dry"}, {"tone": 1}]}),
    "referred to": ({"allOf": [{"$ref": "#/$defs/Tone"}]}, {}, {"x": {"tone": "dry"}}),
    "nullable": ({"anyOf": [TONE, {"type": "null"}]}, {"x": {}}, {"x": {"tone": "dry"}}),
    "of the case that was chosen": (
        {"oneOf": [{"properties": {"k": {"const": k}, "n": {"default": k}}} for k in (1, 2)]},
        {"x": {"k": 2}},
        {"x": {"k": 2, "n": 2}},
    ),
    "recursive": ({"$ref": "#/$defs/Node"}, {}, {"x": {"n": 0}}),
    "invalid": ({"type": "string", "default": None}, {}, {}),
}


@pytest.mark.parametrize(("which", "key"), [("input", "input"), ("parameter", "parameters")])
@pytest.mark.parametrize("case", CASES)
def test_defaults_reach_the_prompt(daemon, which, key, case):
    spec, given, expected = CASES[case]
    inline = {"x-input-source": "inline"}
    node = {"properties": {"n": {"default": 0}, "next": {"$ref": "#/$defs/Node"}}}
    schema = {
        "properties": {"x": spec | inline, "needed": {"default": 7} | inline},
        "required": ["needed"],
        "$defs": {"Tone": TONE, "Node": node},
    }
    run = run_skill(daemon, package(daemon, which, schema, f"{{{{ {which} }}}}"), **{key: given})
    assert json.loads(run.result["summary"]) == expected | {"needed": 7}


def test_a_step_gets_defaults_too_also_from_a_composed_schema(daemon):
    name = package(daemon, "parameter", {"allOf": [TONE]}, "{{ parameter.tone }}")
    assert daemon.run_plan({"id": "a", "skill": name}).steps[0].summary == "dry"


def test_defaults_do_not_hide_a_wrong_value(daemon):
    specs = {"bad": {"type": "string", "default": None}, "words": {"type": "integer", "default": 1}}
    with refused("invalid_params", "parameter.words") as caught:
        run_skill(
            daemon,
            package(daemon, "parameter", {"properties": specs}, ""),
            parameters={"words": "x"},
        )
    assert "parameter.bad" not in str(caught.value)


def test_a_file_input_defaults_only_to_a_file_of_the_skill(daemon):
    (private := daemon.workspace / "private.txt").touch()
    defaults = {"own": "assets/style.txt", "users": str(private), "up": "../../token"}
    schema = {"properties": {key: {"default": path} for key, path in defaults.items()}}
    source = """
        given = json.loads(re.search(r'<<(.*)>>', prompt)[1])
        say(dict(__SKILL_DONE__=True, summary=str({k: open(v).read() for k, v in given.items()})))
    """
    run = run_skill(daemon, package(daemon, "input", schema, "{{ input }}", source))
    assert run.result["summary"] == str({"own": "house style"})
