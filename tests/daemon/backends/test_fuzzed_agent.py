"""Mutations of everything that an agent can send, at every stage of a run."""

import json
import random

import pytest

from tests.support.daemon import scripted
from tests.support.scripted_agent import OPTIONS, SESSION, offer

CALL = {
    "toolCallId": "t",
    "title": "T",
    "kind": "execute",
    "status": "pending",
    "locations": [{"path": "f"}],
    "rawInput": {"command": "ls", "path": "f", "cwd": "."},
    "rawOutput": {"code": 0},
    "content": [{"type": "diff", "path": "f", "oldText": "a", "newText": "b"}],
    "_meta": {"terminal_output_delta": {"data": "x"}},
}
UPDATES = [
    {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "x"}},
    {"sessionUpdate": "tool_call", **CALL},
    {"sessionUpdate": "tool_call_update", **CALL, "status": "completed"},
    {"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": {"amount": 1, "currency": "X"}},
    {"sessionUpdate": "plan", "entries": [{"content": "c", "status": "pending"}]},
    {"sessionUpdate": "current_mode_update", "currentModeId": "plan"},
    {"sessionUpdate": "config_option_update", **offer()},
]
FORM = {"properties": {"a": {"type": "integer", "minimum": 1, "enum": ["1"]}}, "required": ["a"]}
MESSAGES = [
    *({"method": "session/update", "params": {"sessionId": SESSION, "update": u}} for u in UPDATES),
    {
        "id": 901,
        "method": "session/request_permission",
        "params": {"sessionId": SESSION, "toolCall": CALL, "options": OPTIONS},
    },
    {
        "id": 901,
        "method": "elicitation/create",
        "params": {"sessionId": SESSION, "message": "m", "requestedSchema": FORM},
    },
    {"method": "$/cancel_request", "params": {"requestId": 901}},
    {"id": 77, "result": {"stopReason": "end_turn"}},
]
ODD = [
    None,
    True,
    -1,
    2**70,
    1e308,
    float("inf"),
    "",
    "\0",
    "\ud83d",
    "x" * 70_000,
    [],
    {},
    [[]],
    [{}],
]


def mutated(chance):
    # Ids come from a small pool, so that some are new and some collide.
    text = json.dumps(chance.choice(MESSAGES)).replace('"t"', f'"t{chance.randrange(40)}"')
    message = json.loads(text.replace("901", str(chance.randrange(900, 940))))
    holder, key = (
        message,
        chance.choice([*message, "params"] if "params" in message else [*message]),
    )
    while isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.9:
        holder = holder[key]
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if chance.random() < 0.2:
        del holder[key]
    elif chance.random() < 0.8:
        holder[key] = chance.choice(ODD)
    line = json.dumps(message).encode()
    return line[: chance.randrange(len(line))] if chance.random() < 0.05 else line


@pytest.mark.parametrize("seed", range(4))
def test_whatever_an_agent_writes_its_run_ends_and_others_go_on(start_daemon, tmp_path, seed):
    chance = random.Random(seed)
    for stage in ("early", "turn", "late"):
        (tmp_path / stage).write_bytes(b"".join(mutated(chance) + b"\n" for _ in range(700)))
    early, turn, late = (
        f"raw(open({str(tmp_path / s)!r}, 'rb').read())" for s in ("early", "turn", "late")
    )
    daemon = start_daemon(backends={"wild": scripted(early)})
    bystander = daemon.waiting_chat("end_turn(); say('unharmed')")
    reply = "raw(line(id=prompt_id, result={'stopReason': 'end_turn'}))"
    run = daemon.chat(f"{turn}; report(); {reply}; {late}; _next_prompt()", "wild")
    run = daemon.client.run.wait(run.id, until="final")
    assert run.status == "completed"
    assert len(daemon.transcript(run.id)) > 50 and daemon.events(run_id=run.id)
    assert not daemon.client.permission.list(status="pending").items
    daemon.client.run.reply(bystander.id, text="and you?")
    assert daemon.client.run.wait(bystander.id).output_text == "unharmed"
