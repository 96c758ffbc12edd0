"""A queued run says what it waits for, and runs that wait for a person do not block others."""

from tests.support.daemon import SCRIPTED


def until_it_waits_for(daemon, run, words):
    def fits(event):
        return event.data.run and words in (event.data.run.waiting_for or "")

    return daemon.until(fits, run_id=run.id).data.run


def test_unanswered_requests_leave_room_for_other_work(start_daemon):
    daemon = start_daemon(backends={"scripted": {**SCRIPTED, "max_runs": 1}})
    asking = [daemon.chat("say(ask(command='deploy'))") for _ in range(3)]
    asking += [daemon.chat("elicit('Sure?'); say('yes')")]
    waiting = [daemon.client.run.wait(run.id) for run in asking]
    assert daemon.finished_chat("say('done')").output_text == "done"
    for run in waiting[:3]:
        daemon.client.permission.decide(run.pending[0].id, decision="allow")
    daemon.client.run.reply(waiting[3].id, text="yes")
    assert {daemon.client.run.wait(run.id).output_text for run in asking} == {"yes"}


def test_past_the_bound_on_waiting_runs_a_queued_one_says_who_holds_it_up(start_daemon):
    daemon = start_daemon(backends={"scripted": {**SCRIPTED, "max_runs": 1, "max_waiting_runs": 1}})
    first, _ = (daemon.client.run.wait(daemon.chat("ask(command='a')").id) for _ in range(2))
    run = daemon.chat("say('done')")
    assert until_it_waits_for(daemon, run, "wait for a person").status == "queued"
    daemon.client.permission.decide(first.pending[0].id, decision="deny")
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.waiting_for) == ("completed", None)


def test_runs_get_a_busy_backend_in_the_order_that_they_came(start_daemon):
    daemon = start_daemon(backends={"scripted": {**SCRIPTED, "max_runs": 1}})
    gate = daemon.gate()
    daemon.chat(gate.python)
    queued = [daemon.chat(f"open('order', 'a').write('{n}')") for n in range(4)]
    until_it_waits_for(daemon, queued[3], "max_runs is 1")
    assert daemon.client.run.cancel(queued[0].id).waiting_for is None
    gate.open()
    daemon.client.run.wait(queued[3].id)
    assert (daemon.workspace / "order").read_text() == "123"
