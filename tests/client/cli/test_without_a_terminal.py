import json

import pytest

from tests.support.daemon import Daemon

TOML = '''title = "Caf\u00e9"
[[steps]]
id = "a"
title = "A"
command = """
echo one > out
echo two >> out"""
'''
JSON = json.dumps(
    {
        "title": "Caf\u00e9",
        "steps": [{"id": "a", "title": "A", "command": "echo 'one\ntwo' > out"}],
    },
    indent=2,
    ensure_ascii=False,
)


def plan_file(daemon, *steps, **settings):
    path = daemon.workspace / "plan.json"
    path.write_text(json.dumps({"steps": [{"title": "T", **step} for step in steps], **settings}))
    return path


@pytest.mark.parametrize("text", [TOML, JSON], ids=["toml", "json"])
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_plan_file_runs_however_it_was_saved(daemon, text, encoding, newline):
    (daemon.workspace / "plan").write_text(text, encoding, newline=newline)
    done = daemon.pilotctl("plan", "run", "plan", "--yes", "--json", "--apply")
    assert (done.returncode, json.loads(done.stdout)["title"]) == (0, "Caf\u00e9")
    assert (daemon.workspace / "out").read_bytes() == b"one\ntwo\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", 'needs a "goal"'),
        (b"[[step]]", 'plan.toml: unknown key "step". Did you mean "steps"?'),
        (b'[[steps]]\nid = "a"', 'steps[0]: "title" is required'),
        (b'[[steps]]\nid = 1\ntitle = "t"', "in quotes"),
        (b'{"steps": [],\n}', "not valid JSON"),
        (b'// mine\n{"steps": []}', "Remove the comment"),
        (b'```toml\ngoal = "g"\n```', "Remove the Markdown fence"),
        ('goal =\u00a0"g"'.encode(), "no-break space"),
        (b'\ntitle = "Caf\xe9"', "line 2 is not UTF-8"),
        (b'[[steps]]\nid = "a"\ntitle = "t"\ndepends_on = ["a"]', "cycle"),
        (b'goal = "g"\nworkspace = "missing"', "does not exist"),
        (b'goal = "g"\nprofile = "nobody"', '"nobody"'),
    ],
)
def test_a_bad_plan_file_gets_a_clear_error(daemon, content, words):
    (daemon.workspace / "plan.toml").write_bytes(content)
    done = daemon.pilotctl("plan", "run", "plan.toml")
    assert done.returncode == 2
    assert words in done.stderr and "Traceback" not in done.stderr


def test_each_outcome_has_its_own_exit_code(daemon, tmp_path):
    def code(*words):
        return daemon.pilotctl(*words).returncode

    failing = plan_file(daemon, {"id": "a", "command": "false"})
    rejected = daemon.client.plan.reject(daemon.propose({"id": "a", "command": "true"}).id)
    cancelled = daemon.client.plan.cancel(daemon.propose({"id": "a", "command": "true"}).id)
    assert code("plan", "run", failing, "--yes", "--on-failure", "fail") == 1
    assert code("plan", "run", "no-such-file") == 2
    assert code("plan", "run", failing, "--yes") == 3
    assert code("plan", "watch", rejected.id) == 4
    assert code("plan", "watch", cancelled.id) == 5
    assert code("daemon", "status", "--state-dir", tmp_path) == 6
    assert code("plan", "approve", rejected.id) == 7


def test_it_never_waits_for_a_key_and_says_how_to_go_on(daemon):
    step = daemon.agent_step("write('f'); report('wrote it')")
    goal = daemon.script(f"say(dict(steps=[{ {'title': 'T', **step} }]))")
    done = daemon.pilotctl("plan", "--profile", "ask", goal, input="a\ny\n")
    for _ in ("approval", "permission"):
        assert done.returncode == 3
        *_, answer, come_back = (line.partition("pilotctl")[2] for line in done.stdout.splitlines())
        assert daemon.pilotctl(*answer.replace("allow|deny", "allow").split()).returncode == 0
        done = daemon.pilotctl(*come_back.split())
    assert done.returncode == 0
    assert "wrote it" in done.stdout and "\x1b" not in done.stdout


def test_yes_approves_the_plan_and_not_what_its_agent_asks(daemon):
    path = plan_file(daemon, daemon.agent_step("write('f')"), profile="ask")
    done = daemon.pilotctl("--json", "-y", "plan", "run", path)
    plan = json.loads(done.stdout)
    assert (done.returncode, plan["pending"][0]["kind"]) == (3, "permission")
    assert plan["pending"][0]["id"] in daemon.pilotctl("permissions").stdout
    assert daemon.pilotctl("plan", "cancel", plan["id"]).returncode == 0


def test_a_plan_is_edited_from_a_file_shown_and_listed(daemon):
    plan = daemon.propose({"id": "old", "command": "true"})
    path = plan_file(daemon, {"id": "new", "command": "true"})
    assert "revision 2" in daemon.pilotctl("plan", "edit", plan.id, path).stdout
    assert "1. new" in daemon.pilotctl("plan", "show", plan.id).stdout
    assert plan.id in daemon.pilotctl("plan", "list", "--status", "proposed").stdout
    assert daemon.pilotctl("plan", "approve", plan.id, "--revision", "1").returncode == 7


def test_call_reaches_any_method(daemon):
    plan = daemon.propose({"id": "a", "command": "true"})
    done = daemon.pilotctl("call", "plan.get", json.dumps({"plan_id": plan.id}))
    assert json.loads(done.stdout)["id"] == plan.id
    done = daemon.pilotctl("call", "plan.get", '{"plan_id": "x"}', "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["kind"]) == (2, "not_found")
    assert "not JSON" in daemon.pilotctl("call", "plan.get", "{").stderr


def test_a_remote_daemon_is_named_by_the_environment(daemon, tmp_path):
    remote = Daemon(tmp_path)
    remote.env |= {"PILOTD_URL": daemon.url, "PILOTD_TOKEN": daemon.token}
    assert json.loads(remote.pilotctl("call", "daemon.status").stdout)["pid"] == daemon.process.pid
    assert not remote.state.exists()


def test_a_local_daemon_is_started_once_and_can_be_stopped(idle_daemon):
    config = idle_daemon.root / "home/.config/pilotd/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text("lisen = 1")
    done = idle_daemon.pilotctl("plan", "list")
    assert done.returncode == 6 and 'Did you mean "listen"?' in done.stderr
    config.write_text('listen = "127.0.0.1:0"')
    try:
        assert "Started pilotd" in idle_daemon.pilotctl("plan", "list").stderr
        done = idle_daemon.pilotctl("plan", "any goal")
        assert "Started" not in done.stderr and "npm install" in done.stderr
    finally:
        assert "Stopped" in idle_daemon.pilotctl("daemon", "stop").stdout
    assert idle_daemon.pilotctl("daemon", "status").returncode == 6


def test_a_large_budget_is_printed_in_full(daemon):
    path = plan_file(daemon, {"id": "a", "command": "true"}, budget={"tokens": 2_000_001})
    assert "tokens unknown of 2000001" in daemon.pilotctl("plan", "run", path).stdout
