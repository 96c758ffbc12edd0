"""A real daemon process with a state folder, a workspace and a clean environment."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import psutil
import tomli_w
from websockets.sync.client import connect as websocket

import pilotd_client
from tests.support import acp_schema
from tests.support.tools import search_path

SUPPORT = Path(__file__).parent
BIN = Path(sys.executable).parent
SCRIPTED = {
    "state": ["~/received.jsonl"],
    "command": [sys.executable, "-S", str(SUPPORT / "scripted_agent.py")],
    "max_runs": 8,
}
LIKE_VIBE = {**SCRIPTED, "preset": "vibe", "asking_modes": ["default"]}
LOAD = {"command": [sys.executable, "-S", str(SUPPORT / "load_agent.py")]}
PROGRAMS = (
    "base64 bash bwrap chmod cp ln sh cat cut env find git git-lfs grep head kill ls make mkdir mv "
    "rm sed seq setsid sleep sort tail tee test touch tr uniq wc xargs yes"
)


def clean_environment(root):
    """Its PATH holds only common programs, so no agent or key of the machine is picked up."""
    programs, home = root / "bin", root / "home"
    for folder in (programs, home, root / "tmp"):
        folder.mkdir(exist_ok=True)
    (home / "received.jsonl").touch()
    search = search_path()
    for name in PROGRAMS.split():
        if (found := shutil.which(name, path=search)) and not (programs / name).exists():
            (programs / name).symlink_to(found)
    return {
        "PATH": str(programs),
        "HOME": str(home),
        "TMPDIR": str(root / "tmp"),
        "LANG": "C.UTF-8",
        "PILOTD_STATE_DIR": str(root / "state"),
    }


class Daemon:
    def __init__(self, root, config=None):
        self.root = root
        self.state = root / "state"
        self.workspace = root / "workspace"
        self.workspace.mkdir(exist_ok=True)
        self.env = clean_environment(root)
        self.program = [BIN / "pilotd"]
        if stalls := os.environ.get("STALLS"):
            self.program, self.env["STALLS"] = [sys.executable, SUPPORT / "stall_watch.py"], stalls
        # What every plan is given, unless its test says otherwise.
        self.plan_settings = {"isolation": "none"}
        self.adapt_config = lambda config: config
        self.logs = []
        self.process = None
        self._numbers = count()
        self._logged = threading.Condition()
        self._clients = ExitStack()
        self._client = None
        self.configure(config or {})

    def configure(self, config):
        autonomies = ("read_only", "ask", "edit", "auto")
        profiles = {name: {"backend": "scripted", "autonomy": name} for name in autonomies}
        whole = {
            # Most tests look at processes and files from outside. Those of the sandbox turn it on.
            "defaults": {"sandbox": "off"},
            **config,
            "limits": {"shutdown_grace": 0, **config.get("limits", {})},
            "backends": {"scripted": SCRIPTED, "load": LOAD, **config.get("backends", {})},
            "profiles": {**profiles, **config.get("profiles", {})},
        }
        (self.root / "config.toml").write_text(tomli_w.dumps(self.adapt_config(whole)))

    def command(self):
        return [*self.program, "--config", self.root / "config.toml", "--listen", "127.0.0.1:0"]

    def keep_port(self):
        """Later starts listen where this one does, so that a page can come back."""
        same_port = [*self.command()[:-1], self.url.removeprefix("ws://")]
        self.command = lambda: same_port

    def start(self, seen_from_inside=False):
        since = len(self.logs)
        self.process = subprocess.Popen(self.command(), env=self.env, stderr=subprocess.PIPE)
        self._reader = threading.Thread(target=self._read_logs, args=[self.process], daemon=True)
        self._reader.start()
        self.url = self.wait_for_log("daemon.ready", since)["url"]
        if seen_from_inside:
            self.state = Path(f"/proc/{self.process.pid}/root{self.state}")
        self.token = (self.state / "token").read_text()
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        code = self.process.wait(30)
        self._reader.join(30)
        return code

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        self.start()

    def close(self):
        """Every test also checks that the daemon survived it and logged no fault."""
        self._clients.close()
        if self.process is not None and self.process.returncode is None:
            assert self.stop() == 0, self.logs[-3:]
        assert not [line for line in self.logs if "exception" in line or "not_json" in line]
        for message in self.sent_to_agents():
            acp_schema.validate(message)

    def sent_to_agents(self):
        files = (self.root.glob(f"{home}/received.jsonl") for home in ("home", "hosts/*"))
        lines = (
            line for found in files for path in found for line in path.read_bytes().splitlines()
        )
        return [json.loads(line) for line in lines]

    def wait_for_log(self, event, since=0, **fields):
        def fits(line):
            return line["event"] == event and fields.items() <= line.items()

        def found():
            ended = self.logs[since:][-1:] == [{"event": "end of log"}] and self.logs[-1]
            return next(filter(fits, self.logs[since:]), ended)

        with self._logged:
            line = self._logged.wait_for(found, 60)
        assert line and line["event"] == event, self.logs[-3:]
        return line

    @property
    def client(self):
        self._client = self._client or self.connect()
        return self._client

    def connect(self, token=None):
        return self._clients.enter_context(pilotd_client.connect(state_dir=self.state, token=token))

    def holding(self, *scopes, name=None):
        """A client whose token has these scopes."""
        name = name or f"token{next(self._numbers)}"
        return self.connect(self.client.token.create(name=name, scopes=scopes).secret)

    def set_clock(self, time):
        """From the next start on, schedules go by this."""
        self.program = [sys.executable, SUPPORT / "staged_daemon.py"]
        self.env["CLOCK"] = str(self.root / "clock")
        (self.root / "clock.new").write_text(time.isoformat())
        (self.root / "clock.new").replace(self.root / "clock")

    def http(self, path, token=None):
        """The status and text of a plain request."""
        with closing(HTTPConnection(self.url.removeprefix("ws://"))) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def socket(self, **options):
        """A bare WebSocket, for tests that must not lean on the SDK."""
        options.setdefault("additional_headers", {"Authorization": f"Bearer {self.token}"})
        return self._clients.enter_context(
            websocket(self.url, proxy=None, close_timeout=0.1, **options)
        )

    def script(self, source):
        """Text that makes the scripted agent run `source`, wherever in its prompt it stands."""
        path = self.root / f"script{next(self._numbers)}.py"
        path.write_text(textwrap.dedent(source))
        return f"@script {path}"

    def when_resumed(self, source, folder=None):
        """What the scripted agent runs if its first prompt names no script."""
        ((folder or self.workspace) / "agent_script.py").write_text(textwrap.dedent(source))

    def messages(self, run_id):
        """The text of a run's messages, without the first prompt."""
        return [item.text for item in self.transcript(run_id, "message")[1:]]

    def gate(self):
        return Gate(self.root / f"gate{next(self._numbers)}")

    def chat(self, source, profile="ask", **params):
        prompt = self.script(source)
        return self.client.run.start(
            prompt=prompt, profile=profile, workspace=self.workspace, **params
        )

    def waiting_chat(self, source, profile="ask", **params):
        return self.client.run.wait(self.chat(source, profile, interactive=True, **params).id)

    def finished_chat(self, source, profile="ask"):
        return self.client.run.wait(self.chat(source, profile).id, until="final")

    def propose(self, *steps, **params):
        steps = [{"title": step["id"], **step} for step in steps]
        params = {**self.plan_settings, **params}
        return self.client.plan.create(workspace=self.workspace, steps=steps, **params)

    def plan_goal(self, goal, **params):
        return self.client.plan.create(
            workspace=self.workspace, goal=goal, **self.plan_settings | params
        )

    def approved(self, *steps, **params):
        plan = self.propose(*steps, **params)
        return self.client.plan.approve(plan.id, revision=plan.revision)

    def run_plan(self, *steps, **params):
        """Run a plan until it ends or needs a person."""
        return self.client.plan.wait(self.approved(*steps, **params).id)

    def plans_folder(self):
        """Where the newest plan's files are. With `--on-pool`, that is its copy."""
        [plan] = self.client.plan.list(limit=1).items
        return Path(self.client.plan.get(plan.id).copy.folder) if plan.copy else self.workspace

    def agent_step(self, source, id="a", **fields):
        return {"id": id, "instruction": self.script(source), **fields}

    def transcript(self, run_id, kind=None):
        items = every(self.client.run.transcript, run_id=run_id)
        return [item for item in items if kind in (None, item.kind)]

    def events(self, **filters):
        return every(self.client.event.list, **filters)

    def until(self, condition, **filters):
        """The first event, past or future, that meets a condition."""
        with self.client.subscribe(after=0, **filters) as events:
            return next(event for event in events if condition(event))

    def until_text(self, text, **filters):
        """Wait until an agent or a command has written some text."""

        def holds(event):
            item = event.data.item
            written = item and (item.kind == "output" or item.role == "assistant")
            return text in (item.text if written else event.data.text or "")

        return self.until(holds, **filters)

    def until_status(self, run, status, **fields):
        """The run, once it next has a status."""
        with self.client.subscribe(after=run.seq, run_id=run.id, types=["run.updated"]) as events:
            for event in events:
                run = event.data.run
                if run.status == status and all(getattr(run, k) == v for k, v in fields.items()):
                    return run
                assert not run.final, run.error

    def files_holding(self, secret):
        """Those of the state folder. No log line may hold it."""
        assert secret not in json.dumps(self.logs)
        files = (path for path in self.state.rglob("*") if path.is_file())
        return [str(p.relative_to(self.state)) for p in files if secret.encode() in p.read_bytes()]

    def descendants(self, program):
        """Their pids as seen from outside any sandbox."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        return [process.pid for process in family if process.name() == program]

    def pilotctl(self, *words, **options):
        options.setdefault("input", "")
        return subprocess.run(
            [BIN / "pilotctl", *words],
            env=self.env,
            cwd=self.workspace,
            capture_output=True,
            text=True,
            timeout=90,
            **options,
        )

    def _read_logs(self, process):
        def keep(line):
            with self._logged:
                self.logs.append(line)
                self._logged.notify_all()

        with process.stderr:
            for line in process.stderr:
                try:
                    keep(json.loads(line))
                except ValueError:
                    keep({"event": None, "not_json": line})
        keep({"event": "end of log"})


def scripted(before_handshake, **settings):
    """A backend whose scripted agent first runs some Python, which can set its globals."""
    return {**SCRIPTED, "env": {"BEFORE_HANDSHAKE": before_handshake}, **settings}


class Gate:
    """Holds a command or a script until the test opens it."""

    def __init__(self, path):
        os.mkfifo(path)
        # In a pod, another user reads it.
        path.chmod(0o666)
        self.path = path
        self.command = f"cat {path}"
        self.python = f"open({str(path)!r}).read()"

    def open(self):
        self.path.write_text("")


def every(read, **filters):
    items, cursor = [], None
    while True:
        page = read(cursor=cursor, limit=1000, **filters)
        items += page.items
        if (cursor := page.next_cursor) is None:
            return items


def statuses(plan):
    return {step.id: step.status for step in plan.steps}
