from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, button, confirm, link, narrow, region, status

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
    expect(page.locator(".node .toned")).to_have_text(["running", "pending", "pending"])
    gate.open()
    expect(page.locator(".node .toned")).to_have_text(["completed"] * 3)
    link(page, "Review the changes").click()
    changes = region(page, "Changes")
    expect(changes.locator(".added, .removed")).to_have_text(["+new", "-old", "+new"])
    assert notes.read_text() == "old\n"
    changes.get_by_role("button", name="Apply to").click()
    expect(changes.locator(".badge")).to_have_text("applied")
    assert notes.read_text() == (daemon.workspace / "copy.txt").read_text() == "new\n"


def test_a_goal_is_drafted_and_rejected(daemon, page, show):
    show(daemon, view="new", workspace=daemon.workspace)
    button(page, "Plan").click()
    page.get_by_label("Goal").fill(daemon.script("say({'steps': [{'id': 'a', 'title': 'Tidy'}]})"))
    page.get_by_label("Profile").select_option("ask")
    button(page, "Draft a plan").click()
    expect(page.get_by_role("list", name="Steps")).to_contain_text("Tidy")
    button(page, "Reject").click()
    confirm(page, "Reject it")
    expect(status(page)).to_have_text("rejected")


def test_a_failed_step_is_read_and_retried(daemon, page, show):
    plan = daemon.run_plan({"id": "a", "command": "cat needed"})
    show(daemon, plan=plan.id)
    expect(region(page, "Transcript")).to_contain_text("No such file")
    link(page, "Open its run").click()
    expect(region(page, "Error")).to_be_visible()
    link(page, "Plan: a").click()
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


def chain(length, **commands):
    """Each step follows the one before it, and runs `true` unless it is named."""
    return [
        {
            "id": f"s{n}",
            "title": f"Step number {n}",
            "command": commands.get(f"s{n}", "true"),
            "depends_on": [f"s{n - 1}"] * (n > 0),
        }
        for n in range(length)
    ]


def test_the_graph_of_fifty_steps_follows_the_work_and_becomes_a_list(daemon, page, show):
    gate = daemon.gate()
    steps = chain(50, s12=gate.command)
    steps[49]["depends_on"] = ["s0", "s48"]
    plan = daemon.approved(*steps)
    show(daemon, plan=plan.id)
    active = region(page, "Graph").locator(".active")
    expect(active).to_contain_text("Step number 12")
    expect(active).to_be_in_viewport(ratio=1)
    assert active.bounding_box()["height"] > 40
    # The dependency that others imply is not drawn.
    expect(page.locator(".edge")).to_have_count(49)
    region(page, "Graph").get_by_title("Step number 3", exact=True).press("Enter")
    expect(page.locator(".step h3")).to_have_text("Step number 3")
    link(page, "Follow the work").click()
    narrow(page)
    expect(page.locator(".step")).to_have_count(50)
    expect(region(page, "Graph")).to_have_count(0)
    expect(page.locator("[aria-current=step] h3")).to_be_in_viewport()
    daemon.client.plan.cancel(plan.id)


def test_a_step_shows_its_instruction_iterations_check_review_and_diff(daemon, page, show):
    source = """
        if '"verdict"' in prompt:
            say({"verdict": "accept", "findings": "It is **tidy**."})
        else:
            write("made", "new")
            report("Made it.")
    """
    step = daemon.agent_step(source, title="Make", check="test -f made", review="read_only")
    plan = daemon.run_plan(step, {"id": "b", "command": "true"}, profile="auto", isolation="copy")
    show(daemon, plan=plan.id)
    node = region(page, "Graph").get_by_role("link", name="1. Make")
    expect(node).to_contain_text("/10")
    node.click()
    shown = page.locator(".step")
    for text in (step["instruction"], "test -f made", "Made it.", "It is tidy.", "accepted"):
        expect(shown).to_contain_text(text)
    expect(region(shown, "Transcript")).to_contain_text("Completed.")
    button(shown, "Diff").click()
    expect(shown.locator(".added")).to_have_text("+new")


def test_several_failures_share_one_card_that_names_them_by_title(daemon, page, show):
    steps = [{"id": f"s{n}", "title": f"Title {n}", "command": "cat needed"} for n in range(3)]
    steps += [{"id": f"t{n}", "command": "true", "depends_on": ["s0"]} for n in range(22)]
    plan = daemon.run_plan(*steps, on_failure="escalate")
    show(daemon, plan=plan.id)
    card = region(page, "Failure")
    expect(card.get_by_role("link")).to_have_text(["Title 0", "Title 1", "Title 2"])
    assert card.bounding_box()["height"] < 260
    card.get_by_label("Guidance").fill("Mind the gap")
    link(card, "Title 1").click()
    page.reload()
    expect(card.get_by_label("Guidance")).to_have_value("Mind the gap")
    (daemon.workspace / "needed").touch()
    card.get_by_label("For").select_option("Title 2")
    button(card, "Retry").click()
    expect(card.get_by_role("link")).to_have_text(["Title 0", "Title 1"])
    assert daemon.client.plan.get(plan.id).decisions[-1].reason == "Mind the gap"
    button(card, "Abort").click()
    confirm(page, "Abort it")
    expect(status(page)).to_have_text("failed")


def test_a_revision_says_what_failed_why_and_that_a_check_went(daemon, page, show):
    other = {"id": "b", "title": "Another way", "command": "true"}
    planner = daemon.script(f"say({{'steps': [{other}]}})")
    step = {"id": "a", "title": "First way", "command": "true", "check": "test -f proof"}
    plan = daemon.run_plan(step, goal=planner, profile="ask", on_failure="escalate")
    show(daemon, plan=plan.id)
    page.get_by_label("Guidance").fill("Try otherwise")
    button(page, "Ask the planner").click()
    changed = region(page, "What changed")
    expect(changed.get_by_role("listitem")).to_have_text(
        [
            "Removed the step “First way”",
            "Removed the check of “First way”test -f proof",
            "Added the step “Another way”",
        ]
    )
    expect(changed).to_contain_text(f"First way: {plan.steps[0].error.message}")
    expect(changed).to_contain_text("Try otherwise")


def test_edits_outlast_a_look_elsewhere_a_reload_and_another_tabs_revision(daemon, page, show):
    plan = daemon.propose(*chain(2))
    show(daemon, plan=plan.id)
    button(page, "Edit").click()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    title = page.get_by_label("Title").first
    title.fill("Mine")
    link(page, "Skills").click()
    page.go_back()
    page.reload()
    daemon.client.plan.edit(plan.id, revision=1, steps=chain(3))
    expect(page.get_by_role("alert")).to_contain_text("Revision 2 was made while")
    expect(title).to_have_value("Mine")
    button(page, "Save").click()
    confirm(page, "Replace it")
    expect(page.locator(".step h3")).to_have_text(["Mine", "Step number 1"])
    button(page, "Cancel the plan").click()
    confirm(page, "Go back")
    assert daemon.client.plan.get(plan.id).status == "proposed"


def test_removing_keeps_the_order_acts_once_and_can_be_undone(daemon, page, show):
    plan = daemon.propose(*chain(6))
    show(daemon, plan=plan.id)
    button(page, "Edit").click()
    editors = page.locator(".step-editor")
    button(editors.nth(1), "Remove").dblclick()
    expect(editors).to_have_count(5)
    page.keyboard.press("Control+z")
    expect(editors).to_have_count(6)
    button(page, "Redo").click()
    button(page, "Add a step").click()
    expect(editors.last.get_by_label("Title")).to_be_focused()
    expect(editors.last.get_by_label("Title")).to_be_in_viewport(ratio=1)
    button(page, "Undo").click()
    button(page, "Save").click()
    expect(region(page, "Approval")).to_contain_text("Revision 2")
    steps = daemon.client.plan.get(plan.id).steps
    assert [(step.id, step.depends_on) for step in steps[:2]] == [("s0", []), ("s2", ["s0"])]
