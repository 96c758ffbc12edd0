"""A synthetic ACP v1 agent for benchmarks: standard library only, no model.

Spawn it like any agent (``python load_agent.py``). The last ``@load`` directive found
anywhere in a prompt's text picks the turn's behaviour. Keys combine, and run in this order:

    @load sleep=1.5          wait that many seconds
    @load chunks=100000      send that many ``agent_message_chunk`` updates, shaped by
          size=64              characters of text in each (never less than its stamp)
          rate=0               chunks a second, one write each; 0 floods in 64 KiB writes
    @load tools=50           sequential tool calls: ``tool_call``, then ``tool_call_update``
    @load permissions=200    sequential ``session/request_permission`` round trips, then the
                             message ``permissions=200 allowed=200 p50_us=85 p99_us=210``
          command=1            each asks to run ``make test``, in place of an edit
    @load report=1           end with the report that completes a step of a plan

A prompt with no directive gets a one-line answer; an unknown or negative key gets -32602.

Each chunk's text starts with ``#<seq>@<ns>;`` (see ``STAMP``). ``seq`` counts from 0 in each
turn and ``ns`` is ``time.monotonic_ns()`` (CLOCK_MONOTONIC on Linux, shared by all processes),
so loss, order and latency can be checked even after chunks are concatenated. Read latency
only from paced runs; a consumer that blocks the pipe delays the stamps too, so check the
achieved rate as well.

Sessions run concurrently, one turn each. ``session/cancel`` and ``session/close`` end a turn
with ``cancelled``. ``session/resume`` accepts any id. The process exits when stdin closes.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import queue
import re
import sys
import threading
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

STAMP = re.compile(r"#(\d+)@(\d+);")
DIRECTIVE = re.compile(r"@load((?:[ \t]+\w+=-?\d+(?:\.\d+)?)+)")
DEFAULTS = {"sleep": 0.0, "chunks": 0, "size": 64, "rate": 0, "tools": 0, "permissions": 0}
DEFAULTS |= {"command": 0, "report": 0}
FILLER = " the quick brown fox jumps over the lazy dog"
FLOOD_WRITE_BYTES = 65536
CAPABILITIES: Json = {"sessionCapabilities": {"resume": {}, "close": {}}}
OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
]


class RpcError(Exception):
    """Raised with ``(code, message)`` to answer a request with a JSON-RPC error."""


def encode(**message: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


def parse_directive(prompt: list[Json]) -> dict[str, float] | None:
    found = DIRECTIVE.findall("\n".join(block.get("text", "") for block in prompt))
    if not found:
        return None
    given = {key: float(value) for key, value in (p.split("=") for p in found[-1].split())}
    if bad := [key for key, value in given.items() if key not in DEFAULTS or value < 0]:
        raise RpcError(-32602, f"Unknown or negative @load keys: {', '.join(bad)}")
    return DEFAULTS | given


@dataclass
class Turn:
    """One running prompt, played on a thread of its own."""

    agent: Agent
    session_id: str
    cancelled: threading.Event = field(default_factory=threading.Event)
    replies: queue.SimpleQueue[Json] = field(default_factory=queue.SimpleQueue)

    def cancel(self) -> None:
        self.cancelled.set()
        self.replies.put({})  # Wakes a pending permission request.

    def update(self, kind: str, /, **fields: Any) -> bytes:
        params = {"sessionId": self.session_id, "update": {"sessionUpdate": kind, **fields}}
        return encode(method="session/update", params=params)

    def message(self, text: str) -> bytes:
        return self.update("agent_message_chunk", content={"type": "text", "text": text})

    def run(self, request_id: Any, load: dict[str, float] | None) -> None:
        if load is None:
            self.agent.write(self.message("Hello from the load agent."))
        else:
            self.cancelled.wait(load["sleep"])
            self.chunks(int(load["chunks"]), int(load["size"]), load["rate"])
            self.tools(int(load["tools"]))
            self.permissions(int(load["permissions"]), bool(load["command"]))
            if load["report"]:
                self.agent.write(self.message('\n{"status": "completed", "summary": "Done."}'))
        reason = "cancelled" if self.cancelled.is_set() else "end_turn"
        del self.agent.turns[self.session_id]
        self.agent.write(encode(id=request_id, result={"stopReason": reason}))

    def chunks(self, count: int, size: int, rate: float) -> None:
        head, _, tail = self.message("TEXT").rpartition(b"TEXT")
        filler = (FILLER * (size // len(FILLER) + 1))[:size].encode()
        per_write = 1 if rate else max(1, FLOOD_WRITE_BYTES // (len(head) + size + len(tail)))
        start = time.monotonic()
        for first in range(0, count, per_write):
            if rate:
                self.cancelled.wait(start + first / rate - time.monotonic())
            if self.cancelled.is_set():
                return
            now = time.monotonic_ns()
            stamps = (b"#%d@%d;" % (n, now) for n in range(first, min(first + per_write, count)))
            self.agent.write(b"".join([head + s + filler[len(s) :] + tail for s in stamps]))

    def tools(self, count: int) -> None:
        for n in range(count):
            if self.cancelled.is_set():
                return
            call = {"toolCallId": f"call-{next(self.agent.ids)}", "title": f"Tool {n}"}
            text = {"type": "text", "text": f"#{n}@{time.monotonic_ns()};"}
            done = {"status": "completed", "content": [{"type": "content", "content": text}]}
            self.agent.write(self.update("tool_call", **call, kind="read", status="in_progress"))
            self.agent.write(self.update("tool_call_update", **call, **done))

    def permissions(self, count: int, command: bool) -> None:
        waits: list[int] = []
        allowed = 0
        for n in range(count):
            if self.cancelled.is_set():
                return
            request_id = next(self.agent.ids)
            call = {"toolCallId": f"call-{request_id}", "title": f"Edit {n}", "kind": "edit"}
            if command:
                call |= {"title": "Test", "kind": "execute", "rawInput": {"command": "make test"}}
            params = {"sessionId": self.session_id, "toolCall": call, "options": OPTIONS}
            request = encode(id=request_id, method="session/request_permission", params=params)
            self.agent.waiting[request_id] = self
            start = time.monotonic_ns()
            self.agent.write(request)
            reply = self.replies.get()
            waits.append((time.monotonic_ns() - start) // 1000)
            outcome = (reply.get("result") or {}).get("outcome")
            allowed += isinstance(outcome, dict) and outcome.get("optionId") == "allow"
        if waits and not self.cancelled.is_set():
            waits.sort()
            figures = f"p50_us={waits[count // 2]} p99_us={waits[count * 99 // 100]}"
            self.agent.write(self.message(f"permissions={count} allowed={allowed} {figures}"))


class Agent:
    """Reads stdin on the main thread and routes each message."""

    def __init__(self) -> None:
        self.sessions: set[str] = set()
        self.turns: dict[str, Turn] = {}
        self.waiting: dict[int, Turn] = {}
        self.ids = itertools.count(1)
        self._stdout_lock = threading.Lock()

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        with self._stdout_lock, contextlib.suppress(BrokenPipeError):
            while view:
                view = view[os.write(1, view) :]

    def receive(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except ValueError:
            self.write(encode(id=None, error={"code": -32700, "message": "Parse error"}))
            return
        if not isinstance(message, dict):
            self.write(encode(id=None, error={"code": -32600, "message": "Invalid request"}))
            return
        try:
            if "method" in message:
                result = self.call(message["method"], message.get("params") or {}, message)
                if result is not None and "id" in message:
                    self.write(encode(id=message["id"], result=result))
            elif turn := self.waiting.pop(message["id"], None):
                turn.replies.put(message)
        except (RpcError, KeyError, TypeError, AttributeError) as error:
            code, text = error.args if isinstance(error, RpcError) else (-32602, "Invalid params")
            if "id" in message:
                self.write(encode(id=message["id"], error={"code": code, "message": text}))

    def call(self, method: str, params: Json, message: Json) -> Json | None:
        """Return the result, or None when a turn will send it later."""
        match method:
            case "initialize":
                info = {"name": "load-agent", "version": "1.0.0"}
                return {"protocolVersion": 1, "agentCapabilities": CAPABILITIES, "agentInfo": info}
            case "session/new":
                session_id = str(uuid.uuid4())
                self.sessions.add(session_id)
                return {"sessionId": session_id}
            case "session/resume":
                self.sessions.add(params["sessionId"])
                return {}
            case "session/cancel" | "session/close":
                if turn := self.turns.get(params["sessionId"]):
                    turn.cancel()
                if method == "session/close":
                    self.sessions.discard(params["sessionId"])
                return {}
            case "session/prompt":
                session_id = params["sessionId"]
                if session_id not in self.sessions:
                    raise RpcError(-32002, "Unknown session")
                if session_id in self.turns:
                    raise RpcError(-32600, "A turn is already running in this session")
                args = (message["id"], parse_directive(params["prompt"]))
                turn = self.turns[session_id] = Turn(self, session_id)
                threading.Thread(target=turn.run, args=args, daemon=True).start()
                return None
            case _:
                raise RpcError(-32601, "Method not found")


def main() -> None:
    agent = Agent()
    for line in sys.stdin.buffer:
        if line.strip():
            agent.receive(line)


if __name__ == "__main__":
    main()
