"""The presets against recordings of their agents, which need no installation."""

import sys
from pathlib import Path

import pytest

from tests.support.daemon import SUPPORT, Daemon

CAPTURES = Path(__file__).parent / "captures"
AGENTS = ("claude", "codex", "gemini", "qwen", "vibe")

pytestmark = pytest.mark.parametrize("name", AGENTS)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Each recording is a backend, named like `codex-loop`."""
    backends, profiles = {}, {}
    for path in CAPTURES.glob("*/*.jsonl"):
        key = f"{path.parent.name}-{path.stem}"
        command = [sys.executable, "-S", str(SUPPORT / "replay_agent.py")]
        backends[key] = {
            "preset": path.parent.name,
            "command": command,
            "env": {"CAPTURE": str(path)},
        }
        profiles[key] = {"autonomy": "read_only" if path.stem == "reject" else "auto"}
        profiles[key] |= {"idle_timeout": 2} if path.stem == "http_429" else {}
    daemon = Daemon(
        tmp_path_factory.mktemp("captures"), {"backends": backends, "profiles": profiles}
    )
    yield daemon.start()
    daemon.close()


def play(daemon, name, scenario, **params):
    run = daemon.client.run.start(
        prompt="FIRST", profile=f"{name}-{scenario}", workspace=daemon.workspace, **params
    )
    return daemon.client.run.wait(run.id)


def test_three_rounds_count_as_three(daemon, name):
    run = play(daemon, name, "rounds")
    assert (run.status, run.iterations, run.output_text) == ("completed", 3, "Done.")
    calls = daemon.transcript(run.id, "tool_call")
    assert [call.input_summary for call in calls] == [
        f"touch {n}" for n in ("p0", "p1", "p2", "s1", "s2")
    ]
    assert (run.usage.total_tokens, run.usage.cost) == (4080, 0.0176 if name == "claude" else None)
    assert run.usage.context_used and run.usage.context_limit and run.choices.models


def test_the_session_is_put_in_a_mode_that_asks(daemon, name):
    asking = {"codex": "read-only", "vibe": "ask"}.get(name, "default")
    assert play(daemon, name, "rounds").mode == asking


def test_rounds_that_show_no_call_are_counted(daemon, name):
    step = {"id": "a"}
    plan = daemon.run_plan(
        step, profile=f"{name}-hidden_rounds", max_iterations=2, on_failure="fail"
    )
    assert plan.steps[0].error.kind == "iteration_cap"


def test_a_loop_gets_exactly_ten_permissions(daemon, name):
    plan = daemon.run_plan({"id": "a"}, profile=f"{name}-loop", on_failure="fail")
    assert plan.steps[0].error.kind == "iteration_cap"
    requests = daemon.client.permission.list(plan_id=plan.id).items
    assert [request.status for request in requests] == ["allowed"] * 10 + ["withdrawn"]
    assert {path for request in requests[:10] for path in request.detail.paths} == {
        str(daemon.workspace / f"n{n}") for n in range(10)
    }


def test_a_denial_is_not_a_failure(daemon, name):
    run = play(daemon, name, "reject")
    request = daemon.client.permission.list(run_id=run.id).items[0]
    assert (run.status, request.kind, request.status) == ("completed", "edit", "denied")
    assert "+hello" in request.preview


def test_a_reconnect_repeats_nothing(daemon, name):
    run = play(daemon, name, "resume", interactive=True)
    daemon.client.run.disconnect(run.id)
    daemon.client.run.reply(run.id, text="AGAIN")
    daemon.client.run.wait(run.id)
    run = daemon.client.run.finish(run.id)
    said = [
        item.text for item in daemon.transcript(run.id, "message") if "Warning" not in item.text
    ]
    assert said == ["FIRST", "Done.", "AGAIN", "Still here."]
    assert len(daemon.transcript(run.id, "tool_call")) == 1


def test_a_provider_401_asks_for_sign_in(daemon, name):
    assert play(daemon, name, "http_401").status == "waiting_auth"


def test_a_provider_429_is_never_a_success(daemon, name):
    # Qwen was recorded without the preset's script, which is what reports its retries.
    kind = "stalled" if name == "qwen" else "rate_limited"
    assert play(daemon, name, "http_429").error.kind == kind
