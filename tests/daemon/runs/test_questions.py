import json

import pytest

from tests.support.wire import refused

COLOUR = {
    "type": "string",
    "oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}],
}
FORM = {
    "colour": COLOUR,
    "note": {"type": "string"},
    "count": {"type": "integer", "minimum": 1},
    "sure": {"type": "boolean"},
    "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
}


def asked(daemon, required=()):
    run = daemon.chat(f"say(elicit('Which?', {required}, **{FORM}))")
    return daemon.client.run.wait(run.id)


@pytest.mark.parametrize(
    ("reply", "content"),
    [
        ({"option_id": "g"}, {"colour": "g"}),
        ({"text": "red"}, {"colour": "r"}),
        ({"text": "teal, please"}, {"note": "teal, please"}),
        (
            {"fields": {"count": "3", "sure": "yes", "tags": ["b"]}},
            {"count": 3, "sure": True, "tags": ["b"]},
        ),
        ({"decline": True}, None),
    ],
)
def test_a_question_in_mid_turn_is_answered_by_a_reply(daemon, reply, content):
    run = asked(daemon)
    [question] = run.pending
    assert (run.status, question.message) == ("waiting_user", "Which?")
    assert [(option.id, option.label) for option in question.options] == [
        ("r", "Red"),
        ("g", "Green"),
    ]
    daemon.client.run.reply(run.id, interaction_id=question.interaction_id, **reply)
    expected = {"action": "accept", "content": content} if content else {"action": "decline"}
    assert json.loads(daemon.client.run.wait(run.id).output_text) == expected


def test_a_wrong_answer_is_refused_and_the_question_stays(daemon):
    run = asked(daemon, ["colour"])
    for reply, words in [
        ({"option_id": "blue"}, "not an option"),
        ({"fields": {"note": "x"}}, "colour"),
        ({"option_id": "r", "fields": {"count": 0}}, "from 1"),
        ({"option_id": "r", "fields": {"cuont": 1}}, 'Did you mean "count"?'),
        ({}, "needs text"),
    ]:
        with refused("invalid_params", words):
            daemon.client.run.reply(run.id, **reply)
    assert daemon.client.run.get(run.id).pending == run.pending
    assert daemon.client.run.cancel(run.id).status == "cancelled"


def test_a_question_that_nobody_answers_is_declined(start_daemon):
    daemon = start_daemon(limits={"permission_timeout": 0.1})
    assert daemon.finished_chat("say(elicit('Well?')['action'])").output_text == "decline"


def test_a_steps_question_waits_on_its_plan(daemon):
    step = daemon.agent_step(f"report(elicit('Which?', colour={COLOUR})['content']['colour'])")
    plan = daemon.run_plan(step, profile="ask")
    daemon.client.run.reply(plan.pending[0].run_id, option_id="r")
    assert daemon.client.plan.wait(plan.id).steps[0].summary == "r"


@pytest.mark.parametrize(("text", "action"), [("Yes", "accept"), ("no", "decline")])
def test_a_confirmation_takes_a_yes_or_a_no_and_nothing_else(daemon, text, action):
    run = daemon.client.run.wait(daemon.chat("say(elicit('Delete it all?')['action'])").id)
    with refused("invalid_params"):
        daemon.client.run.reply(run.id, text="no, do not")
    daemon.client.run.reply(run.id, text=text)
    assert daemon.client.run.wait(run.id).output_text == action
