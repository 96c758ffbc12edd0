from pathlib import Path

import pytest

from tests.support.daemon import every
from tests.support.projects import changed_files, in_copy, read, repository, sh, tidied
from tests.support.wire import refused

SETTLE = """
    import subprocess
    subprocess.run("grep -v '[<=>]' a > both; mv both a", shell=True)
    report()
"""


def follow(daemon, parent, command, **params):
    steps = [{"id": "more", "title": "More", "command": command}]
    return approved(daemon, daemon.client.plan.follow_up(parent.id, steps=steps, **params))


def approved(daemon, plan):
    daemon.client.plan.approve(plan.id, revision=daemon.client.plan.wait(plan.id).revision)
    return daemon.client.plan.wait(plan.id)


@pytest.fixture
def parent(daemon):
    repository(daemon, "echo 0 > a", ignored="built\n")
    return in_copy(daemon, "echo 1 >> a", "echo 2 >> a; touch b", setup="echo once >> built")


def test_a_follow_up_has_its_parents_files_and_one_apply_covers_both(daemon, parent):
    child = follow(daemon, parent, "echo 3 >> a; cat built; git log --format=%s")
    assert (child.parent_id, child.steps[0].summary) == (parent.id, "once\nsaved")
    assert (changed_files(daemon, child), read(parent, "a")) == (["a", "b"], "0\n1\n2\n")
    inbox = every(daemon.client.inbox.list, include=["changes"])
    assert [p.plan_id for p in inbox if p.workspace == parent.workspace] == [child.id]
    grandchild = follow(daemon, child, "sed -i s/1/one/ a")
    daemon.client.plan.apply(grandchild.id)
    assert sh(daemon, "cat a b") == "0\none\n2\n3\n"
    for earlier in (parent, child):
        with refused("invalid_state", f"continued by {grandchild.id}"):
            daemon.client.plan.apply(earlier.id)
    assert changed_files(daemon, tidied(daemon, parent)) == ["a", "b"]


def test_once_the_parent_is_applied_its_follow_ups_bring_only_their_own(daemon, parent):
    child, idle = follow(daemon, parent, "sed -i s/2/two/ a"), follow(daemon, parent, "true")
    daemon.client.plan.apply(parent.id)
    assert (changed_files(daemon, child), tidied(daemon, idle).changes) == (["a"], "none")
    sh(daemon, "rm b")
    daemon.client.plan.apply(child.id)
    assert sh(daemon, "cat a; ls") == "0\n1\ntwo\na\n"


def test_a_follow_up_outlasts_its_parents_copy(daemon, parent):
    steps = [{"id": "a", "title": "A", "command": "git show HEAD:a > c"}]
    child = daemon.client.plan.follow_up(parent.id, steps=steps)
    daemon.client.plan.discard(parent.id)
    daemon.client.plan.apply(approved(daemon, child).id)
    assert sh(daemon, "cat a c") == "0\n1\n2\n0\n"
    with refused("invalid_state", "follow-up"):
        daemon.client.plan.follow_up(parent.id, feedback="more")


def test_a_rejected_follow_up_leaves_its_parent_as_it_was(daemon, parent):
    child = daemon.client.plan.follow_up(parent.id, from_step="s0")
    assert daemon.client.plan.reject(child.id).changes == "discarded"
    daemon.client.plan.apply(parent.id)
    assert sh(daemon, "cat a") == "0\n1\n2\n"


def test_an_edit_of_the_parents_copy_keeps_it_pending(daemon, parent):
    child = follow(daemon, parent, "touch c")
    Path(parent.copy.folder, "mine").touch()
    daemon.client.plan.apply(child.id)
    daemon.client.plan.apply(parent.id)
    assert sh(daemon, "ls; cat a").split() == ["a", "b", "c", "mine", "0", "1", "2"]


@pytest.mark.parametrize("before", ["pending", "folder", "branch"])
@pytest.mark.parametrize(("from_step", "lines"), [(None, "0 1 2 3 a b"), ("s0", "0 1 3 a")])
def test_it_starts_from_the_end_or_from_a_step(daemon, parent, before, from_step, lines):
    if before != "pending":
        daemon.client.plan.apply(parent.id, branch="work" if before == "branch" else None)
        tidied(daemon, parent)
    child = follow(daemon, parent, "echo 3 >> a; cat built", from_step=from_step)
    assert child.steps[0].summary == "once"
    daemon.client.plan.apply(child.id)
    assert sh(daemon, "cat a; ls").split() == lines.split()


def test_going_back_keeps_what_a_refresh_brought(daemon):
    repository(daemon)
    parent = in_copy(daemon, "touch one", "cat mended > two", on_failure="escalate")
    sh(daemon, "touch mended")
    daemon.client.plan.resolve(parent.id, action="retry", refresh=True)
    child = follow(daemon, daemon.client.plan.wait(parent.id), "true", from_step="s0")
    assert changed_files(daemon, child) == ["one"]


def test_the_planner_gets_the_comments_the_history_and_the_files(daemon, parent):
    feedback = daemon.script("""
        facts = "a, line 2: Spell it out" in prompt, "s1 (taken back)" in prompt, open("a").read()
        say({"steps": [{"id": "x", "title": repr(facts), "command": "true"}]})
    """)
    comments = [{"path": "a", "line": 2, "text": "Spell it out"}]
    child = daemon.client.plan.follow_up(
        parent.id, feedback=feedback, comments=comments, from_step="s0", profile="boxed"
    )
    child = daemon.client.plan.wait(child.id)
    assert (child.status, child.steps[0].title) == ("proposed", repr((True, True, "0\n1\n")))


@pytest.mark.parametrize("isolation", ["copy", "per_step"])
def test_refresh_is_the_way_out_of_a_refused_apply(daemon, isolation):
    repository(daemon, "echo 0 > a", ignored="built\n")
    setup = "touch built; ! grep '<' a"
    parent = in_copy(
        daemon, "echo plan > a; touch b", profile="auto", isolation=isolation, setup=setup
    )
    sh(daemon, "echo mine > a")
    daemon.when_resumed(SETTLE)
    with refused("conflict", "follow up with refresh"):
        daemon.client.plan.apply(parent.id)
    child = daemon.client.plan.follow_up(parent.id, refresh=True)
    assert (child.overlaps, [step.id for step in child.steps]) == (["a"], ["settle-overlaps"])
    child = approved(daemon, child)
    assert (child.status, changed_files(daemon, child)) == ("completed", ["a", "b"]), child.error
    assert not child.copy.kept
    daemon.client.plan.apply(child.id)
    assert sh(daemon, "cat a b") == "mine\nplan\n"
    assert daemon.client.plan.get(parent.id).changes == "continued"


def test_overlaps_that_were_not_settled_are_never_applied(daemon, parent):
    sh(daemon, "echo mine >> a")
    daemon.when_resumed("while True: report(); end_turn()")
    child = follow(daemon, parent, "true", refresh=True)
    assert [(step.status, step.error and step.error.kind) for step in child.steps] == [
        ("failed", "merge_conflict"),
        ("blocked", None),
    ]
    with refused("conflict", "never settled"):
        daemon.client.plan.apply(child.id)


def test_bad_follow_ups_are_refused_and_leave_nothing(daemon, parent):
    before = set((daemon.state / "copies").iterdir())
    for kind, cause, params in (
        ("invalid_params", "feedback", {}),
        ("not_found", "no step", {"from_step": "moon"}),
        ("invalid_params", "relative", {"comments": [{"path": "../a", "text": "x"}]}),
        ("invalid_plan", "not a step", {"steps": [{"id": "a", "title": "A", "depends_on": ["z"]}]}),
    ):
        with refused(kind, cause):
            daemon.client.plan.follow_up(parent.id, **params)
    with refused("invalid_state", "proposed"):
        daemon.client.plan.follow_up(daemon.propose({"id": "a", "command": ":"}).id, feedback="x")
    assert set((daemon.state / "copies").iterdir()) <= before


def test_an_ignored_file_that_it_changes_stays_out_of_the_diff(daemon, parent):
    assert changed_files(daemon, follow(daemon, parent, "echo again >> built")) == ["a", "b"]


def test_a_refresh_never_puts_a_file_over_the_users_folder(daemon, parent):
    sh(daemon, "mkdir b; echo mine > b/mine")
    child = daemon.client.plan.follow_up(parent.id, refresh=True)
    assert (child.overlaps, read(child, "b/mine")) == (["b"], "mine\n")


def test_an_apply_covers_the_plans_before_one_that_was_discarded(daemon, parent):
    child = follow(daemon, parent, "touch c")
    grandchild = follow(daemon, child, "touch d")
    daemon.client.plan.discard(child.id)
    daemon.client.plan.apply(grandchild.id)
    assert daemon.client.plan.get(parent.id).changes == "continued"


def test_what_one_follow_up_took_back_another_still_brings(daemon, parent):
    back, other = follow(daemon, parent, "touch c", from_step="s0"), follow(daemon, parent, ":> d")
    daemon.client.plan.apply(back.id)
    assert "+1" not in daemon.client.plan.diff(other.id).patch.split("\n")
    daemon.client.plan.apply(other.id)
    assert sh(daemon, "cat a; ls").split() == ["0", "1", "2", "a", "b", "c", "d"]


@pytest.mark.parametrize("profiles", [("boxed", "auto"), ("auto", "boxed")])
def test_its_copy_suits_its_own_profile(daemon, profiles):
    repository(daemon)
    parent = in_copy(daemon, "touch b", profile=profiles[0])
    child = follow(daemon, parent, "ls", profile=profiles[1])
    assert child.steps[0].summary.split() == ["a.txt", "b"]
    assert child.copy.at_project_path == (profiles[1] == "boxed")
