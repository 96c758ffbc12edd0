"""The transcript says what happened, and who said it."""

import pytest

import pilotd_client
from tests.support.daemon import SCRIPTED, scripted

COLOURED = r"printf '\033[1;31mFAILED\033[0m \033]8;;x\007a\033(B\r\n'"


def test_a_denied_call_is_not_completed_whatever_the_agent_says(daemon):
    source = """
        call = begin_call('execute', rawInput={'command': 'deploy'})
        request('session/request_permission', toolCall={'toolCallId': call}, options=OPTIONS)
        end_call(call)
    """
    run = daemon.client.run.wait(daemon.chat(source).id)
    daemon.client.permission.decide(run.pending[0].id, decision="deny")
    daemon.client.run.wait(run.id)
    assert [call.status for call in daemon.transcript(run.id, "tool_call")] == ["failed"]


@pytest.mark.parametrize("action", ["interrupt", "cancel", "disconnect"])
def test_a_call_that_was_cut_off_is_not_completed_and_usage_stays(daemon, action):
    source = """
        update('usage_update', used=500, size=9000)
        end_call(begin_call())
        call = begin_call('execute')
        say('working')
        cancelled.wait()
        end_call(call)
        update('usage_update', used=0, size=9000)
    """
    run = daemon.chat(source, interactive=True)
    daemon.until_text("working", run_id=run.id)
    usage = getattr(daemon.client.run, action)(run.id).usage
    calls = daemon.transcript(run.id, "tool_call")
    assert [call.status for call in calls] == ["completed", "unfinished"]
    assert (usage.context_used, usage.lower_bound) == (500, True)


@pytest.mark.parametrize(
    ("preset", "lower_bound"), [("opencode", True), ("claude", True), ("vibe", False)]
)
def test_a_total_that_lacks_rounds_says_so(start_daemon, preset, lower_bound):
    daemon = start_daemon(
        backends={"scripted": {**SCRIPTED, "preset": preset, "asking_modes": ["default"]}}
    )
    source = """
        end_call(begin_call()); report()
        usage = {'inputTokens': 9, 'outputTokens': 1}
        raw(line(id=prompt_id, result={'stopReason': 'end_turn', 'usage': usage}))
        _next_prompt()
    """
    plan = daemon.run_plan(daemon.agent_step(source), profile="auto")
    assert (plan.spent.tokens, plan.spent.lower_bound) == (10, lower_bound)
    assert daemon.client.run.get(plan.steps[0].run_id).usage.lower_bound == lower_bound


def test_the_daemons_prompts_are_marked_and_a_persons_are_not(daemon):
    step = daemon.agent_step("end_turn(); report(); end_turn(); report()", check="! mkdir once")
    plan = daemon.run_plan(step, profile="ask")
    chat = daemon.finished_chat("say('a')")
    for run_id, marks in (plan.steps[0].run_id, [True] * 3), (chat.id, [False]):
        messages = daemon.transcript(run_id, "message")
        assert [item.from_daemon for item in messages if item.role == "user"] == marks
        assert not any(item.from_daemon for item in messages if item.role == "assistant")


def test_an_answer_shows_the_label_that_was_chosen(daemon):
    options = [{"const": "opt_1", "title": "Keep it"}, {"const": "opt_2", "title": "Drop it"}]
    source = f"say(elicit('Well?', q0={{'type': 'string', 'oneOf': {options}}})['content']['q0'])"
    run = daemon.client.run.wait(daemon.chat(source).id)
    daemon.client.run.reply(run.id, option_id="opt_2")
    daemon.client.run.wait(run.id)
    assert daemon.messages(run.id) == ["Well?", "Drop it", "opt_2"]


def test_a_first_prompt_that_never_reached_the_agent_is_in_the_transcript(start_daemon):
    daemon = start_daemon(backends={"scripted": scripted("os._exit(1)")})
    run = daemon.client.run.start(prompt="Long thoughts", profile="ask", workspace=daemon.workspace)
    assert daemon.client.run.wait(run.id).status == "failed"
    [message] = daemon.transcript(run.id, "message")
    assert (message.text, message.role, message.status) == ("Long thoughts", "user", "unsent")


def test_replies_that_were_queued_at_a_cancel_are_in_the_transcript(daemon):
    run = daemon.chat("say('working'); cancelled.wait()", interactive=True)
    daemon.until_text("working", run_id=run.id)
    for text in "ab":
        daemon.client.run.reply(run.id, text=text)
    daemon.client.run.cancel(run.id)
    assert daemon.messages(run.id) == ["working", "a", "b"]


def test_a_prompt_that_waited_for_a_sign_in_is_shown_once(start_daemon):
    daemon = start_daemon()
    run = daemon.waiting_chat("refuse_for_auth(prompt_id); _next_prompt()")
    daemon.client.run.cancel(run.id)
    assert [item.status for item in daemon.transcript(run.id, "message")] == [None]


def test_colour_codes_stay_out_of_summaries_errors_and_prompts(daemon):
    after = "say(prompt); end_turn(); report(); end_turn(); say(prompt); report('\\x1b[32mgood')"
    plan = daemon.run_plan(
        {"id": "a", "command": COLOURED},
        daemon.agent_step(after, "b", depends_on=["a"], check=f"{COLOURED}; ! mkdir once"),
        {"id": "c", "command": f"{COLOURED}; false"},
        profile="ask",
    )
    assert [step.summary for step in plan.steps] == ["FAILED a", "good", "FAILED a"]
    assert plan.steps[2].error.message.endswith(": FAILED a")
    told = [i.text for i in daemon.transcript(plan.steps[1].run_id, "message") if i.from_daemon]
    assert "a: FAILED a" in told[0] and "Output:\nFAILED a" in told[2]
    assert "\x1b" in daemon.transcript(plan.steps[0].run_id, "output")[0].text


def test_a_line_of_the_agents_log_is_not_taken_for_a_reply(daemon):
    source = "raw(json.dumps({'id': prompt_id, 'msg': 'listening'}).encode() + b'\\n'); say('on')"
    run = daemon.finished_chat(source)
    assert (run.status, run.output_text) == ("completed", "on")


def test_the_end_of_a_report_may_come_after_the_end_of_its_turn(daemon):
    source = """
        mcp('tools/list')
        say('{"status": "completed", "summary": "all of')
        threading.Timer(0.1, say, [' it"}']).start()
    """
    plan = daemon.run_plan(daemon.agent_step(source), profile="ask")
    run = daemon.client.run.get(plan.steps[0].run_id)
    assert (plan.steps[0].summary, run.turns, run.validation.repairs) == ("all of it", 1, 0)
    assert daemon.messages(run.id) == [run.output_text]


def test_an_agent_that_never_lists_the_tools_is_named_in_the_transcript_and_by_doctor(start_daemon):
    daemon = start_daemon()
    for source, warned in ("say('a')", True), ("mcp('tools/list')", False):
        notes = daemon.transcript(daemon.finished_chat(source).id, "status")
        assert any("never asked for the daemon's tools" in note.text for note in notes) == warned
        [check] = [c for c in daemon.client.daemon.doctor().checks if c.name == "backend scripted"]
        assert (check.status == "warning") == warned


def test_an_update_after_the_turn_does_not_complete_an_interrupted_call(daemon):
    source = """
        call = begin_call("execute"); say("working"); cancelled.wait()
        end_turn("cancelled"); end_call(call)
    """
    run = daemon.chat(source, interactive=True)
    daemon.until_text("working", run_id=run.id)
    daemon.client.run.interrupt(run.id)
    daemon.client.run.reply(run.id, text="next")
    daemon.client.run.finish(daemon.client.run.wait(run.id).id)
    assert [call.status for call in daemon.transcript(run.id, "tool_call")] == ["unfinished"]


def test_a_denied_lent_tool_is_not_completed(daemon):
    with pilotd_client.connect(state_dir=daemon.state) as lender:
        lender.lend(lambda _: "", host="notes", name="add", description="Add")
        run = daemon.chat("call = begin_call('other'); tool('notes_add'); end_call(call)")
        daemon.client.permission.decide(
            daemon.client.run.wait(run.id).pending[0].id, decision="deny"
        )
        daemon.client.run.wait(run.id)
    assert [call.status for call in daemon.transcript(run.id, "tool_call")] == ["failed"]


def test_an_agents_last_words_hold_no_colour_codes(daemon):
    run = daemon.finished_chat(r"os.write(2, b'\x1b[31mError:\x1b[0m boom'); os._exit(1)")
    assert run.error.message.endswith(": Error: boom")


def test_the_tokens_of_a_turn_that_a_crash_cut_off_make_the_total_a_lower_bound(start_daemon):
    daemon = start_daemon()
    plan = daemon.approved(
        daemon.agent_step("say('working'); cancelled.wait()"), profile="ask", on_failure="fail"
    )
    run_id = daemon.until_text("working", plan_id=plan.id).run_id
    daemon.restart()
    assert daemon.client.run.get(run_id).usage.lower_bound
    assert daemon.client.plan.wait(plan.id).spent.lower_bound
