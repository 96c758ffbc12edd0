"""Signing in to a server's engine."""

import json

import pytest

from tests.skill_runner.stand_in import JOBS
from tests.support.wire import refused


def test_a_key_resumes_its_run_and_the_others_that_wait(lab):
    first, second = lab.play("auth-api-key"), lab.play("auth-api-key")
    assert (first.status, second.status) == ("waiting_auth", "waiting_auth")
    kinds = [(method.id, method.kind) for method in first.pending[0].methods]
    assert kinds == [("api_key", "secret"), ("terminal", "terminal")]
    sign_in = lab.client.auth.start(run_id=first.id, method_id="api_key", secret=lab.key)
    assert sign_in.status == "succeeded", sign_in.error
    assert [lab.ended(run).status for run in (first, second)] == ["completed", "completed"]
    assert lab.ended(first).request_id == first.request_id
    assert lab.job_status(second) == "canceled"
    assert lab.daemon.files_holding(lab.key) == []


@pytest.mark.parametrize(
    ("scenario", "method", "pasted"),
    [
        ("auth-callback", "callback", "http://localhost:1455/auth/callback?code={}-code-1234"),
        ("auth-code", "auth_code_or_url", "{}-code-1234"),
    ],
)
def test_a_rejected_code_can_be_tried_again(recorded, stand_in, scenario, method, pasted):
    run, auth = recorded.open().play(scenario), recorded.client.auth
    sign_in = auth.start(run_id=run.id, method_id=method)
    assert (sign_in.status, sign_in.takes) == ("waiting", "secret")
    assert sign_in.url.startswith("http://127.0.0.1:18080/oauth/authorize")
    sign_in = auth.submit(sign_in.id, secret=pasted.format("bad"))
    assert sign_in.status == "waiting" and "400" in sign_in.error
    assert auth.submit(sign_in.id, secret=pasted.format("good")).status == "succeeded"
    assert (recorded.ended(run).status, len(stand_in.jobs)) == ("completed", 1)
    assert recorded.daemon.files_holding("code-1234") == []


def test_credentials_are_imported(recorded, stand_in, tmp_path):
    run = recorded.open().play("auth-callback")
    (file := tmp_path / "mine.json").write_text("{}")
    done = recorded.daemon.pilotctl("auth", run.id, "--file", file)
    assert done.returncode == 1 and "must contain provider entries" in done.stdout
    file.write_text(json.dumps({"openai": {"type": "oauth", "access": "fake-access-1"}}))
    assert recorded.daemon.pilotctl("auth", run.id, "--file", file).returncode == 0
    assert (recorded.ended(run).status, stand_in.signed_in) == ("completed", file.read_text())
    assert recorded.daemon.files_holding("fake-access-1") == []


@pytest.mark.parametrize(("method", "faults"), [("device_auth", 1), ("callback", 0)])
def test_a_job_that_hangs_after_the_browser_is_replaced(recorded, stand_in, method, faults):
    run = recorded.open(resume_timeout=0.3).play("auth-callback")
    sign_in = recorded.client.auth.start(run_id=run.id, method_id=method)
    assert sign_in.url and sign_in.user_code == ("ABCD-1234" if method == "device_auth" else None)
    stand_in.approve_elsewhere(run.request_id, faults)
    assert recorded.client.auth.wait(sign_in.id).status == "succeeded"
    assert recorded.ended(run).status == "completed"
    assert [job.status for job in stand_in.jobs.values()] == ["canceled", "succeeded"]
    statuses = [event.data.run.status for event in recorded.daemon.events(types=["run.updated"])]
    assert "disconnected" not in statuses


def test_an_expired_challenge_gets_a_fresh_job_when_someone_comes(recorded, stand_in):
    future, stand_in.expires_at = stand_in.expires_at, "2020-01-01T00:00:00Z"
    run = recorded.open().play("auth-api-key")
    stand_in.expires_at, stand_in.jobs[run.request_id].faults = future, 1
    sign_in = recorded.client.auth.start(backend_id="lab", method_id="api_key", secret="a-key")
    assert (sign_in.status, recorded.ended(run).status) == ("succeeded", "completed")
    assert [job.status for job in stand_in.jobs.values()] == ["canceled", "succeeded"]


def test_the_method_can_be_changed_in_mid_challenge(recorded):
    run, auth = recorded.open().play("auth-callback"), recorded.client.auth
    first = auth.start(run_id=run.id, method_id="device_auth")
    second = auth.start(run_id=run.id, method_id="callback")
    assert (auth.wait(first.id).status, second.takes) == ("cancelled", "secret")
    with refused("already_settled"):
        auth.submit(first.id, secret="late")
    with refused("invalid_params", "not on offer"):
        auth.start(run_id=run.id, method_id="api_key")


def test_the_terminal_is_the_servers_admin_page(recorded, stand_in):
    run = recorded.open().play("auth-api-key")
    sign_in = recorded.client.auth.start(run_id=run.id, method_id="terminal")
    assert (sign_in.url, sign_in.takes) == (f"{stand_in.url}/ui/engines", "confirmation")
    stand_in.signed_in = True
    assert recorded.client.auth.submit(sign_in.id).status == "succeeded"
    assert recorded.ended(run).status == "completed"


def test_nobody_signs_in(recorded):
    run = recorded.ended(recorded.open({"auth_timeout": 0.3}).play("auth-api-key"))
    assert (run.error.kind, recorded.job_status(run)) == ("auth_required", "canceled")


def test_disconnecting_a_run_ends_its_sign_in(recorded):
    run = recorded.open().play("auth-api-key")
    sign_in = recorded.client.auth.start(run_id=run.id, method_id="api_key")
    recorded.client.run.disconnect(run.id)
    assert recorded.client.auth.wait(sign_in.id).status == "cancelled"


@pytest.mark.parametrize("key", ["12345678", "lm-studio"])
def test_a_key_that_looks_like_ordinary_data_changes_no_result(recorded, monkeypatch, key):
    data = {"share": 0.123456789, "model": "lm-studio/qwen"}
    monkeypatch.setitem(JOBS["auto-success"]["result"], "data", data)
    run = recorded.open().play("auth-api-key")
    recorded.client.auth.start(run_id=run.id, method_id="api_key", secret=key)
    assert recorded.ended(run).result == data
