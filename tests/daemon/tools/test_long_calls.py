"""A call of the daemon's tools can wait for a person for longer than HTTP or an agent allows."""

import json
import socket
import subprocess
import sys

import anyio
import pytest

from pilotd.tools import stdio_bridge
from pilotd.tools.padding import padded
from pilotd.tools.slow_calls import SlowCalls
from pilotd.tools.tool import Outcome, Tool


class Question:
    def __init__(self):
        self.asked, self.answered, self.ended = [], anyio.Event(), anyio.Event()
        self.tool = Tool("ask", "", {}, self._ask)

    async def _ask(self, arguments):
        self.asked.append(arguments)
        try:
            await self.answered.wait()
        finally:
            self.ended.set()
        return "Dover"


@pytest.mark.anyio
async def test_repeating_a_slow_call_goes_on_with_it_and_only_until_it_has_answered():
    question = Question()
    async with anyio.create_task_group() as tasks:
        calls = SlowCalls(tasks, 0.05)
        for arguments in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 3}):
            assert "call the tool again" in (await calls.call(question.tool, arguments)).text
        question.answered.set()
        assert await calls.call(question.tool, {"a": 1, "b": 2}) == Outcome("Dover")
        assert len(question.asked) == 2
        await calls.call(question.tool, {"a": 1, "b": 2})
    assert len(question.asked) == 3


@pytest.mark.anyio
async def test_a_slow_call_ends_when_the_agent_gives_it_up():
    question = Question()
    async with anyio.create_task_group() as tasks:
        with anyio.move_on_after(0.05):
            await SlowCalls(tasks, 600).call(question.tool, {})
        with anyio.fail_after(10):
            await question.ended.wait()


@pytest.mark.anyio
@pytest.mark.parametrize(("spaces", "status"), [(0, 202), (2, 200)])
async def test_a_slow_response_is_padded_and_a_quick_one_is_left_alone(spaces, status):
    sent, enough = [], anyio.Event()

    async def send(message):
        sent.append(message)
        if len(sent) > spaces:
            enough.set()

    async def app(_scope, _receive, send):
        if spaces:
            await enough.wait()
        await send({"type": "http.response.start", "status": 202})
        await send({"type": "http.response.body", "body": b"{}"})

    await padded(app, {}, None, send, interval=0.01 if spaces else 60)
    body = b"".join(message["body"] for message in sent[1:])
    assert (sent[0]["status"], json.loads(body)) == (status, {})
    assert body.startswith(b" " * spaces)


def test_the_bridge_hangs_up_on_a_call_that_the_agent_cancels():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/mcp"
        with subprocess.Popen(
            [sys.executable, "-I", stdio_bridge.__file__, url],
            env={"TOOLS_TOKEN": "t"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        ) as bridge:
            bridge.stdin.write(b'{"id": 7, "method": "tools/call"}\n')
            with server.accept()[0] as connection, connection.makefile("rb") as received:
                connection.settimeout(20)
                while b"tools/call" not in received.readline():
                    pass
                cancel = {"method": "notifications/cancelled", "params": {"requestId": 7}}
                bridge.stdin.write(json.dumps(cancel).encode() + b"\n")
                assert received.read() == b""
            assert bridge.communicate()[0] == b""
