import json
import zipfile

import pytest

from tests.support.daemon import BIN, SCRIPTED
from tests.support.skills import install, write_skill
from tests.support.wire import refused

DONE = "say(dict(__SKILL_DONE__=True, summary='done'))"


def run_skill(daemon, name, profile="boxed", **params):
    return daemon.client.run.wait(daemon.client.run.start(skill=name, profile=profile, **params).id)


def test_a_package_runs_in_its_own_folder_and_its_result_can_be_fetched(daemon):
    source = """
        path, words = re.search(r"Read (.+) in (\\d+)\\.", prompt).groups()
        open("out.md", "w").write(open(path).read() * int(words))
        say("Here:"); say(dict(__SKILL_DONE__=True, summary="done", report="out.md"))
    """
    template = "Read {{ input.source }} in {{parameter.words}}{{ parameter.other }}."
    name = install(daemon, source, entrypoint={"prompts": {"common": template}})
    (daemon.workspace / "a.txt").write_text("ab")
    given = {
        "input": {"source": daemon.workspace / "a.txt"},
        "parameters": {"words": 2, "other": 1},
    }
    run = run_skill(daemon, name, **given)
    assert (run.kind, run.status, run.validation.status) == ("skill", "completed", "valid")
    assert run.result == {"summary": "done", "report": "out.md"}
    assert (
        json.loads(daemon.client.run.read_file(run.id, path=run.result_path).content) == run.result
    )
    [artifact] = run.artifacts
    assert (artifact.role, daemon.client.run.read_file(run.id, path=artifact.path).content) == (
        "report",
        "abab",
    )
    assert [path.name for path in daemon.workspace.iterdir()] == ["a.txt"]
    with refused("forbidden"):
        daemon.client.run.read_file(run.id, path=str(daemon.state / "token"))


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("say('Plain words.')", {"text": "Plain words."}),
        ("say({'n': 1})", {"n": 1}),
        ("say({'a': [{'n': 1}]})", {"a": [{"n": 1}]}),
        ("""say('All [2]: [{"n": 1}, {"n": 2}]')""", {"items": [{"n": 1}, {"n": 2}]}),
        ("""say('[oops, {"n": 2}]')""", {"text": '[oops, {"n": 2}]'}),
    ],
)
def test_a_plain_skill_returns_its_json_or_its_text(daemon, source, result):
    assert run_skill(daemon, install(daemon, source, None), input={"any": 1}).result == result


def test_inputs_are_checked_before_any_agent_starts(daemon):
    name, runs = install(daemon, DONE), len(daemon.client.run.list(limit=10_000).items)
    (daemon.workspace / "a.pdf").touch()
    for params, words in [
        ({"input": {"source": "relative.txt"}}, "absolute path of a file"),
        ({"input": {"source": daemon.workspace / "a.pdf"}}, "must end in .txt"),
        ({"input": {"sorce": "x"}}, 'Did you mean "source"?'),
        ({"input": {"topic": 5}}, "input.topic"),
        ({"parameters": {"words": "many"}}, "parameter.words"),
        ({"interactive": True}, "no such mode"),
        ({"prompt": "also"}, "either"),
    ]:
        with refused("invalid_params", words):
            run_skill(daemon, name, **params)
    with refused("not_found"):
        run_skill(daemon, "../state")
    assert len(daemon.client.run.list(limit=10_000).items) == runs


BAD = [
    "say('No JSON.')",
    "say(dict(summary='no marker'))",
    "say(dict(__SKILL_DONE__=True, summary='s', report='/etc/hosts'))",
    "say(dict(__SKILL_DONE__=True, summary=5))",
]


def test_three_invalid_answers_are_repaired_and_every_revision_is_kept(daemon):
    run = run_skill(daemon, install(daemon, "; end_turn(); ".join([*BAD[:3], DONE])))
    assert (run.status, run.validation.repairs) == ("completed", 3)
    revisions = daemon.transcript(run.id, "revision")
    assert [revision.status for revision in revisions] == ["invalid"] * 3 + ["valid"]
    assert "not a file in the working folder" in revisions[2].errors[0]


def test_a_fourth_invalid_answer_fails_the_run_with_its_errors(daemon):
    run = run_skill(daemon, install(daemon, "; end_turn(); ".join([*BAD, DONE])))
    assert (run.error.kind, run.result, run.result_path) == ("invalid_output", None, None)
    assert 'output.summary: 5 is not of type "string"' in run.error.message


def test_a_large_result_can_come_in_a_file_but_an_old_file_is_not_taken(daemon):
    source = "json.dump(dict(summary='x' * 600_000), open('big.json', 'w'))"
    entrypoint = {"result_json_filename": "big.json"}
    run = run_skill(
        daemon, install(daemon, source, entrypoint=entrypoint), workspace=daemon.workspace
    )
    assert (run.status, run.result) == ("completed", None)
    assert len(daemon.pilotctl("cat", run.id, run.result_path).stdout) > 600_000
    again = run_skill(
        daemon, install(daemon, "", entrypoint=entrypoint), workspace=daemon.workspace
    )
    assert again.error.kind == "invalid_output"


def test_an_interactive_skills_question_outlasts_a_crash(start_daemon):
    daemon = start_daemon()
    hints = {"kind": "choose_one", "options": [{"label": "Short", "value": "s"}]}
    source = f"say(dict(__SKILL_DONE__=False, message='How long?', ui_hints={hints}))"
    daemon.when_resumed("say(dict(__SKILL_DONE__=True, summary=prompt))")
    name = install(daemon, source, ["interactive"])
    run = run_skill(daemon, name, "ask", workspace=daemon.workspace)
    assert (run.status, run.pending[0].message, "finish" in run.actions) == (
        "waiting_user",
        "How long?",
        False,
    )
    daemon.client.skill.delete(name=name)
    daemon.restart()
    daemon.client.run.connect(run.id)
    [option] = daemon.client.run.wait(run.id).pending[0].options
    daemon.client.run.reply(run.id, option_id=option.id)
    assert daemon.client.run.wait(run.id).result == {"summary": "s"}


def test_dependencies_are_provided_or_the_run_fails_early_naming_them(idle_daemon, tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "WORD = 'provided'")
        wheel.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"
        )
        wheel.writestr(
            "tiny-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    assert (BIN / "uv").exists()
    idle_daemon.env |= {"UV_OFFLINE": "1", "UV_FIND_LINKS": str(tmp_path)}
    idle_daemon.configure({"defaults": {"sandbox": "on"}, "backends": {"scripted": SCRIPTED}})
    daemon = idle_daemon.start()
    source = """
        word = os.popen("python -c 'import tiny; print(tiny.WORD)'").read().strip()
        say(dict(__SKILL_DONE__=True, summary=word))
    """
    run = run_skill(daemon, install(daemon, source, runtime={"dependencies": ["tiny>=1"]}), "ask")
    assert (run.result, run.dependencies) == ({"summary": "provided"}, ["tiny>=1"]), run.error
    run = run_skill(daemon, install(daemon, DONE, runtime={"dependencies": ["absent"]}), "ask")
    assert (run.error.kind, run.agent) == ("dependencies_failed", None)
    assert "absent" in run.error.message


def test_a_plan_step_can_be_a_skill_fed_by_an_earlier_step(daemon):
    source = """
        text = open(re.search(r"- source: (.+)", prompt)[1]).read()
        say(dict(__SKILL_DONE__=True, summary=text)); end_turn()
        open("checked", "w").close(); say(dict(__SKILL_DONE__=True, summary=text * 2))
    """
    skill = {
        "skill": install(daemon, source),
        "input": {"source": "made.txt"},
        "check": "ls checked",
    }
    steps = [
        {"id": "a", "command": "printf hi > made.txt"},
        {"id": "b", **skill, "depends_on": ["a"]},
    ]
    plan = daemon.run_plan(*steps, profile="boxed", isolation="copy")
    assert (plan.status, plan.steps[1].summary) == ("completed", "hihi")
    assert daemon.run_plan({"id": "b", **skill}).steps[0].error.kind == "invalid_input"
    with refused("invalid_plan", "no-such"):
        daemon.propose({"id": "a", "skill": "no-such"})


def test_reading_the_skills_own_files_needs_no_person(daemon):
    source = f"""
        assert ask("read", path=re.search(r"are in (.+?)\\. ", prompt)[1] + "/SKILL.md") == "yes"
        {DONE}
    """
    assert run_skill(daemon, install(daemon, source), "ask").status == "completed"


@pytest.mark.parametrize("written", [True, False])
def test_artifacts_are_found_through_references_and_unions(daemon, written):
    source = f"open({'a' if written else 'b'!r}, 'w'); say(dict(__SKILL_DONE__=True, report='a'))"
    folder = write_skill(
        daemon.workspace, "nested", daemon.script(source), execution_modes=["auto"]
    )
    schema = {
        "type": "object",
        "$defs": {"File": {"type": "string", "x-type": "artifact"}},
        "properties": {"report": {"anyOf": [{"$ref": "#/$defs/File"}, {"type": "null"}]}},
    }
    (folder / "assets/output.schema.json").write_text(json.dumps(schema))
    daemon.client.skill.import_(path=folder, replace=True)
    run = run_skill(daemon, "nested")
    assert (run.status, len(run.artifacts)) == ("completed", int(written))
