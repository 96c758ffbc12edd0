import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.wire import is_running, refused

# Ignores SIGTERM, leaves the process group, and is orphaned at once.
STUBBORN = """(setsid sh -c 'trap "" TERM; echo $$ > pid; echo planted; sleep 600' &) | head -1"""


def planted(daemon):
    return (daemon.workspace / "pid").read_text()


def test_a_cancel_stands_although_the_agent_reports_success(daemon):
    run = daemon.chat("ask(command='make'); say('Done!'); end_turn('end_turn')")
    [pending] = daemon.client.run.wait(run.id).pending
    assert daemon.client.run.cancel(run.id).status == "cancelled"
    assert daemon.client.permission.get(pending.id).status == "withdrawn"
    updates = daemon.events(run_id=run.id, types=["run.updated"])
    assert [event.data.run.status for event in updates if event.data.run.final] == ["cancelled"]


def test_a_finished_run_cannot_be_cancelled(daemon):
    with refused("invalid_state", "completed"):
        daemon.client.run.cancel(daemon.finished_chat("").id)


def test_an_agent_that_ignores_a_cancel_is_stopped_after_the_grace(start_daemon):
    daemon = start_daemon(limits={"cancel_grace": 0.1})
    run = daemon.chat("say(f'pid {os.getpid()}'); threading.Event().wait()")
    pid = daemon.until_text("pid ", run_id=run.id).data.item.text.split()[1]
    assert daemon.client.run.cancel(run.id).status == "cancelled"
    assert not is_running(pid)


def test_no_process_outlives_a_command(daemon):
    assert daemon.run_plan({"id": "a", "command": STUBBORN}).status == "completed"
    assert not is_running(planted(daemon))


def test_no_process_outlives_an_agent(daemon):
    assert daemon.finished_chat(f"os.system({STUBBORN + ' >&2'!r})").status == "completed"
    assert not is_running(planted(daemon))


def test_a_child_without_our_environment_is_found_too(daemon):
    daemon.run_plan({"id": "a", "command": "env -i sleep 600 & echo $! > pid"})
    assert not is_running(planted(daemon))


@pytest.mark.parametrize("how", ["cancel", signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_cancel_a_stop_or_a_crash(start_daemon, how):
    daemon = start_daemon()
    plan = daemon.approved({"id": "a", "command": f"{STUBBORN}; sleep 600"})
    daemon.until_text("planted", plan_id=plan.id)
    assert is_running(planted(daemon))
    if how == "cancel":
        daemon.client.plan.cancel(plan.id)
    else:
        daemon.stop(how)
    if how == signal.SIGKILL:
        daemon.start()
    assert not is_running(planted(daemon))


def test_children_do_not_inherit_the_daemons_variables(daemon):
    [step] = daemon.run_plan({"id": "a", "command": "env"}).steps
    assert "HOME=" in step.summary
    assert "PILOTD_" not in step.summary


def test_each_limit_has_its_own_error(start_daemon):
    daemon = start_daemon(
        limits={"max_output_bytes": 1 << 20, "cancel_grace": 0.1},
        backends={"mute": {"command": ["sh", "-c", "cat > /dev/null"]}},
        profiles={
            "mute": {"startup_timeout": 0.2},
            "idle": {"backend": "scripted", "idle_timeout": 0.2},
            "brief": {"backend": "scripted", "run_timeout": 0.3},
        },
    )
    errors = [
        daemon.finished_chat("", "mute").error,
        daemon.finished_chat("begin_call(); cancelled.wait()", "idle").error,
        daemon.finished_chat("while not cancelled.wait(0.01): say('.')", "brief").error,
        daemon.run_plan({"id": "a", "command": STUBBORN + "; sleep 9"}, profile="brief")
        .steps[0]
        .error,
        daemon.run_plan({"id": "a", "command": "yes"}).steps[0].error,
        daemon.finished_chat("while True: say('y' * 10000)").error,
    ]
    kinds = ["startup_timeout", "stalled", "time_limit", "time_limit"] + ["output_limit"] * 2
    assert [error.kind for error in errors] == kinds
    assert not is_running(planted(daemon))


def test_time_spent_waiting_for_a_person_is_not_counted(start_daemon):
    limits = {"idle_timeout": 1.5, "run_timeout": 2, "permission_timeout": 2.5}
    run = start_daemon(limits=limits).finished_chat("say(ask(command='make'))")
    assert (run.status, run.output_text) == ("completed", "no")


def test_an_agent_that_ignores_the_end_of_its_input_is_ended_after_a_crash(start_daemon):
    daemon = start_daemon()
    source = f"""
        os._exit = lambda code: threading.Event().wait()
        os.system({STUBBORN + " >&2"!r})
        say(os.getpid())
    """
    run = daemon.waiting_chat(source)
    daemon.stop(signal.SIGKILL)
    assert is_running(run.output_text) and is_running(planted(daemon))
    daemon.start()
    assert not is_running(run.output_text) and not is_running(planted(daemon))


def test_a_stranger_that_has_a_recorded_pid_is_left_alone(start_daemon):
    daemon = start_daemon()
    daemon.stop()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        with closing(sqlite3.connect(daemon.state / "pilotd.db", isolation_level=None)) as database:
            database.execute(
                "INSERT INTO processes VALUES ('run_0', 'agent', ?, 1)", [stranger.pid]
            )
        daemon.start()
        assert stranger.poll() is None
