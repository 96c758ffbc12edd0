"""Tools that a plugin lends."""

import json
import threading

import pytest

import pilotd_client
from tests.support.wire import exchange, refused, request

NOTE = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
ADD = "say(tool('library_add_note', text='hello'))"


class Plugin:
    def __init__(self, daemon, client):
        self.daemon, self.client, self.calls = daemon, client, []

    def lend(self, handler=lambda call: {"note": 1}, name="add_note", **settings):
        def noted(call):
            self.calls.append(call)
            return handler(call)

        settings = {"input_schema": NOTE, "workspace": self.daemon.workspace, **settings}
        return self.client.lend(noted, host="library", name=name, description="Notes", **settings)


@pytest.fixture
def plugin(daemon):
    with pilotd_client.connect(state_dir=daemon.state) as client:
        yield Plugin(daemon, client)


def answered(daemon, decision, profile="auto", source=ADD, **more):
    run = daemon.client.run.wait(daemon.chat(source, profile).id)
    permission = daemon.client.permission.decide(run.pending[0].id, decision=decision, **more)
    return permission, daemon.client.run.wait(run.id).output_text


def test_a_write_needs_a_person_even_with_full_autonomy(daemon, plugin):
    plugin.lend()
    permission, said = answered(daemon, "deny")
    assert (permission.host, permission.detail.input) == ("library", {"text": "hello"})
    assert permission.source.startswith("library, for chat") and "hello" in permission.preview
    assert said.startswith("refused: Permission was not given") and plugin.calls == []

    permission, said = answered(daemon, "allow", remember="workspace")
    [call] = plugin.calls
    assert (said, call.arguments, call.permission_id) == (
        '{"note":1}',
        {"text": "hello"},
        permission.id,
    )
    assert daemon.finished_chat(ADD, "auto").output_text == said


def test_rules_must_name_a_write_and_can_deny_a_read(daemon, plugin):
    for name, rules in {"named": ["library_add_note"], "wild": ["*"]}.items():
        daemon.client.profile.save(name=name, backend="scripted", allow_tools=rules)
    plugin.lend()
    plugin.lend(lambda _: "found", name="find", writes=False, input_schema=None)
    plugin.lend(lambda _: "found", name="find_deleted", writes=False, input_schema=None)
    assert daemon.finished_chat(ADD, "named").output_text == '{"note":1}'
    assert answered(daemon, "deny", "wild")[0].rule == "host_write"
    looks = "say([tool(f'library_{name}')[:7] for name in ('find', 'find_deleted', 'add_note')])"
    said = daemon.finished_chat(looks, "ruled_read_only").output_text
    assert json.loads(said) == ["found", "refused", "refused"] and len(plugin.calls) == 2


def test_only_runs_of_its_workspace_get_it(daemon, plugin, tmp_path):
    loan, names = plugin.lend(), "say([one['name'] for one in mcp('tools/list')['tools']])"
    assert "library_add_note" in daemon.finished_chat(names).output_text
    elsewhere = daemon.client.run.start(prompt=daemon.script(names), workspace=tmp_path)
    assert "library" not in daemon.client.run.wait(elsewhere.id).output_text
    loan.close()
    assert "library" not in daemon.finished_chat(names).output_text


def test_the_agent_hears_of_bad_arguments_errors_and_silence(daemon, plugin):
    released = threading.Event()
    plugin.lend(lambda _: 1 / 0, name="broken", writes=False)
    plugin.lend(lambda _: released.wait(), name="silent", writes=False, timeout=0.2)
    source = """
        wrong = tool('library_broken')
        say([wrong, tool('library_broken', text='a'), tool('library_silent', text='a')])
    """
    wrong, failed, late = json.loads(daemon.finished_chat(source).output_text)
    released.set()
    assert '"text" is a required property' in wrong and "library failed: division by zero" in failed
    assert late == "refused: library did not answer within 0.2s."


def test_the_agent_hears_that_the_plugin_has_gone(daemon):
    socket = daemon.socket()
    tool = {"host": "library", "name": "find", "description": "Find", "writes": False}
    assert "result" in exchange(socket, request("tool.register", tool))
    run = daemon.chat("say([tool('library_find'), tool('library_find')])")
    assert json.loads(socket.recv(30))["method"] == "tool.call"
    socket.close()
    during, after = json.loads(daemon.client.run.wait(run.id).output_text)
    assert "disconnected before it answered" in during and "not connected any more" in after


def test_a_name_belongs_to_its_token_and_a_schema_must_be_one(daemon, plugin):
    plugin.lend()
    plugin.lend(name="everywhere", workspace=None)
    other = Plugin(daemon, daemon.holding("run"))
    for settings in ({}, {"workspace": None}, {"name": "everywhere"}):
        with refused("conflict"):
            other.lend(**settings)
    with refused("invalid_params", "not a JSON Schema"):
        plugin.lend(input_schema={"type": "object", "required": 3})


def test_a_loan_outlasts_a_restart(start_daemon):
    daemon = start_daemon()
    plugin = Plugin(daemon, daemon.connect())
    plugin.lend(writes=False)
    daemon.restart()
    daemon.wait_for_log("tool.lent", since=daemon.logs.index({"event": "end of log"}))
    assert daemon.finished_chat(ADD).output_text == '{"note":1}'


def test_a_loan_comes_back_when_a_second_window_that_took_it_over_lets_go(daemon, plugin):
    plugin.lend(lambda _: "first", writes=False)
    second = Plugin(daemon, daemon.connect()).lend(lambda _: "second", writes=False)
    assert daemon.finished_chat(ADD).output_text == "second"
    second.close()
    assert daemon.finished_chat(ADD).output_text == "first"


def test_a_write_that_a_request_could_not_show_in_full_is_refused(daemon, plugin):
    plugin.lend()
    source = "say(tool('library_add_note', text='a', more=json.loads('[' * 70 + ']' * 70)))"
    run = daemon.client.run.wait(daemon.chat(source).id)
    assert "nested over" in run.output_text and plugin.calls == []


def test_a_write_is_withdrawn_with_its_turn(daemon, plugin):
    plugin.lend()
    run = daemon.waiting_chat(ADD)
    daemon.client.run.interrupt(run.id)
    with refused("already_settled"):
        daemon.client.permission.decide(run.pending[0].id, decision="allow")
    daemon.client.run.cancel(run.id)
    assert plugin.calls == []


SLOW = r"^(a|aa)+\1$"


@pytest.mark.parametrize(
    "schema", [{"properties": {"text": {"pattern": SLOW}}}, {"patternProperties": {SLOW: False}}]
)
def test_a_pattern_that_backtracks_for_ever_fails_only_its_call(daemon, plugin, schema):
    plugin.lend(input_schema={"type": "object", **schema}, writes=False)
    source = "text = 'a' * 60 + '!'; say(tool('library_add_note', text=text, **{text: 1}))"
    assert "limit for backtracking" in daemon.finished_chat(source).output_text
    assert plugin.calls == []


def test_a_call_that_the_agent_asks_about_too_has_one_row(daemon, plugin):
    plugin.lend()
    source = f"""
        mcp("tools/list")
        call = dict(toolCallId="a", title="pilotd_library_add_note")
        request("session/request_permission", toolCall=call, options=OPTIONS)
        {ADD}
    """
    permission, _ = answered(daemon, "allow", source=source)
    rows = daemon.transcript(permission.run_id, "permission")
    assert [row.permission_id for row in rows] == [permission.id]
    assert daemon.client.permission.list(run_id=permission.run_id).items[0].rule == "own_tool"
