"""Schedules on a clock that the test sets."""

import signal
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.daemon import every

START = datetime(2027, 1, 1, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def daemon(idle_daemon):
    idle_daemon.set_clock(START)
    return idle_daemon.start()


def commands(daemon, command="echo fired >> trace", **settings):
    steps = [{"id": "a", "title": "A", "command": command}]
    plan = {
        "workspace": daemon.workspace,
        "steps": steps,
        "isolation": "none",
        "on_failure": "fail",
    }
    settings = {"every": None if "cron" in settings else "1h", **settings}
    return daemon.client.schedule.create(plan=plan, **settings)


def history(daemon, schedule):
    return every(daemon.client.schedule.history, schedule_id=schedule.id)[::-1]


def settled(daemon, schedule, due):
    """The firing that was due then, once it has its outcome."""

    def holds(event):
        firing = event.data.firing
        return (firing.schedule_id, firing.due_at) == (
            schedule.id,
            due,
        ) and firing.status != "running"

    return daemon.until(holds, types=["firing.updated"]).data.firing


def traces(daemon):
    return (daemon.workspace / "trace").read_text().count("fired")


def nightly(zone, day):
    """02:30 on the wall: the first of two, and 03:00 where the clocks skip it."""
    wall = datetime.combine(day, time(2, 30), ZoneInfo(zone))
    exists = wall.astimezone(UTC).astimezone(wall.tzinfo).time() == time(2, 30)
    return (wall if exists else wall.replace(hour=3, minute=0)).astimezone(UTC)


def test_a_year_of_nights_in_several_zones(daemon):
    zones = ["UTC", "Europe/Berlin", "America/New_York", "Australia/Sydney", "Asia/Kathmandu"]
    end, days = START + 365 * DAY, [date(2027, 1, 1) + n * DAY for n in range(366)]
    # The first firing of each never ends, so the others cost no more than their record.
    hold = daemon.gate().command
    schedules = {zone: commands(daemon, hold, cron="30 2 * * *", timezone=zone) for zone in zones}
    expected = {
        zone: [due for day in days if START < (due := nightly(zone, day)) <= end] for zone in zones
    }
    with daemon.client.subscribe(types=["firing.updated"]) as events:
        for due in sorted(due for dues in expected.values() for due in dues)[::5]:
            daemon.set_clock(due)
            next(event for event in events if event.data.firing.due_at == due)
    daemon.set_clock(end)
    for zone, schedule in schedules.items():
        settled(daemon, schedule, expected[zone][-1])
        assert [firing.due_at for firing in history(daemon, schedule)] == expected[zone]
        assert len(expected[zone]) == 365
        preview = {"cron": "30 2 * * *", "timezone": zone, "after": START, "count": 365}
        assert daemon.client.schedule.preview(**preview).times == expected[zone]


def test_each_firing_runs_its_approved_steps(daemon):
    schedule = commands(daemon)
    for hours in (1, 2, 3):
        daemon.set_clock(START + hours * HOUR)
        firing = settled(daemon, schedule, START + hours * HOUR)
    plan = daemon.client.plan.get(firing.plan_id)
    assert (firing.status, traces(daemon)) == ("completed", 3)
    assert (plan.schedule_id, plan.approvals[0].by) == (schedule.id, "owner")


@pytest.mark.parametrize("policy", ["run_once", "skip"])
def test_downtime_is_recorded_and_makes_no_burst(daemon, policy):
    schedule = commands(daemon, missed=policy)
    daemon.stop()
    daemon.set_clock(START + 5.5 * HOUR)
    settled(daemon.start(), schedule, START + 5 * HOUR)
    last = "completed" if policy == "run_once" else "missed"
    assert [firing.status for firing in history(daemon, schedule)] == ["missed"] * 4 + [last]
    assert len(daemon.client.plan.list().items) == (policy == "run_once")
    assert daemon.client.schedule.get(schedule.id).next_at == START + 6 * HOUR


def test_long_downtime_is_counted(daemon):
    schedule = commands(daemon, cron="* * * * *")
    daemon.set_clock(START + 10 * DAY)
    settled(daemon, schedule, START + 10 * DAY)
    firings = history(daemon, schedule)
    assert sum(firing.count for firing in firings) == 14_400 and len(firings) < 10
    assert traces(daemon) == 1


def test_a_clock_that_is_set_back_repeats_nothing(daemon):
    schedule = commands(daemon, cron="0 * * * *")
    daemon.set_clock(START + HOUR)
    settled(daemon, schedule, START + HOUR)
    daemon.set_clock(START - DAY)
    daemon.restart()
    daemon.set_clock(START + 2 * HOUR)
    settled(daemon, schedule, START + 2 * HOUR)
    assert [firing.due_at for firing in history(daemon, schedule)] == [
        START + HOUR,
        START + 2 * HOUR,
    ]


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("work", ["run", "plan"])
def test_a_kill_on_either_side_of_the_claim_leaves_one_run(daemon, side, work):
    step = {"id": "a", "title": "A", "instruction": daemon.script("report()")}
    given = {"run": {"prompt": daemon.script("say('done')")}, "plan": {"steps": [step]}}[work]
    params = {work: {**given, "workspace": daemon.workspace}}
    schedule = daemon.client.schedule.create(every=3600, **params)
    daemon.env["KILL"] = side
    daemon.restart()
    daemon.set_clock(START + HOUR)
    assert daemon.process.wait(30) == -signal.SIGKILL
    del daemon.env["KILL"]
    daemon.restart()
    firing = settled(daemon, schedule, START + HOUR)
    assert [one.status for one in history(daemon, schedule)] == ["completed"]
    started = getattr(daemon.client, work).list().items
    assert [one.id for one in started] == [firing.run_id or firing.plan_id]


def test_one_unanswered_request_gives_one_alert_a_denial_and_skips(idle_daemon):
    daemon, alerts = idle_daemon, idle_daemon.workspace / "alerts"
    daemon.set_clock(START)
    daemon.configure({"notifications": {"me": {"command": ["tee", "-a", str(alerts)]}}})
    run = {"prompt": daemon.script("say(ask(command='deploy'))"), "workspace": daemon.workspace}
    schedule = daemon.start().client.schedule.create(every="15m", run=run, wait_limit=4)
    daemon.set_clock(START + HOUR / 4)
    daemon.wait_for_log("notice.delivered")
    daemon.set_clock(START + 3.25 * HOUR)
    assert settled(daemon, schedule, START + 3.25 * HOUR).status == "skipped"
    first = settled(daemon, schedule, START + HOUR / 4)
    [request] = daemon.client.permission.list(run_id=first.run_id).items
    assert (request.status, request.decided_by) == ("expired", "deadline")
    assert len(history(daemon, schedule)) == 13 and len(daemon.client.run.list().items) == 1
    assert len(alerts.read_text().splitlines()) == 1


def test_a_goal_waits_for_approval_until_its_deadline(daemon):
    goal = daemon.script("say({'steps': [{'id': 'a', 'title': 'A', 'command': 'touch ran'}]})")
    plan = {"goal": goal, "workspace": daemon.workspace, "isolation": "none"}
    schedule = daemon.client.schedule.create(every="1h", plan=plan, wait_limit=0.5)
    firing = settled(daemon, schedule, daemon.client.schedule.trigger(schedule.id).due_at)
    plan = daemon.client.plan.get(firing.plan_id)
    assert (firing.status, plan.error.kind, plan.approvals) == ("failed", "expired", [])
    assert not (daemon.workspace / "ran").exists()


def test_repeated_failures_pause_it_and_a_success_clears_the_count(daemon):
    schedule = commands(daemon, "rm mended", max_failures=2)
    for hours in (1, 2, 3, 4):
        if hours == 2:
            (daemon.workspace / "mended").touch()
        daemon.set_clock(START + hours * HOUR)
        settled(daemon, schedule, START + hours * HOUR)
    schedule = daemon.client.schedule.get(schedule.id)
    assert schedule.paused and schedule.next_at is None and "2 times" in schedule.pause_reason
    daemon.set_clock(START + 9.5 * HOUR)
    schedule = daemon.client.schedule.update(schedule.id, paused=False)
    assert (schedule.failures, schedule.next_at) == (0, START + 10.5 * HOUR)


def test_work_that_cannot_start_leaves_its_reason(daemon):
    schedule = commands(daemon)
    daemon.workspace.rmdir()
    daemon.set_clock(START + HOUR)
    firing = settled(daemon, schedule, START + HOUR)
    assert firing.status == "refused" and "does not exist" in firing.reason


def test_overlap_can_be_allowed(daemon):
    schedule = commands(daemon, daemon.gate().command, overlap="allow", paused=True)
    firings = [daemon.client.schedule.trigger(schedule.id) for _ in range(2)]
    assert [(f.status, f.triggered_by) for f in firings] == [("running", "owner")] * 2
