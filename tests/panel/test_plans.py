import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, button, region, status
from tests.support.projects import in_copy, repository, sh

pytestmark = ONE_BROWSER


def test_a_plan_is_edited_approved_followed_and_applied(daemon, page, show):
    gate, notes = daemon.gate(), daemon.workspace / "notes.txt"
    notes.write_text("old\n")
    plan = daemon.propose(
        {"id": "wait", "command": gate.command},
        {"id": "write", "command": "echo wrong > notes.txt", "depends_on": ["wait"]},
        {"id": "spare", "command": "false"},
        isolation="copy",
    )
    show(daemon, plan=plan.id)
    button(page, "Edit").click()
    expect(button(page, "Approve")).to_have_count(0)
    first, second, third = (page.get_by_role("group", name=f"Step {n}") for n in (1, 2, 3))
    second.get_by_label("Command").fill("echo new > notes.txt")
    button(third, "Remove").click()
    button(page, "Add a step").click()
    expect(third.get_by_label("Title")).to_have_value("")
    third.get_by_label("Title").fill("Copy it")
    third.get_by_label("Command").fill("cat notes.txt > copy.txt")
    third.get_by_role("checkbox", name="write").check()
    first.get_by_role("checkbox", name="write").check()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("cycle")
    first.get_by_role("checkbox", name="write").uncheck()
    button(page, "Save").click()
    expect(page.locator(".step .chip")).to_have_text(["1. wait", "2. write"])

    button(region(page, "Approval").filter(has_text="Revision 2"), "Approve").click()
    expect(page.locator(".step .badge")).to_have_text(["running", "pending", "pending"])
    gate.open()
    expect(page.locator(".step .badge")).to_have_text(["completed"] * 3)
    changes = region(page, "Changes")
    expect(changes.locator(".added, .removed")).to_have_text(["+new", "-old", "+new"])
    assert notes.read_text() == "old\n"
    button(changes, "Apply").click()
    expect(changes).to_contain_text("applied")
    assert notes.read_text() == (daemon.workspace / "copy.txt").read_text() == "new\n"


def test_a_goal_is_drafted_and_rejected(daemon, page, show):
    show(daemon, workspace=daemon.workspace)
    button(page, "Plan").click()
    page.get_by_label("Goal").fill(daemon.script("say({'steps': [{'id': 'a', 'title': 'Tidy'}]})"))
    page.get_by_label("Profile").select_option("ask")
    button(page, "Draft a plan").click()
    expect(page.get_by_role("list", name="Steps")).to_contain_text("Tidy")
    button(page, "Reject").click()
    expect(status(page)).to_have_text("rejected")


def test_a_failed_step_is_read_and_retried(daemon, page, show):
    plan = daemon.run_plan({"id": "a", "command": "cat needed"})
    show(daemon, plan=plan.id)
    button(page, "Transcript").click()
    expect(region(page, "Transcript")).to_contain_text("No such file")
    button(page, "Plan: a").click()
    (daemon.workspace / "needed").touch()
    button(region(page, "Failure"), "Retry").click()
    expect(status(page)).to_have_text("completed")


def test_a_revision_made_elsewhere_is_read_in_full_before_it_can_be_approved(daemon, page, show):
    plan = daemon.propose({"id": "a", "command": "true"})
    show(daemon, plan=plan.id)
    expect(button(page, "Approve")).to_be_visible()
    step = {"id": "a", "title": "a", "instruction": "Tidy\n```and delete\u200b it\n```"}
    daemon.client.plan.edit(plan.id, revision=1, steps=[{**step, "profile": "ask"}])
    expect(page.locator(".step")).to_contain_text("and delete\\u{200b} it")
    expect(button(page, "Approve")).to_have_count(0)
    button(page, "Read revision 2").click()
    expect(button(page, "Approve")).to_be_visible()


def test_the_planner_revises_a_plan(daemon, page, show):
    planner = "say({'steps': [{'id': 'a', 'title': 'Short' if 'briefly' in prompt else 'Long'}]})"
    show(daemon, plan=daemon.plan_goal(daemon.script(planner), profile="ask").id)
    button(page, "Revise").click()
    page.get_by_label("What should the planner change?").fill("Do it briefly")
    button(page, "Ask the planner").click()
    expect(page.locator(".step h3")).to_have_text("Short")
    expect(region(page, "Approval")).to_contain_text("Revision 2")


def test_changes_become_a_branch_or_are_discarded(daemon, page, show):
    def shell(line):
        return subprocess.check_output(line, shell=True, cwd=daemon.workspace, env=daemon.env)

    shell("git init -q && git -c user.name=a -c user.email=a@b.test commit -qm a --allow-empty")
    step = {"id": "a", "command": "echo new > made"}
    show(daemon, plan=daemon.run_plan(step, isolation="copy").id)
    button(page, "As a branch").click()
    page.get_by_label("New branch").fill("tidy")
    button(page, "Make the branch").click()
    expect(region(page, "Changes")).to_contain_text("On the branch tidy.")
    assert shell("git show tidy:made") == b"new\n"

    plan = daemon.run_plan(step, isolation="copy")
    show(daemon, plan=plan.id)
    button(page, "Discard").click()
    button(page, "Delete these changes for good").click()
    expect(region(page, "Changes")).to_have_count(0)
    assert daemon.client.plan.get(plan.id).changes == "discarded"
    assert not (daemon.workspace / "made").exists()


def test_a_retry_raises_the_budget(daemon, page, show):
    step = {"id": "a", "command": "test -f ready || sleep 600"}
    show(daemon, plan=daemon.run_plan(step, budget={"seconds": 0.1}).id)
    button(page, "Retry").click()
    expect(page.get_by_role("alert")).to_contain_text("larger budget")
    (daemon.workspace / "ready").touch()
    page.get_by_label("Budget: seconds").fill("600")
    button(page, "Retry").click()
    expect(status(page)).to_have_text("completed")


def test_warnings_are_shown_and_a_retry_can_refresh_the_copy(daemon, page, show):
    plan = daemon.propose({"id": "a", "command": "cat needed"}, isolation="copy")
    show(daemon, plan=plan.id)
    expect(region(page, "Approval")).to_contain_text("There is no sandbox")
    button(page, "Approve").click()
    expect(region(page, "Failure")).to_be_visible()
    (daemon.workspace / "needed").touch()
    button(page, "Refresh and retry").click()
    expect(status(page)).to_have_text("completed")


def test_only_what_was_shown_is_applied_and_a_new_warning_comes_first(daemon, page, show):
    repository(daemon)
    plan = in_copy(daemon, "echo shown > a.txt", profile=None)
    show(daemon, plan=plan.id)
    changes = region(page, "Changes")
    expect(changes).to_contain_text("+shown")
    Path(plan.copy.folder, "a.txt").write_text("later\n")
    button(changes, "Apply").click()
    expect(page.get_by_role("alert")).to_contain_text("The copy has changed")
    expect(changes).to_contain_text("+later")
    sh(daemon, "git checkout -qb other")
    button(changes, "Apply").click()
    expect(changes).to_contain_text("You have changed branch")
    assert sh(daemon, "cat a.txt") == "a\n"
    button(changes, "Apply").click()
    expect(changes.locator(".badge")).to_have_text("applied")
    assert sh(daemon, "cat a.txt") == "later\n"
