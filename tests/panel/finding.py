"""Parts of the panel, found as a person would: by role and name."""

import pytest

# One worker takes them all, so they share its browser.
ONE_BROWSER = pytest.mark.xdist_group("browser")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def status(page):
    return page.locator("header").get_by_role("status")


def reply_box(page):
    return page.get_by_role("textbox", name="Reply")


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def entry(page, title):
    return page.locator("#runs .entry").filter(has_text=title)


def confirm(page, verb):
    button(page.get_by_role("dialog"), verb).click()


def narrow(page):
    page.set_viewport_size({"width": 360, "height": 640})
