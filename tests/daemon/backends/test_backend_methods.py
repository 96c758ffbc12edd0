from tests.support.daemon import SCRIPTED, scripted
from tests.support.wire import refused


def test_an_agent_on_path_is_a_backend_with_no_config(start_daemon):
    daemon = start_daemon()
    assert [backend.id for backend in daemon.client.backend.list().items] == ["load", "scripted"]
    assert daemon.client.backend.get("vibe").state == "missing"
    program = daemon.root / "bin/vibe-acp"
    program.write_text(f"#!/bin/sh\nexec {' '.join(SCRIPTED['command'])}\n")
    program.chmod(0o755)
    assert daemon.client.backend.get("vibe").state == "idle"
    assert "vibe" in [profile.id for profile in daemon.client.profile.list().items]
    # This stand-in has no mode in which Vibe is known to ask, so it is not set to work.
    assert 'no mode "ask"' in daemon.finished_chat("", "vibe").error.message
    with refused("not_found", 'Did you mean "vibe"?'):
        daemon.client.backend.get("vibes")


def test_connecting_shows_the_version_and_choices_or_the_error(start_daemon):
    daemon = start_daemon(backends={"broken": {"command": ["sh", "-c", "echo oops >&2"]}})
    backend = daemon.client.backend.connect("scripted")
    assert (backend.state, backend.agent, backend.version) == ("connected", "scripted", "1.0")
    assert [choice.id for choice in backend.choices.models] == ["small", "large"]
    broken = daemon.client.backend.connect("broken")
    assert (broken.state, broken.error.kind) == ("error", "agent_exited")
    assert not daemon.client.run.list().items


def test_disconnecting_lets_go_of_its_chats_until_one_is_wanted(start_daemon):
    daemon = start_daemon()
    waiting, working = daemon.waiting_chat(""), daemon.chat("say('busy'); cancelled.wait()")
    daemon.until_text("busy")
    assert daemon.client.backend.get("scripted").active_runs == 1
    backend = daemon.client.backend.disconnect("scripted")
    assert (backend.state, backend.active_runs) == ("disconnected", 0)
    assert {run.status for run in daemon.client.run.list().items} == {"disconnected"}
    daemon.client.run.connect(waiting.id)
    daemon.client.run.wait(waiting.id)
    assert daemon.client.backend.get("scripted").state == "connected"
    assert daemon.client.run.get(working.id).status == "disconnected"


def test_a_profiles_mcp_servers_reach_its_agent(start_daemon):
    servers = {
        "local": {"command": ["cat", "-u"], "env": {"A": "b"}},
        "web": {"url": "http://127.0.0.1:1/mcp", "headers": {"X": "y"}},
        "gone": {"command": ["no-such-server"]},
    }
    profiles = {
        "tools": {"backend": "scripted", "mcp_servers": ["local", "web"]},
        "lacking": {"backend": "scripted", "mcp_servers": ["gone"]},
    }
    backends = {"scripted": scripted("CAPABILITIES = {'mcpCapabilities': {'http': True}}")}
    daemon = start_daemon(mcp_servers=servers, profiles=profiles, backends=backends)
    daemon.finished_chat("", "tools")
    local, web, _own = daemon.sent_to_agents()[1]["params"]["mcpServers"]
    assert (local["command"], local["args"]) == (str(daemon.root / "bin/cat"), ["-u"])
    assert (web["type"], web["headers"]) == ("http", [{"name": "X", "value": "y"}])
    assert "no-such-server" in daemon.finished_chat("", "lacking").error.message
