"""What a plan's copy costs, beside the git commands that do the same."""

import os
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from multiprocessing import get_context

import psutil

from tests.bench.contenders import Pilotd, mebibytes, seconds_of
from tests.bench.report import Row
from tests.support.projects import INIT, sh
from tests.support.raw_socket import Socket

_STEPS = 10
# git reads every file that is as new as its index, which would slow it unfairly.
_SETTLED = "sleep 1; touch $(git rev-parse --git-path index)"


def copies(bench):
    files, changed = bench.sized(50_000), bench.sized(5000)
    with Pilotd(bench.folder(), defaults={}) as pilotd:
        project = Project(pilotd, files)
        with longest_wait(pilotd) as waits:
            made, worktree, step, status = bench.interleave(
                project.copy, project.worktree, project.idle_step, project.status
            )
            ours, theirs = bench.interleave(
                lambda: project.diff_and_branch(changed), lambda: project.diff_and_commit(changed)
            )
        kept = project.kept_of_one_line()
    yield Row("50,000 files: making the copy, s", made, "`git worktree add`", worktree, at_most=1.2)
    yield Row("... a step that changes nothing, s", step, "`git status`", status, at_most=2)
    yield Row("... a paged diff of 5,000 files, s", ours[0], "`git diff`", theirs[0], at_most=2)
    yield Row("... a branch of them, s", ours[1], "`git add` and `commit`", theirs[1], at_most=3)
    yield Row("... another client's longest wait, ms", 1000 * max(waits), under=100)
    yield Row("... what an applied plan of one line keeps, KiB", kept / 1024)


def parallel_steps(bench):
    seconds = 0.1 if bench.small else 2
    with Pilotd(bench.folder(), defaults={}) as pilotd:
        Project(pilotd, bench.sized(5000))
        commands = [f"sleep {seconds}; echo {n} >> p0/m0/f{n}.py" for n in range(8)]

        def whole_plan(steps):
            plan = Project.proposed(pilotd, *commands[:steps], isolation="per_step", max_parallel=8)
            os.sync()
            began = time.perf_counter()
            pilotd.control.call("plan.approve", plan_id=plan["id"], revision=1)
            assert pilotd.control.call("plan.wait", plan_id=plan["id"])["status"] == "completed"
            took = time.perf_counter() - began
            assert pilotd.control.call("plan.diff", plan_id=plan["id"])["total_files"] == steps
            pilotd.control.call("plan.discard", plan_id=plan["id"])
            return took

        ours, one = bench.interleave(lambda: whole_plan(8), lambda: whole_plan(1))
    name = "Eight parallel steps, each in a copy of 5,000 files: approval to completion, s"
    yield Row(name, ours, "the critical path, as a plan of one step", one, at_most=2)
    yield Row(name, ours, "that step's command alone", seconds, at_most=2)


def large_file(bench):
    size = bench.sized(300)

    def applying():
        with Pilotd(bench.folder(), defaults={}) as pilotd:
            sh(pilotd.daemon, f"head -c {size}M /dev/urandom > large")
            plan = Project.carried_out(pilotd, "echo more >> large")
            pid = pilotd.process.pid
            # This resets the peak.
            with open(f"/proc/{pid}/clear_refs", "w") as file:
                file.write("5")
            before = mebibytes(pid)
            with largest_child(pid) as children:
                pilotd.control.call("plan.apply", plan_id=plan["id"])
            assert (pilotd.daemon.workspace / "large").stat().st_size == (size << 20) + 5
            return mebibytes(pid, "VmHWM") - before + max(children, default=0)

    [grown] = bench.interleave(applying)
    yield Row("Applying a file of 300 MB: MiB more, git's included", grown, under=30)


class Project:
    """Files of 1 to 16 KB, fifty to a folder, in one packed commit."""

    def __init__(self, pilotd, files):
        self._pilotd, self._call, self._numbers = pilotd, pilotd.control.call, count()
        for n in range(files):
            (folder := pilotd.daemon.workspace / f"p{n // 2500}/m{n // 50}").mkdir(
                parents=True, exist_ok=True
            )
            lines = range(50 * (1 + n % 16))
            (folder / f"f{n}.py").write_text("".join(f"v{n}_{i} = {i * n}\n" for i in lines))
        self._git(f"{INIT}; git config gc.auto 0; git add .; git commit -qm one; git gc -q")
        self._git(_SETTLED)

    @staticmethod
    def proposed(pilotd, *commands, **params):
        steps = [{"id": f"s{n}", "title": "A", "command": c} for n, c in enumerate(commands)]
        return pilotd.control.call(
            "plan.create", workspace=pilotd.job["workspace"], steps=steps, **params
        )

    @staticmethod
    def carried_out(pilotd, *commands):
        plan = Project.proposed(pilotd, *commands)
        pilotd.control.call("plan.approve", plan_id=plan["id"], revision=1)
        plan = pilotd.control.call("plan.wait", plan_id=plan["id"])
        assert plan["status"] == "completed", plan
        return plan

    def copy(self):
        plan = self.proposed(self._pilotd, "touch f")
        os.sync()
        seconds = seconds_of(self._call, "plan.approve", plan_id=plan["id"], revision=1)
        assert self._call("plan.wait", plan_id=plan["id"])["status"] == "completed"
        return seconds

    def worktree(self):
        os.sync()
        return seconds_of(self._git, f"git worktree add -q ../tree{next(self._numbers)}")

    def idle_step(self):
        plan = self.carried_out(self._pilotd, *["true"] * (_STEPS + 1), "touch f")
        runs = [self._call("run.get", run_id=plan["steps"][n]["run_id"]) for n in (0, _STEPS)]
        began, ended = (datetime.fromisoformat(run["created_at"]) for run in runs)
        return (ended - began).total_seconds() / _STEPS

    def status(self):
        return seconds_of(self._git, "git status; " * _STEPS) / _STEPS

    def diff_and_branch(self, changed):
        plan_id = self.carried_out(self._pilotd, _changing(changed, next(self._numbers)))["id"]
        began, piece = time.perf_counter(), self._call("plan.diff", plan_id=plan_id)
        same, patch = {"plan_id": plan_id, "snapshot": piece["snapshot"]}, [piece["patch"]]
        while piece["next_offset"]:
            piece = self._call("plan.diff", offset=piece["next_offset"], **same)
            patch.append(piece["patch"])
        seconds = time.perf_counter() - began
        assert "".join(patch).count("diff --git") == changed
        branching = seconds_of(self._call, "plan.apply", branch=plan_id, **same)
        self._until_tidied(plan_id)
        return seconds, branching

    def diff_and_commit(self, changed):
        tree = f"../tree{(number := next(self._numbers))}"
        self._git(f"git worktree add -q {tree}; cd {tree}; {_SETTLED}")
        self._git(f"cd {tree}; {_changing(changed, number)}")
        return (
            seconds_of(self._git, f"cd {tree}; git diff"),
            seconds_of(self._git, f"cd {tree}; git add -A; git commit -qm two"),
        )

    def kept_of_one_line(self):
        plan = self.carried_out(self._pilotd, "echo one >> p0/m0/f0.py")
        self._call("plan.apply", plan_id=plan["id"])
        self._until_tidied(plan["id"])
        home = self._pilotd.daemon.state / "copies" / plan["id"]
        return sum(path.lstat().st_size for path in home.rglob("*") if path.is_file())

    def _until_tidied(self, plan_id):
        log = self._pilotd.daemon.root / "log"
        while not any(plan_id in line for line in log.read_text().split("\n") if "tidied" in line):
            time.sleep(0.1)

    def _git(self, command):
        sh(self._pilotd.daemon, command)


def _changing(files, mark):
    return f"git ls-files | head -{files} | xargs sed -i '30s/$/ + {mark}/'"


@contextmanager
def longest_wait(pilotd):
    """A process of its own calls all the while, so that nothing of ours holds it up."""
    context, waits = get_context("spawn"), []
    ours, theirs = context.Pipe()
    caller = context.Process(target=_keep_calling, args=[pilotd.url, pilotd.token, theirs])
    caller.start()
    ours.recv()
    try:
        yield waits
    finally:
        ours.send("stop")
        waits.append(ours.recv())
        caller.join()


def _keep_calling(url, token, pipe):
    with Socket(url, token) as client:
        pipe.send("ready")
        longest = 0
        while not pipe.poll(0.02):
            longest = max(longest, seconds_of(client.call, "client.hello"))
    pipe.send(longest)


@contextmanager
def largest_child(pid):
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.005):
            with suppress(psutil.Error, OSError, IndexError):
                children = (c for c in psutil.Process(pid).children() if c.name() == "git")
                sizes.extend(mebibytes(child.pid, "VmHWM") for child in children)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield sizes
    finally:
        done.set()
        watcher.join()
