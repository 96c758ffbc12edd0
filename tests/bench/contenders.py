"""The programs that are measured. Each plays a turn of the load agent and returns its text."""

import json
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.bench.stamps import acp_texts, event_texts, events_in
from tests.support.daemon import LOAD, Daemon, clean_environment
from tests.support.raw_socket import PATIENCE, Socket, lines_from, note_until
from tests.support.tools import installed, node_folder

# Near the end of a run's last event.
ENDED = b'"finished_at":"'


def mebibytes(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def seconds_of(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


class Pilotd:
    """It logs to a file, so that no thread of ours reads along."""

    def __init__(self, root, **config):
        root.mkdir(exist_ok=True)
        self.daemon = Daemon(root, {"backends": {"load": {**LOAD, "max_runs": 256}}, **config})
        self.job = {"profile": "load", "workspace": str(self.daemon.workspace)}

    def __enter__(self):
        root = self.daemon.root
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
            open(root / "log", "ab") as log,
        ):
            manager.bind("")
            manager.settimeout(PATIENCE)
            env = self.daemon.env | {"NOTIFY_SOCKET": f"@{manager.getsockname()[1:].decode()}"}
            began = time.perf_counter()
            self.process = subprocess.Popen(self.daemon.command(), env=env, stderr=log)
            assert manager.recv(4096).startswith(b"READY=1")
        self.url = json.loads((self.daemon.state / "endpoint.json").read_text())["url"]
        self.token = (self.daemon.state / "token").read_text()
        self.control = self.connect()
        self.control.call("client.hello")
        self.ready_seconds = time.perf_counter() - began
        return self

    def __exit__(self, *_):
        self.control.raw.close()
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0

    def connect(self):
        return Socket(self.url, self.token)

    def subscriber(self):
        client = self.connect()
        client.call("event.subscribe")
        return client

    def start(self, prompt):
        return self.control.call("run.start", prompt=prompt, **self.job)["id"]

    def wait(self, run_id):
        run = self.control.call("run.wait", run_id=run_id, until="final")
        assert run["status"] == "completed", run["error"]

    def cancel(self, run_id):
        self.control.call("run.cancel", run_id=run_id)
        assert self.control.call("run.wait", run_id=run_id, until="final")["status"] == "cancelled"

    def cpu_seconds(self):
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def turn(self, prompt):
        return self.turn_for_many(prompt, 1)[0]

    def turn_for_many(self, prompt, subscribers):
        with ExitStack() as stack:
            clients = [stack.enter_context(self.subscriber()) for _ in range(subscribers)]
            for client in clients:
                client.reserve(16 << 20)
            self.start(prompt)
            note_until(clients, ENDED)
            return [list(event_texts(events_in(client.messages()))) for client in clients]

    def allowing(self, prompt):
        with self.connect() as client:
            run_id, seen = self.start(prompt), []
            client.call("event.subscribe", run_id=run_id, after=0)
            while not (seen and seen[-1][1]["data"].get("run", {}).get("final")):
                for arrived, event in events_in([(0, client.receive())]):
                    seen.append((arrived, event))
                    if (asked := event["data"].get("permission")) and asked["status"] == "pending":
                        client.begin(
                            "permission.decide", permission_id=asked["id"], decision="allow"
                        )
            return list(event_texts(seen))

    def run_plan(self, steps, **params):
        steps = [{"id": f"s{n}", "title": "Nothing", "command": "true"} for n in range(steps)]
        assert self.settled(self.approved(steps, **params))["status"] == "completed"

    def approved(self, steps, **params):
        plan = self.control.call(
            "plan.create", workspace=self.job["workspace"], steps=steps, isolation="none", **params
        )
        self.control.call("plan.approve", plan_id=plan["id"], revision=plan["revision"])
        return plan["id"]

    def settled(self, plan_id):
        """The plan, once it has ended or needs a person."""
        return self.control.call("plan.wait", plan_id=plan_id)


class Relay:
    """Given a folder, it commits each frame from its client to a database there."""

    def __init__(self, folder=None):
        self._options = []
        if folder:
            folder.mkdir()
            self._options = ["--commit", folder / "relay.db"]

    def __enter__(self):
        program = Path(__file__).with_name("relay.py")
        command = [sys.executable, program, *self._options, *LOAD["command"]]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.client = Socket(f"ws://127.0.0.1:{int(self.process.stdout.readline())}")
        self.session = self.client.call("session/new")
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()
        self.client.raw.close()

    def turn(self, prompt):
        self.client.reserve(64 << 20)
        self._prompt(prompt)
        note_until([self.client], b'"stopReason"')
        return list(acp_texts(self.client.messages()))

    def allowing(self, prompt):
        self._prompt(prompt)
        allow, seen = {"outcome": {"outcome": "selected", "optionId": "allow"}}, []
        while "method" in (message := self.client.receive()):
            seen.append((0, message))
            if "id" in message:
                self.client.send(id=message["id"], result=allow)
        return list(acp_texts(seen))

    def _prompt(self, text):
        self.client.begin("session/prompt", prompt=[{"type": "text", "text": text}], **self.session)


def unrelayed(prompt):
    """The agent's own pipe, which shows what the agent and the consumer can do."""
    session = {"sessionId": "s"}
    turn = {"prompt": [{"type": "text", "text": prompt}], **session}
    with subprocess.Popen(LOAD["command"], stdin=-1, stdout=-1, bufsize=0) as agent:
        for method, params in (("session/resume", session), ("session/prompt", turn)):
            agent.stdin.write(
                json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\n"
            )
        return list(acp_texts(lines_from(agent.stdout, b'"stopReason"')))


class Acpx:
    """`acpx exec`: a process for each turn."""

    verb = "exec"

    def __init__(self, root):
        root.mkdir(exist_ok=True)
        self.place = {"env": clean_environment(root), "cwd": root}
        self.program = [
            *(node_folder(22) / "node", installed("acpx", "node_modules/.bin/acpx")),
            *("--agent", shlex.join(LOAD["command"]), "--approve-all", "--format", "json"),
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def turn(self, prompt):
        command = [*self.program, self.verb, prompt]
        with subprocess.Popen(command, stdout=-1, stderr=subprocess.DEVNULL, **self.place) as acpx:
            return list(acp_texts(lines_from(acpx.stdout)))


class AcpxSession(Acpx):
    """A process that owns the session and stores its events, and a client for each turn."""

    verb = "prompt"

    def __enter__(self):
        subprocess.run([*self.program, "sessions", "new"], capture_output=True, **self.place)
        self.turn("Hello")
        [lock] = Path(self.place["env"]["HOME"]).glob(".acpx/queues/*.lock")
        self.process = psutil.Process(json.loads(lock.read_text())["pid"])
        return self

    def __exit__(self, *_):
        subprocess.run([*self.program, "sessions", "close"], capture_output=True, **self.place)
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
