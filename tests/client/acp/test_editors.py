"""`pilotctl acp`, with acpx as the editor and with one that a test plays by hand."""

import shlex
import subprocess
from pathlib import Path

import pytest

from pilotd_client.acp.prompts import Block, Prompt
from tests.client.acp.editor import Editor, goal
from tests.daemon.runs.test_agent_features import ENCODED, PNG
from tests.support.daemon import BIN, every
from tests.support.tools import installed, node_folder


def acpx(daemon, prompt):
    agent = shlex.join([str(BIN / "pilotctl"), "acp", "--profile", "ask"])
    program = [node_folder(22) / "node", installed("acpx", "node_modules/.bin/acpx")]
    command = [*program, "--agent", agent, "--approve-all", "exec", prompt]
    done = subprocess.run(
        command, env=daemon.env, cwd=daemon.workspace, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_acpx_runs_a_prompt_and_answers_its_permission(daemon):
    assert "It said yes" in acpx(daemon, daemon.script("say('It said ' + ask(command='deploy'))"))
    [run] = daemon.client.run.list(limit=1).items
    assert daemon.client.permission.list(run_id=run.id).items[0].decided_by == "person"


def test_acpx_runs_a_plan(daemon):
    printed = acpx(daemon, f"/plan {goal(daemon)}")
    assert "Wrote it." in printed and "2 of 2 steps completed" in printed
    assert (daemon.workspace / "made").exists()


def test_a_run_outlives_its_editor_and_comes_back(daemon):
    first = Editor(daemon).open()
    source = """
        say('Before. '); end_call(begin_call()); ask(command='deploy'); say('After.')
        say(end_turn().upper())
    """
    prompt = daemon.script(source)
    assert first.type(prompt)["method"] == "session/request_permission"
    first.close()

    second = Editor(daemon)
    [listed] = second.call("session/list", cwd=str(daemon.workspace))["sessions"]
    second.session = {"sessionId": listed["sessionId"]}
    assert second.session == first.session
    options = second.call("session/load", **second.session, **second.place)["configOptions"]
    assert (second.text("user_message_chunk"), second.text()) == (prompt, "Before. ")
    assert [option["id"] for option in options] == ["mode", "model"]
    request = second.receive()
    second.send(id=request["id"], result={"outcome": {"outcome": "selected", "optionId": "deny"}})
    assert second.type("again")["result"] == {"stopReason": "end_turn"}
    assert second.text() == "Before. After.AGAIN"
    second.close()


def test_a_request_that_is_settled_elsewhere_is_withdrawn(daemon, editor):
    request = editor.type(daemon.script("say(ask(command='deploy'))"))
    call = request["params"]["toolCall"]
    assert call["toolCallId"] == editor.updates[-1]["toolCallId"] and "deploy" in call["title"]
    waiting = every(daemon.client.inbox.list)
    [pending] = (one for one in waiting if one.workspace == str(daemon.workspace))
    daemon.client.permission.decide(pending.id, decision="allow")
    assert editor.receive() == {
        "jsonrpc": "2.0",
        "method": "$/cancel_request",
        "params": {"requestId": request["id"]},
    }
    assert editor.receive()["result"]["stopReason"] == "end_turn" and editor.text().endswith("yes")
    assert "was allowed elsewhere" in editor.text()


def test_cancel_ends_the_turn_and_keeps_the_conversation(daemon, editor):
    source = "ask(command='deploy'); say('Now: ' + end_turn('cancelled'))"
    editor.type(daemon.script(source))
    editor.send(method="session/cancel", params=editor.session)
    assert editor.receive()["method"] == "$/cancel_request"
    assert editor.receive()["result"] == {"stopReason": "cancelled"}
    changed = editor.call(
        "session/set_config_option", **editor.session, configId="model", value="large"
    )
    assert changed["configOptions"][1]["currentValue"] == "large"
    editor.type("something else")
    assert editor.text().endswith("Now: something else")


def test_a_question_is_answered_by_the_next_prompt(daemon, editor):
    editor.type(daemon.script("say(tool('ask_user', question='Which?', options=['red', 'blue']))"))
    assert "Which?" in editor.text() and "blue: blue" in editor.text()
    editor.type("blue")
    assert editor.text().endswith("\nblue")


def test_a_failure_is_an_error_and_the_next_prompt_goes_on_with_the_chat(daemon, editor):
    assert "exited with status 3" in editor.type(daemon.script("os._exit(3)"))["error"]["message"]
    assert editor.type("/apply")["error"]["code"] == -32602
    editor.type(daemon.script("say('Fresh.')"))
    assert editor.text().endswith("Fresh.")
    assert daemon.client.run.list().items[0].turns == 2
    editor.begin("session/load", sessionId="thread_0", **editor.place)
    assert editor.receive()["error"]["code"] == -32002


def test_an_answer_does_not_land_on_the_question_that_came_after(daemon, editor):
    source = "say([tool('ask_user', question=text) for text in ('Colour?', 'Delete what?')])"
    editor.type(daemon.script(source))
    [run] = daemon.client.run.list(limit=1).items
    run = daemon.until_status(daemon.client.run.reply(run.id, text="red"), "waiting_user")
    editor.read_until("Delete what?")
    assert editor.type("blue")["error"]
    assert daemon.client.run.get(run.id).pending == run.pending
    editor.type("nothing")
    assert editor.text().endswith('["red", "nothing"]')


def test_a_form_is_answered_line_by_line(daemon, editor):
    fields = {"size": {"type": "integer"}, "name": {"type": "string"}}
    editor.type(daemon.script(f"say(elicit('Which?', ['size', 'name'], **{fields})['content'])"))
    assert "size: (integer; required)" in editor.text()
    editor.type("size: 3\nname: a: b")
    assert editor.text().endswith('{"size": 3, "name": "a: b"}')


@pytest.mark.parametrize("method", ["session/load", "session/resume"])
def test_a_message_in_mid_stream_goes_on_after_coming_back(daemon, method):
    first, gate = Editor(daemon).open(), daemon.gate()
    prompt = daemon.script(f"say('One, '); {gate.python}; say('two.')")
    first.begin("session/prompt", **first.session, prompt=[{"type": "text", "text": prompt}])
    first.read_until("One, ")
    first.close()

    second = Editor(daemon)
    second.call(method, **first.session, **second.place)
    second.begin("session/prompt", **first.session, prompt=[{"type": "text", "text": "/continue"}])
    second.call("session/list")
    gate.open()
    assert second.receive()["result"] == {"stopReason": "end_turn"}
    assert second.text() == "One, " * (method == "session/load") + "two."
    second.close()


def test_a_prompt_brings_back_the_request_that_it_would_wait_behind(daemon, editor):
    request = editor.type(daemon.script("ask(command='deploy'); say(end_turn())"))
    editor.send(id=request["id"], result={"outcome": {"outcome": "cancelled"}})
    assert "result" in editor.receive()
    editor.pick(editor.type("next"), "allow_once")
    assert editor.text() == "next"


def test_an_editor_gets_the_agents_commands_title_and_images_and_can_send_one(editor, daemon):
    picture = {"type": "image", "mimeType": "image/png", "data": ENCODED}
    source = f"""
        update("available_commands_update", availableCommands=[dict(name="tidy", description="T")])
        update("session_info_update", title="Tides")
        update("agent_message_chunk", content={picture})
    """
    prompt = [{"type": "text", "text": daemon.script(source)}, picture]
    assert (
        editor.call("session/prompt", **editor.session, prompt=prompt)["stopReason"] == "end_turn"
    )
    last = {update["sessionUpdate"]: update for update in editor.updates}
    offered = [
        command["name"] for command in last["available_commands_update"]["availableCommands"]
    ]
    assert ({"plan", "tidy"} <= {*offered}, last["session_info_update"]["title"]) == (True, "Tides")
    [link] = [u["content"]["uri"] for u in editor.updates if "uri" in u.get("content", ())]
    [run] = daemon.client.run.list(limit=1).items
    [sent] = daemon.transcript(run.id, "message")[0].files
    assert Path(link.removeprefix("file://")).read_bytes() == Path(sent).read_bytes() == PNG


LINK = Block("resource_link", uri="file:///p/a%20b.py")


@pytest.mark.parametrize(
    ("given", "words", "context"),
    [
        (["Rules", "Why?"], "Why?", ["Rules"]),
        ([LINK, LINK, "/plan x"], "/plan x", ["/p/a b.py"] * 2),
        (["/plan mend ", LINK, "."], "/plan mend /p/a b.py.", []),
        ([LINK, " is slow"], "/p/a b.py is slow", []),
        (["Why?", LINK, ""], "Why?", ["/p/a b.py"]),
    ],
)
def test_the_users_words_are_told_from_what_the_editor_adds(given, words, context):
    prompt = Prompt.of([Block("text", one) if isinstance(one, str) else one for one in given])
    assert (prompt.words, prompt.context) == (words, context)


def test_an_edit_names_its_file(daemon, editor):
    request = editor.type(daemon.script("write('a')"))
    assert request["params"]["toolCall"]["locations"] == [{"path": f"{daemon.workspace}/a"}]
    editor.pick(request, "allow_once")


def test_replayed_messages_stay_apart(daemon, editor):
    chunk = "update('agent_message_chunk', messageId=name, content=dict(type='text', text=name))"
    editor.type(daemon.script(f"for name in ('One.', 'Two.'): {chunk}"))
    editor.updates.clear()
    editor.call("session/load", **editor.session, **editor.place)
    assert editor.text() == "One.\n\nTwo."


def test_mode_and_model_are_offered_before_the_first_prompt(start_daemon):
    editor = Editor(daemon := start_daemon())
    opened = editor.call("session/new", **editor.place)
    editor.session = {"sessionId": opened["sessionId"]}
    assert [option["id"] for option in opened["configOptions"]] == ["mode", "model"]
    picked = editor.call(
        "session/set_config_option", **editor.session, configId="model", value="large"
    )
    assert picked["configOptions"][1]["currentValue"] == "large"
    editor.type(daemon.script("say(settings['model'])"))
    assert editor.text() == "large"
    editor.close()


@pytest.mark.parametrize(
    ("command", "match"), [("npm test", "prefix"), ("cat /etc/hosts > /tmp/x", "exact")]
)
def test_no_two_options_are_of_one_kind(daemon, editor, command, match):
    request = editor.type(daemon.script(f"ask(command={command!r})"))
    kinds = [option["kind"] for option in request["params"]["options"]]
    assert kinds == ["allow_once", "allow_always", "reject_once"]
    editor.pick(request, "allow_always")
    [grant] = daemon.client.grant.list(workspace=daemon.workspace).items
    assert grant.subject.match == match
