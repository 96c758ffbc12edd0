import re

import pytest
from playwright.sync_api import expect

from tests.panel.finding import (
    ONE_BROWSER,
    button,
    confirm,
    entry,
    link,
    narrow,
    region,
    reply_box,
    status,
)
from tests.skill_runner.conftest import Lab
from tests.skill_runner.stand_in import StandIn
from tests.support.daemon import scripted
from tests.support.skills import install

pytestmark = ONE_BROWSER
COLOUR = {"type": "string", "enum": ["red", "blue"]}


def test_a_permission_and_questions_are_answered(daemon, page, show):
    run = daemon.chat(f"""
        said = [ask(command="make \\u202edeploy", reason="to ship it"), ask(command="rm x")]
        said += [elicit("Which colour?", colour={COLOUR})["content"]]
        form = dict(size={{"type": "integer"}}, name={{"type": "string"}})
        say([*said, elicit("Describe it.", required=["name"], **form)["content"]])
    """)
    show(daemon, run=run.id)
    request = region(page, "Permission")
    expect(request).to_contain_text("make \\u{202e}deploy")
    expect(request).not_to_contain_text("to ship it")
    button(request, "Full detail").click()
    expect(request).to_contain_text("to ship it")
    request.get_by_label("Remember").select_option("For this run")
    button(request, "Allow").click()
    button(request.filter(has_text="rm x"), "Deny").click()
    button(region(page, "Question"), "blue").click()
    page.get_by_label("size").fill("3")
    page.get_by_label("name", exact=True).fill("box")
    button(page, "Answer").click()
    expect(status(page)).to_have_text("completed")
    said = daemon.client.run.get(run.id).output_text
    assert said == '["yes", "no", {"colour": "blue"}, {"size": 3, "name": "box"}]'
    assert daemon.client.permission.list(run_id=run.id).items[0].remember == "run"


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
        same_port = [*daemon.command()[:-1], daemon.url.removeprefix("ws://")]
        daemon.command = lambda: same_port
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


def test_a_question_takes_a_file_and_a_word_about_it(daemon, page, show):
    hints = {"kind": "upload_files", "files": [{"name": "notes", "accept": ".txt"}]}
    source = f"""
        say(dict(__SKILL_DONE__=False, message="Your notes?", ui_hints={hints}))
        say(dict(__SKILL_DONE__=True, summary=end_turn()))
    """
    skill, notes = install(daemon, source, ["interactive"]), daemon.workspace / "notes.txt"
    notes.touch()
    run = daemon.client.run.start(skill=skill, profile="ask", workspace=daemon.workspace)
    show(daemon, run=run.id)
    question = region(page, "Question")
    expect(question).to_contain_text(".txt")
    question.get_by_label("notes").fill(str(notes))
    question.get_by_label("Answer").fill("Here")
    button(question, "Answer").click()
    expect(status(page)).to_have_text("completed")
    said = [item for item in daemon.transcript(run.id, "message") if item.role == "user"][-1]
    assert (said.text, said.files) == ("Here", [str(notes)])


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
    same_port = [*daemon.command()[:-1], daemon.url.removeprefix("ws://")]
    daemon.command = lambda: same_port
    daemon.stop()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    entry(page, opened).get_by_role("link").click()
    page.clock.fast_forward("11:00")
    expect(page.get_by_text("does not answer")).to_be_visible()
    daemon.start().propose({"id": "a", "command": "true"}, title="Meanwhile")
    button(page, "Approve").click()
    expect(status(page)).to_have_text("completed")
    expect(entry(page, "Meanwhile")).to_be_visible()


def test_a_click_does_not_land_on_the_request_that_came_after(daemon, page, show):
    run = daemon.waiting_chat("ask(command='make'); ask(command='rm x')")
    show(daemon, run=run.id)
    expect(button(page, "Allow")).to_be_visible()
    # Judged in the frame that draws the second request, however slow the machine is.
    page.evaluate("""new MutationObserver(() => {
        if (!document.querySelector(".card")?.textContent.includes("rm x")) return;
        const allow = document.querySelector(".card .primary");
        const { x, y } = allow.getBoundingClientRect();
        window.hits ??= [document.elementFromPoint(x + 9, y + 9) === allow];
    }).observe(document.body, { childList: true, subtree: true })""")
    daemon.client.permission.decide(run.pending[0].id, decision="deny")
    assert page.wait_for_function("() => window.hits").json_value() == [False]
    daemon.client.run.cancel(run.id)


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


def test_questions_show_labels_wait_for_all_choices_and_start_from_defaults(daemon, page, show):
    databases = [{"const": "opt_1", "title": "Postgres"}, {"const": "opt_2", "title": "SQLite"}]
    run = daemon.chat(f"""
        said = [elicit("Which?", question_0=dict(type="string", oneOf={databases}))]
        said += [elicit("Parts?", parts=dict(type="array", items=dict(enum=["a", "b", "c"])))]
        name, port = dict(type="string", default="shop"), dict(type="integer", default=80)
        said += [elicit("Settings?", name=name, port=port)]
        say([one["content"] for one in said[1:]])
    """)
    show(daemon, run=run.id)
    button(page, "SQLite").click()
    expect(page.locator(".user .verbatim").last).to_have_text("SQLite")
    for part in "ac":
        page.get_by_role("checkbox", name=part, exact=True).check()
    button(page, "Answer").click()
    expect(page.get_by_label("name", exact=True)).to_have_value("shop")
    page.get_by_label("port").fill("81")
    page.reload()
    button(page, "Answer").click()
    expect(status(page)).to_have_text("completed")
    said = daemon.client.run.get(run.id).output_text
    assert said == '[{"parts": ["a", "c"]}, {"name": "shop", "port": 81}]'


def test_allow_stays_in_sight_and_a_remembered_answer_is_told_and_revoked(daemon, page, show):
    long = "\n".join(f"deploy --region region-{n} --and-a-long-flag value" for n in range(11))
    run = daemon.chat(f"ask(command={long!r}); ask(command={long!r}); write('a'); ask('read')")
    narrow(page)
    show(daemon, run=run.id)
    expect(button(page, "Allow")).to_be_in_viewport(ratio=1)
    page.get_by_label("Remember").select_option("For this workspace")
    button(page, "Allow").click()
    expect(region(page, "Permission")).to_contain_text("edit")
    button(page, "Deny").click()
    expect(page.locator(".permission .badge").nth(2)).to_have_text("denied")
    expect(link(page, "remembered")).to_have_count(1)
    button(page, "Bubble").click()
    expect(page.locator(".group .badge.bad")).to_have_text("1 denied")
    button(page, "Plain").click()
    link(page, "remembered").click()
    grant = page.get_by_role("list", name="Grants").get_by_role("listitem")
    button(grant.filter(has_text="region-10"), "Revoke").click()
    expect(grant.filter(has_text="region-10")).to_have_count(0)
    assert daemon.client.grant.list(workspace=daemon.workspace).items == []
    daemon.client.run.cancel(run.id)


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
    same_port = [*daemon.command()[:-1], daemon.url.removeprefix("ws://")]
    daemon.command = lambda: same_port
    daemon.stop()
    reply_box(second).fill("typed in the dark")
    expect(reply_box(page)).to_have_value("typed in the dark")
    second.close()
    daemon.start()
    page.reload()
    expect(reply_box(page)).to_have_value("typed in the dark")
