import re

import pytest
from playwright.sync_api import expect

from tests.panel.finding import (
    ONE_BROWSER,
    button,
    confirm,
    entry,
    narrow,
    region,
    status,
)
from tests.skill_runner.conftest import Lab
from tests.skill_runner.stand_in import StandIn

pytestmark = ONE_BROWSER


def test_a_reload_in_mid_stream_loses_and_doubles_nothing(daemon, page, show):
    stop = daemon.workspace / "stop"
    run = daemon.chat(f"""
        for number in itertools.count():
            say(f"{{number}},")
            if os.path.exists({str(stop)!r}):
                break
            cancelled.wait(0.02)
    """)
    show(daemon, run=run.id)
    message = page.locator(".assistant .prose")
    for _ in range(3):
        expect(message).to_contain_text(f",{message.inner_text().count(',') + 3},")
        page.reload()
    expect(message).to_be_visible()
    stop.touch()
    expect(status(page)).to_have_text("completed")
    [whole] = daemon.messages(run.id)
    assert message.inner_text() == whole == "".join(f"{n}," for n in range(whole.count(",")))


def test_markup_stays_text_and_nothing_comes_from_elsewhere(daemon, page, show):
    markup = "<img src=x><b>bold</b> <script>document.title=1</script> [a](javascript:void(0))"
    source = f"""
        say({markup!r} + " See https://docs.test/a, `<i>`\\n```html\\n<hr>\\n```")
        update("plan", entries=[dict(content={markup!r}, status="in_progress", priority="low")])
        ask(command={markup!r})
    """
    run, requested = daemon.chat(source, title=markup), []
    page.on("request", lambda request: requested.append(re.split("[#?]", request.url)[0]))
    page.on("websocket", lambda socket: requested.append(socket.url))
    show(daemon, run=run.id)
    for part in ("h1", ".todos", ".card"):
        expect(page.locator(part)).to_contain_text(markup)
    expect(page.locator(".assistant")).to_contain_text(markup.replace("[a]", "a "))
    assert page.locator("#panel").locator("img, b, i, hr, script").count() == 0
    links = page.locator("a:not([href^='#'])").all()
    assert [a.get_attribute("href") for a in links] == ["https://docs.test/a"]
    own = f"{daemon.url.replace('ws', 'http')}/panel"
    assert requested == [own, f"{own}/admission", f"{daemon.url}/"]
    assert daemon.token not in page.url
    button(page, "Cancel").click()
    confirm(page, "Cancel it")
    expect(status(page)).to_have_text("cancelled")


def test_a_narrow_panel_is_worked_by_keyboard_alone(daemon, page, show):
    page.set_viewport_size({"width": 340, "height": 640})
    show(daemon, workspace=daemon.workspace)
    keys = page.keyboard
    expect(region(page, "Needs you")).to_be_visible()
    keys.press("n")
    expect(page.get_by_label("Profile")).to_contain_text("ask")
    expect(page.get_by_label("Prompt")).to_be_focused()
    keys.insert_text(daemon.script("say(ask(command='make')); say('Got: ' + end_turn())"))
    for key in ("Tab", "Tab", "a", "s", "k", "Control+Enter"):
        keys.press(key)
    expect(button(page, "Allow")).to_be_visible()
    assert page.evaluate("document.querySelector('main').scrollWidth") == 340
    keys.press("p")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        keys.press(key)
    expect(status(page)).to_have_text("idle")
    keys.press("r")
    keys.type("thanks")
    keys.press("Control+Enter")
    expect(page.locator(".assistant .prose")).to_have_text(["yes", "Got: thanks"])
    keys.press("Escape")
    keys.press("[")
    expect(page.locator("nav [aria-current=true]")).to_be_focused()
    keys.press("Escape")
    expect(button(page, "Runs")).to_be_focused()


def test_ten_thousand_items_keep_the_page_small(daemon, page, show):
    source = """
        mcp("tools/list")
        call = dict(title="look", kind="read", status="completed")
        raw(b"".join(update_line("tool_call", toolCallId=f"{n}", **call) for n in range(10_000)))
        say("The end.")
    """
    show(daemon, run=daemon.finished_chat(source).id)
    transcript = region(page, "Transcript")
    expect(transcript.get_by_text("The end.")).to_be_in_viewport()
    assert transcript.locator("*").count() < 1000
    transcript.press("Home")
    expect(transcript.get_by_text("@script")).to_be_in_viewport()
    button(page, "Bubble").click()
    expect(transcript.locator(".item")).to_have_count(4)
    transcript.get_by_role("button", name="10,000 tool calls").click()
    expect(transcript.locator(".grouped").first).to_be_visible()
    transcript.press("End")
    expect(transcript.get_by_text("The end.")).to_be_in_viewport()
    assert transcript.locator("*").count() < 1000


def test_settings_tokens_details_and_reconnecting(daemon, page, show):
    source = "update('usage_update', used=50_000, size=200_000); print('noise', file=sys.stderr)"
    run = daemon.waiting_chat(source)
    (daemon.workspace / "notes.txt").write_text("some notes")
    show(daemon, run=run.id)
    expect(page.get_by_role("img", name="50K of 200K tokens")).to_be_visible()
    page.get_by_label("Model", exact=True).select_option("Large")
    page.get_by_label("Effort").select_option("High")
    button(page, "Details").click()
    details = page.get_by_role("complementary")
    expect(details).to_contain_text("Efforthigh")
    for name in ("Files", "notes.txt", "Run log"):
        button(details, name).click()
    expect(details.locator("pre")).to_have_text(["some notes", "noise"])
    button(page, "Disconnect").click()
    button(region(page, "Disconnected"), "Reconnect").click()
    expect(status(page)).to_have_text("idle")
    button(page, "Finish").click()
    confirm(page, "Finish it")
    expect(status(page)).to_have_text("completed")


def test_a_failed_run_lights_up_gives_its_hint_and_is_archived(daemon, page, show):
    show(daemon)
    expect(page.get_by_role("navigation")).to_be_visible()
    run = daemon.client.run.wait(daemon.chat("os._exit(9)", title="Doomed").id)
    listed = entry(page, "Doomed")
    expect(region(page, "Finished").get_by_role("list", name="scripted")).to_contain_text("Doomed")
    expect(listed.get_by_label("Needs you")).to_be_visible()
    listed.click()
    expect(region(page, "Error")).to_contain_text(run.error.hint)
    expect(listed.get_by_role("img")).to_have_count(0)
    button(page, "Archive Doomed").click()
    expect(listed).to_have_count(0)
    page.reload()
    button(page, "Show the archive").click()
    expect(button(page, "Restore Doomed")).to_be_attached()
    expect(listed.get_by_role("img")).to_have_count(0)


def test_a_skill_runner_job_is_drawn_like_any_run_across_a_restart(idle_daemon, page, show):
    daemon, server = idle_daemon, StandIn()
    try:
        run = Lab(daemon, server).open().play("auth-api-key")
        show(daemon, run=run.id)
        expect(page.locator("header")).to_contain_text(f"request {run.request_id}")
        daemon.keep_port()
        daemon.stop()
        expect(page.get_by_text("Reconnecting")).to_be_visible()
        daemon.start()
        region(page, "Sign in").get_by_role("button", name="Paste").click()
        page.get_by_label("Key or code").fill("sk-test-0123456789")
        button(page, "Sign in").click()
        expect(status(page)).to_have_text("completed")
        button(page, "Details").click()
        button(page, "Result").click()
        expect(page.get_by_role("complementary").locator("pre")).to_contain_text("{")
    finally:
        server.stop()


@pytest.mark.parametrize("opened", ["First", "Second"])
def test_it_follows_again_when_a_daemon_that_it_gave_up_on_is_back(
    start_daemon, page, show, opened
):
    """The second plan is opened while the daemon is away."""
    daemon = start_daemon()
    plan = daemon.propose({"id": "a", "command": "true"}, title="First")
    daemon.propose({"id": "a", "command": "true"}, title="Second")
    page.clock.install()
    show(daemon, plan=plan.id)
    expect(status(page)).to_have_text("proposed")
    daemon.keep_port()
    daemon.stop()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    entry(page, opened).get_by_role("link").click()
    page.clock.fast_forward("11:00")
    expect(page.get_by_text("does not answer")).to_be_visible()
    daemon.start().propose({"id": "a", "command": "true"}, title="Meanwhile")
    button(page, "Approve").click()
    expect(status(page)).to_have_text("completed")
    expect(entry(page, "Meanwhile")).to_be_visible()


def test_a_click_where_interrupt_was_does_not_end_the_chat(daemon, page, show):
    gate = daemon.gate()
    run = daemon.chat(gate.python, interactive=True)
    narrow(page)
    show(daemon, run=run.id)
    expect(button(page, "Interrupt")).to_be_enabled()
    place = button(page, "Interrupt").bounding_box()
    gate.open()
    expect(status(page)).to_have_text("idle")
    page.mouse.click(place["x"] + 9, place["y"] + 9)
    button(page, "Finish").dblclick()
    expect(button(page.get_by_role("dialog"), "Go back")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert daemon.client.run.get(run.id).status == "waiting_user"
