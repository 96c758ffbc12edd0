from pathlib import Path

from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, button, confirm, link, region, status
from tests.support.projects import in_copy, repository, sh

pytestmark = ONE_BROWSER


def test_comments_on_lines_become_a_follow_up_from_an_earlier_step(daemon, page, show):
    repository(daemon, "mkdir src; printf 'one = 1\\ntwo = 2\\n' > src/a.py")
    planner = daemon.script("say({'steps': [{'id': 'c', 'title': 'Next', 'command': 'true'}]})")
    edit = "printf 'one = 1\\nreturn 3\\n' > src/a.py"
    plan = in_copy(daemon, edit, "echo b > b.txt", profile="ask")
    show(daemon, plan=plan.id, tab="changes")
    tree = page.get_by_role("navigation", name="Changed files")
    expect(tree.get_by_role("button")).to_have_text(["a.pyM", "b.txtA"])
    expect(page.locator(".added .hljs-keyword")).to_have_text("return")
    tree.get_by_role("button", name="a.py").press("Enter")
    expect(page.get_by_role("button", name="src/a.py modified")).to_be_focused()
    for key in ("Tab", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.get_by_label("Comment on src/a.py:2").fill("Name it")
    button(page, "Comment on removed line 2").click()
    page.get_by_label("Comment on src/a.py", exact=True).fill("Keep this")
    page.get_by_label("Changes of").select_option("Step: s1")
    expect(page.locator(".added, .removed")).to_have_text(["+b"])

    show(daemon, plan=plan.id, step="s0")
    page.reload()
    button(page, "Go back to this step").click()
    page.get_by_label("What should happen next?").fill(planner)
    button(page, "Draft a follow-up with 2 comments").click()
    expect(status(page)).to_have_text("proposed")
    made = daemon.client.plan.list(workspace=daemon.workspace).items[0]
    assert (made.parent_id, made.from_step) == (plan.id, "s0")
    assert [(one.path, one.line, one.text) for one in made.comments] == [
        ("src/a.py", 2, "Name it"),
        ("src/a.py", None, "On “two = 2”: Keep this"),
    ]
    link(page.locator("main"), plan.title).click()
    button(page, "Report").click()
    expect(region(page, "Report")).to_contain_text("src/a.py")


def test_changes_become_a_branch_are_delivered_or_are_discarded(start_daemon, page, show):
    daemon = start_daemon(deliveries={"hub": {"remote": "../hub.git"}})
    repository(daemon)
    sh(daemon, "git init -q --bare ../hub.git")

    def review():
        plan = in_copy(daemon, "echo new > made", profile=None)
        show(daemon, plan=plan.id, tab="changes")
        expect(page.locator("header")).to_contain_text(plan.id)
        return plan

    review()
    button(page, "As a branch").click()
    page.get_by_label("New branch").fill("tidy")
    button(page, "Make the branch").click()
    expect(region(page, "Changes")).to_contain_text("On the branch tidy.")
    assert sh(daemon, "git show tidy:made") == "new\n"

    review()
    button(page, "Deliver").click()
    page.get_by_label("Branch", exact=True).fill("sent")
    page.get_by_label("To", exact=True).select_option("hub")
    button(page, "Deliver the branch").click()
    expect(region(page, "Changes")).to_contain_text("delivered")
    assert sh(daemon, "git -C ../hub.git show sent:made") == "new\n"

    plan = review()
    button(page, "Discard").click()
    confirm(page, "Delete for good")
    expect(region(page, "Changes")).to_have_count(0)
    assert daemon.client.plan.get(plan.id).changes == "discarded"
    assert not (daemon.workspace / "made").exists()


def test_only_what_was_shown_is_applied_and_a_new_warning_comes_first(daemon, page, show):
    repository(daemon)
    plan = in_copy(daemon, "echo shown > a.txt", profile=None)
    show(daemon, plan=plan.id, tab="changes")
    changes, apply = region(page, "Changes"), page.get_by_role("button", name="Apply to")
    expect(changes).to_contain_text("+shown")
    Path(plan.copy.folder, "a.txt").write_text("later\n")
    apply.click()
    expect(page.get_by_role("alert")).to_contain_text("The copy has changed")
    expect(changes).to_contain_text("+later")
    sh(daemon, "git checkout -qb other")
    apply.click()
    expect(changes).to_contain_text("You have changed branch")
    assert sh(daemon, "cat a.txt") == "a\n"
    apply.click()
    expect(changes.locator(".badge")).to_have_text("applied")
    assert sh(daemon, "cat a.txt") == "later\n"


def test_files_without_lines_keep_their_own_diffs(daemon, page, show):
    repository(daemon, "echo a > a; echo c > c; printf -- '-- x' > d; echo e > e; echo g > g")
    changes = "chmod +x a; printf '\\0' > b; rm c; ln -s a c; printf '++ y' > d; rm e; touch f"
    changes += "; printf 'g\\r\\n' > g"
    show(daemon, plan=in_copy(daemon, changes, profile=None).id, tab="changes")
    wanted = ["is executable", "is not text", "symbolic link.-c", "--- x", "-e", "is empty", "+g␍"]
    expect(page.locator(".file-diff")).to_contain_text(wanted)


def test_a_chat_in_a_copy_is_reviewed_and_applied(daemon, page, show):
    run = daemon.chat("write('made', 'by chat')", "auto", isolation="copy")
    daemon.client.run.wait(run.id, until="final")
    show(daemon, run=run.id)
    button(page, "Changes").click()
    expect(page.locator(".added")).to_have_text("+by chat")
    page.get_by_role("button", name="Apply to").click()
    expect(region(page, "Changes").locator(".badge")).to_have_text("applied")
    assert (daemon.workspace / "made").read_text() == "by chat"
