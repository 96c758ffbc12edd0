import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from tests.support.wire import refused

SECRET = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz"


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.status, self.received, self.answering = 200, queue.SimpleQueue(), threading.Event()
        self.config = {"url": f"http://127.0.0.1:{self.server_port}/hook", "secret": SECRET}
        self.answering.set()

    def next(self):
        """The notice, if an independent library accepts its signature."""
        return Webhook(SECRET).verify(*self.received.get(timeout=30))


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        status = self.server.status
        self.server.received.put(
            (self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
        )
        self.server.answering.wait()
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with Hook() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def test_a_signed_webhook_tells_of_waiting_failing_and_finishing(start_daemon, hook):
    daemon = start_daemon(
        notifications={"all": {**hook.config, "on": ["waiting", "failed", "finished"]}}
    )
    plan = daemon.propose(daemon.agent_step("ask(command='deploy'); report()"))
    notice = hook.next()
    assert (notice["type"], notice["pending"]["kind"], notice["plan_id"]) == (
        "waiting",
        "approval",
        plan.id,
    )
    daemon.client.plan.approve(plan.id, revision=1)
    daemon.client.permission.decide(hook.next()["pending"]["permission_id"], decision="allow")
    notice = hook.next()
    assert (notice["type"], notice["status"], notice["run_id"]) == ("finished", "completed", None)
    run = daemon.finished_chat("os._exit(3)")
    notice = hook.next()
    assert (notice["type"], notice["run_id"]) == ("failed", run.id) and "status 3" in notice[
        "message"
    ]
    assert daemon.files_holding(SECRET) == []


def test_delivery_is_retried_and_survives_a_restart(start_daemon, hook):
    hook.status = 503
    daemon = start_daemon(notifications={"me": hook.config})
    daemon.propose({"id": "a", "command": "true"})
    first = hook.next()
    assert hook.next() == first
    daemon.stop(9)
    hook.status, since = 200, len(daemon.logs)
    daemon.start().wait_for_log("notice.delivered", since)
    assert hook.next() == first
    # Neither it nor what still waits is announced again.
    daemon.finished_chat("")
    daemon.restart()
    failed = daemon.finished_chat("os._exit(3)")
    assert hook.next()["run_id"] == failed.id


def test_a_hook_that_hangs_holds_up_no_run(start_daemon, hook):
    hook.answering.clear()
    daemon = start_daemon(notifications={"me": {**hook.config, "on": ["finished"]}})
    daemon.finished_chat("")
    hook.next()
    assert daemon.finished_chat("say('on time')").output_text == "on time"
    assert not [line for line in daemon.logs if line["event"].startswith("notice.")]


def test_what_is_answered_within_the_delay_is_not_announced(start_daemon, hook):
    daemon = start_daemon(notifications={"me": {**hook.config, "delay": 2}})
    daemon.run_plan({"id": "a", "command": "true"})
    left = daemon.propose({"id": "a", "command": "true"})
    assert hook.next()["plan_id"] == left.id


def test_a_command_gets_an_agents_text_as_data(start_daemon, tmp_path):
    command = ["sh", "-c", f"cat > {tmp_path}/notice; echo $# > {tmp_path}/arguments"]
    daemon = start_daemon(notifications={"me": {"command": command, "on": ["finished"]}})
    text = f"$(touch {tmp_path}/ran)"
    daemon.finished_chat(f"say({text!r})")
    daemon.wait_for_log("notice.delivered")
    assert json.loads((tmp_path / "notice").read_text())["message"] == text
    assert (tmp_path / "arguments").read_text() == "0\n" and not (tmp_path / "ran").exists()


def test_a_target_can_be_tried(start_daemon, hook):
    broken = {"command": ["sh", "-c", "echo no mailer >&2; exit 4"]}
    daemon = start_daemon(notifications={"me": hook.config, "broken": broken})
    assert daemon.pilotctl("daemon", "test-notification", "me").returncode == 0
    assert hook.next()["type"] == "test"
    with refused("unavailable", "status 4", "no mailer"):
        daemon.client.notification.test(name="broken")


def test_changes_that_wait_to_be_applied_are_announced(start_daemon, hook):
    daemon = start_daemon(notifications={"me": {**hook.config, "scheduled_only": True}})
    steps = [{"id": "a", "title": "A", "command": "touch new"}]
    schedule = daemon.client.schedule.create(
        every="1d", plan={"workspace": daemon.workspace, "steps": steps}
    )
    daemon.client.schedule.trigger(schedule.id)
    notice = hook.next()
    assert (notice["type"], notice["status"], notice["schedule_id"]) == (
        "waiting",
        "completed",
        schedule.id,
    )
