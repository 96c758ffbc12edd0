"""Writes this version's contract, and a state folder with what the daemon answered about it.

python -m tests.releases.record   once for each release; what is released is never written again
"""

import json
import shlex
import shutil
import tarfile
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from pilotd_protocol import __version__
from tests.releases import contract
from tests.support.daemon import SCRIPTED, Daemon
from tests.support.projects import INIT, SAVE, sh
from tests.support.skills import write_skill

# The daemon sees its folder here on every machine, so the paths that it stored hold.
PLACE = "/mnt"
# git cannot keep the repositories in these as files, so they go into an archive.
ARCHIVE, ARCHIVED = "copies.tar.xz", ("project", "state/copies")
CONFIG = """\
retention_days = inf

[defaults]
sandbox = "off"
deny_commands = ["git push *"]

[backends.scripted]
command = ["/mnt/agent"]
max_runs = 2

[profiles.careful]
backend = "scripted"
allow_commands = ["make test"]
skills = ["summarize"]

[pools.lab]
kind = "ssh"
hosts = ["box1"]
"""


def start_in_place(daemon):
    """With the config that lies in its folder."""
    agent = daemon.root / "agent"
    agent.write_text(f"#!/bin/sh\nexec {shlex.join(SCRIPTED['command'])}\n")
    agent.chmod(0o755)
    mount = f'{shutil.which("mount")} --bind "$0" {PLACE} && exec "$@"'
    daemon.program = [
        shutil.which("unshare"),
        "-rm",
        "sh",
        "-c",
        mount,
        daemon.root,
        *daemon.program,
    ]
    daemon.env["PILOTD_STATE_DIR"] = f"{PLACE}/state"
    client = daemon.start().client
    client.client.hello(viewer="me")
    return client


def script_in_place(daemon, source):
    return daemon.script(source).replace(str(daemon.root), PLACE)


def fill_project(daemon, client):
    """Work in copies that is not yet applied, a nightly plan and a grant. Returns their reads."""
    (project := daemon.root / "project").mkdir()
    files = "echo a > a; echo .env > .gitignore; echo key > .env"
    init = INIT.replace("init", "init --template=")
    sh(daemon, f"{init}; {files}; {SAVE}; echo unsaved >> a", project)
    job = {"workspace": f"{PLACE}/project", "profile": "careful"}

    def steps(*commands):
        return [{"id": f"s{n}", "title": "A", "command": c} for n, c in enumerate(commands)]

    def carried_out(title, *commands, **params):
        plan = client.plan.create(title=title, steps=steps(*commands), **job, **params)
        return client.plan.wait(client.plan.approve(plan.id, revision=1).id)

    asks = script_in_place(
        daemon, "ask(command='cargo build -q'); print('chat', file=open('chat', 'w'))"
    )
    chat = client.run.wait(client.run.start(prompt=asks, isolation="copy", **job).id)
    client.permission.decide(
        chat.pending[0].id, decision="allow", remember="workspace", match="prefix"
    )
    client.run.wait(chat.id, until="final")
    plans = [
        carried_out("Pending", "echo b >> a", "cp .env c", isolation="per_step", max_parallel=2),
        carried_out("Waiting", "echo half > half", "cat needed", on_failure="escalate"),
    ]
    client.plan.create(title="Pooled", steps=steps("true"), pool="lab", send=[".env"], **job)
    nightly = {"steps": steps("echo night > night"), "deliver": {"branch": "nightly"}, **job}
    client.schedule.create(title="Nightly", plan=nightly, every=86_400, paused=True)
    return [
        ("run.diff", {"run_id": chat.id}),
        *(("plan.diff", {"plan_id": p.id, "step_id": s}) for p in plans for s in (None, "s0")),
    ]


def fill(daemon, client):
    """Something of each kind that is stored. Returns the reads that show it, and a token."""
    place = {"workspace": f"{PLACE}/workspace"}
    job = {**place, "profile": "careful"}

    script = partial(script_in_place, daemon)

    def plan(*steps, **params):
        return client.plan.create(steps=steps, isolation="none", **job, **params).id

    done = script("say(dict(__SKILL_DONE__=True, summary='Größe 日本'))")
    write_skill(daemon.root / "made", "summarize", done, execution_modes=["auto"])
    client.skill.import_(path=f"{PLACE}/made/summarize")
    learned = {"name": "test-it", "description": "How to test", **place}
    first = client.skill.save(body="Run make.", **learned)
    client.skill.save(body="Run make test.", version=first.version, **learned)
    skill = client.run.wait(client.run.start(skill="summarize", profile="careful").id)
    asks = script("say('One, '); ask(command='deploy'); say('two.')")
    chat = client.run.wait(client.run.start(prompt=asks, idempotency_key="first", **job).id)
    client.permission.decide(chat.pending[0].id, decision="allow", remember="workspace")
    client.run.wait(chat.id, until="final")
    client.run.save_draft(chat.id, text="Unsent")
    client.run.archive(skill.id)
    step = {"id": "a", "title": "A", "instruction": script("report('Done')"), "check": "true"}
    failing = {"id": "b", "title": "B", "command": "echo no; test -e mended", "depends_on": ["a"]}
    plans = [plan(step), plan(step, failing), plan({"id": "a", "title": "A", "command": "true"})]
    for plan_id in plans[:2]:
        client.plan.wait(client.plan.approve(plan_id, revision=1).id)
    thread = client.thread.add(client.thread.create(**place).id, run_id=chat.id)
    client.profile.save(name="saved", backend="scripted", autonomy="edit")
    nightly = {"cron": "30 2 * * *", "timezone": "Europe/Berlin", "paused": True}
    schedule = client.schedule.create(run={"prompt": script("say('Good night')"), **job}, **nightly)
    client.schedule.trigger(schedule.id)
    daemon.until(lambda event: event.data.firing and event.data.firing.status == "completed")
    of_project = fill_project(daemon, client)
    nouns = ("run", "plan", "permission", "grant", "schedule", "thread", "token", "inbox", "event")
    return [
        *((f"{noun}.list", {}) for noun in nouns),
        *(("run.transcript", {"run_id": run.id}) for run in (skill, *client.run.list().items)),
        *(("skill.get", {"name": name, **place}) for name in ("summarize", "test-it")),
        *(("profile.get", {"name": name}) for name in ("careful", "saved")),
        ("event.list", {"after": 100, "limit": 1000}),
        ("run.list", {"archived": True}),
        ("run.read_file", {"run_id": skill.id, "path": skill.result_path}),
        ("run.start", {"prompt": asks, "idempotency_key": "first", **job}),
        ("schedule.history", {"schedule_id": schedule.id}),
        ("thread.get", {"thread_id": thread.id}),
        *of_project,
    ], client.token.create(name="reader", scopes=["read"]).secret


def main():
    folder = Path(__file__).with_name(__version__)
    folder.mkdir()
    for name, content in contract.current().items():
        (folder / name).write_text(json.dumps(content, indent=0) + "\n")
    with tempfile.TemporaryDirectory() as root:
        with closing(Daemon(Path(root))) as daemon:
            (daemon.root / "config.toml").write_text(CONFIG)
            client = start_in_place(daemon)
            reads, token = fill(daemon, client)
            answers = [[method, params, client.call(method, params)] for method, params in reads]
        lines = ",\n".join(map(json.dumps, answers))
        (folder / "answers.json").write_text(f'{{"token": "{token}", "reads": [\n{lines}\n]}}\n')
        for name in ("state", "workspace"):
            unkept = shutil.ignore_patterns("token", "lock", "reserve", "copies")
            shutil.copytree(daemon.root / name, folder / "stored" / name, ignore=unkept)
        shutil.copy(daemon.root / "config.toml", folder / "stored")
        with tarfile.open(folder / ARCHIVE, "w:xz") as archive:
            for name in ARCHIVED:
                archive.add(daemon.root / name, name)


if __name__ == "__main__":
    main()
