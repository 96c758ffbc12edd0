import json
import re
from pathlib import Path

import pexpect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import SCRIPTED

ROOT = Path(__file__).parents[2]


def test_the_docs_list_exactly_the_events_that_are_logged():
    source = "".join(path.read_text() for path in (ROOT / "daemon").rglob("*.py"))
    # Plans and chats share some events, which the docs list once.
    source = re.sub(r'f"\{(name|noun\([\w.]+\))\}\.', '"plan.', source)
    logged = set(re.findall(r'log\.(?:debug|info|warning|error|exception)\(\s*"([^"]+)"', source))
    table = (
        (ROOT / "docs/monitoring.md").read_text().partition("### Events")[2].partition("\n## ")[0]
    )
    cells = "".join(line.split("|")[1] for line in table.splitlines() if line.startswith("|"))
    assert set(re.findall(r"`([^`]+)`", cells)) == logged


def test_lines_carry_ids_outcomes_and_durations_but_no_prompt_or_secret(start_daemon):
    key = "sk-from-the-config-123"
    daemon = start_daemon(backends={"scripted": {**SCRIPTED, "env": {"API_KEY": key}}})
    source = "raw(b'private words\\n'); ask(command='ls'); report()"
    plan = daemon.run_plan(daemon.agent_step(source, title="private words"))
    line = daemon.wait_for_log("run.finished")
    ids = {
        "plan_id": plan.id,
        "step_id": "a",
        "run_id": plan.steps[0].run_id,
        "backend": "scripted",
    }
    assert (ids | {"status": "completed", "level": "info"}).items() <= line.items()
    assert (
        line["seconds"] > 0
        and daemon.wait_for_log("plan.status", status="completed")["seconds"] > 0
    )
    daemon.wait_for_log("agent.noise")
    assert "private words" not in json.dumps(daemon.logs)

    daemon.configure(
        {"log_prompts": True, "backends": {"scripted": {**SCRIPTED, "env": {"API_KEY": key}}}}
    )
    daemon.client.daemon.reload()
    daemon.client.run.start(prompt=f"Use {key} or {daemon.token}", workspace=daemon.workspace)
    assert daemon.wait_for_log("run.prompt")["prompt"] == "Use [secret] or [secret]"


def test_a_librarys_line_is_json_with_a_stable_name(start_daemon):
    daemon = start_daemon()
    run = daemon.chat("""
        import socket, urllib.parse
        url = mcp_servers[0].get("url") or mcp_servers[0]["args"][-1]
        with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port)) as server:
            server.sendall(b"not HTTP\\r\\n\\r\\n")
            server.recv(1)
    """)
    assert daemon.wait_for_log("library.log")["logger"].startswith("uvicorn")
    daemon.client.run.wait(run.id)


def test_a_terminal_gets_colour(idle_daemon):
    program, *words = map(str, idle_daemon.command())
    with pexpect.spawn(program, words, env=idle_daemon.env, encoding="utf-8") as screen:
        screen.expect("daemon.ready")
        assert "\x1b[" in screen.before and "{" not in screen.before


def test_health_needs_no_token_and_metrics_do(start_daemon):
    daemon = start_daemon(log_level="info")
    assert daemon.http("/healthz") == (200, "ok\n")
    assert daemon.http("/metrics")[0] == 401
    assert (
        daemon.http("/metrics", daemon.client.token.create(name="a", scopes=["run"]).secret)[0]
        == 403
    )
    daemon.finished_chat("")
    daemon.client.run.wait(daemon.chat("ask(command='deploy')").id)

    text = daemon.http("/metrics", daemon.client.token.create(name="b", scopes=["read"]).secret)[1]
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    finished = ("scripted", "run.finished", "completed")
    assert samples["pilotd_events_total", *finished] == 1
    assert samples["pilotd_event_seconds_total", *finished] > 0
    assert samples["pilotd_runs", "scripted", "waiting_permission"] == 1
    assert samples["pilotd_pending", "permission"] == samples["pilotd_healthy",] == 1
    assert samples["process_resident_memory_bytes",] > 0
