"""A turn that fails does not end a conversation with a person."""

from datetime import UTC, datetime

import pytest

from tests.support.daemon import scripted

NO_CREDIT = "fail_turn('Your credit balance is too low to access the API.')"


@pytest.mark.parametrize(
    ("failing", "kind"),
    [
        (NO_CREDIT, "no_credit"),
        ("fail_turn('429 Too Many Requests')", "rate_limited"),
        ("fail_turn('Something odd')", "agent_error"),
        ("end_turn('max_tokens')", "agent_error"),
        ("end_turn('refusal')", "agent_error"),
    ],
)
def test_the_chat_waits_with_the_error_and_goes_on_with_its_history(daemon, failing, kind):
    run = daemon.waiting_chat(f"kept = 'zebra'; say('first'); end_turn(); {failing}; say(kept)")
    daemon.client.run.reply(run.id, text="second")
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.error.kind, run.final) == ("waiting_user", kind, False)
    assert run.error.message in run.pending[0].message
    assert daemon.transcript(run.id)[-1].text == run.error.message

    daemon.client.run.reply(run.id, text="third")
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.error, run.output_text) == ("waiting_user", None, "zebra")


def test_a_chat_that_nobody_attends_fails(daemon):
    assert daemon.finished_chat(NO_CREDIT).error.kind == "no_credit"


def test_an_agent_that_dies_in_a_turn_is_resumed_by_the_next_reply(daemon):
    run = daemon.waiting_chat("os._exit(3)")
    assert (run.status, run.error.kind) == ("waiting_user", "agent_exited")
    daemon.when_resumed("say(prompt)")
    daemon.client.run.reply(run.id, text="again")
    assert daemon.client.run.wait(run.id).output_text == "again"


def test_an_agent_that_dies_with_the_only_copy_of_the_history_ends_the_chat(start_daemon):
    daemon = start_daemon(backends={"scripted": scripted("CAPABILITIES = {}")})
    run = daemon.waiting_chat("os._exit(3)")
    assert (run.status, run.error.kind) == ("failed", "agent_exited")


def test_each_stall_ends_only_its_turn(start_daemon):
    daemon = start_daemon(limits={"idle_timeout": 0.5})
    run = daemon.waiting_chat("for _ in 'ab': cancelled.wait(); end_turn('cancelled')\nsay('back')")
    for _ in range(2):
        assert (run.status, run.error.kind) == ("waiting_user", "stalled")
        daemon.client.run.reply(run.id, text="again")
        run = daemon.client.run.wait(run.id)
    assert (run.error, run.output_text) == (None, "back")


def test_a_queued_reply_is_timed_too_after_a_stall(start_daemon):
    daemon = start_daemon(limits={"idle_timeout": 2})
    run = daemon.chat("while True: cancelled.wait(); end_turn('cancelled')", interactive=True)
    daemon.client.run.reply(run.id, text="again")
    run = daemon.client.run.wait(run.id)
    assert (run.turns, run.error.kind) == (2, "stalled")


def test_a_reply_during_a_limit_is_held_until_it_resets(start_daemon):
    daemon = start_daemon()
    run = daemon.waiting_chat("fail_turn('Rate limit reached. Try again in 2s.'); say('through')")
    reset = run.error.retry_at
    daemon.client.run.reply(run.id, text="now")
    held = daemon.until(lambda e: e.data.run and "limit" in (e.data.run.waiting_for or ""))
    assert held.data.run.queued_replies[0].text == "now"
    assert daemon.client.run.wait(run.id).output_text == "through"
    assert datetime.now(UTC) >= daemon.transcript(run.id, "message")[-2].created_at >= reset


def test_a_refused_key_leads_back_to_sign_in_and_says_so(start_daemon):
    run = start_daemon().waiting_chat("fail_turn('Incorrect API key provided: sk-***')")
    assert run.status == "waiting_auth" and "refused the key" in run.pending[0].message


def test_prompts_are_not_lost_with_a_session_in_which_no_turn_succeeded(start_daemon):
    daemon = start_daemon(
        backends={"scripted": scripted("REFUSED = ('session/resume', 'session/load')")}
    )
    source = "say(prompt[-5:]) if 'again' in prompt else fail_turn('Odd')"
    run = daemon.waiting_chat(source)
    daemon.client.run.disconnect(run.id)
    daemon.client.run.reply(run.id, text="again")
    assert daemon.client.run.wait(run.id).error is None
    assert daemon.messages(run.id) == ["again", "again"]
