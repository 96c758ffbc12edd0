"""Chats in a copy, and chats that continue others."""

import signal

import pytest

from tests.support.daemon import every, scripted
from tests.support.projects import repository, sh
from tests.support.wire import refused


def chat(daemon, source, profile="edit", **params):
    return daemon.client.run.wait(daemon.chat(source, profile, **params).id)


@pytest.mark.parametrize("profile", ["edit", "boxed"])
def test_the_folder_is_untouched_until_the_changes_are_applied(daemon, profile):
    repository(daemon)
    run = chat(daemon, "write('a.txt', 'b')", profile, isolation="copy", interactive=True)
    shown = daemon.client.run.diff(run.id)
    assert ([file.path for file in shown.files], sh(daemon, "cat a.txt")) == (["a.txt"], "a\n")
    with refused("invalid_state", "apply"):
        daemon.client.run.apply(run.id)
    assert daemon.client.run.finish(run.id).actions == ["diff", "apply", "discard"]
    assert run.id in [p.run_id for p in every(daemon.client.inbox.list, include=["changes"])]
    with refused("stale_revision"):
        daemon.client.run.apply(run.id, snapshot="0" * 40)
    assert daemon.client.run.apply(run.id, snapshot=shown.snapshot).changes == "applied"
    daemon.wait_for_log("run.tidied", run_id=run.id)
    assert (sh(daemon, "cat a.txt"), daemon.client.run.diff(run.id).patch) == ("b", shown.patch)


def test_changes_outlast_a_crash_and_pruning_until_they_are_discarded(start_daemon):
    daemon = start_daemon()
    run = chat(daemon, "write('one')", isolation="copy", interactive=True)
    daemon.restart(signal.SIGKILL)
    daemon.client.run.reply(run.id, text=daemon.script("write('two')"))
    daemon.client.run.wait(run.id)
    daemon.client.run.finish(run.id)
    assert daemon.client.daemon.prune(days=0).runs == 0
    assert daemon.pilotctl("diff", run.id, "--stat").stdout.count("added") == 2
    assert daemon.pilotctl("discard", run.id).stdout == "The changes are discarded.\n"
    assert daemon.client.daemon.prune(days=0).runs == 1
    assert list((daemon.state / "copies").iterdir()) == list(daemon.workspace.iterdir()) == []


def test_a_chat_that_continues_another_takes_its_changes(daemon):
    first = chat(daemon, "write('one')", isolation="copy")
    second = chat(daemon, "write('two', open('one').read())", continues=first.id)
    assert daemon.client.run.get(first.id).changes == "continued"
    with refused("invalid_params", "later chat"):
        daemon.chat("", continues=first.id)
    daemon.client.run.apply(second.id)
    assert sh(daemon, "cat one two") == "xx"


@pytest.mark.parametrize(
    ("before", "is_retold"),
    [
        ("", False),
        ("CAPABILITIES = {}", True),
        ("REFUSED = 'session/load', 'session/resume'", True),
    ],
)
def test_it_has_the_history_whether_or_not_the_agent_can_resume(start_daemon, before, is_retold):
    daemon = start_daemon(backends={"scripted": scripted(before)})
    first, source = chat(daemon, "say('zebra')"), "say(str('[assistant] zebra' in prompt))"
    second, third = (chat(daemon, source, continues=first.id) for _ in range(2))
    assert (second.output_text, third.output_text) == (str(is_retold), "True")
    assert "zebra" not in daemon.transcript(third.id, "message")[0].text
    assert "session/resume" in [m.get("method") for m in daemon.sent_to_agents()] or is_retold


def test_what_cannot_be_is_refused(daemon):
    waiting = daemon.waiting_chat("")
    for kind, cause, params in (
        ("invalid_state", "Reply to it", {"continues": waiting.id}),
        ("not_found", "No run", {"continues": "run_moon"}),
        ("invalid_params", "needs a copy", {"autonomy": "contained"}),
        ("invalid_params", "needs the sandbox", {"autonomy": "contained", "isolation": "copy"}),
    ):
        with refused(kind, cause):
            daemon.chat("", **params)
    with refused("forbidden", "approve"):
        daemon.holding("run").run.start(
            prompt="x", workspace=daemon.workspace, autonomy="contained"
        )
    with refused("invalid_state", "folder itself"):
        daemon.client.run.diff(waiting.id)
    daemon.client.run.cancel(waiting.id)
