import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.daemon import Daemon

FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
expect.set_options(timeout=30_000)


# Playwright holds this thread's event loop, which the async tests need back.
@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "Chromium is missing. Run: python -m tests.support.tools chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())


@pytest.fixture(scope="package")
def _shared_daemon(tmp_path_factory):
    """Not the suite's, since the drawer shows every run that other tests have left."""
    daemon = Daemon(tmp_path_factory.mktemp("panel"))
    yield daemon.start()
    daemon.close()


@pytest.fixture
def page(browser):
    """Every test also checks that nothing threw, and that the page kept to its own policy."""
    with browser.new_context(viewport={"width": 1100, "height": 760}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield page
    assert faults == []


@pytest.fixture
def show(page, request):
    """Opens the panel, as a viewer of the test's own."""

    def show(daemon, **settings):
        fragment = urlencode({"token": daemon.token, "viewer": request.node.name, **settings})
        page.goto(f"{daemon.url.replace('ws', 'http')}/panel#{fragment}")

    return show
