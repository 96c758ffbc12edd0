"""The promises, checked against a round's log, its trace and the process table."""

import subprocess
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

CAP = 10
FINAL = ("completed", "failed", "cancelled", "rejected")
# What the work can come to with no fault at all, or with the daemon's death.
EXPECTED_FAILURES = {"interrupted", "cancelled", "iteration_cap", "check_failed"}


class History:
    """What a client would hold after each event."""

    def __init__(self, round_):
        self.round = round_
        self.versions = defaultdict(list)
        self.did = defaultdict(list)
        self.places = {}
        for event in round_.events:
            for noun, value in event["data"].items():
                if noun == "step":
                    self.versions[value["plan_id"], value["id"]].append(value)
                elif isinstance(value, dict) and "id" in value:
                    self.versions[value["id"]].append(value)
                for step in value["steps"] if noun == "plan" else ():
                    self.versions[value["id"], step["id"]].append(step)
        for place, (run_id, what) in enumerate(round_.trace):
            self.did[run_id].append(what)
            self.places[run_id, what] = place

    def all(self, prefix):
        names = (name for name in self.versions if str(name).startswith(prefix))
        return [self.versions[name][-1] for name in names]

    def at(self, name, seq):
        return [version for version in self.versions[name] if version["seq"] <= seq][-1]

    def attempts(self):
        """Each step's runs as they began, with the step and the plan at that moment."""
        for run in self.all("run_"):
            if run["step_id"]:
                seq, plan = self.versions[run["id"]][0]["seq"], run["plan_id"]
                yield run, seq, self.at((plan, run["step_id"]), seq), self.at(plan, seq)


def steps_wait_for_approval_and_dependencies(history):
    for run, seq, step, plan in history.attempts():
        assert plan["revision"] in [approval["revision"] for approval in plan["approvals"]], run
        for name in step["depends_on"]:
            earlier = history.at((plan["id"], name), seq)
            assert earlier["status"] == "completed", run
            began = history.places.get((run["id"], "began"), len(history.round.trace))
            assert history.places[earlier["run_id"], "ended"] < began, run


def steps_are_capped_and_complete_only_on_proof(history):
    acted = Counter()
    for run, _, step, plan in history.attempts():
        renewals = [d for d in plan["decisions"] if d["by"] not in ("daemon", "planner")]
        lease = plan["id"], plan["revision"], step["id"], len(renewals)
        acted[lease] += history.did[run["id"]].count("acted")
        assert acted[lease] <= CAP, run
    for step in history.all("("):
        assert step["iterations"] <= CAP, step
        if step["status"] == "completed":
            did = history.did[step["run_id"]]
            assert history.versions[step["run_id"]][-1]["status"] == "completed", step
            assert did[-1:] == ["checked" if step["check"] else "ended"] and "ended" in did, step


def permissions_are_settled_once(history):
    allowed = Counter()
    for last in history.all("perm_"):
        earlier = history.versions[last["id"]][:-1]
        assert [version["status"] for version in earlier] in ([], ["pending"]), last
        assert last["status"] != "pending" and last["decided_by"], last
        assert (last["decided_by"] == "person") == bool(last["principal"]), last
        allowed[last["run_id"]] += last["status"] == "allowed"
    for run_id, did in history.did.items():
        assert did.count("acted") <= allowed[run_id], run_id


def state_and_events_agree(history, read):
    for prefix, noun in (("run_", "run"), ("plan_", "plan"), ("perm_", "permission")):
        for told in history.all(prefix):
            stored = read(f"{noun}.get", {f"{noun}_id": told["id"]})
            for step in stored.get("steps", ()):
                assert _state(step) == _state(history.versions[told["id"], step["id"]][-1])
            assert _state(stored) == _state(told)
    assert set(history.did) <= set(history.versions), "Something ran that the log does not know."
    for item in history.all("item_"):
        assert item.get("status") not in ("pending", "in_progress"), item


def slow_clients_miss_nothing(history):
    sequence = [event["seq"] for event in history.round.events]
    assert sequence == list(range(history.round.after + 1, sequence[-1] + 1))
    for events in history.round.watched:
        assert events == history.round.events


def faults_stay_local(history):
    assert not history.round.strays
    for run in history.all("run_"):
        if run["error"] and run["id"] not in history.round.killed_runs:
            # A planner that is asked about a failure has no script for that.
            judge = run["title"].startswith("After a failure")
            assert judge or run["error"]["kind"] in EXPECTED_FAILURES, (
                f"{run['id']}: {run['error']}"
            )


def what_was_told_stays_true(history):
    for reply in history.round.replies:
        if "status" in reply:
            assert history.at(reply["id"], reply["seq"])["status"] == reply["status"], reply
    for name, versions in history.versions.items():
        ends = ("completed",) if isinstance(name, tuple) else FINAL
        for before, after in pairwise(versions):
            if before.get("status") in ends:
                assert after["status"] == before["status"], after
                assert after.get("run_id") == before.get("run_id"), after
    for run, _, step, plan in history.attempts():
        if step["command"]:
            asked = [d for d in plan["decisions"] if d["step_id"] == step["id"]]
            retries = [d for d in asked if d["action"] == "retry" and d["by"] != "daemon"]
            assert step["attempts"] <= len(retries), run
            assert history.did[run["id"]].count("began") <= 1, run


def a_restart_costs_a_step_only_its_turn(history):
    for run, _, step, plan in history.attempts():
        last = step["run_id"] and history.versions[step["run_id"]][-1]
        if not (last and last["error"] and last["error"]["kind"] == "interrupted"):
            continue
        if last["turns"] and last["resumable"] and last["max_iterations"]:
            then = history.at((plan["id"], step["id"]), history.versions[last["id"]][-1]["seq"])
            assert run["continues"] == last["id"], run
            assert step["attempts"] == then["attempts"] - 1, step
            assert run["max_iterations"] == last["max_iterations"] - last["iterations"], run


def changes_arrive_whole_and_once(history):
    for plan in history.all("plan_"):
        delivery, folder = plan["delivery"], Path(plan["workspace"])
        calls = folder.parent / f"calls-{plan['id']}"
        called = len(calls.read_text()) if calls.exists() else 0
        if delivery and delivery["state"] == "delivered":
            assert called == 1, plan
        elif delivery and delivery["state"] == "failed":
            # Only a kill during the command makes one fail, or a branch that a relative has moved.
            assert called <= 1 and (delivery["command_started"] or plan["parent_id"]), plan
        else:
            assert not called and (not delivery or delivery["state"] == "empty"), plan
        assert bool(delivery) == bool(plan["deliver"] and plan["status"] == "completed"), plan
        if plan["changes"] not in ("applied", "continued"):
            continue
        arrived = {path.name for path in folder.iterdir()}
        if branch := plan["copy"]["branch"]:
            listing = ["git", "-C", folder.parent / "remote", "ls-tree", "--name-only", branch]
            arrived |= set(subprocess.check_output(listing, text=True).split())
        for step in (step for step in plan["steps"] if step["command"]):
            if step["status"] == "completed":
                assert f"made-{step['id']}" in arrived, plan
            elif plan["isolation"] == "per_step" and not plan["schedule_id"]:
                assert f"made-{step['id']}" not in arrived, plan


def work_starts_once(history):
    work = [one for one in (*history.all("run_"), *history.all("plan_")) if not one.get("plan_id")]
    titles = Counter(one["title"] for one in work if not one["schedule_id"])
    assert set(titles.values()) <= {1}, "A call that was sent again was carried out twice."
    firings = history.all("firing_")
    started = [name for firing in firings if (name := firing["run_id"] or firing["plan_id"])]
    assert sorted(started) == sorted(one["id"] for one in work if one["schedule_id"])
    for before, after in pairwise(firings):
        gap = datetime.fromisoformat(after["due_at"]) - datetime.fromisoformat(before["due_at"])
        assert gap == timedelta(seconds=before["count"]), after


def check(round_, read):
    history = History(round_)
    steps_wait_for_approval_and_dependencies(history)
    steps_are_capped_and_complete_only_on_proof(history)
    permissions_are_settled_once(history)
    state_and_events_agree(history, read)
    slow_clients_miss_nothing(history)
    faults_stay_local(history)
    what_was_told_stays_true(history)
    a_restart_costs_a_step_only_its_turn(history)
    changes_arrive_whole_and_once(history)
    work_starts_once(history)
    return history


def _state(value):
    """Without what a read adds."""
    added = ("seq", "archived", "attention", "seen_seq", "draft", "steps", "spent")
    return {key: part for key, part in value.items() if key not in added}
