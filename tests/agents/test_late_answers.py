"""A person may take longer than any agent would wait for a tool by itself."""

import time
from contextlib import ExitStack

import pytest

from tests.agents.recipes import RECIPES
from tests.agents.test_abilities import asking
from tests.agents.test_live import rule, start
from tests.support.daemon import Daemon
from tests.support.model import Model

# Gemini and Qwen wait longest, for 600 s.
LATE = 615


def begin_waiting(agent, model):
    """Returns a run that waits for an answer, one that waits for an approval, and the calls."""
    client, calls = agent.daemon.client, []
    about = {"host": "library", "name": "add_note", "description": "Add a note"}
    client.lend(lambda call: calls.append(call.run_id) or "Note 7", **about)
    noting = agent.own_tool("library_add_note")
    question, repeats = asking(agent, "ASK"), []
    if agent.name == "gemini":
        # Its limit cannot be raised, so the daemon tells the model to call again.
        repeats = [
            rule("ASK", 1, tool_calls=question[0]["tool_calls"]),
            rule("NOTE", 1, tool_calls=noting[0]),
        ]
    steps = (rule("NOTE", number, tool_calls=round) for number, round in enumerate(noting))
    model.answer(*repeats, *question, *steps, rule("NOTE", text="Done."))
    return *(client.run.wait(start(agent, prompt).id) for prompt in ("ASK", "NOTE")), calls


def answer_late(agent, model, asked, noted, calls):
    """Returns what went wrong."""
    client = agent.daemon.client
    for run in (asked, noted):
        if not run.pending or client.run.get(run.id).pending != run.pending:
            return f"it does not wait in {run.title}: {model.heard()[-600:]}"
    client.run.reply(asked.id, text="Dover")
    client.permission.decide(noted.pending[0].id, decision="allow")
    ends = [client.run.wait(run.id).status for run in (asked, noted)]
    unheard = [word for word in ("Dover", "Note 7") if word not in model.heard()]
    return (
        None if (ends, unheard, calls) == (["completed"] * 2, [], [noted.id]) else (ends, unheard)
    )


@pytest.mark.long
@pytest.mark.timeout(LATE + 600)
def test_a_late_answer_and_a_late_approval_reach_the_model(agent_names, tmp_path):
    """All agents are in one test, so that they wait at the same time."""
    with ExitStack() as stack:
        waiting = {}
        for name in agent_names:
            (root := tmp_path / name).mkdir()
            model, daemon = stack.enter_context(Model(root)), Daemon(root)
            stack.callback(daemon.close)
            agent = RECIPES[name](daemon, model.url)
            agent.trust_workspace()
            waiting[name] = agent, model, *begin_waiting(agent.start(), model)
        # The time itself is what is tested.
        time.sleep(LATE)
        assert {name: answer_late(*waiting[name]) for name in waiting} == dict.fromkeys(waiting)
