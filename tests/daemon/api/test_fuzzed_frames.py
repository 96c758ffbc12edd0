"""Every method, with parameters that mostly fit its schema, and frames with bytes changed."""

import json
from random import Random

import pytest

from tests.support.skills import install
from tests.support.wire import exchange, refused, request

# No absolute path, so that nothing outside the test's folder is named.
WORDS = ["", " ", "a", "\0", "\ud83d", "é\n", "../a", "~", "-1", "%s{}", "x" * 5000, "* * * * *"]
ODD = [None, True, -1, 0, 2**63, 2**70, 1e308, 0.5, [], {}, [[]], [{}], {"a": {}}, *WORDS]


class Parameters:
    def __init__(self, document, known, random):
        self._schemas = document["components"]["schemas"]
        self._known = known
        self._random = random

    def of(self, method):
        fields = {field["name"]: field["schema"] for field in method["params"]}
        required = [field["name"] for field in method["params"] if field["required"]]
        params = self._object({"properties": fields, "required": required})
        return params | ({"timeout": 0} if "timeout" in fields else {})

    def learn(self, result):
        prefix = str(result.get("id")).partition("_")[0]
        self._known.get(f"{prefix}_id", []).append(result.get("id"))

    def _object(self, schema):
        return {
            name: self._value(name, inner)
            for name, inner in schema.get("properties", {}).items()
            if name in schema["required"] or self._random.random() < 0.2 + (name in self._known) / 2
        }

    def _value(self, name, schema):
        pick = self._random.choice
        if self._random.random() < 0.08:
            return pick(ODD)
        if name in self._known:
            return pick(self._known[name])
        while "$ref" in schema or "anyOf" in schema:
            options = schema.get("anyOf") or [self._schemas[schema["$ref"].rpartition("/")[2]]]
            schema = pick(options)
        if "enum" in schema:
            return pick(schema["enum"])
        if schema.get("type") == "object":
            return self._object(schema)
        if schema.get("type") == "array":
            return [self._value(name, schema.get("items", {})) for _ in range(pick((0, 1, 2)))]
        plain = {"string": WORDS, "boolean": [True, False], "integer": [1, 1, 2, 2**53, 2**63]}
        return pick(plain.get(schema.get("type"), ODD))


@pytest.fixture
def fuzzed(start_daemon, pytestconfig):
    daemon = start_daemon()
    run = daemon.waiting_chat("ask(command='deploy')")
    plan = daemon.propose({"id": "a", "command": "false"})
    job = {"workspace": str(daemon.workspace), "prompt": "a", "profile": "load"}
    known = {
        "run_id": [run.id, daemon.finished_chat("say('a')").id],
        "plan_id": [plan.id, daemon.run_plan({"id": "a", "command": "false"}).id],
        "permission_id": [run.pending[0].id],
        "schedule_id": [daemon.client.schedule.create(every="1d", run=job).id],
        "thread_id": [daemon.client.thread.create(workspace=daemon.workspace).id],
        "skill": [install(daemon, "say('a')"), None],
        "steps": [[{"id": "a", "title": "A", "command": "true"}], None],
        "workspace": [str(daemon.workspace)],
        "profile": ["load", "ask"],
        "backend": ["load"],
        "backend_id": ["load"],
    }
    document, random = daemon.client.rpc.discover(), Random(pytestconfig.option.seed)
    # The doctor starts every backend, which takes long and reads no input of interest.
    methods = [method for method in document["methods"] if method["name"] != "daemon.doctor"]
    count = 20_000 if pytestconfig.option.long else 1500
    return daemon, random, random.choices(methods, k=count), Parameters(document, known, random)


def reply_to(socket, frame):
    reply = exchange(socket, frame)
    while "method" in reply:
        reply = json.loads(socket.recv(30))
    assert reply.get("error", {}).get("code") != -32603, frame
    return reply


@pytest.mark.timeout(1200)
def test_any_parameters_get_a_result_or_a_named_error(fuzzed):
    daemon, _, methods, parameters = fuzzed
    socket, accepted = daemon.socket(max_size=None), set()
    for number, method in enumerate(methods):
        reply = reply_to(socket, request(method["name"], parameters.of(method), number))
        assert reply["id"] == number
        if "result" in reply:
            accepted.add(method["name"])
            parameters.learn(reply["result"])
        else:
            assert reply["error"]["message"] and reply["error"]["data"]["kind"]
    assert len(accepted) > 45
    # Whatever was stored can be read again.
    daemon.restart()
    # The calls may have pruned or archived every earlier run.
    assert daemon.run_plan({"id": "a", "command": "true"}).status == "completed"
    assert daemon.events() and daemon.client.run.list().items and daemon.client.plan.list().items


@pytest.mark.timeout(1200)
def test_a_damaged_frame_is_answered(fuzzed):
    daemon, random, methods, parameters = fuzzed
    socket = daemon.socket(max_size=None)
    for method in methods:
        # A changed byte could turn one path into another.
        params = {
            key: value for key, value in parameters.of(method).items() if "/" not in str(value)
        }
        frame = bytearray(json.dumps({"method": "client.hello", "params": params}).encode())
        at = random.randrange(len(frame))
        frame[at : at + random.randrange(4)] = random.randbytes(random.randrange(3))
        reply = reply_to(socket, b'{"jsonrpc":"2.0","id":1,' + frame[1:])
        assert reply["id"] in (1, None)


def step(**fields):
    return {"id": "a", "title": "A", "command": "true", **fields}


@pytest.mark.parametrize(
    ("method", "params", "kind", "bound"),
    [
        (
            "plan.create",
            {"steps": [step(id=str(n)) for n in range(10_001)]},
            "invalid_plan",
            10_000,
        ),
        ("plan.create", {"steps": [step(id="a" * 101)]}, "invalid_plan", 100),
        ("plan.create", {"steps": [step(command="a" * 100_001)]}, "invalid_plan", 100_000),
        ("plan.create", {"steps": [step()], "max_parallel": 257}, "invalid_params", 256),
        ("plan.create", {"steps": [step()], "max_iterations": 11}, "invalid_params", 10),
        ("run.start", {"prompt": "a", "files": ["/a"] * 101}, "invalid_params", 100),
        ("run.start", {"prompt": "a", "idempotency_key": "a" * 201}, "invalid_params", 200),
        ("run.list", {"limit": 10_001}, "invalid_params", 10_000),
        ("run.save_draft", {"run_id": "a", "text": "a" * 100_001}, "invalid_params", 100_000),
        ("schedule.preview", {"every": 1, "count": 10_001}, "invalid_params", 10_000),
    ],
)
def test_input_past_a_limit_is_refused_with_the_limit(daemon, method, params, kind, bound):
    place = {"workspace": daemon.workspace} if method.endswith(("create", "start")) else {}
    with refused(kind, str(bound)):
        daemon.client.call(method, params | place)
