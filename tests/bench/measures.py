"""Each measure takes a `Bench`, and yields its rows of the table."""

import json
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from tests.bench.containment import contained
from tests.bench.contenders import (
    ENDED,
    Acpx,
    AcpxSession,
    Pilotd,
    Relay,
    mebibytes,
    seconds_of,
    unrelayed,
)
from tests.bench.copies import copies, large_file, parallel_steps
from tests.bench.large_plans import dense_graph, failing_steps, many_permissions
from tests.bench.pools import many_workers, ssh
from tests.bench.report import Row
from tests.bench.stamps import (
    LAST_PROMPT,
    Arrivals,
    event_texts,
    events_in,
    round_trip_ms,
    watch_crowd,
)
from tests.support.daemon import BIN
from tests.support.raw_socket import note_until

# A pause in which a program finishes what it does after a turn.
_SETTLE = 0.5


def chunks(bench):
    count = bench.sized(200_000)
    prompt = f"@load chunks={count}"
    with Pilotd(bench.folder()) as pilotd, Relay() as relay, Acpx(bench.folder()) as acpx:
        one, floor, peer, ten, most = bench.interleave(
            lambda: Arrivals(pilotd.turn(prompt), count).rate,
            lambda: Arrivals(relay.turn(prompt), count).rate,
            lambda: Arrivals(acpx.turn(prompt), count).rate,
            lambda: min(Arrivals(text, count).rate for text in pilotd.turn_for_many(prompt, 10)),
            lambda: Arrivals(unrelayed(prompt), count).rate,
        )
    yield Row("Chunks a second", one, "the relay", floor, at_least=2)
    yield Row("Chunks a second", one, "`acpx exec`", peer, at_least=3)
    yield Row("Chunks a second", one, "the agent's own pipe", most)
    yield Row("Chunks a second, slowest of ten subscribers", ten, "one", one, at_least=0.75)


def tools(bench):
    """An acpx session slows down as it grows, so each gets a short turn in a new one."""
    count = bench.sized(500)

    def rate(contender):
        with contender:
            contender.turn("Hello")
            return Arrivals(contender.turn(f"@load tools={count}"), count).rate

    ours, peer = bench.interleave(
        lambda: rate(Pilotd(bench.folder())), lambda: rate(AcpxSession(bench.folder()))
    )
    yield Row("Tool calls a second", ours, "an acpx session", peer, at_least=1)


def delay(bench):
    count = bench.sized(3000)
    prompt = f"@load chunks={count} rate=1000"

    def median_delay(contender):
        arrivals = Arrivals(contender.turn(prompt), count)
        # One that blocked the pipe would hold up the stamps too, and seem quick.
        assert count < 1000 or arrivals.rate > 950, f"Only {arrivals.rate:.0f} chunks a second."
        return arrivals.median_delay_ms

    with Pilotd(bench.folder()) as pilotd, Relay() as relay:
        ours, floor = bench.interleave(lambda: median_delay(pilotd), lambda: median_delay(relay))
    yield Row("Median delay at 1,000 chunks a second, ms", ours, "the relay", floor, at_most=3)


def permission(bench):
    count = bench.sized(1000)
    prompt = f"@load permissions={count}"

    def parts():
        timed = Pilotd(bench.folder())
        timed.daemon.program = [sys.executable, Path(__file__).with_name("timed_daemon.py")]
        with timed:
            timed.allowing(prompt)
        return tuple(json.loads((timed.daemon.root / "home/parts").read_text()))

    with (
        Pilotd(bench.folder()) as pilotd,
        Relay() as relay,
        Relay(bench.folder()) as committing,
    ):
        ours, floor, relayed, profile = bench.interleave(
            lambda: round_trip_ms(pilotd.allowing(prompt), count),
            lambda: round_trip_ms(committing.allowing(prompt), count),
            lambda: round_trip_ms(relay.allowing(prompt), count),
            parts,
        )
    name = "A permission that a person allows, ms"
    yield Row(name, ours, "the relay with one synced commit", floor, at_most=2)
    yield Row(name, ours, "the relay", relayed)
    names = ("judging the request", "its commit", "taking the answer", "its synced commit")
    for name, part in zip(names, profile, strict=True):
        yield Row(f"... of which {name}", part)


def ruled_permission(bench):
    count = bench.sized(1000)
    prompt = f"@load permissions={count} command=1"
    profiles = {"load": {"allow_commands": ["make test"]}}
    with Pilotd(bench.folder(), profiles=profiles) as pilotd, Relay(bench.folder()) as committing:
        ours, floor = bench.interleave(
            lambda: round_trip_ms(pilotd.turn(prompt), count),
            lambda: round_trip_ms(committing.allowing(prompt), count),
        )
    yield Row(
        "A permission that a rule allows, ms", ours, "the relay with one synced commit", floor
    )


def memory(bench):
    def idle(contender):
        time.sleep(_SETTLE)
        return mebibytes(contender.process.pid)

    def ours():
        with Pilotd(bench.folder()) as pilotd:
            pilotd.run_plan(1)
            before = idle(pilotd)
            pilotd.job["profile"] = "scripted"
            pilotd.wait(pilotd.start(pilotd.daemon.script("mcp('tools/list')")))
            return before, idle(pilotd)

    def theirs():
        with AcpxSession(bench.folder()) as acpx:
            acpx.turn("Hello")
            return idle(acpx)

    (before, after), peer = bench.interleave(ours, theirs)
    beside = "an acpx session", peer
    yield Row("Idle memory before any agent has started, MiB", before, *beside, at_most=0.6)
    yield Row("Idle memory once an agent has run, MiB", after, *beside, at_most=0.6)


def start(bench):
    with Pilotd(bench.folder()) as pilotd, Acpx(bench.folder()) as acpx:
        other, command = Pilotd(bench.folder()), [BIN / "pilotctl", "runs"]
        options = {"env": pilotd.daemon.env, "check": True, "capture_output": True}
        ready, answered, peer = bench.interleave(
            lambda: _ready_ms(other),
            lambda: 1000 * seconds_of(subprocess.run, command, **options),
            lambda: 1000 * seconds_of(acpx.turn, "Hello"),
        )
    yield Row("Daemon ready, ms", ready, "a one-line `acpx exec`", peer, at_most=0.5)
    yield Row("`pilotctl runs`, ms", answered, "a one-line `acpx exec`", peer, at_most=0.5)


def stall(bench):
    count = bench.sized(100_000)

    def flood(stalled):
        with Pilotd(bench.folder()) as pilotd, ExitStack() as stack:
            pilotd.turn("Hello")
            idle = mebibytes(pilotd.process.pid)
            client = stalled and stack.enter_context(pilotd.subscriber())
            seconds = seconds_of(pilotd.wait, pilotd.start(f"@load chunks={count} size=1000"))
            grown = mebibytes(pilotd.process.pid, "VmHWM") - idle
            if client:
                note_until([client], ENDED)
                Arrivals(event_texts(events_in(client.messages())), count)
            return seconds, grown

    (seconds, grown), (free_seconds, free_grown) = bench.interleave(
        lambda: flood(True), lambda: flood(False)
    )
    name = "A client stalled behind 100 MB"
    yield Row(f"{name}: peak MiB above idle", grown, "no client", free_grown, more_by=20)
    yield Row(f"{name}: the run's seconds", seconds, "no client", free_seconds, at_most=1.1)


def plan(bench):
    steps, folder = bench.sized(1000), bench.folder()
    folder.mkdir()
    names = " ".join(f"s{n}" for n in range(steps))
    (folder / "Makefile").write_text(f"all: {names}\n{names}:\n\t@true\n")
    make = ["make", "-s", "-j2", "-C", folder]
    with (
        Pilotd(bench.folder()) as pilotd,
        Pilotd(bench.folder(), defaults={"sandbox": "on"}) as confined,
    ):
        large, small, sandboxed, peer = bench.interleave(
            lambda: seconds_of(pilotd.run_plan, steps, max_parallel=2),
            lambda: seconds_of(pilotd.run_plan, steps // 10, max_parallel=2),
            lambda: seconds_of(confined.run_plan, steps // 10, max_parallel=2),
            lambda: seconds_of(subprocess.run, make, check=True),
        )
    each = 1000 / steps
    yield Row("A plan of 1,000 steps, seconds", large, "100 steps", small, at_most=12)
    yield Row("One step, ms", large * each, "`make -j2`", peer * each)
    yield Row("One step in the sandbox, ms", sandboxed * 10 * each, "`make -j2`", peer * each)


def message(bench):
    def stream_and_read(count):
        with Pilotd(bench.folder()) as pilotd:
            seconds = Arrivals(pilotd.turn(f"@load chunks={count} size=1000"), count).seconds
            [run] = pilotd.control.call("run.list")["items"]
            began, page, texts = time.perf_counter(), {"next_cursor": None}, []
            while not texts or page["next_cursor"]:
                page = pilotd.control.call(
                    "run.transcript", run_id=run["id"], cursor=page["next_cursor"]
                )
                texts += [(0, item["text"]) for item in page["items"]]
            seconds += time.perf_counter() - began
            Arrivals(texts, count)
            return seconds

    count = bench.sized(100_000)
    large, small = bench.interleave(
        lambda: stream_and_read(count), lambda: stream_and_read(count // 10)
    )
    yield Row("A message of 100 MB, streamed and read back, s", large, "10 MB", small, at_most=12)


def store(bench):
    def fill(runs):
        with Pilotd(bench.folder()) as pilotd:
            talkers = []
            for _ in range(10):
                pilotd.run_plan(runs // 10 - 1, max_parallel=4)
                talkers.append(pilotd.start(f"@load tools={31 * runs // 10}"))
                pilotd.wait(talkers[-1])
            assert pilotd.control.call("run.list")["seq"] >= 100 * runs
        return pilotd, talkers[5]

    def read(pilotd, run_id):
        def typical_ms(method, **params):
            calls = (seconds_of(pilotd.control.call, method, **params) for _ in range(21))
            return 1000 * median(calls)

        with pilotd:
            listing, page = typical_ms("run.list"), typical_ms("run.transcript", run_id=run_id)
            # Nearly every run has the first word, and ten have the second.
            searches = [typical_ms("run.list", query=word) for word in ("nothing", "load")]
            return 1000 * pilotd.ready_seconds, listing, page, *searches

    runs = max(200, bench.sized(10_000))
    large, small = fill(runs), fill(runs // 10)
    figures = bench.interleave(lambda: read(*large), lambda: read(*small))
    reads = (
        "start",
        "`run.list`",
        "a transcript page",
        "a search for a common word",
        "for a rare one",
    )
    for what, *pair in zip(reads, *figures, strict=True):
        name = f"10,000 runs and a million events: {what}, ms"
        yield Row(name, pair[0], "a tenth of them", pair[1], at_most=2)


def crowd(bench):
    runs, clients, count = bench.sized(200), bench.sized(50), bench.sized(400)
    with (
        Pilotd(bench.folder()) as pilotd,
        ProcessPoolExecutor(1, get_context("spawn")) as elsewhere,
    ):
        call = pilotd.control.call
        watching = elsewhere.submit(watch_crowd, pilotd.url, pilotd.token, clients, runs, count)
        victims = [pilotd.start("@load sleep=600") for _ in range(5)]
        streams = [pilotd.start(f"@load chunks={count} rate=10") for _ in range(runs)]
        for run_id in streams:
            with pilotd.connect() as client:
                client.call("event.subscribe", run_id=run_id, after=0, types=["item.delta"])
                client.receive()
        asked = round_trip_ms(pilotd.allowing("@load permissions=50"), 50)
        cancels = [1000 * seconds_of(pilotd.cancel, run_id) for run_id in victims]
        streaming = len(call("run.list", status="running", limit=1000)["items"])
        assert bench.small or streaming == runs, f"Only {streaming} runs were still streaming."
        for run_id in streams:
            pilotd.wait(run_id)
        pilotd.wait(pilotd.start(LAST_PROMPT))
        chunk_delay = watching.result()
    name = "200 runs streaming to 50 clients"
    yield Row(f"{name}: a chunk's delay, ms", chunk_delay)
    yield Row(f"{name}: a permission, ms", asked)
    yield Row(f"{name}: a cancel, until the run has ended, ms", median(cancels))


def _ready_ms(pilotd):
    with pilotd:
        return 1000 * pilotd.ready_seconds


MEASURES = {
    measure.__name__: measure
    for measure in (
        *(chunks, tools, delay, permission, ruled_permission, memory, start),
        *(stall, plan, failing_steps, many_permissions, dense_graph),
        *(message, store, copies, parallel_steps, large_file, contained),
        *(ssh, many_workers, crowd),
    )
}
