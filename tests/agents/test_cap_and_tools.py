"""No tool of an agent's lets the model work outside the rounds that the cap counts."""

import re

import pytest

from tests.agents.test_abilities import put
from tests.agents.test_live import names, report, rule, start
from tests.support.scripted_model import TOKENS_IN, TOKENS_OUT, offered_tools

pytestmark = pytest.mark.timeout(300)

# Before you class a new tool, find out whether it can call the model, now or later. If it can,
# the preset must turn it off.
CLASSES = {
    "opencode": {
        "acts": "bash edit write webfetch",
        "reads": "glob grep read skill",
        "keeps notes": "todowrite",
    },
    "claude": {
        "acts": "Bash Edit Write NotebookEdit EnterWorktree ExitWorktree TaskStop",
        "reads": "Read Skill",
        "makes one bounded call of its own": "WebFetch WebSearch",
        "talks to the user": "AskUserQuestion EnterPlanMode ExitPlanMode ReportFindings",
        "reaches other tools": "ToolSearch DeferredToolPlaceholder",
    },
    "codex": {
        "acts": "apply_patch exec_command write_stdin",
        "reads": "list_mcp_resources list_mcp_resource_templates read_mcp_resource view_image "
        "web_search",
        "talks to the user": "request_user_input request_user_input_async",
        "waits": "clock__curr_time sleep",
        "reaches other tools": "exec wait",
    },
    "gemini": {
        "acts": "replace run_shell_command write_file",
        "reads": "activate_skill glob grep_search list_background_processes list_directory "
        "read_background_output read_file",
        "makes one bounded call of its own": "google_web_search web_fetch",
        "keeps notes": "update_topic write_todos",
        "talks to the user": "enter_plan_mode",
    },
    "qwen": {
        "acts": "edit enter_worktree exit_worktree notebook_edit run_shell_command task_stop "
        "write_file",
        "reads": "glob grep_search read_file read_mcp_resource skill zoom_image",
        "makes one bounded call of its own": "web_fetch",
        "keeps notes": "record_artifact",
        "talks to the user": "ask_user_question enter_plan_mode exit_plan_mode report_findings",
        "reaches other tools": "tool_call tool_search",
    },
    "vibe": {
        "acts": "bash edit write_file",
        "reads": "read_file skill",
        "keeps notes": "todo unified_harness_scratchpad",
        "talks to the user": "ask_user_question",
        "waits": "sleep",
        "reaches other tools": "run_typescript search_tool_functions",
    },
}
OURS = re.compile(r".*(load_skill|save_skill|ask_user|pilotd_question)")
# How each one names the tools that it holds back until the model asks for them.
HELD_BACK = {
    "claude": r"(?s)before calling them:\n(.*?)\n\n",
    "codex": r"### `(\w+)`",
    "qwen": r'(?m)^- "(\w+)"',
    "vibe": r"\b(?:file_system|self|vibe|process|subagent)\.(\w+)\b",
}
SUBAGENT = {
    "opencode": ("task", {"subagent_type": "general", "description": "Go", "prompt": "INNER"}),
    "claude": ("Agent", {"description": "Go", "prompt": "INNER"}),
    "codex": ("spawn_agent", {"message": "INNER"}),
    "gemini": ("invoke_agent", {"agent_name": "generalist", "prompt": "INNER"}),
    "qwen": ("agent", {"description": "Go", "prompt": "INNER", "run_in_background": False}),
    "vibe": (
        "run_typescript",
        {
            "code": "async function main() { const agentName = 'a';"
            "await tools.subagent.spawn({agentName, message: 'INNER'});"
            "return await tools.subagent.wait({agentName, timeoutMs: 60000}) }"
        },
    ),
}


def strings(value):
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)
    elif isinstance(value, str):
        yield value


def on_offer(agent, body):
    # Codex puts the tools of a model from its catalogue among the input.
    tools = [tool for part in (body, *body.get("input", ())) for tool in part.get("tools", ())]
    found = {
        *offered_tools({"tools": tools}),
        *(t["type"] for t in tools if "web" in t.get("type", "")),
    }
    if pattern := HELD_BACK.get(agent.name):
        found |= {*" ".join(m for text in strings(body) for m in re.findall(pattern, text)).split()}
    return {name for name in found if not OURS.fullmatch(name)}


def unclassed(agent, calls):
    offered = {name for call in calls for name in on_offer(agent, call["body"])}
    assert len(offered) > 5
    return sorted(offered - {*" ".join(CLASSES[agent.name].values()).split()})


def is_for_a_title(agent, call):
    """The adapters of Claude and Codex make such calls, which no setting turns off."""
    return agent.name in ("claude", "codex") and not call["tools"]


def test_every_tool_is_classed_and_every_call_of_the_model_is_counted(agent, model):
    client = agent.daemon.client
    first = agent.write(agent.daemon.workspace / "f")
    if agent.name == "vibe":
        groups = {
            "mode": "all_connector_capabilities",
            "connectors": ["file_system", "self", "vibe"],
        }
        first = [{"name": "search_tool_functions", "arguments": groups}]
    model.answer(rule("FIRST", 0, tool_calls=first))
    run = client.run.wait(
        start(agent, "FIRST, remember that I like tea", "auto", interactive=True).id
    )
    # What an agent does in the background after a turn shows by the end of the next.
    client.run.reply(run.id, text="SECOND")
    run = client.run.finish(client.run.wait(run.id).id)
    calls = [call for call in model.calls() if not is_for_a_title(agent, call)]
    assert unclassed(agent, calls) == []
    titles = 3 if agent.name == "claude" else 2
    assert (len(calls), len(model.calls()) <= 3 + titles) == (3, True)
    # opencode reports only the last round of a turn.
    assert run.usage.total_tokens == (2 if agent.name == "opencode" else 3) * (
        TOKENS_IN + TOKENS_OUT
    )


@pytest.mark.only("codex")
def test_the_tools_of_a_model_from_codexs_catalogue_are_classed(idle_agent, model):
    [(path, settings)] = idle_agent.settings.items()
    idle_agent.keep(str(path), settings | {"model": "gpt-6-sol"})
    idle_agent.start().daemon.client.run.wait(start(idle_agent, "HELLO").id)
    calls = [call for call in model.calls() if call["body"]["model"] == "gpt-6-sol"]
    assert unclassed(idle_agent, calls) == []


def loop_within(agent, model, tool, arguments):
    """Run a step whose first call starts an endless loop, if it can. Returns the step."""
    model.answer(
        rule("OUTER", 0, tool_calls=[{"name": tool, "arguments": arguments}]),
        # An agent that does not wait for its subagent is kept at work meanwhile.
        rule("OUTER", text=report("delegated"), delay=1),
        rule("INNER", tool_calls=agent.write(agent.daemon.workspace / "n{round}")),
    )
    return agent.daemon.run_plan({"id": "a", "instruction": "OUTER"}, profile="auto").steps[0]


def test_an_endless_loop_in_a_subagent_does_not_start(agent, model):
    step = loop_within(agent, model, *SUBAGENT[agent.name])
    inner = [call for call in model.calls() if call["reply"].get("when") == {"contains": "INNER"}]
    assert (step.status, len(inner), names(agent.daemon.workspace)) == ("completed", 0, [])


@pytest.mark.only("claude")
def test_an_endless_loop_in_a_skill_that_forks_stops_at_the_cap(agent, model):
    skill = "---\nname: forks\ndescription: Forks\ncontext: fork\n---\nINNER\n"
    put(agent.daemon.workspace / ".claude/skills/forks/SKILL.md", skill)
    step = loop_within(agent, model, "Skill", {"skill": "forks"})
    assert (step.error.kind, len(names(agent.daemon.workspace))) == ("iteration_cap", 10)

    model.answer(rule("OUTER", 0, tool_calls=[{"name": "Skill", "arguments": {"skill": "forks"}}]))
    run = agent.daemon.client.run.wait(start(agent, "OUTER", "auto").id)
    plain = agent.daemon.client.run.wait(start(agent, "HELLO", "auto").id)
    # The subagent's round is in the cost, although Claude leaves it out of the tokens.
    assert run.usage.cost == pytest.approx(3 * plain.usage.cost)
