"""An editor that a test plays by hand."""

import json
import subprocess
from itertools import count

from tests.support import acp_schema
from tests.support.daemon import BIN


class Editor:
    """All that it receives is checked against ACP's schema."""

    def __init__(self, daemon):
        command = [BIN / "pilotctl", "acp", "--profile", "ask"]
        self.process = subprocess.Popen(command, env=daemon.env, stdin=-1, stdout=-1)
        self.place = {"cwd": str(daemon.workspace), "mcpServers": []}
        self.updates, self._methods, self._ids = [], {}, count()
        assert self.call("initialize", protocolVersion=1)["agentCapabilities"]["loadSession"]

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def begin(self, method, **params):
        self._methods[number := next(self._ids)] = method
        self.send(id=number, method=method, params=params)

    def receive(self):
        """The next message that is not an update."""
        while True:
            message = json.loads(self.process.stdout.readline())
            if "result" in message:
                acp_schema.validate_result(self._methods[message["id"]], message["result"])
            else:
                acp_schema.validate(message)
            if message.get("method") != "session/update":
                return message
            self.updates.append(message["params"]["update"])

    def read_until(self, text):
        while text not in self.text():
            self.updates.append(json.loads(self.process.stdout.readline())["params"]["update"])

    def call(self, method, **params):
        self.begin(method, **params)
        return self.receive()["result"]

    def open(self):
        self.session = {"sessionId": self.call("session/new", **self.place)["sessionId"]}
        return self

    def type(self, *texts):
        blocks = [{"type": "text", "text": one} if isinstance(one, str) else one for one in texts]
        self.begin("session/prompt", **self.session, prompt=blocks)
        return self.receive()

    def pick(self, request, kind):
        option = next(o["optionId"] for o in request["params"]["options"] if o["kind"] == kind)
        self.send(id=request["id"], result={"outcome": {"outcome": "selected", "optionId": option}})
        return self.receive()

    def text(self, kind="agent_message_chunk"):
        return "".join(u["content"]["text"] for u in self.updates if u["sessionUpdate"] == kind)

    def close(self):
        self.process.stdin.close()
        self.process.stdout.read()
        assert self.process.wait(30) == 0


STEPS = """
    say({'steps': [
        {'id': 'a', 'title': 'Write it', 'instruction': %r},
        {'id': 'b', 'title': 'Check it', 'command': %r, 'depends_on': ['a']},
    ]})
"""


def goal(daemon, check="test -f made"):
    return daemon.script(STEPS % (daemon.script("write('made'); report('Wrote it.')"), check))
