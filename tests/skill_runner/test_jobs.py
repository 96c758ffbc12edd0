"""Jobs as runs. Tests that take `lab` or `either` use a real server if SKILL_RUNNER_URL is set."""

import json

import pytest

from tests.skill_runner.stand_in import ANSWERS, JOBS
from tests.support.skills import write_skill
from tests.support.wire import refused

RESULT = {"summary": "Tides follow the Moon."}


def test_skills_engines_and_models_are_listed(lab):
    skills = lab.client.skill.list(scope="server", profile="lab").items
    assert "summarize" in [skill.name for skill in skills]
    skill = lab.client.skill.get(name="summarize", profile="lab")
    assert (skill.scope, skill.schemas["input"]["required"]) == ("server", ["topic"])
    [engine] = [engine for engine in lab.client.backend.engines("lab").items if engine.version]
    assert engine.id == "opencode" and "deepseek/scripted" in [model.id for model in engine.models]
    backend = lab.client.backend.connect("lab")
    assert (backend.state, backend.agent, backend.version) == ("connected", "Skill-Runner", "0.7.9")


def test_a_job_is_an_ordinary_run(lab):
    run = lab.play("auto-success")
    assert (run.status, run.result, run.engine) == ("completed", RESULT, "opencode")
    assert lab.job_status(run) == "succeeded"
    assert json.loads(lab.client.run.read_file(run.id, path=run.result_path).content) == RESULT
    assert [(todo.text, todo.status) for todo in run.todos] == [("Write summary", "in_progress")]
    calls = lab.daemon.transcript(run.id, "tool_call")
    assert [(call.name, call.status) for call in calls] == [
        ("bash", "completed"),
        ("todowrite", "completed"),
        ("read", "failed"),
    ]
    assert (calls[0].input_summary, calls[0].result) == ("echo hello", "hello\n")
    # The last is the server's wording of the JSON, in the place of the JSON.
    assert lab.daemon.messages(run.id) == [
        "Checking the workspace.",
        '- `summary`: "Tides follow the Moon."',
    ]
    assert (run.validation.status, run.validation.repairs, run.choices.models) == ("valid", 0, [])


def test_thinking_is_shown(recorded):
    run = recorded.open().play("auto-success")
    thoughts = [item.text for item in recorded.daemon.transcript(run.id, "thought")]
    assert thoughts == ["I should look at the workspace first.", "Ready to answer."]


def test_a_choice_and_a_request_for_files_are_answered(lab, tmp_path):
    run = lab.play("interactive", interactive=True)
    [choice] = run.pending
    assert run.status == "waiting_user" and choice.message.startswith("Which tone?")
    assert [option.id for option in choice.options] == ["formal", "casual"]
    with refused("invalid_params", "casual"):
        lab.client.run.reply(run.id, option_id="causal")
    lab.client.run.reply(run.id, option_id="formal", interaction_id=choice.id)

    [wanted] = lab.client.run.wait(run.id).pending
    assert [(slot.name, slot.accept) for slot in wanted.files] == [("notes", ".txt")]
    with refused("already_settled"):
        lab.client.run.reply(run.id, text="casual", interaction_id=choice.id)
    for name in ("notes.txt", "notes.pdf"):
        (tmp_path / name).write_text("spring and neap")
    with refused("invalid_params", "notes (.txt)"):
        lab.client.run.reply(run.id, files=[tmp_path / "notes.pdf"])
    lab.client.run.reply(run.id, text="Here they are", files=[tmp_path / "notes.txt"])

    assert lab.ended(run).result == RESULT
    said = [item.text for item in lab.daemon.transcript(run.id, "message") if item.role == "user"]
    assert said[1:] == ["formal", "Here they are — Uploaded files: notes.txt"]


def test_a_repair_keeps_each_revision(lab):
    run = lab.play("repair-success")
    assert (run.result, run.validation.status, run.validation.repairs) == (RESULT, "valid", 1)
    revisions = lab.daemon.transcript(run.id, "revision")
    assert [(item.status, json.loads(item.text)["summary"]) for item in revisions] == [
        ("invalid", 42),
        ("valid", RESULT["summary"]),
    ]


def test_repairs_run_out(lab):
    run = lab.play("repair-exhausted")
    assert (run.error.kind, run.validation.repairs) == ("invalid_output", 3)
    assert "is not of type 'string'" in run.error.message


def test_an_engine_that_fails_fails_the_run(lab):
    run = lab.play("engine-failure")
    assert (run.status, run.error.kind) == ("failed", "agent_error")


def test_cancel_ends_a_running_job(lab):
    run = lab.client.run.cancel(lab.working("cancel").id)
    assert (run.status, lab.job_status(run)) == ("cancelled", "canceled")


def test_cancel_ends_a_waiting_job(lab):
    run = lab.client.run.cancel(lab.play("interactive", interactive=True).id)
    assert (run.status, run.pending, lab.job_status(run)) == ("cancelled", [], "canceled")


def report_skill(lab):
    output = {"report_path": {"type": "string", "x-type": "artifact", "x-role": "report"}}
    folder = write_skill(lab.daemon.root / "made", "one-off", execution_modes=["auto"])
    schema = {"type": "object", "properties": output}
    (folder / "assets/output.schema.json").write_text(json.dumps(schema))
    lab.client.skill.import_(path=folder)
    (lab.daemon.workspace / "doc.txt").write_text("HELLO TIDES\n")
    return {"skill": "one-off", "input": {"source": str(lab.daemon.workspace / "doc.txt")}}


def test_our_skill_and_its_input_are_uploaded_and_the_artifact_comes_back(lab):
    run = lab.play("temp-upload", **report_skill(lab))
    [artifact] = run.artifacts
    assert lab.client.run.read_file(run.id, path=artifact.path).content == "HELLO TIDES\n"


def test_a_plain_skill_is_given_a_manifest(lab):
    lab.client.skill.import_(path=write_skill(lab.daemon.root / "made", "plain"))
    assert lab.play("auto-success", skill="plain").result == RESULT


def test_bad_requests_are_refused_before_any_job(lab):
    before = lab.job_ids()
    with refused("not_found", '"summarize"'):
        lab.start("auto-success", skill="sumarize")
    with refused("invalid_params", '"topic" is a required property'):
        lab.start("auto-success", input={})
    with refused("invalid_params", "max_words"):
        lab.start("auto-success", parameters={"max_words": "many"})
    with refused("invalid_params", "runs skills"):
        lab.client.run.start(profile="lab", prompt="Hello", workspace=lab.daemon.workspace)
    with refused("invalid_params", "runs skills"):
        lab.daemon.plan_goal("Do it", profile="lab")
    with refused("invalid_plan", "runs skills"):
        lab.daemon.propose({"id": "a"}, profile="lab")
    assert lab.job_ids() == before


def test_a_model_that_the_server_lacks_is_named(either):
    run = either.open(model="deepseek/nope").play("auto-success")
    assert run.error.kind == "invalid_input" and "'deepseek/nope' not allowed" in run.error.message


def test_a_step_runs_as_a_job_and_its_artifacts_reach_the_workspace(lab):
    lab.prepare("temp-upload")
    first = {"id": "a", "skill": report_skill(lab)["skill"], "input": {"source": "doc.txt"}}
    read = {"id": "b", "depends_on": ["a"], "command": "cat Pilot/Artifacts/a/artifacts/report.md"}
    plan = lab.daemon.run_plan({**first, "profile": "lab"}, read)
    assert [step.summary for step in plan.steps] == ["done", "HELLO TIDES"]


def test_a_step_is_stopped_at_its_cap(recorded):
    step = {"id": "a", "skill": "summarize", "input": {"topic": "auto-success"}}
    plan = recorded.open().daemon.run_plan(step, profile="lab", max_iterations=2, on_failure="fail")
    assert plan.steps[0].error.kind == "iteration_cap"


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [
        ("engine-timeout", "time_limit"),
        ("bad-parameter", "invalid_input"),
        ("engine-missing", "agent_error"),
        ("auth-non-session", "auth_required"),
    ],
)
def test_the_servers_errors_keep_their_meaning(recorded, scenario, kind):
    error = recorded.open().play(scenario).error
    assert error.kind == kind and JOBS[scenario]["error"]["message"] in error.message


def test_an_interactive_job_asks_when_its_repairs_run_out(recorded):
    run = recorded.open().play("interactive-repair-exhausted", interactive=True)
    assert (run.pending[0].message, run.validation.status) == (
        "Please reply to continue.",
        "invalid",
    )


def test_a_question_that_the_server_answers_itself_is_closed(recorded, stand_in):
    run = recorded.open(auto_reply_after=2).play("auto-reply", interactive=True)
    job = stand_in.jobs[run.request_id]
    assert job.body["runtime_options"]["interactive_reply_timeout_sec"] == 2
    job.prompts.clear()
    stand_in.act(job.play)
    run = recorded.ended(run)
    assert (run.status, run.question) == ("completed", None)


def test_the_cache_is_used_only_when_asked_for(recorded, stand_in):
    stand_in.cached = True
    run = recorded.open(cache=True).play("auto-success")
    assert run.result == RESULT and len(recorded.daemon.transcript(run.id, "tool_call")) == 3
    assert stand_in.jobs[run.request_id].body["runtime_options"]["no_cache"] is False


def test_a_full_queue_is_waited_out(recorded, stand_in):
    stand_in.full = 3
    assert recorded.open().play("auto-success").result == RESULT
    assert (stand_in.full, len(stand_in.jobs)) == (0, 1)


def test_an_installed_skill_gets_its_file_input(recorded, stand_in, monkeypatch):
    schemas = {"input": {"properties": {"source": {"type": "string"}}}}
    monkeypatch.setitem(ANSWERS, "/v1/management/skills/summarize/schemas", [200, schemas])
    (source := recorded.daemon.workspace / "doc.txt").write_text("hello\n")
    run = recorded.open().play("input-upload", input={"source": str(source)})
    job = stand_in.jobs[run.request_id]
    assert job.uploads == {"file": {job.body["input"]["source"]: b"hello\n"}}
    assert (run.status, job.starts) == ("completed", 1)


@pytest.mark.parametrize("installed", [True, False])
def test_the_server_is_sent_the_schemas_defaults(recorded, stand_in, monkeypatch, installed):
    nested = {"properties": {"tone": {"default": "dry"}}, "x-input-source": "inline"}
    topic = {"default": "auto-success", "x-input-source": "inline"}
    inputs = {"topic": topic, "style": nested, "sheet": {"default": "assets/runner.json"}}
    schemas = {
        "input": {"properties": inputs, "required": ["topic"]},
        "parameter": {"properties": {"words": {"default": 5}, "n": {"default": 1}, "o": nested}},
    }
    recorded.open()
    if installed:
        monkeypatch.setitem(ANSWERS, "/v1/management/skills/summarize/schemas", [200, schemas])
    else:
        folder = write_skill(recorded.daemon.root, "summarize", execution_modes=["auto"])
        for which, schema in schemas.items():
            (folder / f"assets/{which}.schema.json").write_text(json.dumps(schema))
        recorded.client.skill.import_(path=folder)
    job = stand_in.jobs[recorded.play("", input={}, parameters={"n": 2}).request_id]
    assert job.body["parameter"] == {"words": 5, "n": 2, "o": {"tone": "dry"}}
    if not installed:
        assert b"execution_modes" in job.uploads["file"][job.body["input"].pop("sheet")]
    assert job.body["input"] == {"topic": "auto-success", "style": {"tone": "dry"}}


@pytest.mark.parametrize("name", ["../escaped", "/tmp/escaped", ".git/hooks/pre-commit"])
def test_an_artifact_cannot_leave_its_folder(recorded, monkeypatch, name):
    job = JOBS["temp-upload"]
    changed = {**job, "bundle": {name: "x"}, "result": {**job["result"], "artifacts": [name]}}
    monkeypatch.setitem(JOBS, "temp-upload", changed)
    run = recorded.open().play("temp-upload")
    assert "leads outside" in run.error.message
    assert not list(recorded.daemon.state.rglob("escaped"))


def test_pilotctl_runs_a_servers_skill(lab):
    lab.prepare("auto-success")
    words = ("skill", "run", "summarize", "--input", "topic=auto-success", "--profile", "lab")
    done = lab.daemon.pilotctl(*words, "--json")
    run = json.loads(done.stdout)
    assert (done.returncode, run["result"]) == (0, RESULT)
    assert run["request_id"] in lab.daemon.pilotctl("show", run["id"]).stdout
    assert "deepseek/scripted" in lab.daemon.pilotctl("backends", "engines", "lab").stdout
