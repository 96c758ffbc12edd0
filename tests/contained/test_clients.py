"""Every client offers contained work, and can then continue a step at its cap."""

import pytest
from playwright.sync_api import expect

from tests.client.acp.editor import Editor
from tests.client.cli.conftest import terminal
from tests.client.cli.test_in_a_terminal import answer
from tests.contained.conftest import python_step
from tests.panel.conftest import browser, page, show
from tests.panel.finding import button, region, status

__all__ = ["browser", "page", "show", "terminal"]

OVER_THE_CAP = """
    while write(f"n{len(os.listdir())}"):
        pass
    end_turn("cancelled")
    report("zebra is left", "failed")
"""


@pytest.fixture
def daemon(start):
    daemon = start(limits={"max_iterations": 2})
    daemon.when_resumed("report()")
    return daemon


def proposed(daemon):
    return daemon.propose(daemon.agent_step(OVER_THE_CAP), profile="ask", isolation="copy")


def test_in_a_terminal(daemon, terminal):
    screen = terminal("plan", "watch", proposed(daemon).id)
    answer(screen, "Run this plan? approve, and let it work in its [s]andbox", "s")
    screen.expect_exact("handover: zebra is left")
    screen.expect_exact("[c]ontinue")
    screen.sendline("c")
    screen.expect_exact("1 of 1 steps completed")


def test_in_an_editor(daemon):
    editor = Editor(daemon).open()
    step = daemon.agent_step(OVER_THE_CAP, title="A")
    goal = daemon.script(
        f"say(dict(action='escalate', reason='x') if 'failed' in prompt else dict(steps=[{step}]))"
    )
    request = editor.type(f"/plan {goal}")
    names = {option["kind"]: option["name"] for option in request["params"]["options"]}
    assert "in its sandbox" in names["allow_always"]
    assert editor.pick(request, "allow_always")["result"]["stopReason"] == "end_turn"
    assert "zebra is left" in editor.text() and "/more" in editor.text()
    editor.type("/more")
    assert "1 of 1 steps completed" in editor.text()
    editor.close()


def test_in_the_panel(daemon, page, show):
    show(daemon, plan=proposed(daemon).id)
    first = region(page, "Approval").get_by_role("button").filter(has_text="Approve").first
    expect(first).to_have_text("Approve, and let it work in its sandbox")
    first.click()
    expect(region(page, "Failure")).to_contain_text("Handover: zebra is left")
    button(page, "Continue").click()
    expect(status(page)).to_have_text("completed")

    run = daemon.chat("ask(command='npm test'); ask(command='npm test -- -u')")
    show(daemon, run=daemon.client.run.wait(run.id).id)
    page.get_by_label("Remember").select_option("For this run: every “npm test” command")
    button(page, "Allow").click()
    assert daemon.client.run.wait(run.id, until="final").status == "completed"


def test_contained_work_is_approved_and_its_request_for_a_host_answered(start, web, page, show):
    daemon = start()
    step = python_step(daemon, f"print(fetch('http://one.test:{web.port}/'))")
    show(daemon, plan=daemon.propose(step, isolation="copy").id)
    button(page, "Approve, and let it work in its sandbox").click()
    request = region(page, "Network request")
    expect(request).to_contain_text(f"one.test:{web.port}")
    button(request, "Allow").click()
    expect(status(page)).to_have_text("completed")
    expect(page.locator(".step")).to_contain_text("hello")
