"""Dropped streams, lost answers, and restarts of either side."""

import base64
import json
import ssl

import pytest

from tests.skill_runner.conftest import Lab
from tests.skill_runner.stand_in import StandIn
from tests.support.proxy import CuttingProxy
from tests.support.skills import write_skill
from tests.support.wire import refused, request

WHOLE = (
    ["bash", "todowrite", "read"],
    ["Checking the workspace.", '- `summary`: "Tides follow the Moon."'],
)


def contents(lab, run):
    calls = lab.daemon.transcript(run.id, "tool_call")
    return [call.name for call in calls], lab.daemon.messages(run.id)


def test_after_our_restart_the_job_is_followed_again(lab):
    before = lab.job_ids()
    run = lab.working("slow")
    lab.daemon.restart()
    lab.server.release(run.request_id)
    assert lab.ended(run).status == "completed"
    assert contents(lab, run) == WHOLE
    assert lab.job_ids() - before == {run.request_id}


def test_after_our_restart_a_steps_job_is_followed_again(lab):
    before = lab.job_ids()
    lab.prepare("slow")
    step = {"id": "a", "skill": "summarize", "input": {"topic": "slow"}, "check": "true"}
    plan = lab.daemon.approved(step, profile="lab")
    lab.daemon.until(lambda e: e.data.item and e.data.item.role != "user", plan_id=plan.id)
    lab.daemon.restart()
    lab.server.release(lab.client.run.get(plan.steps[0].run_id).request_id)
    plan = lab.client.plan.wait(plan.id)
    assert (plan.status, plan.steps[0].attempts, plan.steps[0].iterations) == ("completed", 1, 3)
    assert len(lab.job_ids() - before) == 1


def test_a_question_outlasts_our_restart(lab):
    run = lab.play("interactive", interactive=True)
    lab.daemon.restart()
    lab.client.run.reply(run.id, option_id="formal", interaction_id=run.pending[0].id)
    assert lab.client.run.wait(run.id).pending[0].files


def test_a_lost_answer_to_create_makes_no_second_job(either):
    before = either.job_ids()
    with CuttingProxy(either.server.url, lambda: 1 << 30) as proxy:
        proxy.drop_containing = b"cache_hit"
        run = either.open(url=proxy.url).play("auto-success")
        assert (run.status, proxy.cuts) == ("completed", 1)
    assert either.job_ids() - before == {run.request_id}


def test_a_stream_that_is_cut_resumes_from_its_cursor(either):
    with CuttingProxy(either.server.url, lambda: 1 << 30) as proxy:
        run = either.open(url=proxy.url).working("slow")
        proxy.drop_containing = b"chat_event"
        either.server.release(run.request_id)
        assert (either.ended(run).status, proxy.cuts) == ("completed", 1)
    assert contents(either, run) == WHOLE


def test_streams_that_end_in_mid_frame_lose_nothing(recorded, stand_in):
    stand_in.frames_per_stream = 2
    run = recorded.open().working("slow")
    stand_in.release(run.request_id)
    assert contents(recorded, recorded.ended(run)) == WHOLE


def test_a_lost_answer_to_an_upload_does_not_run_the_job_twice(recorded, stand_in):
    stand_in.lose = "/upload"
    recorded.open().client.skill.import_(path=write_skill(recorded.daemon.root, "plain"))
    assert recorded.play("auto-success", skill="plain").status == "completed"
    assert [job.starts for job in stand_in.jobs.values()] == [1]


def test_a_lost_answer_to_a_reply_sends_it_once(recorded, stand_in):
    run = recorded.open().play("interactive", interactive=True)
    stand_in.lose = "/reply"
    recorded.client.run.reply(run.id, option_id="formal")
    assert recorded.client.run.wait(run.id).pending[0].files
    assert [reply["response"] for reply in stand_in.jobs[run.request_id].replies] == ["formal"]


def test_a_server_that_is_down_shows_and_its_runs_recover(recorded, stand_in):
    run = recorded.open().working("slow")
    stand_in.stop()
    late = recorded.start("auto-success")
    for one in (run, late):
        down = recorded.daemon.until_status(one, "disconnected")
        assert (down.error.kind, down.pending, down.connected) == ("unreachable", [], False)
    backend = recorded.client.backend.get("lab")
    assert (backend.state, backend.error.kind) == ("error", "unreachable")
    with refused("unavailable", stand_in.url):
        recorded.client.backend.engines("lab")

    stand_in.start()
    stand_in.release(run.request_id)
    for one in map(recorded.ended, (run, late)):
        assert (one.status, one.error, contents(recorded, one)) == ("completed", None, WHOLE)
    assert (recorded.client.backend.get("lab").state, len(stand_in.jobs)) == ("connected", 2)


def test_an_idle_backend_notices_its_server_go_and_return(recorded, stand_in):
    recorded.open()
    stand_in.stop()
    recorded.daemon.wait_for_log("backend.down")
    stand_in.start()
    recorded.daemon.wait_for_log("backend.up")


def test_a_restart_of_the_server(recorded, stand_in):
    lab, daemon = recorded.open(), recorded.daemon
    waiting, signing = lab.play("restart-waiting", interactive=True), lab.play("auth-api-key")
    running = lab.working("restart-running")
    queued = daemon.until_status(lab.start("restart-queued"), "queued", connected=True)
    stand_in.stop()
    # The question stays open, and the reply waits for the server.
    daemon.until_status(waiting, "disconnected")
    lab.client.run.reply(waiting.id, option_id="formal", interaction_id=waiting.pending[0].id)
    signing = daemon.until_status(signing, "disconnected")
    stand_in.recover()

    assert lab.ended(waiting).status == "completed"
    assert lab.ended(running).error.kind == "interrupted"
    # These two had done nothing, and get fresh jobs.
    assert daemon.until_status(signing, "waiting_auth").request_id != signing.request_id
    stand_in.until(lambda: len(stand_in.jobs) == 6)
    assert not lab.client.run.get(queued.id).final


def test_a_job_cancelled_while_the_server_is_down_is_cancelled_when_it_returns(recorded, stand_in):
    run = recorded.open().working("cancel")
    stand_in.stop()
    assert recorded.client.run.cancel(run.id).status == "cancelled"
    recorded.daemon.restart()
    stand_in.start()
    stand_in.until(lambda: stand_in.jobs[run.request_id].status == "canceled")


def test_a_job_that_the_server_has_lost_fails(recorded, stand_in):
    run = recorded.open().play("interactive", interactive=True)
    stand_in.jobs.clear()
    assert "Request not found" in recorded.ended(run).error.message


def test_a_server_that_stays_down_is_given_up_on(recorded, stand_in):
    stand_in.stop()
    assert recorded.open({"abandon_after": 0.5}).play("auto-success").error.kind == "expired"


def test_a_person_can_disconnect_and_connect(recorded, stand_in):
    run = recorded.open().working("slow")
    run = recorded.client.run.disconnect(run.id)
    assert (run.status, run.pending[0].kind) == ("disconnected", "reconnect")
    stand_in.release(run.request_id)
    recorded.client.run.connect(run.id)
    assert contents(recorded, recorded.ended(run)) == WHOLE


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"username": "demo", "password": "demo"},
            f"Basic {base64.b64encode(b'demo:demo').decode()}",
        ),
        ({"headers": {"Authorization": "Bearer for-the-proxy"}}, "Bearer for-the-proxy"),
    ],
)
def test_credentials_go_with_every_request(recorded, stand_in, settings, expected):
    stand_in.authorization = expected
    assert recorded.open(**settings).play("auto-success").status == "completed"
    stand_in.authorization = "another"
    error = recorded.play("auto-success").error
    assert error.kind == "start_failed" and "password" in error.hint


@pytest.mark.parametrize("trusted", [False, True])
def test_tls_with_a_private_issuer_and_a_client_certificate(idle_daemon, certificate, trusted):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate.file)
    context.load_cert_chain(certificate.file, certificate.key)
    context.verify_mode = ssl.CERT_REQUIRED
    settings = {"client_cert": certificate.file, "client_key": certificate.key}
    lab = Lab(idle_daemon, StandIn(context))
    try:
        lab.open(**settings, **({"ca_file": certificate.file} if trusted else {}))
        if trusted:
            assert lab.play("auto-success").status == "completed"
        else:
            assert "ca_file" in lab.client.backend.connect("lab").error.hint
    finally:
        lab.server.stop()


def test_a_restart_during_a_cancel_starts_no_other_job(recorded, stand_in):
    run = recorded.open().working("cancel")
    stand_in.stall = "/cancel"
    recorded.daemon.socket().send(json.dumps(request("run.cancel", {"run_id": run.id})))
    stand_in.until(lambda: stand_in.stall is None)
    # It is answered only once all that came before it is on disk.
    recorded.client.run.mark_seen(run.id)
    recorded.daemon.restart()
    assert recorded.ended(run).error.kind == "interrupted"
    stand_in.until(lambda: [job.status for job in stand_in.jobs.values()] == ["canceled"])


def test_a_route_that_keeps_failing_is_one_outage(recorded, stand_in):
    stand_in.broken = "/result"
    run = recorded.open({"abandon_after": 1}).play("auto-success")
    notes = [
        item
        for item in recorded.daemon.transcript(run.id, "status")
        if item.status == "disconnected"
    ]
    assert (run.error.kind, len(notes)) == ("expired", 1)


def test_jobs_at_work_keep_their_slots_across_our_restart(recorded, stand_in):
    first = recorded.open(max_runs=1).working("slow")
    second = recorded.start("auto-success")
    recorded.daemon.restart()
    assert recorded.client.backend.get("lab").queued_runs == 1 and len(stand_in.jobs) == 1
    stand_in.release(first.request_id)
    assert recorded.ended(second).status == "completed"


def test_a_choice_is_shown_by_its_label_also_if_the_server_never_got_it(recorded, stand_in):
    lab = recorded.open()
    sent, unsent = (lab.play("interactive", interactive=True) for _ in range(2))
    [label] = [one.label for one in sent.pending[0].options if one.id == "formal"]
    lab.client.run.reply(sent.id, option_id="formal")
    lab.client.run.wait(sent.id)
    stand_in.stop()
    lab.daemon.until_status(unsent, "disconnected")
    lab.client.run.reply(unsent.id, option_id="formal")
    lab.client.run.cancel(unsent.id)
    for run, status in (sent, None), (unsent, "unsent"):
        said = [item for item in lab.daemon.transcript(run.id, "message") if item.role == "user"]
        assert label != "formal" and (said[-1].text, said[-1].status) == (label, status)
