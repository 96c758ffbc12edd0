import random
import subprocess
import sys
from itertools import chain, count

import anyio
import pytest

import pilotd_client
from tests.support.load_agent import STAMP
from tests.support.proxy import CuttingProxy
from tests.support.tools import ROOT
from tests.support.wire import refused

STEP = {"id": "a", "title": "A", "command": "echo ran"}


def until_final(events):
    for event in events:
        yield event
        if event.data.run and event.data.run.final:
            return


def test_the_ten_line_example_plans_and_runs_a_goal(daemon):
    example = ROOT / "examples/run_plan.py"
    goal = daemon.script(f"say(dict(steps=[{STEP}]))")
    command = [sys.executable, example, goal]
    output = subprocess.check_output(command, env=daemon.env, cwd=daemon.workspace, text=True)
    assert output == "completed ['ran'] []\n\n"
    assert len(example.read_text().splitlines()) <= 10
    assert example.read_text() in (ROOT / "README.md").read_text()


async def test_the_async_client_calls_and_subscribes_at_once(daemon):
    async with pilotd_client.connect_async(state_dir=daemon.state) as client:
        plan = await client.plan.create(workspace=daemon.workspace, steps=[STEP])
        subscription = client.subscribe(after=plan.seq, plan_id=plan.id, types=["step.updated"])
        async with subscription as events, anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: client.plan.approve(plan.id, revision=1))
            seen = [(await anext(events)).data.step.status for _ in range(2)]
    assert seen == ["running", "completed"]


async def test_errors_leave_the_client_as_they_are(daemon):
    with refused("not_found"):
        async with pilotd_client.connect_async(state_dir=daemon.state) as client:
            await client.plan.get("none")


@pytest.mark.parametrize("seed", range(3))
def test_a_subscription_resumes_across_connections_cut_at_random(daemon, seed):
    chance = random.Random(seed)
    # Some cuts fall in a handshake. Some connections last long enough for the largest frame.
    budgets = chain([20_000], (int(2 ** chance.uniform(6, 20)) for _ in count()))
    prompt = "@load chunks=2000 rate=4000 tools=100"
    with (
        CuttingProxy(daemon.url, lambda: next(budgets)) as proxy,
        pilotd_client.connect(proxy.url, token=daemon.token) as client,
    ):
        run = client.run.start(prompt=prompt, profile="load", workspace=daemon.workspace)
        with client.subscribe(after=0, run_id=run.id) as events:
            seen = list(until_final(events))
    assert proxy.cuts
    assert [event.seq for event in seen] == [event.seq for event in daemon.events(run_id=run.id)]


def test_a_subscription_resumes_across_a_restart_on_another_port(start_daemon):
    daemon = start_daemon()
    with daemon.client.subscribe() as events:
        first = daemon.propose(STEP)
        daemon.restart()
        second = daemon.propose(STEP)
        assert [next(events).plan_id for _ in range(2)] == [first.id, second.id]


def test_a_subscription_ends_when_the_database_is_replaced(start_daemon):
    daemon = start_daemon()
    with daemon.client.subscribe() as events:
        backup = daemon.client.daemon.backup(path=daemon.root / "backup")
        daemon.stop()
        daemon.pilotctl("daemon", "restore", backup.path)
        daemon.start()
        with refused("cursor_expired"):
            next(events)


def test_a_consumer_that_falls_far_behind_loses_nothing(daemon):
    with daemon.client.subscribe() as events:
        prompt = "@load chunks=20000 size=1000"
        run = daemon.client.run.start(prompt=prompt, profile="load", workspace=daemon.workspace)
        daemon.client.run.wait(run.id)
        data = [event.data for event in until_final(events)]
    text = "".join(part.item.text if part.item else part.text or "" for part in data)
    assert [int(number) for number, _ in STAMP.findall(text)] == list(range(20000))


def test_a_call_whose_reply_is_lost_is_done_once_or_says_so(start_daemon):
    daemon = start_daemon()
    with (
        CuttingProxy(daemon.url, lambda: float("inf")) as proxy,
        pilotd_client.connect(proxy.url, token=daemon.token) as client,
    ):
        proxy.drop_containing = b'"proposed"'
        plan = client.plan.create(workspace=daemon.workspace, steps=[STEP])
        assert [plan.id for plan in client.plan.list().items] == [plan.id]
        proxy.drop_containing = b'"rejected"'
        with pytest.raises(pilotd_client.ConnectionFailed, match="may have been done"):
            client.plan.reject(plan.id)
    assert proxy.cuts == 2


def test_a_missing_daemon_and_a_wrong_token_are_told_apart(daemon, tmp_path):
    with pytest.raises(pilotd_client.NotRunning), pilotd_client.connect(state_dir=tmp_path):
        pass
    with pytest.raises(pilotd_client.Unauthorized), pilotd_client.connect(daemon.url, token="no"):
        pass
