import stat
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus

from tests.panel.finding import ONE_BROWSER, status

pytestmark = ONE_BROWSER


def test_pilotctl_opens_it_with_no_token_on_a_command_line(daemon, page, tmp_path, monkeypatch):
    opener, plan = tmp_path / "browser", daemon.propose({"id": "a", "command": "true"})
    opener.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n')
    opener.chmod(0o700)
    monkeypatch.setitem(daemon.env, "BROWSER", str(opener))
    done = daemon.pilotctl("panel", plan.id)
    given = (tmp_path / "arguments").read_text().strip()
    assert done.returncode == 0 and daemon.token not in given + done.stdout
    assert stat.S_IMODE((daemon.state / "open-panel.html").stat().st_mode) == 0o600
    page.goto(given)
    expect(status(page)).to_have_text("proposed")
    assert page.url.endswith(f"/panel#plan={plan.id}")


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


def test_the_page_needs_no_token_and_may_load_nothing(daemon):
    with urlopen(f"{daemon.url.replace('ws', 'http')}/panel") as response:
        policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_only_the_listening_origin_is_the_panels(daemon):
    browser = {"subprotocols": ["pilotd", f"bearer.{daemon.token}"], "additional_headers": {}}
    own = daemon.url.replace("ws", "http")
    assert daemon.socket(origin=own, **browser).subprotocol == "pilotd"
    for origin in (own.replace("127.0.0.1", "other.example"), "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            daemon.socket(origin=origin, **browser)
