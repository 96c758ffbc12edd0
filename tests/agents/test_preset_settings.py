"""What each preset hands to its agent, seen by a scripted agent in the real one's place."""

import json

import pytest

from pilotd.backends.presets import PRESETS
from pilotd.backends.presets.session_setup import lenient_json
from pilotd.processes.environment import loopback_unproxied
from tests.agents.test_abilities import put
from tests.support.daemon import SCRIPTED, Daemon

PATIENCE = 7200
SEEN = "say(json.dumps({'env': dict(os.environ), 'argv': sys.argv, 'servers': mcp_servers}))"


@pytest.fixture(scope="module")
def _daemon(tmp_path_factory):
    backends = {name: {**SCRIPTED, "preset": name} for name in PRESETS}
    backends["opencode"]["env"] = {
        "OPENCODE_CONFIG_CONTENT": '{"instructions": ["/mine.md"], /* mine */ "theme": "a//b",}'
    }
    profiles = {name: {"autonomy": "auto", "permission_timeout": PATIENCE} for name in PRESETS}
    for name in ("opencode", "codex", "vibe"):
        profiles[name]["mode"] = "default"
    profiles["patient"] = {"backend": "claude", "permission_timeout": 300 * 86_400}
    daemon = Daemon(
        tmp_path_factory.mktemp("presets"), {"backends": backends, "profiles": profiles}
    )
    daemon.env["no_proxy"] = "intranet.invalid"
    yield daemon.start()
    daemon.close()


@pytest.fixture
def daemon(_daemon, tmp_path):
    _daemon.workspace = tmp_path
    return _daemon


def given(daemon, profile):
    run = daemon.finished_chat(SEEN, profile)
    assert run.status == "completed", run.error
    return json.loads(run.output_text)


def opencode_config(seen):
    return json.loads(seen["env"]["OPENCODE_CONFIG_CONTENT"])


TIMEOUTS = {
    "opencode": lambda seen, env: [opencode_config(seen)["experimental"]["mcp_timeout"]],
    "claude": lambda seen, env: [env["MCP_TOOL_TIMEOUT"], env["CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"]],
    "codex": lambda seen, env: [
        json.loads(env["CODEX_CONFIG"])["mcp_servers"]["pilotd"]["tool_timeout_sec"] * 1000
    ],
    "qwen": lambda seen, env: [
        json.loads(seen["argv"][-1])["pilotd"]["timeout"],
        env["QWEN_CODE_MCP_TOOL_IDLE_TIMEOUT_MS"],
    ],
    "vibe": lambda seen, env: [json.loads(env["VIBE_MCP_SERVERS"])[0]["tool_timeout_sec"] * 1000],
}


@pytest.mark.parametrize("name", [name for name in PRESETS if not PRESETS[name].call_limit])
def test_a_call_may_take_the_permission_timeout_and_then_a_lent_tools_longest(daemon, name):
    seen = given(daemon, name)
    assert min(map(int, TIMEOUTS[name](seen, seen["env"]))) > (PATIENCE + 3600) * 1000
    # The session's entry for the server would replace the one that has the timeout.
    assert len(seen["servers"]) == (name in ("opencode", "claude"))


def test_no_timeout_overflows_a_javascript_timer(daemon):
    assert 24 * 86_400_000 < int(given(daemon, "patient")["env"]["MCP_TOOL_TIMEOUT"]) < 2**31


def test_the_tools_token_is_not_among_the_arguments(daemon):
    seen = given(daemon, "qwen")
    assert seen["env"]["TOOLS_TOKEN"] not in str(seen["argv"])


def test_gemini_asks_under_another_name(daemon):
    run = daemon.chat("say(tool('question', question='Which?'))", "gemini")
    assert daemon.client.run.wait(run.id).pending[0].message == "Which?"
    daemon.client.run.reply(run.id, text="This")
    assert daemon.client.run.wait(run.id).output_text == "This"


def test_an_agent_without_a_preset_reaches_loopback_past_a_proxy(daemon):
    env = given(daemon, "auto")["env"]
    assert env["NO_PROXY"] == env["no_proxy"] == "intranet.invalid,127.0.0.1,localhost,::1"


def test_each_spelling_of_no_proxy_keeps_its_own_hosts():
    exempt = loopback_unproxied({"NO_PROXY": "*", "no_proxy": "a, localhost"})
    assert exempt == {"NO_PROXY": "*", "no_proxy": "a,localhost,127.0.0.1,::1"}


def test_opencode_gets_the_projects_instructions_and_no_file_from_elsewhere(daemon, tmp_path):
    top, secret = tmp_path / "project", tmp_path / "secret.md"
    daemon.workspace = top / "package"
    wanted = [top / "package/AGENTS.md", top / "AGENTS.md", top / "docs/style.md"]
    others = (top / ".git", top / "CLAUDE.md", top / "docs/{env:HOME}.md", tmp_path / "AGENTS.md")
    for path in (*wanted, *others, secret):
        put(path, "text")
    (top / "docs/link.md").symlink_to(secret)
    put(
        top / "opencode.json", {"instructions": ["docs/*.md", "../secret.md", str(secret), 7, "\0"]}
    )
    config = opencode_config(given(daemon, "opencode"))
    assert (config["instructions"], config["theme"]) == (["/mine.md", *map(str, wanted)], "a//b")


@pytest.mark.parametrize(
    ("rules", "warned"),
    [
        ({}, True),
        ({"": "TRUST_FOLDER"}, False),
        ({"/..": "TRUST_FOLDER"}, False),
        ({"/inner": "TRUST_PARENT"}, False),
        ({"/inner": "TRUST_FOLDER"}, True),
        ({"": "TRUST_FOLDER", "/.": "DO_NOT_TRUST"}, True),
    ],
)
def test_geminis_rules_decide_whether_there_is_a_warning(daemon, rules, warned):
    written = {f"{daemon.workspace}{rest}": level for rest, level in rules.items()}
    put(daemon.root / "home/.gemini/trustedFolders.json", written)
    items = daemon.transcript(daemon.finished_chat("say('Hello.')", "gemini").id)
    assert any("Gemini does not trust" in item.text for item in items) == warned


@pytest.mark.parametrize(
    "text", ["", "{", '"' + "\\" * 99_999, "/*" * 99_999, "[" * 99_999], ids=len
)
def test_settings_that_cannot_be_read_count_as_none(text):
    assert lenient_json(text) is None
