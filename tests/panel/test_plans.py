from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, button, region, status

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
