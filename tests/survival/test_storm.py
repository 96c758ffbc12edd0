"""Plans, skills and schedules, while the daemon, agents and clients are killed at random."""

from collections import Counter
from contextlib import closing
from copy import deepcopy
from functools import partial
from random import Random

import pytest

from tests.survival import promises
from tests.survival.storm import Storm
from tests.survival.work import FORGE

KILLS_A_ROUND = 5
# Three seeds then make over 2,000 kills.
LONG_ROUNDS = 134
SPARE_ROUNDS = 20
OUTCOMES = ("run completed", "run failed", "perm allowed")


@pytest.mark.timeout(7200)
def test_the_promises_hold_through_random_faults(idle_daemon, pytestconfig):
    daemon, seen = idle_daemon, Counter()
    (trace := daemon.root / "trace").mkdir()
    (trace / "lines").touch()
    boxed = {"backend": "scripted", "autonomy": "auto", "sandbox": "on", "writable": [str(trace)]}
    daemon.configure({"profiles": {"boxed": boxed}, "deliveries": {"forge": FORGE}})
    rounds, unproven = (
        pytestconfig.option.rounds or (LONG_ROUNDS if pytestconfig.option.long else 2),
        _forgeries(daemon),
    )
    with closing(Storm(daemon.start(), Random(pytestconfig.option.seed))) as storm:
        # On a slow machine, a round may hold too little to show anything.
        for done in range(1, rounds + SPARE_ROUNDS):
            round_ = storm.round(KILLS_A_ROUND)
            history = promises.check(round_, daemon.client.call)
            unproven = {c: forge for c, forge in unproven.items() if not _catches(c, forge, round_)}
            assert not [line for line in daemon.logs if "exception" in line]
            (daemon.root / "home/received.jsonl").write_text("")
            seen["events"] += len(round_.events)
            for noun in ("run", "plan", "perm", "firing"):
                seen.update(f"{noun} {one['status']}" for one in history.all(f"{noun}_"))
            for plan in history.all("plan_"):
                seen[
                    f"delivery {plan['delivery']['state']}" if plan["delivery"] else "no delivery"
                ] += 1
                seen["follow-ups"] += bool(plan["parent_id"])
                merged = (step["status"] == "completed" for step in plan["steps"])
                seen["merges"] += sum(merged) * (plan["isolation"] == "per_step")
            seen["resumed steps"] += sum(bool(run["continues"]) for run in history.all("run_"))
            missing = [*unproven, *(outcome for outcome in OUTCOMES if not seen[outcome])]
            if done >= rounds and not missing:
                break
        print(f"\nFaults: {dict(storm.faults)}\nSeen: {dict(sorted(seen.items()))}")
    assert not missing
    assert [c.status for c in daemon.client.daemon.doctor().checks if c.name == "database"] == [
        "ok"
    ]


def _forgeries(daemon):
    """Each check, with a way to break its promise in a round."""

    def read(method, params):
        return daemon.client.call(method, params)

    def change(noun, **fields):
        return lambda forged: [e["data"].get(noun, {}).update(fields) for e in forged.events]

    return {
        promises.steps_wait_for_approval_and_dependencies: change("plan", approvals=[]),
        promises.steps_are_capped_and_complete_only_on_proof: lambda forged: forged.trace.clear(),
        promises.permissions_are_settled_once: change("permission", status="denied"),
        partial(promises.state_and_events_agree, read=read): change("run", title="Another"),
        promises.slow_clients_miss_nothing: lambda forged: forged.watched[0].pop(),
        promises.faults_stay_local: change("run", error={"kind": "internal"}),
        promises.what_was_told_stays_true: change("run", status="queued"),
        promises.a_restart_costs_a_step_only_its_turn: change("run", continues=None),
        promises.changes_arrive_whole_and_once: _invent_a_delivery,
        promises.work_starts_once: change("run", title="Twice"),
    }


def _invent_a_delivery(forged):
    for plan in filter(None, (event["data"].get("plan") for event in forged.events)):
        plan["delivery"] = {"state": "delivered", "branch": "none", "command_started": True}


def _catches(check, forge, round_):
    forge(forged := deepcopy(round_))
    try:
        check(promises.History(forged))
    except AssertionError:
        return True
    return False
