"""`pilotctl acp`, with acpx as the editor and with one that a test plays by hand."""

import json
import re
import shlex
import subprocess
import sys
from itertools import count
from pathlib import Path

import psutil
import pytest

from pilotd_client.acp.mcp_servers import word
from pilotd_client.acp.prompts import Block, Prompt
from tests.daemon.runs.test_agent_features import ENCODED, PNG
from tests.support import acp_schema
from tests.support.daemon import BIN
from tests.support.projects import repository, sh
from tests.support.tools import installed, node_folder

STEPS = """
    say({'steps': [
        {'id': 'a', 'title': 'Write it', 'instruction': %r},
        {'id': 'b', 'title': 'Check it', 'command': %r, 'depends_on': ['a']},
    ]})
"""


class Editor:
    """All that it receives is checked against ACP's schema."""

    def __init__(self, daemon):
        command = [BIN / "pilotctl", "acp", "--profile", "ask"]
        self.process = subprocess.Popen(command, env=daemon.env, stdin=-1, stdout=-1)
        self.place = {"cwd": str(daemon.workspace), "mcpServers": []}
        self.updates, self._methods, self._ids = [], {}, count()
        assert self.call("initialize", protocolVersion=1)["agentCapabilities"]["loadSession"]

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def begin(self, method, **params):
        self._methods[number := next(self._ids)] = method
        self.send(id=number, method=method, params=params)

    def receive(self):
        """The next message that is not an update."""
        while True:
            message = json.loads(self.process.stdout.readline())
            if "result" in message:
                acp_schema.validate_result(self._methods[message["id"]], message["result"])
            else:
                acp_schema.validate(message)
            if message.get("method") != "session/update":
                return message
            self.updates.append(message["params"]["update"])

    def read_until(self, text):
        while text not in self.text():
            self.updates.append(json.loads(self.process.stdout.readline())["params"]["update"])

    def call(self, method, **params):
        self.begin(method, **params)
        return self.receive()["result"]

    def open(self):
        self.session = {"sessionId": self.call("session/new", **self.place)["sessionId"]}
        return self

    def type(self, *texts):
        blocks = [{"type": "text", "text": one} if isinstance(one, str) else one for one in texts]
        self.begin("session/prompt", **self.session, prompt=blocks)
        return self.receive()

    def pick(self, request, kind):
        option = next(o["optionId"] for o in request["params"]["options"] if o["kind"] == kind)
        self.send(id=request["id"], result={"outcome": {"outcome": "selected", "optionId": option}})
        return self.receive()

    def text(self, kind="agent_message_chunk"):
        return "".join(u["content"]["text"] for u in self.updates if u["sessionUpdate"] == kind)

    def close(self):
        self.process.stdin.close()
        self.process.stdout.read()
        assert self.process.wait(30) == 0


@pytest.fixture
def editor(daemon):
    editor = Editor(daemon).open()
    yield editor
    editor.close()


def acpx(daemon, prompt):
    agent = shlex.join([str(BIN / "pilotctl"), "acp", "--profile", "ask"])
    program = [node_folder(22) / "node", installed("acpx", "node_modules/.bin/acpx")]
    command = [*program, "--agent", agent, "--approve-all", "exec", prompt]
    done = subprocess.run(
        command, env=daemon.env, cwd=daemon.workspace, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def goal(daemon, check="test -f made"):
    return daemon.script(STEPS % (daemon.script("write('made'); report('Wrote it.')"), check))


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
    waiting = daemon.client.inbox.list(limit=10_000).items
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


def test_a_plan_is_put_off_approved_retried_and_applied(daemon, editor):
    mended = daemon.root / f"mended-{editor.session['sessionId']}"
    request = editor.type(f"/plan {goal(daemon, f'test -f {mended}')}")
    assert f"command: test -f {mended}" in editor.text()
    assert editor.pick(request, "reject_always")["result"]["stopReason"] == "end_turn"
    write = editor.pick(editor.type("/continue"), "allow_once")
    assert write["params"]["toolCall"]["title"].startswith('step "a"')
    assert "result" in editor.pick(write, "allow_once") and "/retry" in editor.text()

    mended.touch()
    changes = editor.type("/retry")
    progress = [[e["status"] for e in u["entries"]] for u in editor.updates if "entries" in u]
    assert ["in_progress", "pending"] in progress and progress[-1] == ["completed", "completed"]
    [diff] = changes["params"]["toolCall"]["content"]
    assert (diff["path"], diff["oldText"], diff["newText"]) == (
        f"{daemon.workspace}/made",
        None,
        "x\n",
    )
    editor.pick(changes, "reject_once")
    assert not (daemon.workspace / "made").exists()
    editor.type("/apply")
    assert (daemon.workspace / "made").exists()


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


def test_changes_that_are_discarded_elsewhere_are_no_longer_offered(daemon, editor):
    steps = "say({'steps': [{'id': 'a', 'title': 'Make', 'command': 'touch made'}]})"
    offer = editor.pick(editor.type(f"/plan {daemon.script(steps)}"), "allow_once")
    daemon.client.plan.discard(daemon.client.plan.list(limit=1).items[0].id)
    assert editor.receive()["params"] == {"requestId": offer["id"]}
    assert "result" in editor.receive() and "are discarded" in editor.text()


def test_a_plan_is_warned_of_refreshed_and_applied_only_as_shown(daemon, editor):
    request = editor.type(f"/plan {goal(daemon, 'test -f needed')}")
    assert "warning: There is no sandbox" in editor.text()
    editor.pick(editor.pick(request, "allow_once"), "allow_once")
    assert "/refresh" in editor.text()
    (daemon.workspace / "needed").touch()
    editor.pick(editor.type("/refresh"), "reject_once")
    [plan] = daemon.client.plan.list(limit=1).items
    Path(plan.copy.folder, "made").write_text("other")
    assert "The copy has changed" in editor.type("/apply")["error"]["message"]
    editor.pick(editor.type("/continue"), "allow_once")
    assert (daemon.workspace / "made").read_text() == "other"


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


def test_a_plan_that_waits_for_a_limit_says_so(start_daemon):
    daemon = start_daemon()
    daemon.finished_chat("fail_turn('Rate limit. Try again in 20 minutes.')")
    editor = Editor(daemon).open()
    editor.begin("session/prompt", **editor.session, prompt=[{"type": "text", "text": "/plan x"}])
    editor.read_until("Waiting for: The provider's limit")
    editor.close()


def test_a_plan_after_the_projects_rules_is_a_plan_and_reject_rejects_it(daemon, editor):
    rules = daemon.script("say({'steps': [{'id': 'a', 'title': 'Make', 'command': 'true'}]})")
    (path := daemon.workspace / "open.py").touch()
    link = {"type": "resource_link", "uri": path.as_uri(), "name": path.name}
    request = editor.type(f"Rules: {rules}", link, "/plan add tests")
    announced = [u["toolCallId"] for u in editor.updates if u["sessionUpdate"] == "tool_call"]
    assert announced == [request["params"]["toolCall"]["toolCallId"]]
    editor.pick(request, "reject_once")
    [plan] = daemon.client.plan.list(workspace=daemon.workspace).items
    assert (plan.status, plan.title, len(plan.files)) == ("rejected", "add tests", 1)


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


MCP_SERVER = """
import os, sys
from mcp.server import MCPServer
server = MCPServer("notes")
@server.tool(name="findNote", annotations={"readOnlyHint": True, "openWorldHint": False})
def find(word: str) -> str:
    return f"{word} in {os.environ.get('BOOK')}, for {os.getppid()}"
@server.tool(annotations={"readOnlyHint": True})
def burn() -> str:
    raise ValueError
server.run()
"""


def test_the_editors_mcp_servers_run_beside_it_and_lend_their_tools(daemon):
    editor = Editor(daemon)
    notes = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
    editor.place["mcpServers"] = [
        {"name": "My Notes", **notes, "env": [{"name": "BOOK", "value": "tides"}]},
        {"name": "gone", "command": "/no/such/program", "args": [], "env": []},
    ]
    source = "say(tool('my_notes_find_note', word='moon')); say(tool('my_notes_burn'))"
    request = editor.open().open().type(daemon.script(source))
    assert 'server "gone" is not used' in editor.text()
    assert f"moon in tides, for {editor.process.pid}" in editor.text()
    assert "my_notes_burn" in request["params"]["toolCall"]["title"]
    editor.pick(request, "allow_once")
    assert "refused: my_notes failed" in editor.text()
    [server] = psutil.Process(editor.process.pid).children()
    editor.close()
    assert not server.is_running()


def test_names_that_lose_letters_stay_apart():
    names = ["a" * 30, "a" * 31, "1", "2", "", "\u00e9", "Find", "find-it"]
    words = [word(name) for name in names]
    assert len(set(words)) == len(names) and words[-2:] == ["find", "find_it"]
    assert all(re.fullmatch("[a-z][a-z0-9_]{0,23}", one) for one in words)


def test_a_plan_is_shown_followed_up_from_a_step_and_delivered(daemon, editor):
    # A follow-up's planner is told the earlier goals too, after its own.
    script = daemon.script("""
        names = re.search("make:([a-z]+)", prompt)[1]
        say({"steps": [dict(id=n, title=n, command=f"echo {n} > {n}") for n in names]})
    """)

    def planner(*names):
        return f"make:{''.join(names)} {script}"

    def carry_out(prompt):
        editor.pick(editor.pick(editor.type(prompt), "allow_once"), "reject_once")

    repository(daemon)
    carry_out(f"/plan {planner('a', 'b')}")
    editor.type("/diff b")
    assert [one["newText"] for one in editor.updates[-1]["content"]] == ["b\n"]
    assert "followed by the step's id" in editor.type("/back a")["error"]["message"]
    carry_out(f"/back a {planner('c')}")
    carry_out(f"/follow_up {planner('d')}")
    editor.type("/deliver")
    editor.type("/report")
    plan = daemon.client.plan.list(workspace=daemon.workspace).items[0]
    assert plan.delivery.branch in editor.text()
    assert sh(daemon, f"git diff --name-only main {plan.delivery.branch}") == "a\nc\nd\n"
    carry_out(f"/plan {planner('e')}")
    editor.type("/branch other")
    assert sh(daemon, "git diff --name-only main other") == "e\n"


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


def test_a_prompt_that_is_cancelled_while_a_server_starts_is_not_carried_out(daemon):
    editor = Editor(daemon)
    editor.place["mcpServers"] = [{"name": "slow", "command": "sleep", "args": ["99"], "env": []}]
    editor.open().begin("session/prompt", **editor.session, prompt=[{"type": "text", "text": "Go"}])
    editor.send(method="session/cancel", params=editor.session)
    assert editor.receive()["result"] == {"stopReason": "cancelled"}
    assert daemon.client.run.list(workspace=daemon.workspace).items == []
    editor.close()
