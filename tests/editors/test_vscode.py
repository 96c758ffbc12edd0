"""The packed extension in real code-server, which is a remote window, with no setting."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from tests.panel.conftest import browser  # noqa: F401
from tests.panel.finding import button, region, status
from tests.support.daemon import BIN
from tests.support.projects import repository, sh
from tests.support.tools import CLIENTS, installed

pytestmark = pytest.mark.timeout(600)
SWITCHES = "--auth none --disable-telemetry --disable-update-check --disable-workspace-trust"


@pytest.fixture
def window(idle_daemon, browser):  # noqa: F811
    """No daemon runs yet, and pilotctl is where pipx would put it, which is not on PATH."""
    root, env = idle_daemon.root, idle_daemon.env
    (root / "home/.local/bin").mkdir(parents=True)
    (root / "home/.local/bin/pilotctl").symlink_to(BIN / "pilotctl")
    idle_daemon.configure({"listen": "127.0.0.1:0", "default_profile": "ask"})
    env |= {"PILOTD_CONFIG": str(root / "config.toml"), "EXTENSIONS_GALLERY": "{}"}
    repository(idle_daemon, "echo '{\"size\": 1,, }' > shop.json")
    # Its wrapper would take any node on PATH.
    server = [
        installed("code-server", "bin/node"),
        installed("code-server", "share/code-server/out/node/entry.js"),
        *("--user-data-dir", root / "data", "--extensions-dir", root / "extensions"),
    ]
    subprocess.run(
        [*server, "--install-extension", CLIENTS / "vscode/pilotd.vsix"], env=env, check=True
    )
    command = [*server, "--bind-addr", "127.0.0.1:0", *SWITCHES.split()]
    with subprocess.Popen(
        command, env=env, stdout=-1, text=True, start_new_session=True
    ) as process:
        try:
            listening = (re.search(r"listening on (http\S+)", line) for line in process.stdout)
            url = next(filter(None, listening))[1]
            with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
                # The editor's page must reach nothing but its own server.
                context.route(
                    re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort()
                )
                page = context.new_page()
                page.goto(f"{url}?folder={idle_daemon.workspace}")
                yield page
                if folder := os.environ.get("SCREENSHOTS"):
                    page.screenshot(path=f"{folder}/vscode-end.png")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            idle_daemon.pilotctl("daemon", "stop", "--now")


def notification(window, text):
    return window.locator(".notification-toast").filter(has_text=text)


def test_a_selection_becomes_a_plan_and_an_applied_diff(idle_daemon, window):
    daemon = idle_daemon
    count = window.locator(".statusbar-item").filter(has_text="pilotd")
    expect(count).to_contain_text("pilotd: 0", timeout=120_000)

    window.get_by_role("treeitem", name="shop.json").click()
    expect(window.locator(".squiggly-error").first).to_be_attached(timeout=60_000)
    step = daemon.agent_step(
        """
        seen = tool("vscode_diagnostics")
        ask(command="npm run mend")
        open("shop.json", "w").write('{"size": 2}')
        report(seen)
        """,
        title="Mend it",
    )
    window.locator(".editor-instance .view-lines").click()
    window.keyboard.press("Control+a")
    window.keyboard.press("F1")
    window.keyboard.type("pilotd: Plan This")
    window.get_by_role("option", name="pilotd: Plan This").click()
    expect(window.locator(".quick-input-widget")).to_contain_text("What should be done")
    window.keyboard.insert_text(daemon.script(f"say({{'steps': [{step}]}})"))
    window.keyboard.press("Enter")

    panel = window.frame_locator("iframe.webview").frame_locator("#active-frame")
    expect(panel.get_by_label("Goal")).to_have_value(
        re.compile(r'shop.json, from line 1:\n```json\n\{"size')
    )
    button(panel, "Draft a plan").click()
    expect(count).to_contain_text("pilotd: 1")
    expect(notification(window, "Approve revision 1")).to_be_visible()
    button(region(panel, "Approval"), "Approve").click()
    button(notification(window, "[workspace]").filter(has_text="npm run mend"), "Allow").click()
    expect(status(panel)).to_have_text("completed")
    [plan] = daemon.client.plan.list().items
    assert re.match(r"shop\.json:1:\d+: error: ", plan.steps[0].summary)

    button(notification(window, "changes wait"), "Review").click()
    expect(window.locator(".multiDiffEntry .editor.modified")).to_contain_text(
        re.compile(r'"size":\s2')
    )
    if folder := os.environ.get("SCREENSHOTS"):
        window.screenshot(path=f"{folder}/vscode-diff.png")
    assert ",," in sh(daemon, "cat shop.json")
    button(notification(window, "to workspace?"), "Apply").click()
    # The warning that the tests' daemon has no sandbox.
    button(window.locator(".monaco-dialog-box"), "Apply").click()
    expect(count).to_contain_text("pilotd: 0")
    assert sh(daemon, "cat shop.json") == '{"size": 2}'
    assert (daemon.state / "token").read_text() not in panel.locator("html").inner_html()
