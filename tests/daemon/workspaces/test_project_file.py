import pytest

from tests.support.projects import repository, warning
from tests.support.wire import refused

STEP = {"id": "a", "title": "A", "command": "ls"}


def keep(daemon, text):
    (daemon.workspace / "pilotd.toml").write_bytes(
        text if isinstance(text, bytes) else text.encode()
    )


def test_its_defaults_are_shown_for_approval_and_later_changes_do_not_run(daemon):
    repository(daemon, "mkdir data; touch data/x", "data")
    keep(daemon, '\ufeffsetup = "touch first"\r\nleave_out = ["data/"]\r\n')
    plan = daemon.propose(STEP, isolation="copy")
    shown = daemon.pilotctl("plan", "show", plan.id).stdout
    assert "setup:  touch first" in shown and "leave out: data/" in shown
    assert "warning: Left out of the copy: data/" in shown
    keep(daemon, 'setup = "touch second"')
    daemon.client.plan.approve(plan.id, revision=1)
    assert daemon.client.plan.wait(plan.id).steps[0].summary.split() == ["first", "pilotd.toml"]


def test_what_a_plan_says_outranks_it(daemon):
    keep(daemon, 'setup = "false"\nleave_out = ["a"]')
    plan = daemon.propose(STEP, setup="", leave_out=[])
    assert (plan.setup, plan.leave_out) == (None, [])
    assert daemon.propose(STEP, setup="true").setup == "true"


@pytest.mark.parametrize("approved", ["touch first", None])
def test_a_schedule_runs_the_setup_that_was_approved_with_it(daemon, approved):
    client = daemon.client
    keep(daemon, f'setup = "{approved}"' if approved else "")
    plan = {"workspace": str(daemon.workspace), "steps": [STEP]}
    schedule = client.schedule.create(plan=plan, every="1d", paused=True)
    assert ("touch first" in daemon.pilotctl("schedule", "show", schedule.id).stdout) == bool(
        approved
    )
    keep(daemon, 'setup = "touch second"')
    client.schedule.update(schedule.id, every="2d")
    fired = client.plan.wait(client.schedule.trigger(schedule.id).plan_id)
    assert (fired.status, fired.setup) == ("completed", approved)
    assert "another setup" in warning(fired, "pilotd.toml")
    client.schedule.update(schedule.id, plan=plan)
    assert client.schedule.delete(schedule.id).plan.setup == "touch second"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('set_up = "x"', 'Did you mean "setup"'),
        ('leave_out = "data"', "Write a list"),
        ("setup = \u201cx\u201d", "double quotation mark"),
        (b'setup = "caf\xe9"', "UTF-8"),
    ],
)
def test_a_faulty_file_is_refused_with_its_name_and_the_cause(daemon, text, words):
    keep(daemon, text)
    with refused("invalid_params", "pilotd.toml", words):
        daemon.propose(STEP)


def test_it_cannot_be_a_link_to_the_daemons_own_files(daemon):
    (daemon.workspace / "pilotd.toml").symlink_to(daemon.state / "token")
    with refused("forbidden", "pilotd.toml"):
        daemon.propose(STEP)
