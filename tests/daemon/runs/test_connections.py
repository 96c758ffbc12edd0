import random
import signal

import pytest

from tests.support.daemon import SCRIPTED, scripted
from tests.support.wire import exchange, is_running, refused, request


@pytest.mark.parametrize(
    ("agent", "methods"),
    [
        ("", ["session/resume"]),
        ("CAPABILITIES = {'loadSession': True}", ["session/load"]),
        ("REFUSED = ['session/resume']", ["session/resume", "session/load"]),
    ],
)
def test_a_conversation_outlasts_its_process_with_nothing_doubled(start_daemon, agent, methods):
    daemon = start_daemon(backends={"scripted": scripted(agent)})
    daemon.when_resumed("say('B')")
    run = daemon.waiting_chat("say('A'); open('pid', 'w').write(str(os.getpid()))")
    run = daemon.client.run.disconnect(run.id)
    assert (run.status, run.pending[0].kind) == ("disconnected", "reconnect")
    assert not is_running((daemon.workspace / "pid").read_text())
    daemon.client.run.connect(run.id)
    assert daemon.client.run.wait(run.id).status == "waiting_user"
    daemon.client.run.reply(run.id, text="next")
    daemon.client.run.wait(run.id)
    assert daemon.messages(run.id) == ["A", "next", "B"]
    assert [message["method"] for message in daemon.sent_to_agents()[4:-1]] == methods


@pytest.mark.parametrize("how", ["disconnect", signal.SIGKILL, signal.SIGTERM])
def test_a_turn_that_was_cut_off_is_continued_and_a_queued_reply_is_kept(start_daemon, how):
    daemon = start_daemon()
    daemon.when_resumed("say('heard: ' + prompt[:14])")
    cut, queued = (daemon.chat(f"say('{name}'); cancelled.wait()") for name in ("one", "two"))
    daemon.until_text("one"), daemon.until_text("two")
    daemon.client.run.reply(queued.id, text="do this next")
    if how == "disconnect":
        daemon.client.backend.disconnect("scripted")
    else:
        daemon.restart(how)
    assert [pending.kind for pending in daemon.client.inbox.list().items] == ["reconnect"] * 2
    for run, heard in ((cut, "heard: Your last turn"), (queued, "heard: do this next")):
        daemon.client.run.connect(run.id)
        run = daemon.client.run.wait(run.id)
        assert (run.status, run.output_text) == ("completed", heard)


def test_a_prompt_that_was_still_queued_at_a_crash_is_not_lost(start_daemon):
    daemon = start_daemon(backends={"scripted": {**SCRIPTED, "max_runs": 1}})
    daemon.chat("say('busy'); cancelled.wait()")
    run = daemon.chat("say('sent at last')")
    daemon.until_text("busy")
    daemon.restart()
    daemon.client.run.connect(run.id)
    assert daemon.client.run.wait(run.id).output_text == "sent at last"


def test_a_waiting_run_gives_back_its_slot_and_then_its_process(start_daemon):
    daemon = start_daemon(
        limits={"park_after": 0.2}, backends={"scripted": {**SCRIPTED, "max_runs": 1}}
    )
    daemon.when_resumed("say('back')")
    run = daemon.waiting_chat("say(os.getpid())")
    assert daemon.finished_chat("").status == "completed"
    parked = daemon.until(lambda e: e.seq > run.seq and e.data.run, run_id=run.id).data.run
    assert (parked.status, parked.connected, parked.pending) == ("waiting_user", False, run.pending)
    assert not is_running(run.output_text)
    daemon.client.run.reply(run.id, text="still there?")
    assert daemon.client.run.wait(run.id).output_text == "back"


def test_an_agent_that_dies_while_it_waits_is_started_again(daemon):
    daemon.when_resumed("say('back')")
    gate = daemon.gate()
    source = f"""
        raw(line(id=prompt_id, result=dict(stopReason="end_turn")))
        {gate.python}
        os._exit(1)
    """
    run = daemon.waiting_chat(source)
    gate.open()
    daemon.until(lambda event: event.seq > run.seq and event.data.run, run_id=run.id)
    daemon.client.run.reply(run.id, text="hello?")
    daemon.client.run.wait(run.id)
    assert daemon.client.run.finish(run.id).output_text == "back"


def test_an_agent_that_cannot_resume_keeps_its_process(start_daemon):
    daemon = start_daemon(backends={"scripted": scripted("CAPABILITIES = {}")})
    run = daemon.waiting_chat("")
    with refused("invalid_state", "disconnect"):
        daemon.client.run.disconnect(run.id)
    daemon.restart()
    assert daemon.client.run.get(run.id).actions == ["configure", "finish", "cancel"]


def test_a_failed_reconnect_loses_nothing(start_daemon):
    agent = "REFUSED = ['session/resume', 'session/load'] * os.path.exists('refuse')"
    daemon = start_daemon(backends={"scripted": scripted(agent)})
    daemon.when_resumed("say(prompt)")
    run = daemon.client.run.disconnect(daemon.waiting_chat("").id)
    (daemon.workspace / "refuse").touch()
    daemon.client.run.reply(run.id, text="kept")
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.error.kind) == ("disconnected", "resume_failed")
    (daemon.workspace / "refuse").unlink()
    daemon.client.run.connect(run.id)
    run = daemon.client.run.wait(run.id)
    assert (run.output_text, run.error) == ("kept", None)


def test_a_run_that_nobody_comes_back_to_expires(start_daemon):
    daemon = start_daemon(limits={"abandon_after": 0.3})
    run = daemon.chat("say('busy'); cancelled.wait()")
    daemon.until_text("busy")
    daemon.restart()
    for run_id in (run.id, daemon.chat("", interactive=True).id):
        assert daemon.client.run.wait(run_id, until="final").error.kind == "expired"


def test_work_that_is_still_owed_cannot_be_finished_away(daemon):
    run = daemon.chat("say('busy'); cancelled.wait()")
    daemon.until_text("busy", run_id=run.id)
    daemon.client.run.disconnect(run.id)
    with refused("invalid_state", "cancel"):
        daemon.client.run.finish(run.id)
    daemon.client.run.cancel(run.id)


@pytest.mark.parametrize("seed", range(4))
def test_however_requests_race_each_accepted_reply_reaches_the_agent_once(start_daemon, seed):
    daemon, chance = start_daemon(), random.Random(seed)
    run, socket, accepted = daemon.waiting_chat(""), daemon.socket(), []
    extras = {"configure": {"model": "large"}, "connect": {}, "disconnect": {}, "interrupt": {}}
    for number in range(12):
        batch = [
            request(
                f"run.{name}", {"run_id": run.id, **extras.get(name, {"text": f"#{number}.{n}"})}
            )
            for n, name in enumerate(chance.choices([*extras, "reply", "reply"], k=3))
        ]
        for sent, reply in zip(batch, exchange(socket, batch), strict=True):
            assert reply.get("error", {}).get("data", {}).get("kind") in (None, "invalid_state")
            accepted += [sent["params"]["text"]] if "text" in sent["params"] else []
    daemon.client.run.reply(run.id, text="#last")
    daemon.client.run.wait(run.id)
    assert daemon.client.run.finish(run.id).status == "completed"
    prompts = [
        m["params"]["prompt"][0]["text"] for m in daemon.sent_to_agents() if "prompt" in m["params"]
    ]
    assert [text for text in prompts if text.startswith("#")] == [*accepted, "#last"]
