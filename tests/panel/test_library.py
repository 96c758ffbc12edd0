import json

from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, button, confirm, link, region, status
from tests.support.skills import write_skill

pytestmark = ONE_BROWSER


def test_a_skill_is_imported_ticked_for_a_profile_and_run_from_its_form(
    daemon, page, show, tmp_path
):
    script = daemon.script("say(dict(__SKILL_DONE__=True, summary='Short.'))")
    folder = write_skill(tmp_path, "digest", script, execution_modes=["auto"])
    parameters = {
        "words": {"type": "integer", "default": 50},
        "tone": {"enum": ["dry", "warm"]},
        "extra": {"type": "object"},
    }
    schema = {"type": "object", "properties": parameters}
    (folder / "assets/parameter.schema.json").write_text(json.dumps(schema))
    (source := tmp_path / "tides.txt").touch()
    daemon.client.profile.save(name="mine", backend="scripted")
    show(daemon, view="skills")
    page.get_by_label("Import from").fill(str(folder))
    button(page, "Import").click()
    region(page, "Library").get_by_role("link", name="digest").click()
    expect(page.get_by_role("checkbox", name="auto", exact=True)).to_be_disabled()
    page.get_by_role("checkbox", name="mine").click()
    expect(page.get_by_role("checkbox", name="mine")).to_be_checked()

    expect(page.get_by_label("words")).to_have_value("50")
    page.get_by_label("source").fill(str(source))
    page.get_by_label("tone").select_option("warm")
    page.get_by_label("extra").fill("{")
    page.get_by_label("Profile").select_option("mine")
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("extra must be JSON")
    page.get_by_label("extra").fill('{"deep": 1}')
    button(page, "Run").click()
    expect(status(page)).to_have_text("completed")
    prompt = daemon.transcript(daemon.client.run.list().items[0].id)[0].text
    assert all(text in prompt for text in ("tides.txt", "warm", "deep", "50"))
    assert daemon.client.profile.get(name="mine").skills == ["digest"]


def test_a_learned_skill_is_read_corrected_and_deleted(daemon, page, show):
    daemon.finished_chat("tool('save_skill', name='build', description='How', method='Run `mak`.')")
    show(daemon, view="skills", project=daemon.workspace)
    region(page, "Learned").get_by_role("link", name="build").click()
    expect(region(page, "Its text").locator("code")).to_have_text("mak")
    button(page, "Correct").click()
    text = page.get_by_label("SKILL.md")
    text.fill(text.input_value().replace("`mak`", "`make`"))
    page.reload()
    button(page, "Save").click()
    expect(region(page, "Its text").locator("code")).to_have_text("make")
    assert "`make`" in daemon.client.skill.get(name="build", workspace=daemon.workspace).body
    button(page, "Delete").click()
    confirm(page, "Delete it")
    expect(region(page, "Learned")).to_contain_text("No agent has saved")


def test_a_schedule_is_made_fired_changed_paused_and_deleted(daemon, page, show):
    show(daemon, view="schedules", workspace=daemon.workspace)
    button(page, "New schedule").click()
    button(page, "Prompt").click()
    page.get_by_label("Title").fill("Nightly")
    page.get_by_label("Prompt").fill(daemon.script("say('Fired.')"))
    page.get_by_label("Profile").select_option("auto")
    expect(page.get_by_role("status")).to_contain_text("Next: ")
    button(page, "Save").click()
    shown = region(page, "Nightly")
    expect(shown).to_contain_text("30 2 * * *")
    button(shown, "Run now").click()
    expect(shown.locator(".badge")).to_have_text("completed")
    button(shown, "Edit").click()
    page.get_by_label("When").fill("6h")
    button(page, "Save").click()
    expect(shown).to_contain_text("Every 6 h")
    button(shown, "Pause").click()
    expect(button(shown, "Resume")).to_be_visible()
    [stored] = daemon.client.schedule.list().items
    assert (stored.paused, stored.cron, stored.run.profile) == (True, None, "auto")
    button(shown, "Delete").click()
    confirm(page, "Delete it")
    expect(shown).to_have_count(0)
    expect(link(page, "Schedules")).to_have_attribute("aria-current", "true")


def test_a_schedules_commands_are_shown_and_asked_about_before_it_is_fired(daemon, page, show):
    steps = [{"id": "a", "title": "Tidy", "command": "touch ran"}]
    plan = {"workspace": str(daemon.workspace), "steps": steps, "isolation": "none"}
    made = daemon.client.schedule.create(title="Tidying", every="1d", plan=plan)
    show(daemon, view="schedules")
    shown = region(page, "Tidying")
    expect(shown).to_contain_text("In the folder itselfStepsTidyRunstouch ran")
    button(shown, "Run now").click()
    confirm(page, "Run it")
    expect(shown.locator(".badge")).to_have_text("completed")
    daemon.client.schedule.delete(made.id)
