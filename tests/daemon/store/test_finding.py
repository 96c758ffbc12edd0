"""Search, filters, totals, and the inbox's changes and failures."""

from datetime import UTC, datetime

import pytest

from tests.support.daemon import every
from tests.support.projects import in_copy

SPENDS = """
    update("usage_update", used=1, size=9, cost={"amount": 0.25, "currency": "USD"})
    raw(line(id=prompt_id, result={"stopReason": "end_turn", "usage":
        {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10}}))
    threading.Event().wait()
"""


def test_titles_prompts_and_answers_are_searched(daemon):
    def found(query, **filters):
        filters.setdefault("workspace", daemon.workspace)
        return [run.id for run in daemon.client.run.list(query=query, **filters).items]

    first = daemon.waiting_chat("say('Caf\u00e9 wal'); say('rus')", title="Harbour notes")
    between = datetime.now(UTC)
    daemon.client.run.reply(first.id, text="about tides")
    daemon.client.run.wait(first.id)
    second = daemon.finished_chat("say('a walrus, or two')")
    both = [second.id, first.id]
    assert found("walrus") == found("WALR*") == found("") == both
    assert found("harbour tide cafe") == found('"cafe walrus"') == [first.id]
    assert found("walrus", since=between) == found('walrus OR "two') == [second.id]
    assert found('"walrus cafe"') == found("*") == found("title:harbour") == found("x\0(") == []
    assert found("walrus", workspace="/elsewhere") == []
    page = daemon.client.run.list(query="walrus", limit=1)
    assert [
        run.id for run in daemon.client.run.list(query="walrus", cursor=page.next_cursor).items
    ] == [first.id]
    plan = daemon.run_plan({"id": "a", "command": "echo nar''whal"}, goal="Count the seals")
    for query in ("seal", "narwhal"):
        assert [one.id for one in daemon.client.plan.list(query=query).items] == [plan.id]
    assert (
        plan.id in daemon.pilotctl("plan", "list", "-s", "seals", "--since", "1h", "-C", ".").stdout
    )
    assert found("narwhal") == [plan.steps[0].run_id]
    daemon.client.run.cancel(first.id)


def test_what_is_pruned_is_not_found_in_what_takes_its_place(start_daemon):
    daemon = start_daemon()
    daemon.finished_chat("say('walrus')")
    daemon.client.daemon.prune(days=0)
    daemon.finished_chat("say('seal')")
    assert daemon.client.run.list(query="walrus").items == []


def test_totals_tell_unknown_from_zero(start_daemon):
    daemon = start_daemon()
    for source in (SPENDS, SPENDS, ""):
        daemon.finished_chat(source)
    daemon.run_plan({"id": "a", "command": "true"})
    agent, shell = daemon.client.usage.summary(by="backend").items
    assert (agent.runs, agent.tokens, agent.cost, agent.currency) == (3, 20, 0.5, "USD")
    assert (agent.incomplete, shell.incomplete, shell.tokens) == (["tokens", "cost"], [], None)
    whole = daemon.client.usage.summary(by="project")
    assert [total.key for total in whole.items] == [str(daemon.workspace)]
    assert whole.total.seconds == pytest.approx(agent.seconds + shell.seconds) and shell.seconds > 0
    zones = "Pacific/Kiritimati", "Etc/GMT+12"
    assert len({daemon.client.usage.summary(timezone=zone).items[0].key for zone in zones}) == 2
    assert daemon.client.usage.summary(since=datetime.now(UTC)).total.runs == 0
    assert "at least 0.5 USD" in daemon.pilotctl("usage", "--by", "backend").stdout


def test_the_inbox_has_changes_and_what_this_viewer_has_not_seen(start_daemon):
    daemon = start_daemon()
    changed, failed = (
        in_copy(daemon, "touch a", profile=None),
        in_copy(daemon, "false", profile=None),
    )
    run = daemon.finished_chat("os._exit(1)")

    def listed(*include):
        items = daemon.client.inbox.list(include=include).items
        return [(one.kind, one.plan_id or one.run_id) for one in items]

    assert (listed(), listed("changes")) == ([], [("changes", changed.id)])
    assert listed("failures") == [("failed", failed.id), ("failed", run.id)]
    daemon.client.plan.mark_seen(failed.id)
    daemon.client.run.mark_seen(run.id)
    assert listed("failures") == []
    assert daemon.pilotctl("inbox").stdout.count(f", in {daemon.workspace}") == 3
    daemon.pilotctl("show", failed.id)
    assert failed.id not in daemon.pilotctl("inbox").stdout


def test_a_page_of_the_inbox_stays_within_its_size(start_daemon):
    daemon = start_daemon()
    for _ in range(3):
        daemon.waiting_chat("tool('ask_user', question='x' * 200_000)")
    sizes = [len(one.message) for one in daemon.client.inbox.list().items]
    assert sum(sizes) <= 512 * 1024 and len(every(daemon.client.inbox.list)) == 3
