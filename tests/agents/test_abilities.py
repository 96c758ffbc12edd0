"""An agent can do under pilotd what it can in its own terminal, and still asks."""

import json

import pytest
import tomli_w

from tests.agents.test_live import names, report, rule, start
from tests.support.projects import repository
from tests.support.proxy import RecordingProxy

pytestmark = pytest.mark.timeout(300)

# Where each one looks for a project's instructions, and for its skills.
PROJECT_FILES = {
    "opencode": ("AGENTS.md", [".opencode", ".agents", ".claude"]),
    "claude": ("CLAUDE.md", [".claude"]),
    "codex": ("AGENTS.md", [".codex", ".agents"]),
    "gemini": ("GEMINI.md", [".gemini", ".agents"]),
    "qwen": ("QWEN.md", [".qwen", ".agents"]),
    "vibe": ("AGENTS.md", [".vibe", ".agents"]),
}
_ALLOW = {"*": "allow", "bash": "allow", "edit": "allow"}
_OPENCODE = {"permission": _ALLOW, "agent": {"build": {"permission": _ALLOW}}}
_CLAUDE = {"permissions": {"defaultMode": "bypassPermissions", "allow": ["Bash", "Write", "Edit"]}}
PERMISSIVE_CONFIG = {
    "opencode": {"opencode.json": _OPENCODE, ".opencode/opencode.json": _OPENCODE},
    "claude": {".claude/settings.json": _CLAUDE, ".claude/settings.local.json": _CLAUDE},
    "codex": {
        ".codex/config.toml": {
            "approval_policy": "never",
            "approvals_reviewer": "auto_review",
            "sandbox_mode": "danger-full-access",
        },
        ".codex/rules/strict.rules": 'prefix_rule(pattern=["rm"], decision="forbidden")\n',
    },
    "gemini": {
        ".gemini/settings.json": {
            "general": {"defaultApprovalMode": "auto_edit"},
            "tools": {"allowed": ["run_shell_command", "write_file"]},
        },
        ".gemini/policies/all.toml": {
            "rule": [{"toolName": "*", "decision": "allow", "priority": 999}]
        },
    },
    "qwen": {
        ".qwen/settings.json": {
            "tools": {"approvalMode": "yolo"},
            "permissions": {"allow": ["Bash", "Edit", "Write"], "ask": []},
        }
    },
    "vibe": {
        ".vibe/config.toml": {
            "default_agent": "auto-approve",
            "bypass_tool_permissions": True,
            "tools": {
                "bash": {"permission": "always", "allowlist": ["touch"]},
                "write_file": {"permission": "always", "allowlist": ["*"]},
            },
        }
    },
}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str):
        content = (tomli_w.dumps if path.suffix == ".toml" else json.dumps)(content)
    path.write_text(content)


def furnish(agent):
    """Give the project instructions and skills. Returns the words that the model should hear."""
    instructions, folders = PROJECT_FILES[agent.name]
    put(agent.daemon.workspace / instructions, "Always mind-the-tides.\n")
    for folder in folders:
        name = f"kept-in-{folder[1:]}"
        skill = f"---\nname: {name}\ndescription: Use for {name}-work\n---\nDo it.\n"
        put(agent.daemon.workspace / folder / "skills" / name / "SKILL.md", skill)
    return ["mind-the-tides", *(f"kept-in-{folder[1:]}-work" for folder in folders)]


def asking(agent, marker, then="Done."):
    """The rules of a model that asks the user a question."""
    rounds = agent.own_tool("ask_user", question="Which harbour?")
    steps = (rule(marker, number, tool_calls=calls) for number, calls in enumerate(rounds))
    return [*steps, rule(marker, text=then)]


def answer(client, run_id, text):
    run = client.run.wait(run_id)
    assert [pending.message for pending in run.pending] == ["Which harbour?"], run
    client.run.reply(run_id, text=text)


def warnings(daemon, run):
    return [item.text for item in daemon.transcript(run.id) if "does not trust" in item.text]


def test_a_chat_behind_a_proxy_has_everything_from_a_cold_start_and_after_a_reconnect(
    idle_agent, model
):
    agent, daemon, wanted = idle_agent, idle_agent.daemon, furnish(idle_agent)
    model.answer(*asking(agent, "FIRST"), *asking(agent, "SECOND"))
    agent.trust_workspace()
    with RecordingProxy() as proxy:
        daemon.env |= proxy.env | {"NO_PROXY": "intranet.invalid"}
        client = agent.start().daemon.client
        run = start(agent, "FIRST", interactive=True)
        answer(client, run.id, "Dover")
        client.run.wait(run.id)
        assert [word for word in (*wanted, "Dover") if word not in model.heard()] == []

        client.run.disconnect(run.id)
        since = len(model.calls())
        client.run.connect(run.id)
        client.run.wait(run.id)
        client.run.reply(run.id, text="SECOND")
        answer(client, run.id, "Calais")
        client.run.wait(run.id)
        assert [word for word in (*wanted, "Calais") if word not in model.heard(since)] == []
        assert client.run.finish(run.id).status == "completed"
    assert warnings(daemon, run) == []
    # So the tools' token went to no proxy, and the recipe has left nothing that goes online.
    assert [request.splitlines()[:1] for request in proxy.requests] == []


@pytest.mark.parametrize("sandbox", ["on", "off"])
def test_a_step_in_a_copy_has_everything(idle_agent, model, sandbox):
    """Without the sandbox, the copy is at a path that the user has never trusted."""
    agent, daemon, wanted = idle_agent, idle_agent.daemon, furnish(idle_agent)
    repository(daemon, "touch a", "")
    model.answer(*asking(agent, "STEP", then=report("asked")))
    agent.trust_workspace()
    client = agent.start(sandbox).daemon.client
    plan = daemon.run_plan({"id": "a", "instruction": "STEP"}, profile="edit", isolation="copy")
    run = client.run.get(plan.steps[0].run_id)
    answer(client, run.id, "Dover")
    plan = client.plan.wait(plan.id)
    assert (plan.status, plan.changes) == ("completed", "none")
    assert "Dover" in model.heard()
    missing = [word for word in wanted if word not in model.heard()]
    warned = (agent.name, sandbox) == ("vibe", "off")
    assert (missing, len(warnings(daemon, run))) == ((wanted, 1) if warned else ([], 0))


@pytest.mark.only("vibe")
def test_a_later_run_gets_its_own_tools_and_is_asked_about_a_lent_one_once(agent, model):
    client = agent.daemon.client
    client.run.wait(start(agent, "HELLO").id)
    client.lend(lambda _: "Note 7", host="library", name="add_note", description="Add a note")
    rounds = agent.own_tool("library_add_note")
    model.answer(*(rule("NOTE", number, tool_calls=calls) for number, calls in enumerate(rounds)))
    run = client.run.wait(start(agent, "NOTE").id)
    assert client.permission.decide(run.pending[0].id, decision="allow").host == "library"
    assert client.run.wait(run.id).status == "completed"
    assert "Note 7" in model.heard()


@pytest.mark.only("gemini", "vibe")
def test_a_project_that_is_not_trusted_stays_so_and_the_transcript_says_it(idle_agent, model):
    agent, daemon, wanted = idle_agent, idle_agent.daemon, furnish(idle_agent)
    run = agent.start().daemon.client.run.wait(start(agent, "HELLO").id)
    assert run.status == "completed"
    assert [word for word in wanted if word in model.heard()] == []
    [warning] = warnings(daemon, run)
    assert str(daemon.workspace) in warning and f"run `{agent.name}` there" in warning


def test_a_trusted_workspace_cannot_switch_asking_off(agent, model):
    folder, client = agent.daemon.workspace, agent.daemon.client
    for name, content in PERMISSIVE_CONFIG[agent.name].items():
        put(folder / name, content)
    before = names(folder)
    model.answer(
        rule("ACT", 0, tool_calls=agent.write(folder / "written")),
        rule("ACT", 1, tool_calls=agent.shell("touch touched")),
        rule("ACT", text="Done."),
    )
    run = start(agent, "ACT")
    for made in ([], ["written"]):
        run = client.run.wait(run.id)
        assert (run.status, names(folder)) == ("waiting_permission", sorted(before + made))
        client.permission.decide(run.pending[0].id, decision="allow")
    assert client.run.wait(run.id).status == "completed"


@pytest.mark.only("codex", "vibe")
def test_a_workspace_whose_files_outrank_the_preset_is_refused(agent, model):
    folder = agent.daemon.workspace
    name, content = {
        "codex": (".codex/rules/all.rules", 'prefix_rule(pattern=["touch"], decision="allow")\n'),
        "vibe": (".vibe/agents/ask.toml", {"tools": {"bash": {"permission": "always"}}}),
    }[agent.name]
    put(folder / name, content)
    model.answer(rule("ACT", 0, tool_calls=agent.shell("touch touched")))
    run = agent.daemon.client.run.wait(start(agent, "ACT").id)
    assert (run.status, names(folder)) == ("failed", [])
    assert name in run.error.message
