import stat
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus

from tests.panel.finding import ONE_BROWSER, region, status
from tests.support.daemon import BIN
from tests.support.proxy import CuttingProxy

pytestmark = ONE_BROWSER


def test_pilotctl_opens_it_with_no_token_on_a_command_line_or_on_disk(daemon, page, tmp_path):
    opener, plan = tmp_path / "browser", daemon.propose({"id": "a", "command": "true"})
    opener.write_text('#!/bin/sh\necho "$@"\nexec cat > /dev/null\n')
    opener.chmod(0o700)
    remote = {"PILOTD_URL": daemon.url, "PILOTD_TOKEN": daemon.token}
    env = daemon.env | remote | {"BROWSER": str(opener), "PILOTD_STATE_DIR": str(tmp_path / "s")}
    # The opener stays until its input is closed, as a browser does until its window is.
    command = [BIN / "pilotctl", "panel", plan.id]
    with subprocess.Popen(command, env=env, stdin=-1, stdout=-1) as pilotctl:
        given = pilotctl.stdout.readline().decode().strip()
        file = Path(given.removeprefix("file://"))
        mode, content = stat.S_IMODE(file.stat().st_mode), file.read_text()
        page.goto(given)
        expect(status(page)).to_have_text("proposed")
        printed = pilotctl.stdout.read().decode()
    assert (pilotctl.returncode, mode) == (0, 0o600)
    assert daemon.token not in given + content + printed and not list(file.parent.iterdir())
    assert page.url.endswith(f"/panel#plan={plan.id}")


def test_pilotctl_says_so_if_there_is_no_browser(daemon):
    done = daemon.pilotctl("panel")
    assert done.returncode == 1 and "--print" in done.stderr


def test_it_works_in_a_frame_and_under_the_name_localhost(daemon, page, tmp_path):
    plan = daemon.propose({"id": "a", "command": "true"})
    url = daemon.pilotctl("panel", "--print", plan.id).stdout.strip()
    allowed = "allow-scripts allow-same-origin allow-forms allow-popups"
    frame = f'<iframe sandbox="{allowed}" src="{url.replace("127.0.0.1", "localhost")}"></iframe>'
    (tmp_path / "editor.html").write_text(frame)
    page.goto((tmp_path / "editor.html").as_uri())
    expect(status(page.frame_locator("iframe"))).to_have_text("proposed")


def test_a_wrong_token_is_told_the_way_in(daemon, page, show):
    show(daemon, token="wrong")
    expect(page.get_by_role("alert")).to_contain_text("pilotctl panel")


def test_a_revoked_token_is_told_so(daemon, page, show):
    token = daemon.client.token.create(name="soon-revoked", scopes=["read"])
    show(daemon, token=token.secret)
    expect(region(page, "Needs you")).to_be_visible()
    daemon.client.token.revoke(name=token.name)
    expect(page.get_by_role("alert")).to_contain_text("The token has been revoked.")


def test_a_token_is_offered_only_what_its_scopes_allow(daemon, page, show):
    plan = daemon.propose({"id": "a", "command": "true"})
    run = daemon.waiting_chat("ask(command='make')")
    reader = daemon.client.token.create(name="reader", scopes=["read"]).secret
    show(daemon, token=reader, plan=plan.id)
    expect(region(page, "Approval")).to_contain_text("needs the scope approve")
    expect(page.locator("main button:not(.icon)")).to_have_count(0)
    show(daemon, token=reader, run=run.id)
    expect(region(page, "Permission").get_by_role("button")).to_have_text(["Full detail"])
    expect(page.locator("header .actions button")).to_have_text(["Plain", "Bubble"])
    expect(page.get_by_role("textbox")).to_have_count(0)
    runner = daemon.client.token.create(name="runner", scopes=["read", "run"]).secret
    show(daemon, token=runner, plan=plan.id)
    expect(region(page, "Approval").get_by_role("button")).to_have_text(["Edit", "Revise"])
    daemon.client.run.cancel(run.id)


def test_back_and_a_second_tab_work(daemon, page, show):
    plan = daemon.propose({"id": "a", "command": "true"}, title="Go and come back")
    show(daemon)
    region(page, "Needs you").get_by_role("link", name=plan.title).click()
    expect(status(page)).to_have_text("proposed")
    second = page.context.new_page()
    second.goto(page.url)
    expect(status(second)).to_have_text("proposed")
    assert daemon.token not in second.evaluate("JSON.stringify(localStorage)")
    page.go_back()
    expect(region(page, "Needs you")).to_be_visible()
    page.go_forward()
    expect(status(page)).to_have_text("proposed")


def test_a_refused_origin_is_named_on_the_page_and_in_the_log(daemon, page):
    with CuttingProxy(daemon.url, lambda: 10**9) as tunnel:
        origin = tunnel.url.replace("ws", "http")
        page.goto(f"{origin}/panel#token={daemon.token}")
        expect(page.get_by_role("alert")).to_contain_text(f'Add "{origin}" to allowed_origins')
    assert daemon.wait_for_log("client.refused", origin=origin)


def test_the_page_needs_no_token_and_may_load_nothing(daemon):
    with urlopen(f"{daemon.url.replace('ws', 'http')}/panel") as response:
        policy = response.headers["Content-Security-Policy"]
        assert len(response.read()) <= 600_000
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_only_the_listening_origin_is_the_panels(daemon):
    browser = {"subprotocols": ["pilotd", f"bearer.{daemon.token}"], "additional_headers": {}}
    own = daemon.url.replace("ws", "http")
    assert daemon.socket(origin=own, **browser).subprotocol == "pilotd"
    for origin in (own.replace("127.0.0.1", "other.example"), "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            daemon.socket(origin=origin, **browser)


def test_a_frame_gets_no_token_from_an_open_tab(daemon, page, show):
    show(daemon)
    expect(region(page, "Needs you")).to_be_visible()
    other = page.context.new_page()
    other.goto(f"{daemon.url.replace('ws', 'http')}/healthz")
    other.set_content('<iframe src="/panel"></iframe>')
    expect(other.frame_locator("iframe").get_by_role("alert")).to_contain_text("no token")
