"""Permissions and questions."""

from playwright.sync_api import expect

from tests.panel.finding import (
    ONE_BROWSER,
    button,
    link,
    narrow,
    region,
    status,
)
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
