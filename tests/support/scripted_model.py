"""A loopback-only language-model server that answers from a JSON script.

It lets tests drive real coding agents with no model, key or network.

    python scripted_model.py SCRIPT.json [--port 0] [--log requests.jsonl]

The first line on stdout is the port. SCRIPT is re-read for every request, so a
test may rewrite it while the server runs. Routes, streaming or not, by suffix:

    POST .../chat/completions               OpenAI chat completions
    POST .../responses                      OpenAI responses
    POST .../messages                       Anthropic messages
    POST .../models/M:[stream]GenerateContent   Gemini

SCRIPT is {"rules": [RULE, ...], "default": REPLY}. The first rule whose "when"
holds gives the reply. Only the request is consulted, so one server can serve
many conversations. A rule without "results" or "round" repeats for ever, which
stages a runaway tool loop.

    {"rules": [
      {"when": {"has_tools": false}, "text": "A title"},
      {"when": {"contains": "GREET", "round": 0}, "text": "Writing it.",
       "tool_calls": [{"name": "bash", "arguments": {"command": "echo hi > a"}}]},
      {"when": {"contains": "GREET"}, "text": "Done."},
      {"when": {"contains": "LOOP"},
       "tool_calls": [{"name": "bash", "arguments": {"command": "echo {round}"}}]},
      {"when": {"contains": "DENIED"}, "status": 401}
    ], "default": {"text": "ok"}}

"when" (every key optional, all must hold):
    contains   text in the last user message. Agents inject user messages of their
               own, so "last" means the last that holds any rule's "contains".
    key        text in the request's API key
    results    number of tool results after that message
    round      number of model replies with tool calls after that message
    has_tools  whether the request lists "tools" (title requests list none)

Reply (every key optional):
    text         assistant text
    tool_calls   [{"name", "arguments"}]; several make one parallel round. The name
                 may be a glob over the offered tools, such as "*echo". "{round}"
                 in text or arguments becomes the round number.
    status       an HTTP error to send instead (401, 429, 500, ...)
    body         that error's JSON, and
    headers      its headers
    delay        seconds to wait before answering
    chunk_delay  seconds to wait between streamed events

Each --log line holds the time, path, offered tools, counts, reply and request
body. Headers are never logged.
"""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import json
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Rendered = tuple[Json, list[Json]]  # the whole response, and the same as stream events
TOKENS_IN, TOKENS_OUT = 1000, 20
KEY_HEADERS = ("Authorization", "x-api-key", "x-goog-api-key")
ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Json
    namespace: str | None


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def history(body: Json) -> Iterator[tuple[str, str]]:
    """Flatten any dialect's conversation to ("user" | "call" | "result", text)."""
    items = body.get("messages") or body.get("input") or body.get("contents") or []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("role") == "tool" or item.get("type") == "function_call_output":
            yield "result", ""
        elif item.get("tool_calls") or item.get("type") == "function_call":
            yield "call", ""
        parts = item.get("content") or item.get("parts") or []
        for part in [{"text": parts}] if isinstance(parts, str) else parts:
            if part.get("type") == "tool_result" or "functionResponse" in part:
                yield "result", ""
            elif part.get("type") == "tool_use" or "functionCall" in part:
                yield "call", ""
            elif item.get("role") == "user":
                yield "user", part.get("text", "")


def offered_tools(body: Json) -> dict[str, str | None]:
    """Map each offered tool name to its namespace (only the responses API has any)."""
    found: dict[str, str | None] = {}
    for tool in body.get("tools") or []:
        namespace = tool.get("name") if tool.get("type") == "namespace" else None
        for one in tool.get("functionDeclarations") or tool.get("tools") or [tool]:
            if name := one.get("function", one).get("name"):
                found[name] = namespace
    return found


def choose(script: Json, body: Json, key: str) -> tuple[Json, Json]:
    """Return the reply for a request, and the facts that it was matched against."""
    rules: list[Json] = script.get("rules", [])
    markers = [r["when"]["contains"] for r in rules if "contains" in r.get("when", {})]
    prompt, results, rounds, previous = "", 0, 0, ""
    for kind, text in history(body):
        if kind == "user" and (not markers or any(m in text for m in markers)):
            prompt, results, rounds = text, 0, 0
        results += kind == "result"
        rounds += kind == "call" and previous != "call"
        previous = kind
    facts: Json = {"results": results, "round": rounds, "has_tools": bool(body.get("tools"))}
    for rule in rules:
        when = rule.get("when", {}).items()
        texts = {"contains": prompt, "key": key}
        if all(v in texts[k] if k in texts else facts[k] == v for k, v in when):
            return rule, facts
    return script.get("default", {"text": "ok"}), facts


def make_calls(reply: Json, tools: dict[str, str | None]) -> list[Call]:
    calls = []
    for call in reply.get("tool_calls", []):
        name = next(iter(fnmatch.filter(tools, call["name"])), call["name"])
        calls.append(Call(new_id("call"), name, call.get("arguments", {}), tools.get(name)))
    return calls


def openai_chat(model: str, text: str, calls: list[Call]) -> Rendered:
    head = {"id": new_id("chatcmpl"), "created": int(time.time()), "model": model}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    usage["total_tokens"] = TOKENS_IN + TOKENS_OUT
    finish = "tool_calls" if calls else "stop"
    message: Json = {"role": "assistant", "content": text or None}
    deltas: list[Json] = [{"role": "assistant"}, *({"content": w} for w in words(text))]
    for index, call in enumerate(calls):
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        wire = {"index": index, "id": call.id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(wire)
        deltas.append({"tool_calls": [wire]})

    def chunk(delta: Json, reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [*map(chunk, deltas), {**chunk({}, finish), "usage": usage}]


def openai_responses(model: str, text: str, calls: list[Call]) -> Rendered:
    items: list[Json] = []
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": new_id("msg"), "role": "assistant"}
        items.append({**message, "content": content})
    for call in calls:
        item: Json = {"type": "function_call", "id": new_id("fc"), "call_id": call.id}
        item |= {"name": call.name, "arguments": json.dumps(call.arguments)}
        items.append(item | ({"namespace": call.namespace} if call.namespace else {}))
    head = {"id": new_id("resp"), "object": "response", "model": model}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    usage["total_tokens"] = TOKENS_IN + TOKENS_OUT
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events: list[Json] = [{"type": "response.created", "response": head}]
    for index, item in enumerate(items):
        at = {"output_index": index}
        opening = {**item, "content": []} if item["type"] == "message" else item
        events.append({"type": "response.output_item.added", **at, "item": opening})
        if item["type"] == "message":
            delta = {"type": "response.output_text.delta", **at, "item_id": item["id"]}
            events += [{**delta, "content_index": 0, "delta": w} for w in words(text)]
        events.append({"type": "response.output_item.done", **at, "item": item})
    return whole, [*events, {"type": "response.completed", "response": whole}]


def anthropic_messages(model: str, text: str, calls: list[Call]) -> Rendered:
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    for c in calls:
        blocks.append({"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments})
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    events: list[Json] = [
        {"type": "message_start", "message": {**head, "content": [], "usage": usage}}
    ]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            opening = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": w} for w in words(text)]
        else:
            opening = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return {**head, **stop, "content": blocks, "usage": usage}, events


def gemini_content(model: str, text: str, calls: list[Call]) -> Rendered:
    parts: list[Json] = [{"text": w} for w in words(text)]
    parts += [{"functionCall": {"name": c.name, "args": c.arguments}} for c in calls]
    usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}
    usage["totalTokenCount"] = TOKENS_IN + TOKENS_OUT

    def chunk(some: list[Json], **extra: str) -> Json:
        candidate = {"index": 0, "content": {"role": "model", "parts": some}, **extra}
        return {"candidates": [candidate], "usageMetadata": usage}

    events = [*(chunk([p]) for p in parts[:-1]), chunk(parts[-1:], finishReason="STOP")]
    return chunk(parts, finishReason="STOP"), events


DIALECTS: dict[str, Callable[[str, str, list[Call]], Rendered]] = {
    "/chat/completions": openai_chat,
    "/responses": openai_responses,
    "/messages": anthropic_messages,
    ":generateContent": gemini_content,
    ":streamGenerateContent": gemini_content,
}


class Server(ThreadingHTTPServer):
    def __init__(self, script: Path, port: int = 0, log: Path | None = None) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.script, self.log, self.lock = script, log, threading.Lock()

    def record(self, entry: Json) -> None:
        if self.log:
            with self.lock, self.log.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"t": time.time(), **entry}) + "\n")


class Handler(BaseHTTPRequestHandler):
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        """Keep stderr quiet; --log is the record."""

    def do_GET(self) -> None:
        self.server.record({"path": self.path})
        self.fail(404, "no such route")

    def do_POST(self) -> None:
        with contextlib.suppress(ConnectionError):  # a cancelled agent hangs up
            try:
                self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                self.fail(400, f"bad request or script: {error!r}")

    def answer(self, body: Json) -> None:
        path = self.path.partition("?")[0]
        render = next((f for suffix, f in DIALECTS.items() if path.endswith(suffix)), None)
        if render is None:
            return self.do_GET()
        key = " ".join(self.headers.get(name, "") for name in KEY_HEADERS)
        reply, facts = choose(json.loads(self.server.script.read_text("utf-8")), body, key)
        reply = json.loads(json.dumps(reply).replace("{round}", str(facts["round"])))
        tools = offered_tools(body)
        entry = {"path": path, "tools": list(tools), **facts, "reply": reply, "body": body}
        self.server.record(entry)
        time.sleep(reply.get("delay", 0))
        if "body" in reply:
            return self.send_json(reply["status"], reply["body"], reply.get("headers"))
        if status := reply.get("status"):
            return self.fail(
                status, reply.get("text", f"scripted HTTP {status} {HTTPStatus(status).phrase}")
            )
        model = body.get("model", "scripted")
        whole, events = render(model, reply.get("text", ""), make_calls(reply, tools))
        if not (body.get("stream") or path.endswith(":streamGenerateContent")):
            return self.send_json(200, whole)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            time.sleep(reply.get("chunk_delay", 0))
        if render is openai_chat:
            self.wfile.write(b"data: [DONE]\n\n")

    def fail(self, status: int, message: str) -> None:
        error = {"type": ERROR_TYPES.get(status, "api_error"), "code": status, "message": message}
        self.send_json(status, {"type": "error", "error": error})

    def send_json(self, status: int, payload: Json, headers: Json | None = None) -> None:
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("script", type=Path)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--log", type=Path)
    args = parser.parse_args()
    try:
        json.loads(args.script.read_text("utf-8"))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the script: {error}")
    with Server(args.script, args.port, args.log) as server:
        print(server.server_port, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
