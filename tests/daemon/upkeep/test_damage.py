"""Damage to the state folder is noticed, never made worse, and can be mended from a backup."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import pilotd_client
from pilotd_client import ConnectionFailed, RpcError
from tests.daemon.test_startup import refusal
from tests.support.projects import in_copy, per_step, read, repository, sh
from tests.support.skills import install
from tests.support.wire import refused


def zero_a_page(daemon, table):
    path = daemon.state / "pilotd.db"
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        [(page,)] = database.execute(query, [table])
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))


def stored(daemon):
    return {path: path.read_bytes() for path in daemon.state.glob("pilotd.db*")}


def replace_database(state):
    shutil.copy(state / "pilotd.db", state / "other")
    (state / "other").replace(state / "pilotd.db")


@pytest.mark.parametrize(
    "harm",
    [
        shutil.rmtree,
        lambda state: shutil.copytree(state.rename(state.with_name("moved")), state),
        replace_database,
        lambda state: (state / "pilotd.db-wal").unlink(),
        lambda state: (state / "pilotd.db").write_bytes(b""),
    ],
    ids=["deleted", "replaced", "database replaced", "log deleted", "emptied"],
)
def test_without_its_state_folder_the_daemon_acknowledges_nothing_and_exits(start_daemon, harm):
    daemon = start_daemon()
    daemon.approved({"id": "a", "command": "echo began; sleep 600"})
    daemon.until_text("began")
    with pilotd_client.connect(state_dir=daemon.state, reconnect_timeout=0) as client:
        harm(daemon.state)
        with pytest.raises((ConnectionFailed, RpcError)):
            client.profile.save(name="lost", backend="scripted")
    assert "daemon restore" in daemon.wait_for_log("daemon.state_lost")["error"]
    assert daemon.process.wait(30) == 2
    assert not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(daemon.workspace)]


def test_an_idle_daemon_notices_too(start_daemon):
    daemon = start_daemon()
    shutil.rmtree(daemon.state)
    assert (daemon.process.wait(30), daemon.state.exists()) == (2, False)


def test_doctor_names_a_damaged_table_and_no_new_work_is_taken(start_daemon):
    daemon = start_daemon()
    daemon.finished_chat("say('x' * 20_000)")
    daemon.restart(15)
    zero_a_page(daemon, "events")
    done = daemon.pilotctl("doctor")
    assert done.returncode == 1 and 'The table "events" is damaged' in done.stdout
    with refused("unavailable", "damaged"):
        daemon.chat("")


def test_a_large_database_whose_events_cannot_be_read_is_refused_untouched(start_daemon):
    daemon = start_daemon()
    daemon.finished_chat("for _ in range(20): say('x' * 1_000_000)")
    daemon.stop()
    zero_a_page(daemon, "events")
    before = stored(daemon)
    assert '"events"' in refusal(daemon) and stored(daemon) == before


def test_a_restored_step_does_not_take_its_old_files_for_its_work(start_daemon, tmp_path):
    daemon = start_daemon()
    repository(daemon, "echo old > built", ignored="built\n")
    agent = daemon.agent_step("report(status='completed' if 'new attempt' in prompt else 'failed')")
    plan = per_step(daemon, agent, {"id": "b", "command": "echo newer > built"}, max_parallel=1)
    daemon.client.daemon.backup(path=tmp_path / "backup")
    daemon.stop()
    daemon.pilotctl("daemon", "restore", tmp_path / "backup")
    daemon.start().client.plan.resolve(plan.id, action="retry")
    plan = daemon.client.plan.wait(plan.id)
    assert (plan.status, read(plan, "built")) == ("completed", "newer\n")


def test_the_transcripts_of_a_large_database_are_checked_after_the_start(start_daemon):
    daemon = start_daemon()
    daemon.finished_chat("for _ in range(20): say('x' * 1_000_000)")
    daemon.stop()
    zero_a_page(daemon, "items")
    assert '"items"' in daemon.start().wait_for_log("store.damaged")["error"]
    daemon.stop()
    assert '"items"' in refusal(daemon)


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda daemon: zero_a_page(daemon, "plans"), 'the table "plans" is damaged'),
        (lambda daemon: zero_a_page(daemon, "runs_by_status"), 'the table "runs" is damaged'),
        (lambda daemon: os.truncate(daemon.state / "pilotd.db", 0), "it is empty"),
        (lambda daemon: os.truncate(daemon.state / "pilotd.db", 50_000), "is damaged"),
        (lambda daemon: (daemon.state / "pilotd.db").unlink(), "it is missing"),
    ],
    ids=["table", "index", "emptied", "cut short", "deleted"],
)
def test_a_damaged_database_is_refused_untouched_and_restored(start_daemon, tmp_path, harm, said):
    daemon = start_daemon()
    plan = in_copy(daemon, "echo new > file", profile=None)
    daemon.client.daemon.backup(path=tmp_path / "backup")
    daemon.stop()
    harm(daemon)
    before, error = stored(daemon), refusal(daemon)
    assert said in error and "daemon restore" in error and stored(daemon) == before

    done = daemon.pilotctl("daemon", "restore", "../backup", "--json")
    replaced = Path(json.loads(done.stdout)["replaced"])
    assert [(replaced / path.name).read_bytes() for path in before] == [*before.values()]
    daemon.start().client.plan.apply(plan.id)
    assert (daemon.workspace / "file").read_text() == "new\n"


def test_a_restore_refuses_a_running_daemon_and_what_is_no_backup(start_daemon, tmp_path):
    daemon = start_daemon()
    daemon.client.daemon.backup(path=tmp_path / "backup")
    assert "pilotctl daemon stop" in daemon.pilotctl("daemon", "restore", "../backup").stderr
    daemon.stop()
    before = stored(daemon)
    os.truncate(tmp_path / "backup/pilotd.db", 50_000)
    for path, said in (("../backup", "damaged"), (".", "not a backup"), ("../state", "replaces")):
        done = daemon.pilotctl("daemon", "restore", path)
        assert (done.returncode, said in done.stderr, stored(daemon)) == (2, True, before)


@pytest.mark.parametrize("sandbox", ["on", "off"])
@pytest.mark.parametrize("how", ["restore", "mv"])
def test_all_goes_on_at_another_path(start_daemon, tmp_path, sandbox, how):
    daemon = start_daemon(defaults={"sandbox": sandbox})
    repository(daemon, ignored=".venv\nlink\n")
    name = install(daemon, "say({'__SKILL_DONE__': True, 'summary': 'kept'})")
    skill = daemon.client.run.wait(daemon.client.run.start(skill=name).id)
    setup = f"{sys.executable} -m venv --without-pip .venv; ln -s $PWD/a.txt link"
    uses = (
        "test -e mended && . .venv/bin/activate && ls $VIRTUAL_ENV && git show HEAD:a.txt >> link"
    )
    plan = in_copy(daemon, "touch b", uses, setup=setup, profile=None, on_failure="escalate")
    daemon.client.daemon.backup(path=tmp_path / "backup")
    daemon.stop()
    old, daemon.state = daemon.state, tmp_path / "elsewhere"
    daemon.env["PILOTD_STATE_DIR"] = str(daemon.state)
    if how == "mv":
        old.rename(daemon.state)
    else:
        shutil.rmtree(old)
        assert daemon.pilotctl("daemon", "restore", tmp_path / "backup").returncode == 0
    client = daemon.start().connect()
    assert "kept" in Path(client.run.get(skill.id).result_path).read_text()
    Path(client.plan.get(plan.id).copy.folder, "mended").touch()
    client.plan.resolve(plan.id, action="retry")
    assert client.plan.wait(plan.id).steps[1].error is None
    client.plan.apply(plan.id)
    assert sh(daemon, "ls; cat a.txt").split() == ["a.txt", "b", "mended", "a", "a"]


def test_scheduled_backups_keep_the_newest_and_a_failure_shows(start_daemon, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    (others := folder / "pilotd-20200101T000000Z-0123abcd").mkdir()
    daemon = start_daemon(backups={"folder": str(folder), "every": "1s", "keep": 2})
    made, since = [], 0
    for _ in range(4):
        made.append(line := daemon.wait_for_log("backup.made", since))
        since = daemon.logs.index(line) + 1
    assert not Path(made[0]["path"]).exists() and others.exists()
    assert (Path(made[-1]["path"]) / "pilotd.db").exists()
    daemon.configure({"backups": {"folder": "/proc/none", "every": 1}})
    daemon.client.daemon.reload()
    daemon.wait_for_log("backup.failed")
    assert "error   backups" in daemon.pilotctl("doctor").stdout
