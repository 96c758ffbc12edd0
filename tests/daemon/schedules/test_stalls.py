import pytest

AGENT, COMMAND = {"id": "a", "title": "A"}, {"id": "a", "title": "A", "command": "true"}


@pytest.mark.parametrize(
    ("kind", "work", "warns"),
    [
        ("run", {"prompt": "x", "profile": "ask"}, True),
        ("run", {"prompt": "x", "profile": "edit"}, False),
        ("plan", {"goal": "x", "profile": "ask"}, True),
        ("plan", {"steps": [AGENT], "profile": "ask"}, True),
        ("plan", {"steps": [{**AGENT, "profile": "edit"}], "profile": "ask"}, False),
        ("plan", {"steps": [COMMAND], "profile": "ask"}, False),
    ],
)
def test_a_schedule_that_would_stall_on_its_first_edit_warns(daemon, kind, work, warns):
    work = {kind: {"workspace": str(daemon.workspace), **work}}
    schedule = daemon.client.schedule.create(every="1d", paused=True, **work)
    shown = daemon.pilotctl("schedule", "show", schedule.id).stdout if warns else ""
    daemon.client.schedule.delete(schedule.id)
    assert (bool(schedule.warnings), "asks before each edit" in shown) == (warns, warns)
