import pytest
from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, button, link, narrow, region, status

pytestmark = ONE_BROWSER


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("(one) => one === document.activeElement"):
            expect(target).to_be_in_viewport()
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


@pytest.mark.parametrize("is_narrow", [False, True])
def test_a_goal_becomes_an_applied_diff_by_keyboard_alone(daemon, page, show, is_narrow):
    keys = page.keyboard

    def press(target):
        tab_to(page, target)
        keys.press("Enter")

    steps = [{"id": name, "title": name, "command": f"echo {name} > {name}"} for name in "ab"]
    if is_narrow:
        narrow(page)
    show(daemon, workspace=daemon.workspace, theme="dark" if is_narrow else "light")
    expect(region(page, "Needs you")).to_be_visible()
    keys.press("n")
    expect(page.get_by_label("Prompt")).to_be_focused()
    keys.insert_text(daemon.script(f"say({{'steps': {steps}}})"))
    keys.press("Shift+Tab")
    keys.press("Enter")
    expect(page.get_by_label("Goal")).to_be_visible()
    keys.press("Control+Enter")

    expect(region(page, "Approval")).to_be_visible()
    keys.press("p")
    press(button(page, "Edit"))
    tab_to(page, page.get_by_label("Command").last)
    keys.press("Control+a")
    keys.insert_text("echo edited > b")
    keys.press("Control+Enter")
    expect(region(page, "What changed")).to_contain_text("edited")
    press(button(page, "Approve"))
    expect(status(page)).to_have_text("completed")

    keys.press("t")
    press(link(page, "Review the changes"))
    press(page.get_by_role("button", name="Apply to"))
    expect(region(page, "Changes").locator(".badge")).to_have_text("applied")
    assert (daemon.workspace / "b").read_text() == "edited\n"
