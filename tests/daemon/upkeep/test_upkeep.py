import shutil
import sqlite3
from contextlib import closing, suppress

from tests.support.skills import install
from tests.support.wire import refused

LEARN = "tool('save_skill', name='lesson', description='How', method='Like this.')"


def test_pruning_spares_what_is_recent_unfinished_unapplied_or_learned(start_daemon):
    daemon = start_daemon()
    client, edit = daemon.client, {"id": "a", "command": "echo new > file"}
    chat = daemon.finished_chat(f"ask(command='ls'); {LEARN}; print('noise', file=sys.stderr)")
    skill = client.run.wait(client.run.start(skill=install(daemon, "say('Done.')", modes=())).id)
    unapplied, applied = (daemon.run_plan(edit, isolation="copy") for _ in range(2))
    client.plan.apply(applied.id)
    waiting = daemon.waiting_chat("say('Still here.')")
    last = daemon.finished_chat("say('x' * 3_000_000)")
    assert client.daemon.prune().runs == 0

    pruned = client.daemon.prune(days=0)
    assert (pruned.runs, pruned.plans) == (4, 1)
    assert {run.id for run in client.run.list().items} == {waiting.id, unapplied.steps[0].run_id}
    assert "+new" in client.plan.diff(unapplied.id).patch
    assert [
        one.name for one in client.skill.list(workspace=daemon.workspace, scope="learned").items
    ] == ["lesson"]
    left = [path.name for path in daemon.state.glob("*/*")]
    assert not any(gone.id in name for name in left for gone in (chat, skill, applied))
    assert {e.plan_id or e.run_id for e in daemon.events()} == {waiting.id, unapplied.id}
    with refused("cursor_expired"):
        client.subscribe(after=chat.seq)

    daemon.restart(15)
    assert (daemon.state / "pilotd.db").stat().st_size < 1_000_000
    assert daemon.finished_chat("").seq > last.seq
    assert daemon.messages(waiting.id) == ["Still here."]


def test_a_backup_taken_under_load_restores_and_opens_whole(start_daemon, tmp_path):
    daemon = start_daemon()
    client, name = (
        daemon.client,
        install(daemon, "say({'__SKILL_DONE__': True, 'summary': 'kept'})"),
    )
    skill = client.run.wait(client.run.start(skill=name).id)
    plan = daemon.run_plan({"id": "a", "command": "echo new > file"}, isolation="copy")
    named = client.token.create(name="ci", scopes=["read"]).secret
    flood = {"prompt": "@load chunks=100000000 rate=20000", "profile": "load"}
    floods = [client.run.start(**flood, workspace=daemon.workspace) for _ in range(2)]
    for run in floods:
        daemon.until(lambda event: event.type == "item.delta", run_id=run.id)

    backup, log_id = client.daemon.backup(path=tmp_path / "backup"), client.client.hello().log_id
    told = [event for event in daemon.events() if event.seq <= backup.seq]
    assert not client.run.get(floods[0].id).final
    with refused("conflict"):
        client.daemon.backup(path=backup.path)
    daemon.stop(9)
    assert not (tmp_path / "backup/token").exists()
    shutil.rmtree(daemon.state)
    shutil.move(backup.path, daemon.state)
    with closing(sqlite3.connect(daemon.state / "pilotd.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    daemon.start()
    assert daemon.events()[: len(told)] == told and client.client.hello().log_id != log_id
    assert [client.run.get(run.id).status for run in floods] == ["disconnected"] * 2
    assert "kept" in daemon.connect(named).run.read_file(skill.id, path=skill.result_path).content
    assert client.skill.get(name=name).name == name
    client.plan.apply(plan.id)
    assert (daemon.workspace / "file").read_text() == "new\n"


def test_a_full_disk_refuses_work_loses_nothing_and_recovers(idle_daemon):
    daemon, real = idle_daemon, idle_daemon.state
    real.mkdir()
    # A small file system that only the daemon has, and that the test reaches through its process.
    mount = f'{shutil.which("mount")} -t tmpfs -o size=16m small {real} && exec "$@"'
    daemon.program = [shutil.which("unshare"), "-rm", "sh", "-c", mount, "sh", *daemon.program]
    daemon.configure({"limits": {"min_free_bytes": 1 << 20}})
    daemon.start(seen_from_inside=True)
    before, gate = daemon.finished_chat("say('before')"), daemon.gate()
    during = daemon.chat(f"say('a'); {gate.python}; say('b' * 2_000_000)")
    daemon.until_text("a", run_id=during.id)

    with suppress(OSError), open(daemon.state / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    with refused("overloaded", "disk is full"):
        daemon.chat("")
    gate.open()
    daemon.wait_for_log("store.write_failed")
    with refused("overloaded", "disk is full", "nothing was changed"):
        daemon.client.run.archive(before.id)
    assert daemon.http("/healthz")[0] == 503
    assert daemon.messages(before.id) == ["before"] and daemon.messages(during.id) == ["a"]

    (daemon.state / "filler").unlink()
    assert daemon.client.run.wait(during.id).status == "completed"
    assert daemon.messages(during.id) == ["a" + "b" * 2_000_000]
    assert daemon.finished_chat("say('after')").status == "completed"
    assert daemon.http("/healthz")[0] == 200
