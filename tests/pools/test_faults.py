"""Cut links, lost nodes and killed daemons."""

import os
import resource
import signal

import pytest

from tests.support.projects import in_copy, read, repository
from tests.support.waiting import until

LEASE = 8
# It leaves its session and drops its environment, so only its parent leads to it.
STRAY = "(setsid sleep 600 & env -i setsid sleep 600; true) &"


def working(daemon, plan, text="begun"):
    """The plan's first run that has printed this."""
    return daemon.client.run.get(daemon.until_text(text, plan_id=plan.id).run_id)


def sleepers(node):
    return [line for line in node.processes().values() if line == "sleep 600"]


def test_a_link_that_is_cut_for_ten_seconds_loses_and_doubles_nothing(start_daemon, engine):
    # The connection is given up after a quarter of the lease, so the cut takes a new one.
    daemon = start_daemon(pool={"lease": 32})
    gate = daemon.gate()
    source = f"""
        threading.Thread(target=lambda: ({gate.python}, cancelled.set())).start()
        say("begun ")
        for count in itertools.count():
            say(f"{{count}} ")
            if cancelled.wait(0.002): break
        cancelled.clear()
        write("made", str(count)); report()
    """
    plan = daemon.approved(daemon.agent_step(source), profile="boxed")
    node = engine.nodes[(run := working(daemon, plan)).placement.node]
    node.cut()
    # Each gives up after five seconds, and they must not trip the transfer at the step's end.
    for _ in range(2):
        assert daemon.client.run.files(run.id).items == []
    node.mend()
    daemon.wait_for_log("worker.reconnected")
    gate.open()
    [step] = (plan := daemon.client.plan.wait(plan.id)).steps
    assert (step.status, step.attempts) == ("completed", 1)
    said = daemon.messages(run.id)[0].split()[1:]
    assert said == [str(n) for n in range(int(read(plan, "made")) + 1)] and len(said) > 1000


def test_the_step_of_a_lost_node_completes_once_on_the_other(start_daemon, engine):
    daemon = start_daemon(pool={"lease": LEASE})
    repository(daemon)
    (first := daemon.root / "first").touch()
    source = f"""
        import subprocess
        open("a.txt", "a").write("once\\n")
        if os.path.exists({str(first)!r}):
            subprocess.Popen({STRAY!r}, shell=True); say("begun"); threading.Event().wait()
        report()
    """
    plan = daemon.approved(daemon.agent_step(source), profile="boxed")
    lost = engine.nodes[(run := working(daemon, plan)).placement.node]
    until(lambda: len(sleepers(lost)) == 2)
    first.unlink()
    lost.cut()
    assert daemon.client.run.wait(run.id, until="final").error.kind == "worker_lost"
    assert not lost.processes()
    [step] = (plan := daemon.client.plan.wait(plan.id)).steps
    assert (step.status, step.attempts, read(plan, "a.txt")) == ("completed", 2, "a\nonce\n")
    assert daemon.client.run.get(step.run_id).placement.node != lost.name
    lost.mend()


def test_a_command_on_a_lost_worker_is_not_run_again_unasked(daemon, engine):
    plan = daemon.approved({"id": "a", "command": "echo begun; sleep 600"}, profile="auto")
    node = engine.nodes[working(daemon, plan).placement.node]
    # The exit status of what an engine started says nothing of the step.
    workers = [pid for pid, line in node.processes().items() if " -I -S -B " in line]
    os.kill(max(workers), signal.SIGKILL)
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, plan.steps[0].error.kind) == ("waiting_user", "worker_lost")
    assert not sleepers(node)


def test_a_killed_daemon_leaves_nothing_after_the_lease(start_daemon, engine):
    daemon = start_daemon(pool={"lease": LEASE})
    plan = daemon.approved({"id": "a", "command": f"{STRAY} echo begun; sleep 600"})
    node = engine.nodes[working(daemon, plan).placement.node]
    until(lambda: len(sleepers(node)) == 3)
    daemon.stop(signal.SIGKILL)
    until(lambda: not engine.left())


def test_a_restarted_daemon_removes_its_workers_before_it_tries_again(start_daemon, engine):
    daemon = start_daemon(pool={"lease": LEASE if engine.pool["kind"] == "kubernetes" else 600})
    (first := daemon.root / "first").touch()
    source = f"""
        import subprocess
        if os.path.exists({str(first)!r}):
            open("lost", "w"); subprocess.Popen(["sleep", "600"]); say("begun"); cancelled.wait()
        say("again"); write("made"); report(" ".join(os.listdir()))
    """
    plan = daemon.approved(daemon.agent_step(source), profile="boxed")
    node = engine.nodes[working(daemon, plan).placement.node]
    first.unlink()
    daemon.restart()
    # Its old conversation would tell it of a file that never came home.
    assert working(daemon, plan, "again").continues is None
    assert not sleepers(node)
    assert daemon.client.plan.wait(plan.id).steps[0].summary == "made"
    until(lambda: not (engine.left() or os.listdir(daemon.state / "workers")))


@pytest.mark.parametrize("profile", ["boxed", "bare"])
def test_a_cancel_ends_everything_on_the_node_and_keeps_the_changes(start_daemon, engine, profile):
    daemon = start_daemon(profiles={"bare": {"backend": "scripted", "sandbox": "off"}})
    command = f"echo x > made; trap '' TERM; {STRAY} echo begun; sleep 600"
    plan = daemon.approved({"id": "a", "command": command}, profile=profile)
    node = engine.nodes[working(daemon, plan).placement.node]
    until(lambda: len(sleepers(node)) == 3)
    plan = daemon.client.plan.cancel(plan.id)
    assert (plan.status, sleepers(node), read(plan, "made")) == ("cancelled", [], "x\n")
    until(lambda: not engine.left())


def test_a_stopping_daemon_removes_its_workers(daemon, engine):
    working(daemon, daemon.approved({"id": "a", "command": "echo begun; sleep 600"}))
    assert daemon.stop() == 0
    until(lambda: not engine.left(), seconds=30)


def test_a_run_waits_for_room_through_a_restart_until_a_reload_makes_some(start_daemon, engine):
    one = {"max_runs": 1, "lease": LEASE} | ({"hosts": ["box1"]} if "hosts" in engine.pool else {})
    daemon = start_daemon(pool=one)
    full = 'Room in the pool "lab", whose max_runs is 1.'

    def queued(command):
        plan = daemon.approved({"id": "a", "command": command})
        filters = {"plan_id": plan.id, "types": ["run.updated"]}
        daemon.until(lambda event: event.data.run.waiting_for == full, **filters)
        return plan

    working(daemon, daemon.approved({"id": "a", "command": "echo begun; sleep 600"}))
    second = queued("echo begun; sleep 600")
    daemon.restart()
    # It had no worker, so it is known not to have run.
    working(daemon, second)
    third = queued("true")
    daemon.configure({"pools": {"lab": one | {"max_runs": 2}}})
    daemon.client.daemon.reload()
    assert daemon.client.plan.wait(third.id).status == "completed"


@pytest.mark.ssh
def test_a_daemon_that_is_out_of_descriptors_keeps_its_worker(daemon, engine):
    gate, files = daemon.gate(), resource.RLIMIT_NOFILE
    plan = daemon.approved({"id": "a", "command": f"echo begun; read < {gate.path}; true"})
    node = engine.nodes[working(daemon, plan).placement.node]
    limits = resource.prlimit(daemon.process.pid, files)
    resource.prlimit(daemon.process.pid, files, (3, limits[1]))
    [session] = [pid for pid, line in node.processes().items() if line == "cat"]
    os.kill(session, signal.SIGKILL)
    daemon.wait_for_log("worker.disconnected")
    daemon.client.daemon.status()
    resource.prlimit(daemon.process.pid, files, limits)
    gate.open()
    assert daemon.client.plan.wait(plan.id).status == "completed"


@pytest.mark.ssh
def test_a_host_that_is_down_is_passed_over_and_named_by_doctor(daemon, engine):
    engine.nodes["box1"].refuse()
    [step] = in_copy(daemon, "true").steps
    assert daemon.client.run.get(step.run_id).placement.node == "box2"
    checks = {check.name: check for check in daemon.client.daemon.doctor().checks}
    down, up = checks["pool lab on box1"], checks["pool lab on box2"]
    assert down.status == "error" and "Connection refused" in down.message
    assert (up.status, up.message) == ("ok", 'A worker starts on "box2", and finds scripted, load.')
    engine.nodes["box2"].refuse()
    error = in_copy(daemon, "true").steps[0].error
    assert error.kind == "unreachable" and '"box1"' in error.message and '"box2"' in error.message


@pytest.mark.ssh
@pytest.mark.parametrize(
    ("program", "kind", "said"),
    [
        ("python3", "start_failed", "python3: not found"),
        ("git", "start_failed", "git is not on PATH"),
        ("bwrap", "sandbox_unavailable", "bubblewrap (bwrap) is not on PATH"),
    ],
)
def test_a_host_that_lacks_a_program_says_which(daemon, engine, program, kind, said):
    (engine.path / program).unlink()
    error = in_copy(daemon, "true").steps[0].error
    assert error.kind == kind and said in error.message
    until(lambda: not (engine.left() or os.listdir(daemon.state / "workers")))


@pytest.mark.kubernetes
@pytest.mark.parametrize(
    ("setting", "said"), [({"cpu": "999"}, "Insufficient cpu"), ({"image": "none:1"}, "none:1")]
)
def test_a_pod_that_cannot_start_says_why(start_daemon, engine, setting, said):
    daemon = start_daemon(pool=setting)
    plan = daemon.approved({"id": "a", "command": "true"})
    daemon.until(
        lambda e: said in (e.data.run.waiting_for or ""), plan_id=plan.id, types=["run.updated"]
    )
    assert daemon.client.plan.cancel(plan.id).status == "cancelled"
    until(lambda: not engine.left())


@pytest.mark.kubernetes
def test_doctor_tries_a_cluster(start_daemon, engine):
    daemon = start_daemon(pool={"callback_url": "tls://10.77.0.1:7432", "listen": "0.0.0.0:7432"})
    assert "finds opencode, scripted" in daemon.pilotctl("doctor").stdout
    daemon.stop()
    daemon = start_daemon(pool={"namespace": "default"})
    [check] = [c for c in daemon.connect().daemon.doctor().checks if c.name == "pool lab"]
    assert check.status == "error" and "forbidden" in check.message
