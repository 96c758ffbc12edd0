"""What a pool costs beside the daemon's own machine. `ssh` runs in a network namespace."""

import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

from tests.bench.contenders import Pilotd, mebibytes, seconds_of
from tests.bench.copies import Project
from tests.bench.report import Row
from tests.bench.stamps import LAST_PROMPT, Arrivals, watch_crowd
from tests.support.daemon import LOAD
from tests.support.pool import pool_for
from tests.support.tools import ROOT

_PROFILES = {"remote": {"backend": "load", "pool": "lab"}}
_WORKER = " -I -S -B "


@contextmanager
def _with_host(bench, **config):
    pilotd = Pilotd(bench.folder())
    daemon = pilotd.daemon
    with pool_for(daemon) as hosts:
        daemon.configure({"profiles": _PROFILES, "pools": {"lab": {"hosts": ["box1"]}}, **config})
        with pilotd:
            yield pilotd, hosts.nodes["box1"]


def ssh(bench):
    count = bench.sized(200_000)
    with _with_host(bench) as (pilotd, _):

        def rate(profile):
            pilotd.job["profile"] = profile
            return Arrivals(pilotd.turn(f"@load chunks={count}"), count).rate

        remote, local = bench.interleave(lambda: rate("remote"), lambda: rate("load"))
    yield Row("Over SSH: chunks a second", remote, "local", local, at_least=0.4)
    with _with_host(bench, defaults={}) as (pilotd, host):
        Project(pilotd, bench.sized(2500))
        remote, local = bench.interleave(lambda: _starts(pilotd, "lab"), lambda: _starts(pilotd))
        [(sent, memory)] = bench.interleave(lambda: _change_and_memory(pilotd, host))
    names = "a plan's first step starts on a host that knows the project", "its next step starts"
    for name, ours, theirs in zip(names, remote, local, strict=True):
        yield Row(f"... {name}, s", ours, "local", theirs, more_by=1)
    yield Row("... a change of ten files comes home, KB", sent / 1000, under=20)
    yield Row("... the worker's memory, MiB", memory, under=25)


def _carry_out(pilotd, steps, pool, meanwhile=lambda: None):
    call = pilotd.control.call
    steps = [{"id": f"s{n}", "title": "A", **step} for n, step in enumerate(steps)]
    plan = call("plan.create", workspace=pilotd.job["workspace"], steps=steps, pool=pool)
    call("plan.approve", plan_id=plan["id"], revision=1)
    meanwhile()
    plan = pilotd.settled(plan["id"])
    assert plan["status"] == "completed", plan
    return plan


def _starts(pilotd, pool=None):
    """From the approval's reply, and from one step's command to the next one's."""
    times = []
    steps = [{"command": "echo $EPOCHREALTIME"}] * 2
    plan = _carry_out(pilotd, steps, pool, lambda: times.append(time.time()))
    times += [float(step["summary"]) for step in plan["steps"]]
    return times[1] - times[0], times[2] - times[1]


def _change_and_memory(pilotd, host):
    """Bytes on the wire in both directions, from the edit to the start of the next step."""
    gates, figures = [pilotd.daemon.gate() for _ in range(2)], []
    edit = f"git ls-files | head -10 | xargs sed -i '30s/$/ + {time.time_ns()}/'"
    steps = [
        {"instruction": "@load chunks=1000 report=1", "profile": "load"},
        {"command": f"{gates[0].command}; {edit}"},
        {"command": gates[1].command},
    ]

    def watch():
        # Opening a gate waits for its step.
        with gates[0].path.open("w"):
            before = host.bytes_on_wire()
        with gates[1].path.open("w"):
            figures.append(host.bytes_on_wire() - before)
            workers = [pid for pid, line in host.processes().items() if _WORKER in line]
            figures.append(max(map(mebibytes, workers)))

    plan = _carry_out(pilotd, steps, "lab", watch)
    assert pilotd.control.call("plan.diff", plan_id=plan["id"])["total_files"] == 10
    return tuple(figures)


def many_workers(bench):
    workers, count = bench.sized(500), bench.sized(400)
    # As the systemd units do.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    room = {"max_runs": 2 * workers}
    pilotd = Pilotd(
        bench.folder(),
        profiles=_PROFILES,
        backends={"load": LOAD | room},
        pools={"lab": {"kind": "ssh", "hosts": ["simulated"], **room}},
    )
    pilotd.job["profile"] = "remote"
    simulator = [sys.executable, "-m", "tests.bench.simulated_workers", pilotd.daemon.env["PATH"]]
    with (
        subprocess.Popen([*simulator, str(workers + 5)], cwd=ROOT, stdin=-1, stdout=-1) as hosts,
        pilotd,
        ProcessPoolExecutor(1, get_context("spawn")) as elsewhere,
    ):
        hosts.stdout.readline()
        call = pilotd.control.call
        watching = elsewhere.submit(watch_crowd, pilotd.url, pilotd.token, 1, workers, count)
        victims = [pilotd.start("@load sleep=600") for _ in range(5)]
        streams = [pilotd.start(f"@load chunks={count} rate=10") for _ in range(workers)]
        hosts.stdout.readline()
        began = time.perf_counter(), pilotd.cpu_seconds()
        time.sleep(count / 40)
        busy = (pilotd.cpu_seconds() - began[1]) / (time.perf_counter() - began[0])
        cancels = [1000 * seconds_of(pilotd.cancel, run_id) for run_id in victims]
        memory = mebibytes(pilotd.process.pid)
        ended = call("run.list", status="completed")["items"]
        assert bench.small or not ended, "Some were no longer streaming."
        for run_id in streams:
            pilotd.wait(run_id)
        pilotd.job["profile"] = "scripted"
        pilotd.wait(pilotd.start(LAST_PROMPT))
        chunk_delay = watching.result()
    name = "500 simulated workers streaming"
    yield Row(f"{name}: the slowest cancel, until the run has ended, ms", max(cancels), under=1000)
    yield Row("... a chunk's delay, ms", chunk_delay)
    yield Row("... the share of a core that the daemon uses", busy)
    yield Row("... the daemon's memory, MiB", memory)
