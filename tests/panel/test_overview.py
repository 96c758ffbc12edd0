import re

from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, button, entry, link, region, status
from tests.support.projects import in_copy

pytestmark = ONE_BROWSER


def move_to(daemon, name):
    daemon.workspace = daemon.root / name
    daemon.workspace.mkdir(parents=True)


def test_it_opens_on_what_needs_you_most_urgent_first(start_daemon, page, show):
    daemon, done = start_daemon(), {"id": "a", "command": "true"}
    move_to(daemon, "work/shop")
    in_copy(daemon, "touch made", profile=None, title="Changed")
    daemon.run_plan({"id": "a", "command": "false"}, on_failure="fail", title="Overnight")
    for _ in range(6):
        daemon.run_plan(done)
    daemon.propose(done, title="Upgrade")
    move_to(daemon, "play/shop")
    daemon.propose(done, title="Upgrade")
    for _ in range(2):
        daemon.waiting_chat("say('Hello.')", title="Idle chat")
    held = daemon.run_plan(
        daemon.agent_step("ask(command='deploy'); report()"), profile="ask", title="Held"
    )
    asking = daemon.waiting_chat("ask(command='make')", title="Asking")
    show(daemon)

    needs = region(page, "Needs you").locator(".listed")
    wanted = [
        "PermissionHeldplay/shop",
        "PermissionAskingplay/shop",
        "ApprovalUpgradework/shop",
        "ApprovalUpgradeplay/shop",
        "FailedOvernightwork/shop",
        "ReviewChangedwork/shop",
    ]
    expect(needs).to_contain_text(wanted)
    expect(needs).to_have_count(6)
    expect(page).to_have_title("(6) pilotd")
    expect(entry(page, "Overnight").get_by_label("Needs you")).to_be_visible()
    expect(entry(page, "Held")).to_contain_text("needs permission")
    expect(entry(page, "Idle chat").get_by_label("Needs you")).to_have_count(0)
    expect(page.locator("#runs .entry")).not_to_contain_text([re.compile(r"\{")])

    entry(page, "Asking").click()
    expect(status(page)).to_have_text("needs permission")
    expect(entry(page, "Asking").get_by_label("Needs you")).to_be_visible()
    expect(button(page, "Archive Asking")).to_have_count(0)
    daemon.client.run.cancel(asking.id)
    entry(page, "Held").click()
    expect(entry(page, "Held").get_by_role("list", name="Its runs")).to_have_text("a")
    entry(page, "Overnight").click()
    expect(entry(page, "Overnight").get_by_label("Needs you")).to_have_count(0)
    page.keyboard.press("i")
    expect(needs.first).to_be_focused()
    button(page, "Allow").click()
    expect(needs).to_have_count(3)
    assert daemon.client.plan.wait(held.id, until="final").status == "completed"
    needs.first.click()
    expect(region(page, "Approval")).to_contain_text("in work/shop.")


def test_work_is_searched_and_filtered_and_its_use_is_totalled(start_daemon, page, show):
    daemon = start_daemon()
    cost = "update('usage_update', used=1, size=9, cost=dict(amount=0.1 + 0.2, currency='USD'))"
    run = daemon.chat(f"say('The migration is rolled back.'); {cost}", title="Costly")
    daemon.client.run.wait(run.id)
    move_to(daemon, "other")
    daemon.run_plan({"id": "a", "command": "false"}, on_failure="fail", title="Broken")
    show(daemon)
    found = region(page, "All work").get_by_role("listitem")
    expect(found).to_contain_text(["Broken", "Costly"])
    expect(region(page, "Use").get_by_role("row", name="Today")).to_contain_text("0.30 USD")
    page.get_by_label("Status").select_option("Failed")
    expect(found).to_have_text([re.compile("Broken")])
    page.get_by_label("Project").select_option("workspace")
    expect(found).to_have_count(0)
    link(page, "Skills").click()
    page.keyboard.press("/")
    expect(page.get_by_label("Search")).to_be_focused()
    page.keyboard.type("rolled migr")
    expect(found).to_have_text([re.compile("Costly")])
    found.click()
    button(page, "Details").click()
    expect(page.get_by_role("complementary")).to_contain_text("Cost0.30 USD")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("rolled migr")
