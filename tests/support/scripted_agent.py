"""An ACP agent that runs the Python file named by the last `@script PATH` of its first prompt.

The script's globals are this module's. When the script ends, so does its turn, and any later
turn is empty. All that the agent receives is appended to $HOME/received.jsonl.
"""

import itertools
import json
import os
import queue
import re
import sys
import threading
import traceback

SESSION = "session-1"
OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]

CAPABILITIES = {"loadSession": True, "sessionCapabilities": {"resume": {}}}
REFUSED = ()
OLDER_FIELDS = False
AUTH_METHODS = []

settings = {"mode": "default", "model": "small", "effort": "low"}
mcp_servers = []
prompt = ""
prompt_id = None
cancelled = threading.Event()
_ids = itertools.count()
_prompts = queue.SimpleQueue()
_replies = {}
_writing = threading.Lock()


def raw(data):
    with _writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def update_line(kind_of_update, **fields):
    params = {"sessionId": SESSION, "update": {"sessionUpdate": kind_of_update, **fields}}
    return line(method="session/update", params=params)


def chunk_line(text, **fields):
    return update_line("agent_message_chunk", content={"type": "text", "text": text}, **fields)


def update(kind_of_update, **fields):
    raw(update_line(kind_of_update, **fields))


def say(text, **fields):
    raw(chunk_line(text if isinstance(text, str) else json.dumps(text), **fields))


def report(summary="done", status="completed"):
    say({"status": status, "summary": summary})


def request(method, **params):
    number = next(_ids)
    reply = _replies[number] = queue.SimpleQueue()
    raw(line(id=number, method=method, params={"sessionId": SESSION, **params}))
    return reply.get()


def begin_call(kind="read", **fields):
    call = f"call-{next(_ids)}"
    update("tool_call", toolCallId=call, title=kind, kind=kind, status="pending", **fields)
    return call


def end_call(call, status="completed"):
    update("tool_call_update", toolCallId=call, status=status)


def ask(kind="execute", options=OPTIONS, **arguments):
    """One whole tool call that asks first. Returns the chosen option, or None."""
    call = begin_call(kind, rawInput=arguments or None)
    reply = request("session/request_permission", toolCall={"toolCallId": call}, options=options)
    option = reply["result"]["outcome"].get("optionId")
    end_call(call, "completed" if option == "yes" else "failed")
    return option


def write(path, text="x"):
    if allowed := ask("edit", path=os.path.abspath(path)) == "yes":
        with open(path, "w") as file:
            file.write(text)
    return allowed


def end_turn(reason="end_turn"):
    """End the turn, and return the next prompt."""
    raw(line(id=prompt_id, result={"stopReason": reason}))
    return _next_prompt()


def fail_turn(message, code=-32603, data=None):
    """End the turn with an error, and return the next prompt."""
    raw(line(id=prompt_id, error={"code": code, "message": message, "data": data}))
    return _next_prompt()


def _next_prompt():
    global prompt, prompt_id
    message = _prompts.get()
    prompt_id, prompt = message["id"], message["params"]["prompt"][0]["text"]
    return prompt


def _play():
    try:
        # The prompt that continues a turn names no script, so a workspace may hold one.
        named = re.findall(r"@script (\S+\.py)", _next_prompt())
        for path in named[-1:] or filter(os.path.exists, ["agent_script.py"]):
            with open(path) as source:
                exec(source.read(), globals())
    except BaseException:
        traceback.print_exc()
        os._exit(70)
    while True:
        end_turn("cancelled" if cancelled.is_set() else "end_turn")


def offer():
    """The effort option appears only with the model that has one."""
    values = {"mode": ["default", "plan", "yolo"], "model": ["small", "large"]}
    if OLDER_FIELDS:
        modes = [{"id": value, "name": value} for value in values["mode"]]
        models = [{"modelId": value, "name": value} for value in values["model"]]
        return {
            "modes": {"currentModeId": settings["mode"], "availableModes": modes},
            "models": {"currentModelId": settings["model"], "availableModels": models},
        }
    values |= {"effort": ["low", "high"]} if settings["model"] == "large" else {}
    options = [
        {
            "id": name,
            "category": "thought_level" if name == "effort" else name,
            "type": "select",
            "currentValue": settings[name],
            "options": [{"value": value, "name": value.title()} for value in offered],
        }
        for name, offered in values.items()
    ]
    return {"configOptions": options}


def elicit(message, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return request("elicitation/create", mode="form", message=message, requestedSchema=schema)[
        "result"
    ]


def mcp(method, **params):
    """One request to the daemon's MCP server, in whichever way the session was given it."""
    [server] = [server for server in mcp_servers if server["name"] == "pilotd"]
    message = line(id=1, method=method, params=params)
    if "url" in server:
        from urllib.request import Request, urlopen

        headers = {header["name"]: header["value"] for header in server["headers"]}
        headers |= {"Content-Type": "application/json", "Accept": "application/json"}
        return json.load(urlopen(Request(server["url"], message, headers)))["result"]
    import subprocess

    command = [server["command"], *server["args"]]
    env = {variable["name"]: variable["value"] for variable in server["env"]}
    with subprocess.Popen(command, env=env, stdin=-1, stdout=-1) as bridge:
        bridge.stdin.write(message)
        bridge.stdin.flush()
        return json.loads(bridge.stdout.readline())["result"]


def tool(tool_name, **arguments):
    result = mcp("tools/call", name=tool_name, arguments=arguments)
    return "refused: " * result.get("isError", False) + result["content"][0]["text"]


def signed_in():
    return True


def authenticate():
    """A test replaces this and `signed_in` before the handshake."""


def refuse_for_auth(request_id):
    raw(line(id=request_id, error={"code": -32000, "message": "Authentication required"}))


def _receive(message):
    def answer(**result):
        raw(line(id=message["id"], result=result))

    params = message.get("params")
    mcp_servers.extend((params or {}).get("mcpServers", ()))
    match message.get("method"):
        case None:
            _replies.pop(message["id"], queue.SimpleQueue()).put(message)
        case "initialize":
            info = {"name": "scripted", "version": "1.0"}
            answer(
                protocolVersion=1,
                agentInfo=info,
                agentCapabilities=CAPABILITIES,
                authMethods=AUTH_METHODS,
            )
        case "authenticate":
            threading.Thread(target=lambda: answer(**authenticate() or {}), daemon=True).start()
        case "session/new" if not signed_in():
            refuse_for_auth(message["id"])
        case "session/new":
            answer(sessionId=SESSION, **offer())
        case "session/load" | "session/resume" if message["method"] in REFUSED:
            raw(line(id=message["id"], error={"code": -32002, "message": "No such session"}))
        case "session/load" | "session/resume":
            say("replayed before the reply")
            answer(**offer())
            say("replayed after the reply")
        case "session/set_config_option":
            settings[params["configId"]] = params["value"]
            answer(**offer())
        case "session/set_mode" | "session/set_model":
            name = message["method"].removeprefix("session/set_")
            settings[name] = params[f"{name}Id"]
            answer()
        case "session/prompt":
            cancelled.clear()
            _prompts.put(message)
        case "session/cancel":
            cancelled.set()


def _main():
    # Start-up faults cannot wait for a prompt, so they come from the environment.
    exec(os.environ.get("BEFORE_HANDSHAKE", ""), globals())
    threading.Thread(target=_play, daemon=True).start()
    with open(os.path.join(os.environ["HOME"], "received.jsonl"), "ab", buffering=0) as received:
        for text in sys.stdin.buffer:
            received.write(text)
            _receive(json.loads(text))
    os._exit(0)


if __name__ == "__main__":
    _main()
