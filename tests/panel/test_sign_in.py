import pytest
from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, button, region, status
from tests.support.daemon import Daemon, scripted

pytestmark = ONE_BROWSER
AGENT = r"""
mark = os.path.expanduser("~/login/done")
if "--login" in sys.argv:
    print("\x1b]0;title\x07\x1b[?25lgone\n\x1b[1A\x1b[2K\x1b[1;32mWelcomX\be\x1b[0m")
    print("https://issuer.test/" + "x" * 100)
    if input("waiting...\rWord:\x1b[K ") == "open-sesame":
        open(mark, "w")
    sys.exit()
AUTH_METHODS = [
    {"id": "device", "name": "Device code"},
    {"id": "tui", "name": "Log in", "type": "terminal", "args": ["--login"]},
]
def signed_in():
    return "MY_KEY" in os.environ or bool(os.listdir(os.path.dirname(mark)))
def authenticate():
    visit = {"mode": "url", "url": "https://issuer.test/device", "elicitationId": "1"}
    request("elicitation/create", message="Enter WXYZ-9876 there.", **visit)
    threading.Event().wait()
"""


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    backend = scripted(AGENT, key_variables=["MY_KEY"], credentials_file="~/login/auth.json")
    daemon = Daemon(tmp_path_factory.mktemp("locked"), {"backends": {"scripted": backend}})
    (daemon.root / "home/login").mkdir()
    yield daemon.start()
    daemon.close()


@pytest.fixture
def card(locked, page, show):
    show(locked, run=locked.chat("say('Hello.')").id)
    yield region(page, "Sign in")
    locked.client.auth.forget("scripted")
    for path in (locked.root / "home/login").iterdir():
        path.unlink()


def test_a_browser_sign_in_is_given_up_for_a_key(locked, page, card):
    expect(card.locator(".kind")).to_have_text(["Browser", "Terminal", "Paste", "File"])
    card.get_by_role("button", name="Device code").click()
    expect(card.get_by_role("link")).to_have_attribute("href", "https://issuer.test/device")
    expect(card.locator("code")).to_have_text("WXYZ-9876")
    button(card, "Another way").click()
    card.get_by_role("button", name="Paste").click()
    for key in ("two words", "sk-very-secret-0123456789"):
        card.get_by_label("Key or code").fill(key)
        button(card, "Sign in").click()
        if " " in key:
            expect(card.get_by_role("alert")).to_contain_text("one word")
    expect(status(page)).to_have_text("completed")
    assert locked.files_holding(key) == ["keys/scripted.json"]


def test_a_credentials_file_is_chosen(locked, page, card):
    card.get_by_role("button", name="File").click()
    chosen = {"name": "mine.json", "mimeType": "application/json", "buffer": b'{"a": 1}'}
    card.get_by_label("auth.json").set_input_files(chosen)
    button(card, "Sign in").click()
    expect(status(page)).to_have_text("completed")
    assert (locked.root / "home/login/auth.json").read_text() == '{"a": 1}'


def test_the_terminal_draws_a_login_and_takes_keys(page, card):
    card.get_by_role("button", name="Log in").click()
    url = "https://issuer.test/" + "x" * 100
    expect(card.locator("pre")).to_have_text(f"Welcome {url} Word:")
    expect(card.get_by_role("link")).to_have_attribute("href", url)
    page.keyboard.type("open-x")
    page.keyboard.press("Backspace")
    page.keyboard.insert_text("sesame")
    expect(card.locator("pre")).to_contain_text("Word: open-sesame")
    page.keyboard.press("Enter")
    expect(status(page)).to_have_text("completed")
