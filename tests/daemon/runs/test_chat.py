import pytest

from pilotd_protocol import Usage
from tests.support.wire import refused

ECHO = "say('hello')\nwhile True: say('re: ' + end_turn())"


def test_an_interactive_run_waits_for_replies_until_it_is_finished(daemon):
    run = daemon.waiting_chat(ECHO)
    assert (run.status, run.pending[0].kind, run.pending[0].message) == (
        "waiting_user",
        "question",
        "hello",
    )
    assert run.actions == ["reply", "configure", "finish", "disconnect", "cancel"]
    daemon.client.run.reply(run.id, text="more")
    run = daemon.client.run.wait(run.id)
    assert (run.turns, run.summary, run.recent_turns[1].prompt) == (2, "re: more", "more")
    run = daemon.client.run.finish(run.id)
    assert (run.status, run.actions, run.connected) == ("completed", [], False)
    with refused("invalid_state", "completed"):
        daemon.client.run.reply(run.id, text="too late")


def test_replies_during_a_turn_are_sent_after_it_in_order(daemon):
    gate = daemon.gate()
    run = daemon.chat(f"{gate.python}\n{ECHO}")
    for text in ("one", "two"):
        queued = daemon.client.run.reply(run.id, text=text).queued_replies
    assert [reply.text for reply in queued][-2:] == ["one", "two"]
    gate.open()
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.queued_replies) == ("completed", [])
    assert daemon.messages(run.id) == ["hello", "one", "re: one", "two", "re: two"]


def test_finishing_in_mid_turn_lets_the_turn_end(daemon):
    gate = daemon.gate()
    run = daemon.chat(f"{gate.python}; say('whole')", interactive=True)
    assert not daemon.client.run.finish(run.id).final
    gate.open()
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.output_text) == ("completed", "whole")


def test_an_answer_to_a_settled_question_never_lands_on_the_next(daemon):
    run = daemon.waiting_chat(ECHO)
    answer = {"text": "yes", "interaction_id": run.pending[0].interaction_id}
    daemon.client.run.reply(run.id, **answer)
    daemon.client.run.wait(run.id)
    with refused("already_settled"):
        daemon.client.run.reply(run.id, **answer)
    assert daemon.client.run.finish(run.id).turns == 2


def test_a_reply_with_a_key_is_sent_once(daemon):
    run = daemon.waiting_chat(ECHO)
    for _ in range(2):
        daemon.client.run.reply(run.id, text="once", idempotency_key=run.id)
    daemon.client.run.wait(run.id)
    assert daemon.client.run.finish(run.id).turns == 2


def test_an_interrupt_ends_the_turn_and_its_requests_but_not_the_run(daemon):
    run = daemon.chat("write('f'); say(end_turn('cancelled'))")
    [request] = daemon.client.run.wait(run.id).pending
    run = daemon.client.run.interrupt(run.id)
    assert (run.status, run.connected) == ("waiting_user", True)
    assert daemon.client.permission.get(request.id).status == "withdrawn"
    with refused("invalid_state", "reply"):
        daemon.client.run.interrupt(run.id)
    daemon.client.run.reply(run.id, text="try this")
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.output_text) == ("completed", "try this")


def test_an_agent_that_ignores_an_interrupt_is_replaced(start_daemon):
    daemon = start_daemon(limits={"cancel_grace": 0.1})
    daemon.when_resumed("say('fresh')")
    run = daemon.chat("say('deaf'); threading.Event().wait()")
    daemon.until_text("deaf")
    run = daemon.client.run.interrupt(run.id)
    assert (run.status, run.connected) == ("waiting_user", False)
    daemon.client.run.reply(run.id, text="hello?")
    assert daemon.client.run.wait(run.id).output_text == "fresh"


def test_files_go_to_the_agent_as_links(daemon):
    path = daemon.workspace / "a b.txt"
    with refused("invalid_params", "a b.txt"):
        daemon.chat("", files=[path])
    path.touch()
    run = daemon.client.run.wait(daemon.chat("", files=[path]).id)
    assert daemon.transcript(run.id)[0].files == [str(path)]
    blocks = [
        block for m in daemon.sent_to_agents() for block in m.get("params", {}).get("prompt", [])
    ]
    assert {"type": "resource_link", "uri": path.as_uri(), "name": "a b.txt"} in blocks


@pytest.mark.parametrize("action", ["interrupt", "disconnect", "finish"])
def test_a_steps_run_is_its_plans_to_steer(daemon, action):
    plan = daemon.approved(daemon.agent_step("say('busy'); cancelled.wait()"), profile="ask")
    daemon.until_text("busy", plan_id=plan.id)
    with refused("invalid_state", "step run"):
        daemon.client.call(f"run.{action}", {"run_id": plan.steps[0].run_id})
    daemon.client.plan.cancel(plan.id)


def test_usage_and_the_to_do_list_are_shown_and_unknown_is_not_zero(daemon):
    assert daemon.finished_chat("").usage == Usage()
    source = """
        for cost in (0.25, 0.5):
            update("plan", entries=[{"content": "Look", "status": "in_progress"}])
            update("usage_update", used=30, size=1000, cost={"amount": cost, "currency": "EUR"})
            usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
            raw(line(id=prompt_id, result={"stopReason": "end_turn", "usage": usage}))
            _next_prompt()
    """
    run = daemon.waiting_chat(source)
    daemon.client.run.reply(run.id, text="again")
    daemon.client.run.wait(run.id)
    run = daemon.client.run.finish(run.id)
    usage = run.usage
    assert (usage.total_tokens, usage.context_used, usage.cost, usage.currency) == (
        30,
        30,
        0.5,
        "EUR",
    )
    assert [(todo.text, todo.status) for todo in run.todos] == [("Look", "in_progress")]


def test_a_prompt_cannot_be_on_a_server(daemon):
    with refused("invalid_params", "scope"):
        daemon.chat("say('hello')", scope="server")


def test_queued_messages_are_taken_back_while_the_turn_goes_on(daemon):
    gate, runs = daemon.gate(), daemon.client.run
    run = daemon.chat(f"say('Busy.'); {gate.python}; say('Got ' + end_turn())", interactive=True)
    daemon.until_text("Busy.", run_id=run.id)
    runs.reply(run.id, text="one")
    assert "withdraw" not in runs.withdraw(run.id).actions
    for text in ("two", "three"):
        runs.reply(run.id, text=text)
    assert [reply.text for reply in runs.withdraw(run.id, text="two").queued_replies] == ["three"]
    with refused("already_settled"):
        runs.withdraw(run.id, text="two")
    gate.open()
    assert runs.wait(run.id).output_text == "Got three"
    assert [i.text for i in daemon.transcript(run.id) if i.status == "unsent"] == ["one", "two"]
