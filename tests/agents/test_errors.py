"""Each provider's real errors, through each real agent that uses that provider's API."""

from datetime import UTC, datetime

import pytest

from tests.support.provider_errors import KINDS, errors_of

pytestmark = pytest.mark.timeout(300)

PROVIDERS = {"claude": "anthropic", "gemini": "google"}
# Vibe tells its client nothing of a 429 but the status, and Codex nothing of a rate limit's reset.
ALL_ALIKE = {("vibe", "no_credit"), ("vibe", "usage_limit")}
WITHOUT_TIME = {("vibe", "rate_limit"), ("vibe", "usage_limit"), ("codex", "rate_limit")}


def test_each_error_has_its_kind_and_leaves_the_chat_open(idle_agent, model):
    """One conversation meets them all in turn, and goes on with its history afterwards."""
    agent, daemon = idle_agent, idle_agent.daemon
    agent.trust_workspace()
    agent.start(limits={"provider_patience": 1, "idle_timeout": 25})
    runs, errors = daemon.client.run, errors_of(PROVIDERS.get(agent.name, "openai"))
    params = {"profile": "ask", "workspace": daemon.workspace, "interactive": True}
    run = runs.wait(runs.start(prompt="Remember zebra", **params).id)
    found, expected = {}, {}
    # Last, since an agent may drop history to make room.
    for case in (
        "no_credit",
        "rate_limit",
        "usage_limit",
        "overload",
        "history",
        "context_overflow",
    ):
        if case == "history":
            model.answer()
        else:
            model.refuse(errors[case])
        if run.error and run.error.retry_at:
            daemon.client.backend.connect(agent.name)
        runs.reply(run.id, text=f"Now {case}")
        run = runs.wait(run.id)
        assert run.status == "waiting_user", (case, run.error)
        if case == "history":
            # The very last call may be for a title.
            last = [call for call in model.calls() if call["tools"]][-1]
            assert run.error is None and "zebra" in str(last["body"])
            continue
        left = run.error.retry_at and (run.error.retry_at - datetime.now(UTC)).total_seconds()
        said = None if (agent.name, case) in WITHOUT_TIME else errors[case].get("resets_in")
        found[case] = run.error.kind.value, left
        kind = "rate_limited" if (agent.name, case) in ALL_ALIKE else KINDS[case]
        expected[case] = kind, said and pytest.approx(said, abs=200)
    assert found == expected


def test_a_wrong_key_leads_to_sign_in_and_says_so(idle_agent, model):
    daemon = idle_agent.daemon
    idle_agent.start(limits={"provider_patience": 1})
    model.refuse(errors_of(PROVIDERS.get(idle_agent.name, "openai"))["wrong_key"])
    run = daemon.client.run.start(prompt="Hello", profile="ask", workspace=daemon.workspace)
    run = daemon.client.run.wait(run.id)
    assert run.status == "waiting_auth" and "refused the key" in run.pending[0].message


def test_a_chat_whose_first_turn_failed_goes_on_in_a_new_process(agent, model):
    daemon, runs = agent.daemon, agent.daemon.client.run
    model.refuse({"status": 400, "body": {"error": {"code": 400, "message": "Not like this."}}})
    params = {"profile": "ask", "workspace": daemon.workspace, "interactive": True}
    run = runs.wait(runs.start(prompt="Remember zebra", **params).id)
    assert (run.status, run.error.kind) == ("waiting_user", "agent_error")
    model.answer()
    runs.disconnect(run.id)
    runs.reply(run.id, text="Try again")
    run = runs.wait(run.id)
    assert (run.status, run.error) == ("waiting_user", None)
    assert any("Try again" in b and "zebra" in b for b in (str(c["body"]) for c in model.calls()))


@pytest.mark.only("opencode")
def test_the_plugin_leaves_no_setting_to_the_agents_commands(agent, model):
    daemon = agent.daemon
    model.answer({"when": {"round": 0}, "tool_calls": agent.shell("env > seen")})
    run = daemon.client.run.start(prompt="Hello", profile="auto", workspace=daemon.workspace)
    assert daemon.client.run.wait(run.id).status == "completed"
    seen = (daemon.workspace / "seen").read_text()
    assert "PATH=" in seen and "npm_config_fetch" not in seen and "PILOT_START" not in seen
