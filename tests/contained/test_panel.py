from playwright.sync_api import expect

from tests.contained.conftest import python_step
from tests.panel.conftest import browser, page, show  # noqa: F401
from tests.panel.finding import button, region, status


def test_contained_work_is_approved_and_its_request_for_a_host_answered(start, web, page, show):  # noqa: F811
    daemon = start()
    step = python_step(daemon, f"print(fetch('http://one.test:{web.port}/'))")
    show(daemon, plan=daemon.propose(step, isolation="copy").id)
    button(page, "Approve, and let it work in its sandbox").click()
    request = region(page, "Network request")
    expect(request).to_contain_text(f"one.test:{web.port}")
    button(request, "Allow").click()
    expect(status(page)).to_have_text("completed")
    expect(page.locator(".step")).to_contain_text("hello")
