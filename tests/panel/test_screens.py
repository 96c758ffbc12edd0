"""Every screen, wide and narrow, light and dark. With SCREENSHOTS=FOLDER, each is saved there."""

import os

import pytest
from playwright.sync_api import expect

from tests.panel import showcase
from tests.panel.finding import ONE_BROWSER, button
from tests.support.daemon import Daemon
from tests.support.tools import CLIENTS

pytestmark = [ONE_BROWSER, pytest.mark.timeout(400)]
AXE = (CLIENTS / "node_modules/axe-core/axe.min.js").read_text
FAULTS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 150)}`))"""
OVERFLOWING = """() => [...document.querySelectorAll("main, .page, .prompts, .card, .drawer-body")]
    .filter((one) => one.scrollWidth > one.clientWidth + 1).map((one) => one.className)"""


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    config = {"defaults": {"sandbox": "on"}}
    daemon = Daemon(tmp_path_factory.mktemp("screens"), config).start()
    try:
        yield daemon, showcase.fill(daemon)
    finally:
        daemon.close()


def screens(work):
    """Each one's route, a text that it comes to show, and the buttons that lead on from there."""
    return {
        "overview": ({}, "Total"),
        "chat": ({"run": work.chat.id}, "time make build"),
        "graph": ({"plan": work.running.id}, "field_validator"),
        "failures": ({"plan": work.stuck.id}, "test_empty"),
        "approval": ({"plan": work.revised.id}, "let it work in its sandbox"),
        "review": ({"plan": work.changed.id, "tab": "changes"}, "quantize", "Comment on line 6"),
        "report": ({"plan": work.changed.id, "tab": "report"}, "Count each item", "Details"),
        "start": ({"view": "new"}, "(scripted, ask)"),
        "skills": ({"view": "skills"}, "build-docs"),
        "skill": ({"view": "skills", "skill": work.skill}, "(scripted, ask)"),
        "schedules": ({"view": "schedules"}, "Nightly upgrade"),
        "schedule": ({"view": "schedules", "schedule": "new"}, "Next: "),
        "grants": ({"view": "grants"}, "identify", "Runs"),
        "editor": ({"plan": work.revised.id}, "Revision 2", "Edit"),
        "question": ({"run": work.question.id}, "Decline"),
        "large": ({"plan": work.large.id}, "Announce it"),
        "confirming": ({"plan": work.stuck.id}, "test_empty", "Abort"),
    }


@pytest.mark.parametrize(
    ("width", "theme"), [(1280, "light"), (360, "dark"), (1280, "dark"), (360, "light")]
)
def test_each_screen_fits_and_has_no_serious_fault(shown, page, show, width, theme):
    (daemon, work), faults = shown, []
    page.set_viewport_size({"width": width, "height": 860 if width > 360 else 720})
    page.emulate_media(reduced_motion="reduce")
    for name, (route, text, *buttons) in screens(work).items():
        show(daemon, theme=theme, **route)
        expect(page.locator(".content")).to_contain_text(text)
        for label in buttons:
            button(page, label).press("Enter")
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE())
        page.evaluate("new Promise(requestAnimationFrame)")
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}-{theme}.png")
        faults += [(name, fault) for fault in page.evaluate(FAULTS) + page.evaluate(OVERFLOWING)]
        if buttons in (["Details"], ["Runs"]):
            page.keyboard.press("]" if buttons == ["Details"] else "[")
    assert faults == []
