import json
import socket
import sqlite3
import subprocess

import pytest

from pilotd.store.migrations import APPLICATION_ID


def refusal(daemon, *options):
    done = subprocess.run(
        [*daemon.command(), *options], env=daemon.env, capture_output=True, timeout=60
    )
    assert done.returncode == 2, done.stderr
    return json.loads(done.stderr)["error"]


def test_a_daemon_says_where_it_listens_and_keeps_its_files_private(start_daemon):
    daemon = start_daemon()
    endpoint = json.loads((daemon.state / "endpoint.json").read_text())
    assert endpoint == {"url": daemon.url, "pid": daemon.process.pid}
    assert {path.stat().st_mode & 0o077 for path in daemon.state.iterdir()} == {0}
    assert daemon.stop() == 0
    assert not (daemon.state / "endpoint.json").exists()


def test_one_daemon_holds_a_state_folder_at_a_time(start_daemon):
    daemon = start_daemon()
    assert "already running" in refusal(daemon)
    assert daemon.client.daemon.status().pid == daemon.process.pid


def test_an_address_that_cannot_be_used_is_named(idle_daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}" in refusal(idle_daemon, "--listen", address)
    assert "HOST:PORT" in refusal(idle_daemon, "--listen", "7431")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("listne = 1", ['"listne"', 'Did you mean "listen"?']),
        (
            '[profiles.p]\nbackend = "opencode"\nautonomy = "edits"',
            ["profiles.p.autonomy", '"edit"'],
        ),
        ('[profiles.p]\nbackend = "opencod"', ["profiles.p.backend", 'Did you mean "opencode"?']),
        ("[profiles.p]", ["profiles.p", '"backend" is required']),
        ('[backends.b]\ncommand = "agent acp"', ["backends.b.command", "Write a list"]),
        ('[backends.b]\ncomand = ["a"]', ["backends.b", 'Did you mean "command"?']),
        ("[backends.b]", ["backends.b", "set command"]),
        ('[backends]\npreset = "opencode"', ["backends.preset", "[backends.NAME]"]),
        ('[limits]\nrun_timeout = "10m"', ["limits.run_timeout", "without quotes or a unit"]),
        ('[defaults]\ndeny_commands = ["a && b"]', ["defaults.deny_commands", "one command"]),
        ('[defaults]\ndeny_paths = ["../x"]', ["defaults.deny_paths", "path pattern"]),
        ('[defaults]\nwritable = ["build"]', ["defaults.writable", "absolute"]),
        ('[profiles.claude]\nmode = "auto"', ["profiles.claude.mode", "without asking"]),
        ('[defaults]\nmemory_limit = "2 gigs"', ["defaults.memory_limit", '"2G"']),
        ('[backups]\nfolder = "/b"\nevery = "daily"', ["backups.every", '"1d"']),
        ('[profiles.claude]\npool = "lab"', ["profiles.claude.pool", '"lab"']),
        ('[pools.p]\nkind = "k8s"', ["pools.p.kind", "kubernetes"]),
        ('[pools.p]\nkind = "ssh"\nhosts = ["-oProxyCommand=x"]', ["pools.p.hosts", "one host"]),
        ('[pools.p]\nkind = "kubernetes"\nimage = "i"\nmemory = "2GB"', ["p.memory", '"2Gi"']),
        ("[limits]\nmax_iterations = 0", ["limits.max_iterations", ">= 1"]),
        ("\nlisten = 127.0.0.1:1", ["line 2", '"listen"', "quotes"]),
    ],
)
def test_a_config_error_names_the_file_the_key_and_the_fix(idle_daemon, text, expected):
    path = idle_daemon.root / "config.toml"
    path.write_text(text)
    error = refusal(idle_daemon)
    assert all(part in error for part in [str(path), *expected]), error


def test_a_missing_config_is_an_error_when_it_was_named(idle_daemon):
    assert "No such file" in refusal(idle_daemon, "--config", idle_daemon.root / "none.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_is_read(idle_daemon, encoding):
    text = '[backends.caf\u00e9]\r\ncommand = ["x"]\r\n'.replace("caf\u00e9", '"caf\u00e9"')
    (idle_daemon.root / "config.toml").write_bytes(text.encode(encoding))
    assert [p.id for p in idle_daemon.start().client.profile.list().items] == ["caf\u00e9"]


@pytest.mark.parametrize("crashed", [False, True])
def test_a_database_from_a_newer_version_is_refused_untouched(idle_daemon, tmp_path, crashed):
    newer = sqlite3.connect(tmp_path / "pilotd.db", isolation_level=None)
    newer.executescript(
        f"PRAGMA journal_mode = WAL; PRAGMA application_id = {APPLICATION_ID};"
        "CREATE TABLE future (x); PRAGMA user_version = 999"
    )
    if not crashed:
        newer.close()
    files = {p.name: p.read_bytes() for p in tmp_path.glob("pilotd.db*") if "shm" not in p.name}
    newer.close()
    idle_daemon.state.mkdir()
    for name, content in files.items():
        (idle_daemon.state / name).write_bytes(content)
    assert "newer pilotd" in refusal(idle_daemon)
    assert {name: (idle_daemon.state / name).read_bytes() for name in files} == files


def test_a_file_that_is_not_our_database_is_refused_untouched(idle_daemon):
    idle_daemon.state.mkdir()
    (idle_daemon.state / "pilotd.db").write_text("not a database " * 100)
    assert "cannot open the database" in refusal(idle_daemon)
    assert (idle_daemon.state / "pilotd.db").read_text() == "not a database " * 100
