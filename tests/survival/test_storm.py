"""Plans, skills and schedules, while the daemon, agents and clients are killed at random."""

from collections import Counter
from contextlib import closing
from copy import deepcopy
from functools import partial
from random import Random

import pytest

from tests.survival import promises
from tests.survival.storm import Storm

KILLS_A_ROUND = 5


@pytest.mark.timeout(7200)
def test_the_promises_hold_through_random_faults(idle_daemon, pytestconfig):
    daemon, seen = idle_daemon, Counter()
    (trace := daemon.root / "trace").mkdir()
    (trace / "lines").touch()
    boxed = {"backend": "scripted", "autonomy": "auto", "sandbox": "on", "writable": [str(trace)]}
    daemon.configure({"profiles": {"boxed": boxed}})
    with closing(Storm(daemon.start(), Random(pytestconfig.option.seed))) as storm:
        for _ in range(120 if pytestconfig.option.long else 2):
            round_ = storm.round(KILLS_A_ROUND)
            history = promises.check(round_, daemon.client.call)
            if not seen:
                _expect_a_forgery_to_show(round_, daemon.client.call)
            assert not [line for line in daemon.logs if "exception" in line]
            (daemon.root / "home/received.jsonl").write_text("")
            seen["events"] += len(round_.events)
            for noun in ("run", "plan", "perm", "firing"):
                seen.update(f"{noun} {one['status']}" for one in history.all(f"{noun}_"))
        print(f"\nFaults: {dict(storm.faults)}\nSeen: {dict(sorted(seen.items()))}")
    assert seen["run completed"] and seen["perm allowed"] and seen["run failed"]


def _expect_a_forgery_to_show(round_, read):
    """Each check is handed a round in which its promise is broken."""

    def change(noun, **fields):
        return lambda forged: [e["data"].get(noun, {}).update(fields) for e in forged.events]

    forgeries = {
        promises.steps_wait_for_approval_and_dependencies: change("plan", approvals=[]),
        promises.steps_are_capped_and_complete_only_on_proof: lambda forged: forged.trace.clear(),
        promises.permissions_are_settled_once: change("permission", status="denied"),
        partial(promises.state_and_events_agree, read=read): change("run", title="Another"),
        promises.slow_clients_miss_nothing: lambda forged: forged.watched[0].pop(5),
        promises.faults_stay_local: change("run", error={"kind": "internal"}),
        promises.what_was_told_stays_true: change("run", status="queued"),
        promises.work_starts_once: change("run", title="Twice"),
    }
    for check, forge in forgeries.items():
        forge(forged := deepcopy(round_))
        with pytest.raises(AssertionError):
            check(promises.History(forged))
