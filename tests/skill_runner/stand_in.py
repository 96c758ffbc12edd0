"""A Skill-Runner server made of what version 0.7.9 was recorded to answer.

A job's `topic` names the recording that it plays. Requests are refused, and jobs hang, where the
real server was seen to.
"""

import copy
import io
import json
import re
import socket
import threading
import uuid
import zipfile
from contextlib import suppress
from email.parser import BytesParser
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

_FOLDER = Path(__file__).parent / "recordings"
JOBS = json.loads((_FOLDER / "jobs.json").read_text())
ANSWERS = json.loads((_FOLDER / "answers.json").read_text())
_ENDED = ("succeeded", "failed", "canceled")
_CHALLENGES = {
    "callback": JOBS["auth-callback"]["prompts"][1:],
    "auth_code_or_url": JOBS["auth-code"]["prompts"][1:],
    "device_auth": JOBS["auth-device"]["prompts"],
    "import": JOBS["auth-import"]["prompts"],
    "api_key": JOBS["auth-api-key"]["prompts"],
}
# Where a recording did not fetch something, another's stands in.
_PROMPTS = {"auto-reply": "interactive", "restart-waiting": "interactive"}
_NEEDS_SIGN_IN = ("auth-api-key", "auth-callback", "auth-code")


class Job:
    def __init__(self, server, body):
        self.server, self.body, self.id = server, body, str(uuid.uuid4())
        self.name = body["input"].get("topic") or "temp-upload"
        recording = JOBS.get(self.name, JOBS["auto-success"])
        self.records = recording["chat"]
        self.prompts = list(JOBS.get(_PROMPTS.get(self.name), recording)["prompts"])
        self.result = recording.get("result", JOBS["auto-success"]["result"])
        self.bundle = recording.get("bundle", {})
        self.failure = None if self.result["status"] == "success" else self.result["error"]
        if "result" not in recording:
            self.failure = recording.get("error")
        self.status, self.admitted, self.faults, self.changes = "queued", False, 0, 0
        self.chat, self.prompt, self.error = [], {}, None
        self.uploads, self.replies, self.starts = {}, [], 0
        self.held = self.name in ("cancel", "slow", "restart-running", "restart-queued")

    def start(self):
        self.admitted, self.starts = True, self.starts + 1
        if self.name in _NEEDS_SIGN_IN:
            self.records = JOBS["auth-api-key"]["chat"][2:]
            if not self.server.signed_in:
                self.wait("waiting_auth", self.prompts[0])
                return
        if self.name != "restart-queued" or not self.held:
            self.play()

    def play(self):
        self.move("running")
        asks = self.prompts and "pending" in self.prompts[0] and self.name != "auto-reply"
        for record in self.records[len(self.chat) :]:
            if self.held and self.chat:
                return
            if record["kind"] == "interaction_reply" and len(self.replies) * 3 < len(self.chat) - 1:
                break
            if self.name == "auto-reply" and len(self.chat) == 2 and self.prompts:
                asks = True
                break
            self.chat.append({**record, "seq": len(self.chat) + 1})
        unasked = len(self.chat) < len(self.records) or self.name.endswith("repair-exhausted")
        if asks and unasked:
            self.wait("waiting_user", self.prompts[0])
        elif not self.held:
            self.end("failed" if self.failure else "succeeded", self.failure)

    def wait(self, status, prompt):
        self.move(status)
        self.prompt = copy.deepcopy(prompt)
        if challenge := self.prompt.get("pending_auth"):
            challenge["expires_at"] = self.server.expires_at

    def move(self, status):
        self.status, self.prompt, self.changes = status, {}, self.changes + 1

    def end(self, status, error=None):
        self.move(status)
        self.error = error

    def reply(self, body, files=None):
        if any(body["idempotency_key"] == earlier["idempotency_key"] for earlier in self.replies):
            return self.accepted()
        if self.status != "waiting_user":
            return ANSWERS["repeat without key"]
        if body["interaction_id"] != self.prompt["pending"]["interaction_id"]:
            return ANSWERS["wrong interaction id"]
        self.replies.append({**body, "files": files})
        self.prompts.pop(0)
        self.play()
        return self.accepted()

    def sign_in(self, body):
        if "selection" in body:
            if "pending_auth" in self.prompt:
                return ANSWERS["switch method"]
            self.wait("waiting_auth", _CHALLENGES[body["selection"]["value"]][0])
        elif "bad" in body["submission"]["value"]:
            method = self.prompt["pending_auth"]["auth_method"]
            self.wait("waiting_auth", _CHALLENGES[method][-1])
        else:
            assert body["auth_session_id"] == self.prompt["pending_auth"]["auth_session_id"]
            assert body["submission"]["kind"] == self.prompt["pending_auth"]["input_kind"]
            self.resume(body["submission"]["value"])
        return self.accepted()

    def resume(self, secret):
        self.server.signed_in = secret
        self.records = JOBS["auth-api-key"]["chat"]
        self.play()

    def accepted(self):
        return 200, {"request_id": self.id, "status": self.status, "accepted": True}

    def describe(self):
        if self.faults:
            self.faults -= 1
            return ANSWERS["first status poll"]
        return 200, {
            "request_id": self.id,
            "status": self.status,
            "updated_at": str(self.changes),
            "error": self.error,
            "observability_ready": self.admitted,
        }


class StandIn:
    def __init__(self, tls=None):
        self.jobs, self.signed_in, self.authorization = {}, None, None
        self.expires_at = "2999-01-01T00:00:00Z"
        self.full, self.cached, self.lose, self.frames_per_stream = 0, False, None, None
        self.stall = self.broken = None
        # A status and a body that every request gets, as from something in front of the server.
        self.instead = None
        self.engine, self.logs = "opencode", {"stdout": None, "stderr": None}
        self.changed = threading.Condition()
        self._tls, self._port, self._http = tls, 0, None
        self.start()
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._port}"

    def start(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._http.stand_in, self._port = self, self._http.server_port
        self._http.handle_error = lambda *_: None
        if self._tls:
            self._http.socket = self._tls.wrap_socket(self._http.socket, server_side=True)
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        http, self._http = self._http, None
        if http:
            http.shutdown()
            http.socket.close()
            self.act(lambda: None)

    def recover(self):
        """Come back as after a kill."""
        endings = {"running": "running", "queued": "queued", "waiting_auth": "auth"}
        for job in self.jobs.values():
            if job.status in endings:
                job.end("failed", JOBS[f"restart-{endings[job.status]}"]["error"])
        self.start()

    def act(self, change):
        with self.changed:
            outcome = change()
            self.changed.notify_all()
        return outcome

    def until(self, condition):
        with self.changed:
            assert self.changed.wait_for(condition, 60)

    def release(self, request_id):
        job = self.jobs[request_id]
        job.held = False
        self.act(job.play)

    def approve_elsewhere(self, request_id, faults):
        """The person has finished in the browser. The job never resumes."""

        def approve():
            self.signed_in, self.jobs[request_id].faults = True, faults
            self.jobs[request_id].move("queued")

        self.act(approve)

    def answer(self, method, path, query, body, parts):
        if path in ANSWERS:
            return ANSWERS[path]
        if path.startswith("/v1/skills/"):
            return ANSWERS["Skill not found"]
        if path == "/v1/jobs":
            return self._create(body)
        if path == "/v1/management/runs":
            rows = [
                {"request_id": job.id, "skill_id": job.body.get("skill_id"), "workspaceDir": "/w"}
                | {"inputManifestPath": "/w/.audit/input_manifest.json"}
                for job in self.jobs.values()
            ]
            return 200, {"runs": rows[::-1]}
        request_id, tail = re.fullmatch(r"/v1/jobs/([^/]+)/?(.*)", path).groups()
        if request_id not in self.jobs:
            return ANSWERS["Request not found"]
        return self._about(self.jobs[request_id], tail, query, body, parts)

    def _create(self, body):
        if body["engine"] != self.engine:
            return ANSWERS["unknown engine"]
        if (body.get("provider_id"), body.get("model")) != ("deepseek", "scripted"):
            return ANSWERS["unknown model"]
        if self.full:
            self.full -= 1
            return ANSWERS["burst"]
        job = Job(self, body)
        self.jobs[job.id] = job
        if "skill_id" not in body or "source" in body["input"]:
            return 200, {"request_id": job.id, "cache_hit": False, "status": None}
        job.start()
        hit = self.cached and not body["runtime_options"]["no_cache"]
        status = "succeeded" if hit else "queued"
        return 200, {"request_id": job.id, "cache_hit": hit, "status": status}

    def _about(self, job, tail, query, body, parts):
        if tail == "":
            return job.describe()
        if tail == "upload":
            for field, _, data in parts:
                archive = zipfile.ZipFile(io.BytesIO(data))
                job.uploads[field] = {name: archive.read(name) for name in archive.namelist()}
            job.start()
            return job.accepted()
        if not job.admitted:
            return ANSWERS["cancel before upload"]
        match tail:
            case "file" if query["path"] == ".audit/input_manifest.json":
                return 200, {"preview": {"content": json.dumps(job.body)}}
            case "chat/history":
                return 200, {"events": job.chat[int(query["from_seq"]) - 1 :]}
            case "interaction/pending":
                return 200, {"status": job.status, **job.prompt}
            case "interaction/reply":
                return job.sign_in(body) if body["mode"] == "auth" else job.reply(body)
            case "interaction/reply/files":
                [metadata] = [json.loads(data) for field, _, data in parts if field == "metadata"]
                return job.reply(metadata, {name: data for _, name, data in parts if name})
            case "interaction/auth/import":
                [data] = [data for _, name, data in parts if name == "auth.json"]
                if not json.loads(data):
                    return ANSWERS["invalid content"]
                job.resume(data.decode())
                return job.accepted()
            case "cancel":
                if job.status not in _ENDED:
                    job.end("canceled", JOBS["cancel"]["error"])
                return job.accepted()
            case "result" if job.status not in _ENDED:
                return ANSWERS["terminal result not ready"]
            case "result":
                ended = {"status": job.status, "data": None, "error": job.error}
                return 200, {"result": ended if job.error else job.result}
            case "logs":
                return 200, {"request_id": job.id, "prompt": None, **self.logs}
            case "bundle":
                with zipfile.ZipFile(bundle := io.BytesIO(), "w") as archive:
                    for name, text in job.bundle.items():
                        archive.writestr(name, text)
                return 200, bundle.getvalue()
        raise AssertionError(tail)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url = self.server.stand_in, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        data, kind = (
            self.rfile.read(int(self.headers["Content-Length"] or 0)),
            self.headers["Content-Type"],
        )
        body, parts = json.loads(data) if kind == "application/json" else None, []
        if kind and kind.startswith("multipart"):
            form = BytesParser(policy=HTTP).parsebytes(f"Content-Type: {kind}\n\n".encode() + data)
            parts = [
                (
                    p.get_param("name", header="content-disposition"),
                    p.get_filename(),
                    p.get_payload(decode=True),
                )
                for p in form.iter_parts()
            ]
        if instead := server.instead:
            status, answer = instead
        elif server.authorization not in (None, self.headers["Authorization"]):
            status, answer = ANSWERS["Authentication required"]
        elif server.broken and url.path.endswith(server.broken):
            status, answer = ANSWERS["first status poll"]
        elif server.stall and url.path.endswith(server.stall):
            server.act(lambda: setattr(server, "stall", None))
            self.rfile.read()
            return
        elif url.path.endswith("/chat"):
            with suppress(OSError):
                self._stream(server, server.jobs[url.path.split("/")[3]], int(query["cursor"]))
            return
        else:
            status, answer = server.act(
                lambda: server.answer(self.command, url.path, query, body, parts)
            )
        if self.command == "POST" and server.lose and url.path.endswith(server.lose):
            server.lose = None
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def _stream(self, server, job, cursor):
        def frame(name, data):
            return f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(frame("snapshot", {"status": job.status, "cursor": cursor}))
        last = cursor + (server.frames_per_stream or 1000)
        with server.changed:
            while server._http is self.server:
                for record in job.chat[cursor:]:
                    if cursor == last:
                        self.wfile.write(frame("chat_event", record)[:40])
                        return
                    self.wfile.write(frame("chat_event", record))
                    cursor += 1
                if job.status not in ("queued", "running"):
                    return
                if not server.changed.wait(5):
                    self.wfile.write(frame("heartbeat", {}))
