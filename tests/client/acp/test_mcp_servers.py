"""The editor's MCP servers."""

import re
import sys

import psutil

from pilotd_client.acp.mcp_servers import word
from tests.client.acp.editor import Editor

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


def test_a_prompt_that_is_cancelled_while_a_server_starts_is_not_carried_out(daemon):
    editor = Editor(daemon)
    editor.place["mcpServers"] = [{"name": "slow", "command": "sleep", "args": ["99"], "env": []}]
    editor.open().begin("session/prompt", **editor.session, prompt=[{"type": "text", "text": "Go"}])
    editor.send(method="session/cancel", params=editor.session)
    assert editor.receive()["result"] == {"stopReason": "cancelled"}
    assert daemon.client.run.list(workspace=daemon.workspace).items == []
    editor.close()
