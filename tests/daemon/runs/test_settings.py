import os

import pytest

from tests.support.daemon import scripted
from tests.support.wire import refused

TELL = "while True: say('{mode} {model} {effort}'.format(**settings)); end_turn()"


def told(daemon, run):
    daemon.client.run.reply(run.id, text="and now?")
    return daemon.client.run.wait(run.id).output_text


def test_the_model_is_set_before_the_effort_that_it_brings(daemon):
    run = daemon.waiting_chat(TELL)
    assert (run.mode, run.model, run.effort, run.choices.efforts) == ("default", "small", None, [])
    run = daemon.client.run.configure(run.id, effort="high", model="large", mode="plan")
    assert [choice.label for choice in run.choices.efforts] == ["Low", "High"]
    assert told(daemon, run) == "plan large high"
    with refused("invalid_params", 'Did you mean "large"?'):
        daemon.client.run.configure(run.id, model="larg")
    daemon.client.run.finish(run.id)


def test_the_older_fields_serve_where_there_are_no_config_options(start_daemon):
    daemon = start_daemon(backends={"scripted": scripted("OLDER_FIELDS = True")})
    run = daemon.waiting_chat(TELL, model="large")
    assert daemon.client.run.configure(run.id, mode="plan").mode == "plan"
    assert told(daemon, run) == "plan large low"


def test_settings_come_from_the_profile_and_outlast_a_reconnect(start_daemon):
    daemon = start_daemon(profiles={"big": {"backend": "scripted", "model": "large"}})
    daemon.when_resumed(TELL)
    run = daemon.client.run.disconnect(daemon.waiting_chat(TELL, "big").id)
    with refused("invalid_params"):
        daemon.client.run.configure(run.id, effort="extreme")
    daemon.client.run.configure(run.id, effort="high")
    assert told(daemon, run) == "default large high"


def test_a_model_that_the_agent_lacks_fails_the_start(daemon):
    run = daemon.client.run.wait(daemon.chat("", model="huge").id)
    assert (run.error.kind, run.turns) == ("start_failed", 0)


@pytest.mark.parametrize("profile", ["read_only", "ask", "edit"])
def test_a_mode_that_stops_the_asking_needs_autonomy_auto(daemon, profile):
    with refused("forbidden", "yolo"):
        daemon.chat("", profile, mode="yolo")
    run = daemon.waiting_chat("", profile)
    with refused("forbidden", "yolo"):
        daemon.client.run.configure(run.id, mode="yolo")
    daemon.client.run.finish(run.id)
    assert daemon.client.run.wait(daemon.chat("", "auto", mode="yolo").id).mode == "yolo"


def test_a_planner_keeps_asking_whatever_mode_its_profile_names(start_daemon):
    daemon = start_daemon(
        profiles={"bold": {"backend": "scripted", "autonomy": "auto", "mode": "yolo"}}
    )
    goal = daemon.script("say(dict(steps=[dict(id='a', title=settings['mode'])]))")
    plan = daemon.plan_goal(goal, profile="bold")
    assert daemon.client.plan.wait(plan.id).steps[0].title == "default"


def test_an_effort_that_went_with_its_model_does_not_block_a_reconnect(daemon):
    daemon.when_resumed(TELL)
    run = daemon.waiting_chat(TELL, model="large", effort="high")
    assert daemon.client.run.configure(run.id, model="small").effort is None
    assert told(daemon, daemon.client.run.disconnect(run.id)) == "default small low"
    daemon.client.run.finish(run.id)


def test_a_start_that_is_cut_short_keeps_the_chosen_settings(start_daemon):
    slow = """
original = _receive
def _receive(message):
    if "set_config" in message.get("method", "") and os.path.exists("gate"):
        return open("gate", "w").close()
    original(message)
"""
    daemon = start_daemon(backends={"scripted": scripted(slow)})
    os.mkfifo(daemon.workspace / "gate")
    run = daemon.chat(TELL, mode="plan", model="large")
    (daemon.workspace / "gate").read_text()
    (daemon.workspace / "gate").unlink()
    daemon.client.run.disconnect(run.id)
    daemon.client.run.connect(run.id)
    assert daemon.client.run.wait(run.id).output_text == "plan large low"


def test_a_mode_that_the_agent_gave_itself_is_not_restored(daemon):
    daemon.when_resumed(TELL)
    run = daemon.waiting_chat("update('current_mode_update', currentModeId='yolo')")
    assert "now yolo" in daemon.transcript(run.id, "status")[0].text
    assert told(daemon, daemon.client.run.disconnect(run.id)) == "default small low"
    daemon.client.run.finish(run.id)
