"""Archive, seen marks, drafts and the inbox."""

import pilotd_client


def listed(client, **filters):
    return [run.id for run in client.run.list(**filters).items]


def test_a_named_viewers_marks_last_and_an_unnamed_ones_end_with_its_connection(start_daemon):
    daemon = start_daemon()
    run = daemon.finished_chat("")
    with pilotd_client.connect(state_dir=daemon.state, viewer="editor") as named:
        for client in (named, daemon.client):
            assert client.run.get(run.id).attention
            client.run.save_draft(run.id, text="half a thought")
            client.run.mark_seen(run.id)
            marked = client.run.archive(run.id)
            assert (marked.archived, marked.attention, marked.draft) == (
                True,
                False,
                "half a thought",
            )
            assert (listed(client), listed(client, archived=True)) == ([], [run.id])
        assert listed(daemon.connect()) == [run.id]
        daemon.restart()
        assert named.run.list(archived=True).items[0].draft == "half a thought"
    assert daemon.client.run.get(run.id).draft == ""
    assert daemon.events(after=run.seq) == []


def test_the_attention_mark_returns_when_the_status_has_changed(daemon):
    run = daemon.waiting_chat("")
    assert not daemon.client.run.mark_seen(run.id).attention
    daemon.client.run.reply(run.id, text="more")
    assert daemon.client.run.wait(run.id).attention
    assert daemon.client.run.mark_seen(run.id, seq=run.seq).attention
    daemon.client.run.finish(run.id)


def test_runs_are_listed_by_backend_and_by_whether_they_have_finished(start_daemon):
    daemon = start_daemon()
    done, waiting = daemon.finished_chat("", "load"), daemon.waiting_chat("")
    assert (
        listed(daemon.client, final=False)
        == listed(daemon.client, backend="scripted")
        == [waiting.id]
    )
    assert listed(daemon.client, final=True) == [done.id]


def test_the_inbox_lists_each_thing_that_waits_once_oldest_first(start_daemon):
    daemon = start_daemon()
    proposed = daemon.propose({"id": "a", "command": "true"})
    daemon.run_plan({"id": "a", "command": "false"})
    daemon.run_plan(daemon.agent_step("write('f')"), profile="ask")
    daemon.waiting_chat("")
    daemon.client.run.disconnect(daemon.waiting_chat("").id)
    first = daemon.client.inbox.list(limit=2)
    daemon.client.plan.reject(proposed.id)
    rest = daemon.client.inbox.list(cursor=first.next_cursor)
    kinds = [pending.kind for pending in first.items + rest.items]
    assert kinds == ["approval", "failure", "permission", "question", "reconnect"]
    assert len(daemon.client.inbox.list().items) == 4
