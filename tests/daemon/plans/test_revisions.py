"""What a person is told of a new revision."""

from pilotd_protocol import Difference


def test_an_edit_names_what_it_changed_until_it_is_approved(daemon):
    first = {"id": "a", "command": "true", "check": "test -f proof"}
    plan = daemon.propose(first, {"id": "b", "command": "true", "depends_on": ["a"]}, verify="true")
    assert plan.revised is None
    steps = [
        {"id": "a", "title": "a", "command": "true"},
        {"id": "c", "title": "New", "command": ":"},
    ]
    edited = daemon.client.plan.edit(plan.id, revision=1, steps=steps, verify="")
    assert edited.revised.by == "owner"
    assert edited.revised.differences == [
        Difference(step_id=None, title=None, field="verify", before="true", after=None),
        Difference(step_id="b", title="b", field="step", before="b", after=None),
        Difference(step_id="a", title="a", field="check", before="test -f proof", after=None),
        Difference(step_id="c", title="New", field="step", before=None, after="New"),
    ]
    assert "removed the check of step a: test -f proof" in daemon.pilotctl("show", plan.id).stdout
    assert daemon.client.plan.approve(plan.id, revision=2).revised is None


def test_a_large_change_is_counted_and_not_all_listed(daemon):
    plan = daemon.propose({"id": "a", "command": "true"})
    steps = [{"id": f"s{n}", "title": "Step", "command": "true"} for n in range(150)]
    revised = daemon.client.plan.edit(plan.id, revision=1, steps=steps).revised
    assert (len(revised.differences), revised.total_differences) == (100, 151)


def test_a_change_at_the_end_of_a_long_text_is_shown(daemon):
    step = {"id": "a", "title": "a", "command": "true"}
    plan = daemon.propose(step, notes="word " * 1000 + "keep it")
    edited = daemon.client.plan.edit(
        plan.id, revision=1, steps=[step], notes="word " * 1000 + "end"
    )
    [change] = edited.revised.differences
    assert (change.before[-12:], change.after[-8:]) == ("word keep it", "word end")
