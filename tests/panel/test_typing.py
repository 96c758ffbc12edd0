"""The reply box and the form that starts something."""

import re

from playwright.sync_api import expect

from tests.panel.finding import (
    ONE_BROWSER,
    button,
    entry,
    region,
    reply_box,
    status,
)
from tests.support.daemon import scripted

pytestmark = ONE_BROWSER


def test_a_draft_is_kept_across_runs_and_a_reload(daemon, page, show):
    first = daemon.waiting_chat("say('Got: ' + end_turn())", title="Draft one")
    daemon.waiting_chat("say('Second.')", title="Draft two")
    show(daemon, run=first.id)
    reply_box(page).fill("half a thought")
    entry(page, "Draft two").click()
    expect(region(page, "Transcript")).to_contain_text("Second.")
    expect(reply_box(page)).to_have_value("")
    reply_box(page).fill("another")
    page.reload()
    expect(reply_box(page)).to_have_value("another")
    entry(page, "Draft one").click()
    expect(reply_box(page)).to_have_value("half a thought")
    reply_box(page).press("Control+Enter")
    expect(region(page, "Transcript")).to_contain_text("Got: half a thought")
    expect(reply_box(page)).to_have_value("")


def test_a_draft_does_not_land_on_the_question_that_came_after(daemon, page, show):
    source = "say([tool('ask_user', question=text) for text in ('Colour?', 'Delete what?')])"
    run = daemon.waiting_chat(source)
    show(daemon, run=run.id)
    reply_box(page).fill("blue")
    daemon.client.run.reply(run.id, text="red")
    expect(region(page, "Question")).to_contain_text("Delete what?")
    button(page, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    reply_box(page).fill("nothing")
    button(page, "Send").click()
    expect(region(page, "Transcript")).to_contain_text('["red", "nothing"]')


def test_the_start_form_is_kept_and_takes_the_home_folder(daemon, page, show):
    (daemon.root / "home/proj").mkdir()
    other = daemon.finished_chat("say('Done.')")
    show(daemon, view="new")
    prompt = daemon.script("say(os.getcwd())")
    page.get_by_label("Prompt").fill(prompt)
    page.get_by_label("Workspace").fill("~/proj")
    page.get_by_label("Profile").select_option("ask")
    show(daemon, run=other.id)
    expect(status(page)).to_have_text("completed")
    page.go_back()
    page.reload()
    expect(page.get_by_label("Workspace")).to_have_value("~/proj")
    button(page, "Start").dblclick()
    expect(page.locator(".assistant")).to_contain_text(str(daemon.root / "home/proj"))
    assert len(daemon.client.run.list(workspace=daemon.root / "home/proj").items) == 1


def test_a_queued_message_is_taken_back_or_shown_as_unsent(daemon, page, show):
    run = daemon.chat("say('Busy.'); cancelled.wait()", interactive=True)
    show(daemon, run=run.id)
    expect(page.locator(".assistant")).to_contain_text("Busy.")
    for text in ("first thought", "second thought"):
        reply_box(page).fill(text)
        button(page, "Send").click()
        expect(page.locator(".queued").last).to_contain_text(text)
    button(page.locator(".queued").first, "Take back").click()
    expect(reply_box(page)).to_have_value("first thought")
    expect(page.locator(".queued")).to_have_count(1)
    daemon.client.run.cancel(run.id)
    expect(page.locator(".user").filter(has_text="second thought")).to_contain_text("unsent")


def test_the_prompt_of_an_agent_that_did_not_start_is_shown(start_daemon, page, show):
    daemon = start_daemon(backends={"scripted": scripted("os._exit(3)")})
    run = daemon.client.run.start(prompt="Long thought", profile="ask", workspace=daemon.workspace)
    show(daemon, run=run.id)
    expect(page.locator(".user")).to_have_text(re.compile("unsent.*Long thought"))


def test_a_run_that_takes_no_reply_says_so(daemon, page, show):
    step = daemon.agent_step("cancelled.wait()")
    plan = daemon.approved(step, profile="ask")
    run = daemon.until(lambda event: event.data.run, plan_id=plan.id).data.run
    show(daemon, run=run.id)
    expect(page.locator(".reply")).to_contain_text("works by itself")
    expect(reply_box(page)).to_have_count(0)
    daemon.client.plan.cancel(plan.id)


def test_an_agents_command_is_offered_and_an_image_is_sent_and_shown(daemon, page, show):
    commands = [{"name": "compact", "description": "Shorten the history"}]
    run = daemon.waiting_chat(f"""
        update("available_commands_update", availableCommands={commands})
        say("Got " + end_turn())
    """)
    show(daemon, run=run.id)
    reply_box(page).fill("/co")
    page.get_by_role("button", name="Shorten the history").click()
    expect(reply_box(page)).to_have_value("/compact ")
    image = {"name": "dot.png", "mimeType": "image/png", "buffer": page.locator("h1").screenshot()}
    page.locator("input[type=file]").set_input_files(image)
    button(page, "Send").click()
    expect(page.locator(".assistant")).to_contain_text("Got /compact")
    expect(page.locator(".user img")).not_to_have_js_property("naturalWidth", 0)


def test_the_start_forms_folder_stays_while_other_work_begins(daemon, page, show, tmp_path):
    daemon.finished_chat("pass")
    show(daemon, view="new")
    page.get_by_label("Prompt").fill("Delete the logs")
    mine, daemon.workspace = daemon.workspace, tmp_path
    daemon.propose({"id": "a", "command": "true"}, title="Begun elsewhere")
    expect(entry(page, "Begun elsewhere")).to_be_visible()
    expect(page.get_by_label("Workspace")).to_have_value(str(mine))


def test_a_reply_is_shared_by_tabs_and_kept_while_the_daemon_is_away(start_daemon, page, show):
    daemon = start_daemon()
    show(daemon, run=daemon.waiting_chat("say('Hello.')").id)
    expect(reply_box(page)).to_be_visible()
    second = page.context.new_page()
    second.goto(page.url)
    expect(reply_box(second)).to_be_visible()
    daemon.keep_port()
    daemon.stop()
    reply_box(second).fill("typed in the dark")
    expect(reply_box(page)).to_have_value("typed in the dark")
    second.close()
    daemon.start()
    page.reload()
    expect(reply_box(page)).to_have_value("typed in the dark")
