"""Plans that would expose a cost which grows faster than they do, each beside a tenth of it."""

from functools import partial
from typing import NamedTuple

from tests.bench.contenders import Pilotd, mebibytes, seconds_of
from tests.bench.copies import longest_wait
from tests.bench.report import Row
from tests.bench.stamps import events_in

_PERMISSIONS_PER_STEP = 10


class Cost(NamedTuple):
    seconds: float
    stored_mebibytes: float
    peak_mebibytes: float
    longest_wait_ms: float


def failing_steps(bench):
    def work(count, pilotd):
        steps = [{"id": f"s{n}", "title": "Fail", "command": "false"} for n in range(count)]
        plan = pilotd.settled(pilotd.approved(steps, max_parallel=2))
        assert plan["status"] == "waiting_user", plan["status"]
        assert [step["status"] for step in plan["steps"]] == ["failed"] * count

    count = bench.sized(10_000)
    large, small = (_cost(bench, partial(work, n)) for n in (count, count // 10))
    yield from _rows("10,000 failing steps", large, "1,000", small)


def many_permissions(bench):
    def work(count, pilotd):
        instruction = f"@load permissions={_PERMISSIONS_PER_STEP} report=1"
        steps = [{"id": f"s{n}", "title": "Ask", "instruction": instruction} for n in range(count)]
        with pilotd.connect() as client:
            client.call("event.subscribe", types=["permission.updated"])
            plan_id = pilotd.approved(steps, profile="load", max_parallel=2)
            _allow(client, count * _PERMISSIONS_PER_STEP)
        assert pilotd.settled(plan_id)["status"] == "completed"

    count = bench.sized(5000 // _PERMISSIONS_PER_STEP)
    # The first agent makes the daemon load the MCP SDK. That fixed cost would flatter the ratio.
    large, small = (_cost(bench, partial(work, n), warm=True) for n in (count, count // 10))
    yield from _rows("5,000 permissions in one plan", large, "500", small)


def dense_graph(bench):
    def work(count, pilotd):
        ids = [f"s{n}" for n in range(count)]
        steps = [
            {"id": id_, "title": "Nothing", "command": "true", "depends_on": ids[:n]}
            for n, id_ in enumerate(ids)
        ]
        assert pilotd.settled(pilotd.approved(steps))["status"] == "completed"

    # Each step depends on all before it, so edges grow with the square of the steps.
    count = bench.sized(1000)
    large, small = (_cost(bench, partial(work, n)) for n in (count, round(count / 10**0.5)))
    yield from _rows("A graph of 500,000 edges", large, "50,000", small)


def _allow(client, count):
    while count:
        message = client.receive()
        assert "error" not in message, message
        for _, event in events_in([(0, message)]):
            asked = event["data"]["permission"]
            if asked["status"] == "pending":
                client.begin("permission.decide", permission_id=asked["id"], decision="allow")
            else:
                assert asked["status"] == "allowed", asked
                count -= 1


def _cost(bench, work, *, warm=False):
    """One round, in a new daemon, so that the peak and the database are this plan's."""
    with Pilotd(bench.folder()) as pilotd:
        if warm:
            pilotd.turn("Hello")
        with longest_wait(pilotd) as waits:
            seconds = seconds_of(work, pilotd)
        peak = mebibytes(pilotd.process.pid, "VmHWM")
    stored = sum(path.stat().st_size for path in pilotd.daemon.state.glob("pilotd.db*"))
    return Cost(seconds, stored / 2**20, peak, 1000 * max(waits))


def _rows(name, large, beside, small):
    yield Row(f"{name}: seconds", large.seconds, beside, small.seconds, at_most=12)
    yield Row("... MiB stored", large.stored_mebibytes, beside, small.stored_mebibytes, at_most=12)
    yield Row("... the daemon's peak memory, MiB", large.peak_mebibytes, under=200)
    yield Row("... another client's longest wait, ms", large.longest_wait_ms, under=250)
