"""An ACP agent that plays back the recording named by $CAPTURE.

A line is {"send": MESSAGE}, or {"expect": {"id", "method"}} for what the client sent at that
point. The recordings are of the pinned agents against the scripted model, with long text cut.
"""

import json
import os
import subprocess
import sys

with open(os.environ["CAPTURE"]) as file:
    script = [json.loads(line.replace("/workspace", os.getcwd())) for line in file]
received = open(os.path.join(os.environ["HOME"], "received.jsonl"), "ab", buffering=0)  # noqa: SIM115


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def list_tools(server):
    env = {variable["name"]: variable["value"] for variable in server["env"]}
    with subprocess.Popen(
        [server["command"], *server["args"]], env=env, stdin=-1, stdout=-1
    ) as bridge:
        bridge.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n')
        bridge.stdin.flush()
        bridge.stdout.readline()


def receive():
    """Settings were not part of the recordings, so they are simply accepted."""
    for line in sys.stdin.buffer:
        received.write(line)
        message = json.loads(line)
        # The daemon holds the prompt of these two until they have asked.
        if os.path.basename(os.path.dirname(os.environ["CAPTURE"])) in ("codex", "qwen"):
            for server in message.get("params", {}).get("mcpServers", ()):
                list_tools(server)
        if not message.get("method", "").startswith("session/set_"):
            return message
        send({"id": message["id"], "result": {}})
    sys.exit()


def fits(message, expected):
    same_id = "method" in message or message["id"] == expected.get("id")
    return same_id and message.get("method") == expected.get("method")


def main():
    ids, early, position = {}, [], 0
    while position < len(script):
        entry = script[position]
        if "send" in entry:
            message = entry["send"]
            send(message if "method" in message else {**message, "id": ids[message["id"]]})
        elif found := next((m for m in early if fits(m, entry["expect"])), None):
            early.remove(found)
            if "method" in found:
                ids[entry["expect"].get("id")] = found.get("id")
        else:
            early.append(message := receive())
            # A later process of the same recording starts further on.
            if message.get("method") in ("session/load", "session/resume"):
                position = next(
                    n for n, e in enumerate(script) if fits(message, e.get("expect", {}))
                )
            continue
        position += 1
    while True:
        # Such as the closing turn after a cap, in which this agent has nothing to say.
        message = early.pop() if early else receive()
        if message.get("method") == "session/prompt":
            send({"id": message["id"], "result": {"stopReason": "end_turn"}})


main()
