"""What a person is told: of a failure, an outage, an engine and an answer."""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest

from tests.skill_runner.conftest import ENGINE
from tests.skill_runner.stand_in import ANSWERS, JOBS
from tests.support.daemon import BIN
from tests.support.skills import write_skill
from tests.support.wire import refused

CAUSE = "The file is too large for this model"
RUN = ("skill", "run", "summarize", "--profile", "lab", "--input")


def events(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in ({"type": "step_start"}, *rows))


LOGS = {
    "opencode": {
        "stdout": events(
            {"type": "error", "error": {"name": "APIError", "data": {"message": CAUSE}}}
        )
    },
    "codex": {
        "stdout": events(
            {"type": "error", "message": "Reconnecting"},
            {"type": "turn.failed", "error": {"message": CAUSE}},
        )
    },
    "claude": {"stdout": events({"type": "result", "is_error": True, "result": CAUSE})},
    "a crash": {"stdout": events(), "stderr": f"\x1b[31m{CAUSE}\x1b[0m\n"},
    "plain text": {"stdout": f"{events()}{CAUSE}\n", "stderr": None},
}


@pytest.mark.parametrize("engine", LOGS)
def test_an_exit_code_comes_with_the_engines_own_words(recorded, stand_in, engine):
    stand_in.logs = LOGS[engine]
    run = recorded.open().play("engine-failure")
    assert run.error.message.endswith(f"Exit code 1. The engine said: {CAUSE}")
    assert CAUSE in recorded.client.run.log(run.id).text


def test_an_error_explains_a_bad_answer_only_if_the_engine_ended_with_it(recorded, stand_in):
    stand_in.logs = LOGS["opencode"]
    assert CAUSE in recorded.open().play("repair-exhausted").error.message
    stand_in.logs = {"stdout": stand_in.logs["stdout"] + events()}
    assert CAUSE not in recorded.play("repair-exhausted").error.message


def test_a_failure_stands_if_its_logs_cannot_be_had(recorded, stand_in):
    stand_in.broken = "/logs"
    assert recorded.open().play("engine-failure").error.message.endswith("Exit code 1")


@contextmanager
def following(lab, *words):
    """Runs pilotctl. What it yields reads up to a line with some words, and returns all so far."""
    daemon, lines = lab.daemon, []
    command = [shutil.which("timeout"), "80", BIN / "pilotctl", *words]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=daemon.env, cwd=daemon.workspace, **streams) as process:

        def until(expected):
            for line in process.stdout:
                lines.append(line)
                if expected in line:
                    return "".join(lines)
            raise AssertionError(f"no {expected!r} in {lines}")

        try:
            yield until
        finally:
            process.terminate()


OUTAGES = {
    "stopped": None,
    "a proxy's 502": (502, b"Bad Gateway"),
    "a proxy's 404": (404, b"404 page not found"),
    "a redirect to a login": (302, b""),
    "another program's page": (200, b"<html>"),
}


@contextmanager
def outage(server, how):
    server.instead = OUTAGES[how]
    if how == "stopped":
        server.stop()
    yield
    server.instead = None
    if how == "stopped":
        server.start()


def batch(lab):
    lab.client.skill.import_(path=write_skill(lab.daemon.root, "plain"))
    for name in "ab":
        (lab.daemon.workspace / f"{name}.txt").touch()
    words = ("--input", "topic=auto-success", "--each", "*.txt", "--out", "out")
    return following(lab, "skill", "run", "plain", "--profile", "lab", *words)


@pytest.mark.parametrize("how", OUTAGES)
def test_a_batch_says_once_that_the_server_is_down_and_then_goes_on(recorded, stand_in, how):
    with ExitStack() as stack:
        with outage(stand_in, how):
            until = stack.enter_context(batch(recorded.open()))
            assert stand_in.url in until("the run goes on when the server is back")
        printed = until("2 completed")
    assert (printed.count("cannot be used"), printed.count("answers again")) == (1, 1)


def test_a_server_that_says_nothing_shows_at_the_first_timeout(recorded, stand_in):
    stand_in.stall = "/v1/jobs"
    lab = recorded.open()
    run = lab.start("auto-success")
    assert "ReadTimeout" in lab.daemon.until_status(run, "disconnected").error.message
    assert lab.ended(run).status == "completed"


@pytest.mark.parametrize("how", OUTAGES)
@pytest.mark.parametrize("noticed", [True, False])
def test_a_reply_to_a_server_that_is_down_is_said_to_be_kept(recorded, stand_in, how, noticed):
    # With a long interval, it is the reply that finds the server down.
    run = recorded.open(poll_interval=0.1 if noticed else 2).play("interactive", interactive=True)
    with ExitStack() as stack:
        with outage(stand_in, how):
            if noticed:
                recorded.daemon.until_status(run, "disconnected")
            until = stack.enter_context(following(recorded, "reply", run.id, "--option", "formal"))
            assert stand_in.url in until("your reply is kept")
        until("Please attach your notes.")
    assert [reply["response"] for reply in stand_in.jobs[run.request_id].replies] == ["formal"]


def test_a_detached_reply_a_sign_in_and_a_cancel_say_so_too(recorded, stand_in):
    asking = recorded.open().play("interactive", interactive=True)
    signing = recorded.play("auth-api-key")
    stand_in.authorization = "changed meanwhile"
    for run in (asking, signing):
        recorded.daemon.until_status(run, "disconnected")
    printed = recorded.daemon.pilotctl("reply", asking.id, "formal", "--detach").stdout
    assert "refused the credentials" in printed and "your reply is kept" in printed
    sign_in = recorded.client.auth.start(run_id=signing.id, method_id="api_key")
    assert sign_in.status == "failed" and "Sign in again when it is back" in sign_in.error
    recorded.client.run.cancel(asking.id)
    assert "will be cancelled" in recorded.daemon.transcript(asking.id, "status")[-2].text


@pytest.mark.parametrize("already", [True, False])
def test_a_plans_follower_says_that_the_server_is_down(recorded, stand_in, already):
    step = {"id": "a", "skill": "summarize", "input": {"topic": "slow"}}
    plan = recorded.open().daemon.approved(step, profile="lab")
    recorded.daemon.until(lambda e: e.data.item and e.data.item.role != "user", plan_id=plan.id)
    if already:
        stand_in.stop()
        recorded.daemon.wait_for_log("run.disconnected")
    with following(recorded, "watch", plan.id) as until:
        until(plan.id)
        stand_in.stop()
        until("keeps trying")
        stand_in.start()
        until("answers again")


def test_giving_up_names_the_cause(recorded, stand_in):
    stand_in.instead = OUTAGES["a proxy's 502"]
    assert "502" in recorded.open({"abandon_after": 0.5}).play("auto-success").error.message


def test_a_full_queue_is_mentioned_once(recorded, stand_in):
    stand_in.full = 3
    printed = recorded.open().daemon.pilotctl(*RUN, "topic=auto-success").stdout
    assert printed.count("queue is full") == 1


@pytest.mark.parametrize(
    ("topic", "words"),
    [
        ("auto-success", ["Tides follow", "Checking the workspace"]),
        ("repair-success", ["Tides follow", "`42`"]),
        ("interactive", ["  Which tone?"]),
    ],
)
def test_each_answer_is_printed_once_and_not_as_json(recorded, topic, words):
    printed = recorded.open().daemon.pilotctl(*RUN, f"topic={topic}", "-i").stdout
    assert [printed.count(word) for word in words] == [1] * len(words)
    assert "__SKILL_DONE__" not in printed


def test_a_message_that_is_restated_in_the_same_words_is_printed_once(recorded, monkeypatch):
    def record(kind, text):
        return {"kind": f"assistant_{kind}", "text": text, "correlation": {"message_id": text[0]}}

    chat = [record("message", "First.\n"), record("message", "Second."), record("final", "First.")]
    monkeypatch.setitem(JOBS["auto-success"], "chat", chat)
    assert recorded.open().daemon.pilotctl(*RUN, "topic=auto-success").stdout.count("First.") == 1


@pytest.mark.parametrize("topic", ["auto-success", "cancel"])
def test_an_answer_that_is_never_restated_is_not_lost(recorded, stand_in, monkeypatch, topic):
    raw = {"kind": "assistant_message", "text": '{"__SKILL_DONE__": true}'}
    thought = JOBS["auto-success"]["chat"][0]
    monkeypatch.setitem(JOBS[topic], "chat", [thought])
    monkeypatch.setitem(JOBS["auto-success"], "chat", [raw, thought])
    run = recorded.open().working(topic)
    if topic == "cancel":
        job = stand_in.jobs[run.request_id]
        stand_in.act(lambda: job.chat.extend([raw | {"seq": 2}, thought | {"seq": 3}]))
        seen = count(1)
        recorded.daemon.until(
            lambda e: e.data.item and e.data.item.kind == "thought" and next(seen) == 2
        )
        recorded.daemon.restart()
        recorded.client.run.cancel(run.id)
    assert recorded.daemon.messages(recorded.ended(run).id) == [raw["text"]]


def test_whatever_names_an_engine_that_was_not_chosen_names_the_setting(
    recorded, stand_in, monkeypatch
):
    setting = 'backends.lab.engine chooses the engine, and defaults to "codex"'
    monkeypatch.delitem(ENGINE, "engine")
    assert setting in recorded.open().play("auto-success").error.message
    assert setting in recorded.daemon.pilotctl("doctor").stdout
    stand_in.engine = "codex"
    assert setting in recorded.play("engine-missing").error.message
    assert setting in recorded.play("engine-failure").error.hint
    assert setting in recorded.play("auth-api-key").pending[0].message
    monkeypatch.setitem(ANSWERS["/v1/skills/summarize"][1], "effective_engines", ["qwen"])
    with refused("invalid_params", setting):
        recorded.start("auto-success")
