import json
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from websockets.exceptions import InvalidStatus

from tests.support.daemon import scripted
from tests.support.wire import request


def test_an_agent_can_ask_the_user(daemon):
    run = daemon.chat("say(tool('ask_user', question='Which?', options=['a', 'b']))")
    [question] = daemon.client.run.wait(run.id).pending
    assert (question.message, [option.id for option in question.options]) == ("Which?", ["a", "b"])
    daemon.client.run.reply(run.id, text="neither")
    assert daemon.client.run.wait(run.id).output_text == "neither"


def test_a_runs_token_opens_only_its_own_tools_and_only_while_it_lives(start_daemon):
    daemon = start_daemon(
        backends={"scripted": scripted("CAPABILITIES = {'mcpCapabilities': {'http': True}}")}
    )
    runs = [daemon.waiting_chat("say(mcp_servers[0])", profile) for profile in ("ask", "read_only")]
    url = json.loads(runs[0].output_text)["url"]
    writer, reader = (json.loads(run.output_text)["headers"][0]["value"] for run in runs)

    def tools(authorization):
        headers = {
            "Authorization": authorization,
            "Content-Type": "application/json",
            "Accept": "*/*",
        }
        call = Request(url, json.dumps(request("tools/list")).encode(), headers)
        with build_opener(ProxyHandler({})).open(call) as reply:
            return [tool["name"] for tool in json.load(reply)["result"]["tools"]]

    assert "save_skill" in tools(writer) and "save_skill" not in tools(reader)
    with pytest.raises(InvalidStatus):
        daemon.socket(additional_headers={"Authorization": writer})
    daemon.client.run.finish(runs[0].id)
    for authorization in (writer, f"Bearer {daemon.token}", ""):
        with pytest.raises(HTTPError, match="403"):
            tools(authorization)


def test_the_sdk_is_loaded_before_the_first_agent_starts_and_not_for_commands(start_daemon):
    daemon = start_daemon()
    has_sdk = f"'pydantic_core' in open('/proc/{daemon.process.pid}/maps').read()"
    daemon.run_plan({"id": "a", "command": "true"})
    assert eval(has_sdk) is False
    assert daemon.finished_chat(f"say(str({has_sdk}))").output_text == "True"
