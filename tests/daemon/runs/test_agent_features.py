"""An agent's slash commands, title, images, options and MCP servers."""

import base64

import pytest

from tests.support.daemon import scripted
from tests.support.skills import write_skill
from tests.support.wire import refused

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
ENCODED = base64.b64encode(PNG).decode()
IMAGE = {"type": "image", "mimeType": "image/png", "data": ENCODED}
SEES_IMAGES = scripted("CAPABILITIES['promptCapabilities'] = {'image': True}")
WITH_OPTIONS = scripted("""
settings |= {"speed": "slow", "web": False, "approvals": "ask"}
def choice(name, *values, **more):
    options = [{"value": value, "name": value.title()} for value in values]
    return {"id": name, "name": name.title(), "type": "select", "options": options, **more}
plain_offer = offer
def offer():
    more = [
        choice("speed", "slow", "fast"),
        {"id": "web", "name": "Web", "type": "boolean"},
        choice("approvals", "ask", "never", category="mode"),
    ]
    more = [option | {"currentValue": settings[option["id"]]} for option in more]
    return {"configOptions": plain_offer()["configOptions"] + more}
""")


def prompts(daemon):
    sent = daemon.sent_to_agents()
    return [one["params"]["prompt"] for one in sent if one.get("method") == "session/prompt"]


def test_a_chat_lists_the_agents_commands_and_sends_one_as_it_is(start_daemon):
    daemon = start_daemon()
    write_skill(daemon.workspace / "Pilot/Skills", "tidy")
    listed = [{"name": "review", "description": "Review it", "input": {"hint": "a branch"}}]
    daemon.when_resumed(f"update('available_commands_update', availableCommands={listed})")
    params = {"profile": "ask", "workspace": daemon.workspace, "interactive": True}
    run = daemon.client.run.wait(daemon.client.run.start(prompt="/review main", **params).id)
    [command] = run.commands
    assert (command.name, command.description, command.hint) == ("review", "Review it", "a branch")
    daemon.client.run.reply(run.id, text="Thanks")
    daemon.client.run.wait(run.id)
    first, second = (blocks[0]["text"] for blocks in prompts(daemon))
    assert first == "/review main" and "tidy" in second


@pytest.mark.parametrize(("given", "title"), [(None, "Second"), ("Mine", "Mine")])
def test_a_chat_without_a_title_takes_the_agents(daemon, given, title):
    source = "for title in ('First', 'Second', None): update('session_info_update', title=title)"
    run = daemon.client.run.wait(daemon.chat(source, title=given).id)
    assert (run.title, run.agent_title) == (title, "Second")


def test_images_reach_an_agent_that_sees_them(start_daemon):
    daemon = start_daemon(backends={"scripted": SEES_IMAGES})
    picture, fake = daemon.workspace / "shot.PNG", daemon.workspace / "notes.png"
    picture.write_bytes(PNG)
    fake.write_text("secret")
    run = daemon.waiting_chat("", files=[str(picture), str(fake)], images=[ENCODED])
    daemon.client.run.reply(run.id, images=[ENCODED])
    daemon.client.run.wait(run.id)
    first, second = prompts(daemon)
    assert (first[1], first[2]["type"], first[3], second[1]) == (
        IMAGE,
        "resource_link",
        IMAGE,
        IMAGE,
    )
    [kept] = daemon.transcript(run.id, "message")[-1].files
    assert daemon.client.run.read_file(run.id, path=kept).content == ENCODED


def test_an_agent_that_sees_no_images_gets_a_link_and_the_transcript_says_so(start_daemon):
    daemon = start_daemon()
    run = daemon.waiting_chat("", images=[ENCODED])
    assert prompts(daemon)[0][1]["type"] == "resource_link"
    assert "cannot see" in daemon.transcript(run.id, "status")[0].text


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (f"data:image/png;base64,{ENCODED}", "base64"),
        (base64.b64encode(b"<svg/>").decode(), "PNG"),
        (base64.b64encode(PNG + bytes(5 << 20)).decode(), "at most"),
    ],
    ids=["url", "svg", "large"],
)
def test_a_bad_image_is_refused(daemon, image, words):
    with refused("invalid_params", words):
        daemon.chat("", images=[image])


def test_the_agents_images_are_kept_for_clients(daemon):
    source = f"""
        update('agent_message_chunk', content={IMAGE})
        begin_call(content=[{{'type': 'content', 'content': {IMAGE}}}])
        update('agent_message_chunk', content={IMAGE | {"data": "?"}})
    """
    run = daemon.finished_chat(source)
    _, message, call, damaged, *_ = daemon.transcript(run.id)
    assert (message.images, damaged.images) == (call.images, None)
    assert daemon.client.run.read_file(run.id, path=call.images[0]).content == ENCODED


def test_any_option_can_be_set_and_outlasts_a_reconnect(start_daemon):
    profile = {"backend": "scripted", "options": {"speed": "fast"}}
    daemon = start_daemon(backends={"scripted": WITH_OPTIONS}, profiles={"fast": profile})
    runs = daemon.client.run
    run = daemon.waiting_chat("", "fast", options={"web": True})
    assert run.options == {"speed": "fast", "web": True}
    assert [(one.id, len(one.values)) for one in run.choices.options] == [("speed", 2), ("web", 0)]
    assert runs.configure(run.id, options={"speed": "slow"}).options["speed"] == "slow"
    bad = ({"speed": "warp"}, "fast"), ({"web": "on"}, "true or false"), ({"sped": "x"}, "speed")
    # A second kind of mode could stop the agent from asking.
    bad += ({"approvals": "never"}, "no option"), ({"mode": "yolo"}, "no option")
    for connected in (True, False):
        for options, words in bad:
            with refused("invalid_params", words):
                runs.configure(run.id, options=options)
        if connected:
            runs.disconnect(run.id)
    runs.configure(run.id, options={"speed": "fast"})
    daemon.when_resumed("say(f\"{settings['speed']} {settings['web']}\")")
    runs.reply(run.id, text="again")
    assert runs.wait(run.id).output_text == "fast True"


def test_an_option_that_a_new_process_lacks_does_not_stop_it(start_daemon):
    # As after a sign-in to another kind of account.
    lacks = "\nif os.path.exists('again'): offer = plain_offer"
    daemon = start_daemon(
        backends={"scripted": scripted(WITH_OPTIONS["env"]["BEFORE_HANDSHAKE"] + lacks)}
    )
    run = daemon.waiting_chat("open('again', 'w')")
    daemon.client.run.disconnect(run.id)
    daemon.client.run.reply(run.id, text="again")
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.error, run.options) == ("waiting_user", None, {})


@pytest.mark.parametrize("declared", [True, False])
def test_an_http_server_goes_only_to_an_agent_that_declares_http(start_daemon, declared):
    daemon = start_daemon(
        backends={
            "scripted": scripted(f"CAPABILITIES['mcpCapabilities'] = {{'http': {declared}}}")
        },
        mcp_servers={"docs": {"url": "http://docs.invalid/mcp"}},
        profiles={"mine": {"backend": "scripted", "mcp_servers": ["docs"]}},
    )
    run = daemon.finished_chat("say([server['name'] for server in mcp_servers])", "mine")
    assert ("docs" in run.output_text) == declared
    assert ('"docs"' in daemon.transcript(run.id, "status")[0].text) != declared
