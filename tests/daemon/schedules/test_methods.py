import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.skills import install
from tests.support.wire import refused


def test_a_skill_fires_on_the_real_clock(daemon):
    name = install(daemon, "say({'__SKILL_DONE__': True, 'summary': 'nightly'})")
    schedule = daemon.client.schedule.create(every=1, run={"skill": name})

    def done(event):
        return (
            event.data.firing.schedule_id == schedule.id and event.data.firing.status == "completed"
        )

    firing = daemon.until(done, types=["firing.updated"]).data.firing
    assert daemon.client.schedule.delete(schedule.id).deleted
    assert daemon.client.run.get(firing.run_id).result == {"summary": "nightly"}
    with refused("not_found"):
        daemon.client.schedule.trigger(schedule.id)


def test_an_hour_that_comes_twice(daemon):
    def times(cron, after):
        found = daemon.client.schedule.preview(
            cron=cron, timezone="Europe/Berlin", after=after, count=3
        )
        return [f"{time:%d %H:%M}" for time in found.times]

    midnight = datetime(2027, 10, 31, tzinfo=UTC)
    assert times("30 * * * *", midnight) == ["31 00:30", "31 01:30", "31 02:30"]
    assert times("30 2 * * *", midnight) == ["31 00:30", "01 01:30", "02 01:30"]
    assert times("30 2 * * *", midnight + timedelta(minutes=70))[0] == "01 01:30"


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"cron": "61 * * * *"}, "invalid_params", "Bad minute"),
        ({"cron": "0 0 30 2 *"}, "invalid_params", "cron"),
        ({"cron": "0 2 * * * *"}, "invalid_params", "five fields"),
        ({"cron": None}, "invalid_params", '"cron" or "every"'),
        ({"cron": None, "every": "soon"}, "invalid_params", "15m"),
        ({"cron": None, "every": 0}, "invalid_params", "from a second"),
        ({"timezone": "Europe/Berlim"}, "invalid_params", "erlin"),
        ({"timezone": "../../etc/passwd"}, "invalid_params", "not known"),
        ({"run": None}, "invalid_params", '"run" or "plan"'),
        ({"run": {"prompt": "Hi", "workspace": "/nowhere"}}, "invalid_params", "does not exist"),
        ({"run": {"skill": "nope"}}, "not_found", "nope"),
        ({"run": {"promt": "Hi"}}, "invalid_params", "prompt"),
        (
            {
                "run": None,
                "plan": {
                    "workspace": "/",
                    "steps": [{"id": "a", "title": "A", "depends_on": ["b"]}],
                },
            },
            "invalid_plan",
            '"b"',
        ),
    ],
)
def test_a_bad_schedule_is_refused_when_it_is_made(daemon, changes, kind, words):
    run = {"prompt": "Hi", "workspace": daemon.workspace}
    with refused(kind, words):
        daemon.client.schedule.create(**{"cron": "@daily", "run": run, **changes})


def test_pilotctl_keeps_schedules(daemon):
    def ask(*words):
        done = daemon.pilotctl("schedule", *words, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    file = daemon.workspace / "plan.toml"
    file.write_text(
        'isolation = "none"\n[[steps]]\nid = "a"\ntitle = "Nightly"\ncommand = "touch ran"\n'
    )
    made = ask("create", "--cron", "0 3 1 1 *", "--timezone", "asia/tokyo", "--plan", file)
    assert (made["title"], made["timezone"]) == ("Nightly", "Asia/Tokyo")
    assert ask("update", made["id"], "--every", "1d12h")["every"] == 129_600
    assert ask("pause", made["id"])["next_at"] is None
    daemon.client.plan.wait(ask("trigger", made["id"])["plan_id"])
    assert (daemon.workspace / "ran").exists()
    for words in (["list"], ["show", made["id"]], ["history", made["id"]], ["resume", made["id"]]):
        printed = daemon.pilotctl("schedule", *words).stdout
        assert "Nightly" in printed or "plan_" in printed
    assert len(daemon.pilotctl("schedule", "preview", "--cron", "@weekly").stdout.splitlines()) == 5
    ask(
        "update",
        made["id"],
        "--prompt",
        "Look",
        "--profile",
        "read_only",
        "-C",
        daemon.root / "home",
    )
    run = ask("update", made["id"], "--prompt", "Look again")["run"]
    assert (run["profile"], run["workspace"]) == ("read_only", str(daemon.root / "home"))
    ask("delete", made["id"])
