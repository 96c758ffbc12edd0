"""Plays the people and the faults, and keeps all that the daemon told anyone."""

import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import psutil

import pilotd_client
from pilotd_client import ConnectionFailed, RpcError
from tests.survival.watcher import Watcher
from tests.survival.work import HELD, Work

# Someone else, or the daemon, got there first.
TOO_LATE = ("already_settled", "invalid_state", "stale_revision")
MOST_AT_ONCE = 5


@dataclass
class Round:
    after: int
    events: list = field(default_factory=list)
    replies: list = field(default_factory=list)
    watched: list = field(default_factory=list)
    trace: list = field(default_factory=list)
    killed_runs: set = field(default_factory=set)
    strays: list = field(default_factory=list)


class Storm:
    def __init__(self, daemon, random):
        self.faults = Counter()
        self._daemon = daemon
        self._random = random
        self._work = Work(daemon, random)
        self._start_seconds = 0.5
        self._calls = 0
        self._followed_up = set()
        self._connection = ExitStack()
        self._unanswered = None
        self._dial()

    def round(self, kills):
        """Work under faults, and then in calm until all of it has ended."""
        self._round = this = Round(self._client.call("run.list")["seq"])
        self._watchers = [Watcher(self._daemon, this.after) for _ in range(3)]
        self._kill_in_mid_turn()
        schedule = self._change(*self._work.schedule())
        for _ in range(kills):
            self._until_killed()
            self._restart()
        self._client.call("schedule.delete", {"schedule_id": schedule["id"]})
        # More than a socket holds, for clients that read none of it until everything has ended.
        self._change(*self._work.stream("chunks=8 size=1000000"))
        while self._unfinished():
            if not self._answer():
                self._await_event()
        head = self._quiet_head()
        this.watched = [watcher.catch_up(head) for watcher in self._watchers]
        this.events = Watcher(self._daemon, this.after).catch_up(head)
        this.trace = self._work.lines()
        this.strays += self._lingering()
        return this

    def close(self):
        self._connection.close()

    def _kill_in_mid_turn(self):
        """On a busy machine, the timer below may never wait long enough for an agent's turn."""
        plan = self._change(*self._work.held_plan())
        self._change("plan.approve", {"plan_id": plan["id"], "revision": plan["revision"]})
        self._daemon.until_text(HELD, plan_id=plan["id"])
        self.faults["SIGKILL"] += 1
        self._daemon.stop(signal.SIGKILL)
        self._restart()
        self._client.plan.wait(plan["id"], until="final")

    def _until_killed(self):
        """The moment is left to a timer, so that it falls inside calls and commits too."""
        random = self._random
        how = signal.SIGKILL if random.random() < 0.8 else signal.SIGTERM
        self.faults[how.name] += 1
        timer = threading.Timer(random.uniform(0, 1), self._daemon.process.send_signal, [how])
        timer.start()
        with suppress(ConnectionFailed, ConnectionError):
            while True:
                self._take_a_turn()
        timer.join()
        self._daemon.stop(signal.SIGKILL if how is signal.SIGKILL else 0)

    def _take_a_turn(self):
        random, unfinished = self._random, self._unfinished()
        chance, watcher = random.random(), random.choice(self._watchers)
        if len(unfinished) < MOST_AT_ONCE:
            self._change(*self._work.any())
        if chance < 0.04:
            self._kill_an_agent()
        elif chance < 0.08:
            self.faults["dropped clients"] += 1
            watcher.drop()
        elif chance < 0.09 and unfinished:
            noun = (name := random.choice(unfinished)).partition("_")[0]
            self._change(f"{noun}.cancel", {f"{noun}_id": name}, keyed=False)
        elif watcher is not self._watchers[0]:
            watcher.read_what_came()
        if not self._answer():
            self._await_event()

    def _restart(self):
        daemon, random = self._daemon, self._random
        self.close()
        left = [process for process in self._processes() if _run_of(process)]
        if random.random() < 0.2:
            self.faults["SIGKILL while starting"] += 1
            with subprocess.Popen(daemon.command(), env=daemon.env, stderr=-3) as starting:
                with suppress(subprocess.TimeoutExpired):
                    starting.wait(self._start_seconds * random.uniform(0.7, 1.1))
                starting.kill()
        began = time.monotonic()
        daemon.start()
        self._start_seconds = time.monotonic() - began
        self._round.strays += [process.as_dict(["cmdline"]) for process in left if _alive(process)]
        self._dial()
        for watcher in self._watchers:
            watcher.drop()
        if self._unanswered:
            self._send(*self._unanswered)

    def _dial(self):
        dialling = pilotd_client.connect(state_dir=self._daemon.state, reconnect_timeout=0)
        self._client = self._connection.enter_context(dialling)

    def _kill_an_agent(self):
        family = psutil.Process(self._daemon.process.pid).children()
        with suppress(psutil.Error):
            if agents := [p for p in family if "_agent.py" in "".join(p.cmdline()) and _run_of(p)]:
                agent = self._random.choice(agents)
                self._round.killed_runs.add(_run_of(agent))
                agent.kill()
                self.faults["killed agents"] += 1

    def _unfinished(self):
        runs = self._client.call("run.list", {"final": False})
        self._seen = runs["seq"]
        plans = self._client.call("plan.list", {"limit": 200})["items"]
        self._round.replies += runs["items"]
        self._to_apply = [plan["id"] for plan in plans if "apply" in plan["actions"]]
        delivering = (p for p in plans if p["delivery"] and p["delivery"]["state"] == "pending")
        going = [plan["id"] for plan in (*delivering, *(p for p in plans if not p["final"]))]
        return [*going, *self._to_apply, *(r["id"] for r in runs["items"] if not r["plan_id"])]

    def _answer(self):
        """Returns whether there was anything to answer."""
        waiting = self._client.call("inbox.list")["items"]
        to_apply = self._random.choice(self._to_apply or [None])
        if to_apply and to_apply not in self._followed_up and self._random.random() < 0.4:
            self._followed_up.add(to_apply)
            self._change(*self._work.follow_up(to_apply))
        # Sometimes the follow-up is applied first, and sometimes its parent.
        elif to_apply and not (
            waiting and to_apply in self._followed_up and self._random.random() < 0.9
        ):
            self._change("plan.apply", {"plan_id": to_apply}, keyed=False)
        elif waiting:
            self._change(*self._reply_to(self._random.choice(waiting)))
        return bool(waiting or self._to_apply)

    def _reply_to(self, pending):
        chance, plan = self._random.random(), {"plan_id": pending["plan_id"]}
        match pending["kind"]:
            case "approval" if chance < 0.1:
                # Only a new plan has no completed step to clash with.
                return "plan.edit", plan | {"revision": 1, "steps": self._work.steps()}
            case "approval":
                return "plan.approve", plan | {"revision": pending["revision"]}
            case "failure":
                action = "retry" if chance < 0.7 else "abort"
                return "plan.resolve", plan | {"action": action, "interaction_id": pending["id"]}
            case "permission":
                decision = "allow" if chance < 0.9 else "deny"
                return "permission.decide", {"permission_id": pending["id"], "decision": decision}
            case "reconnect":
                return "run.connect", {"run_id": pending["run_id"]}
        raise AssertionError(pending)

    def _change(self, method, params, keyed=True):
        self._calls += 1
        return self._send(method, params | ({"idempotency_key": str(self._calls)} if keyed else {}))

    def _send(self, method, params):
        """A call that a kill cuts off is sent again after the restart."""
        self._unanswered, reply = (method, params), None
        try:
            self._round.replies.append(reply := self._client.call(method, params))
        except RpcError as error:
            if error.kind == "overloaded" and "stopping" in error.message:
                raise ConnectionFailed(error.message) from None
            assert error.kind in TOO_LATE, (method, error)
        self._unanswered = None
        return reply

    def _await_event(self):
        with self._client.subscribe(after=self._seen) as events:
            next(events)

    def _quiet_head(self):
        """A firing's outcome follows the end of its work."""
        # A read can see a commit before its events are published. A write's reply comes after.
        [run] = self._client.call("run.list", {"limit": 1})["items"]
        self._client.call("run.mark_seen", {"run_id": run["id"]})
        while True:
            page = self._client.call(
                "event.list",
                {"after": self._round.after, "types": ["firing.updated"], "limit": 9999},
            )
            firings = {e["data"]["firing"]["id"]: e["data"]["firing"] for e in page["items"]}
            if all(firing["status"] != "running" for firing in firings.values()):
                return page["seq"]
            self._seen = page["seq"]
            self._await_event()

    def _lingering(self):
        """The daemon's own git may be tidying up a copy."""
        processes = self._processes()
        psutil.wait_procs([process for process in processes if not _run_of(process)], timeout=10)
        return [process.as_dict(["cmdline"]) for process in processes if _alive(process)]

    def _processes(self):
        """All that stem from our daemons, known by their scratch HOME."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("HOME") == self._daemon.env["HOME"]
            and process.pid != self._daemon.process.pid
        ]


def _run_of(process):
    with suppress(psutil.Error):
        marks = (name for name in process.environ() if name.startswith("PILOT_RUN_"))
        return next(marks, "")[6:22].lower()


def _alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
