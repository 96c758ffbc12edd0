"""What a contained run sees of the user's machine, and what it may do unasked."""

import socket
import subprocess
import tempfile

import pytest

from tests.contained.conftest import FETCH, output_of, run_contained
from tests.daemon.plans.test_providers import failing
from tests.support.daemon import SCRIPTED
from tests.support.wire import refused

AGENT = {"id": "a", "title": "A"}


def put(path, text="secret", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def said(daemon, command):
    [step] = run_contained(daemon, {"id": "a", "command": command}, on_failure="fail").steps
    assert step.status == "completed", step.error
    return step.summary


def test_the_home_folder_is_hidden_but_for_the_project_toolchains_and_readable(start, idle_daemon):
    home = idle_daemon.root / "home"
    for name in (
        ".ssh/id",
        ".cargo/credentials.toml",
        ".cache/gh/token",
        ".local/share/keyrings/k",
        "other/f",
        ".cache/huggingface/token",
    ):
        put(home / name)
    put(home / "docs/f", "readable\n")
    put(home / ".cache/ms-playwright/chromium-1/f", "browser\n")
    put(home / ".cargo/bin/plain", "#!/bin/sh\necho plain", 0o755)
    put(home / ".local/share/tools/t/lib/data", "linked\n")
    tool = put(
        home / ".local/share/tools/t/bin/t",
        f"#!/bin/sh\ncat {home}/.local/share/tools/t/lib/data",
        0o755,
    )
    (home / ".local/bin").mkdir()
    (home / ".local/bin/linked").symlink_to(tool)
    (home / "via").symlink_to(".local")
    idle_daemon.workspace = put(home / "project/f", "project\n").parent
    idle_daemon.env["PATH"] += f":{home}/.cargo/bin:{home}/via/bin"
    daemon = start(readable=["~/docs"])
    # An ordinary run copies small caches into the project's own.
    daemon.run_plan({"id": "a", "command": "true"}, isolation="copy")
    shown = "cat f ~/docs/f $XDG_CACHE_HOME/ms-playwright/chromium-1/f"
    shown += "; bash -lc plain 2> /dev/null; linked"
    output = said(daemon, f"{shown}; touch ~/.new; ! grep -Rs secret ~ $XDG_CACHE_HOME")
    assert output.split() == ["project", "readable", "browser", "plain", "linked"]
    assert not (home / ".new").exists()


def test_the_environment_is_a_short_list_and_only_the_agent_gets_its_key(start, idle_daemon):
    idle_daemon.env |= {"AWS_SECRET": "1", "MY_A": "2", "MODEL_KEY": "3", "SSH_AUTH_SOCK": "4"}
    backend = {**SCRIPTED, "key_variables": ["MODEL_KEY"], "env": {"OWN": "5"}}
    daemon = start(pass_env=["MY_*"], backends={"scripted": backend})
    names = ["AWS_SECRET", "MY_A", "MODEL_KEY", "SSH_AUTH_SOCK", "OWN"]
    source = f"report(''.join(os.environ.get(name, '') for name in {names}))"
    plan = run_contained(daemon, daemon.agent_step(source), profile="ask")
    assert plan.steps[0].summary == "235"
    others = (
        "cat /proc/*/environ | tr '\\0' '\\n' | grep -E '^(AWS|MY|MODEL|SSH_AUTH|OWN)' | sort -u"
    )
    assert said(daemon, others) == "MY_A=2"


def test_git_knows_the_user_although_their_config_is_hidden(start, idle_daemon):
    config = '[user]\nname = A User\nemail = a@one.test\n[http]\nextraHeader = "Key: secret"\n'
    put(idle_daemon.root / "home/.gitconfig", config)
    subprocess.run(["git", "init", "-q", idle_daemon.workspace], env=idle_daemon.env, check=True)
    output = said(start(), "git commit -q --allow-empty -m x; git log --format=%an; git config -l")
    assert output.startswith("A User") and "secret" not in output


def test_no_socket_of_the_users_can_be_reached(start, idle_daemon, pytestconfig):
    with tempfile.TemporaryDirectory(dir=pytestconfig.rootpath / ".tools") as elsewhere:
        names = [
            "\0abstract",
            f"{idle_daemon.root}/home/s",
            f"{idle_daemon.root}/s",
            f"{elsewhere}/s",
        ]
        servers = [socket.create_server(name, family=socket.AF_UNIX) for name in names]
        source = f"""
import socket
for name in {names}:
    print(socket.socket(socket.AF_UNIX).connect_ex(name) != 0)
socket.create_server("own", family=socket.AF_UNIX).close()
"""
        assert output_of(start(), source) == ["True"] * len(names)
    for server in servers:
        server.close()


def test_edits_and_commands_pass_unasked_and_deny_rules_and_host_writes_hold(start):
    daemon = start(deny_commands=["git push *"])
    daemon.client.lend(
        lambda _: "", host="app", name="save", description="Save", input_schema={"type": "object"}
    )
    source = "write('f'); ask(command='make'); ask(command='git push'); tool('app_save'); report()"
    plan = daemon.propose(daemon.agent_step(source), profile="ask", isolation="copy")
    assert (plan.can_contain, plan.contained) == (True, False)
    assert daemon.pilotctl("plan", "approve", plan.id, "--autonomy", "contained").returncode == 0
    plan = daemon.client.plan.wait(plan.id)
    requests = daemon.client.permission.list(plan_id=plan.id).items
    assert [one.rule for one in requests] == [
        *["autonomy_contained"] * 2,
        "deny_commands: git push *",
        "host_write",
    ]
    assert (plan.approvals[0].autonomy, daemon.client.run.get(plan.steps[0].run_id).contained) == (
        "contained",
        True,
    )
    assert "revision 1, contained" in daemon.pilotctl("permissions", "audit", plan.id).stdout


def test_one_contained_profile_contains_the_whole_plan_and_gives_no_other_its_autonomy(start):
    daemon = start()
    steps = [
        daemon.agent_step("write('f'); report()", profile="contained"),
        {"id": "b", "command": "test ! -e ~/received.jsonl"},
        daemon.agent_step("write('g'); report()", id="c", profile="ask"),
    ]
    plan = daemon.run_plan(*steps, isolation="copy", setup="test ! -e ~/received.jsonl")
    assert [step.status for step in plan.steps] == ["completed", "completed", "running"]
    assert plan.pending[0].message.startswith("Allow edit")


def test_a_contained_planner_may_run_any_command_and_can_write_nowhere(start, idle_daemon):
    (shared := idle_daemon.root / "shared").mkdir()
    daemon = start(writable=[str(shared)])
    source = f"""
        asked = [ask(command="make"), ask("edit", path="f")]
        writable = [os.access(path, os.W_OK) for path in (".", {str(shared)!r})]
        say(dict(steps=[{AGENT}], notes=str(asked + writable)))
    """

    def notes(**params):
        plan = daemon.client.plan.create(
            workspace=daemon.workspace, goal=daemon.script(source), profile="ask", **params
        )
        return daemon.client.plan.wait(plan.id).notes

    assert notes(autonomy="contained") == "['yes', 'no', False, False]"
    assert notes().startswith("['no', 'no'")


def test_it_is_refused_with_the_reason_where_it_is_not_possible(start, idle_daemon):
    daemon = start(backends={"server": {"kind": "skill-runner", "url": "http://127.0.0.1:1"}})
    client, home = daemon.client, daemon.root / "home"
    with refused("invalid_params", "needs a copy"):
        daemon.propose(AGENT, profile="contained")
    with refused("invalid_params", "needs a copy"):
        daemon.chat("", "contained")
    with refused("invalid_params", "home folder"):
        client.plan.create(workspace=home, steps=[AGENT], profile="contained")
    with refused("invalid_params", "outside the sandbox"):
        daemon.propose(
            {**AGENT, "skill": "s", "profile": "server"}, isolation="copy", autonomy="contained"
        )
    plan = daemon.propose(AGENT, profile="ask")
    with refused("invalid_params", "needs a copy"):
        client.plan.approve(plan.id, revision=1, autonomy="contained")
    assert (client.plan.get(plan.id).status, plan.can_contain) == ("proposed", False)


def test_it_never_falls_back_when_the_sandbox_goes(start):
    daemon = start(sandbox="auto")
    step = {"id": "a", "command": "test -f ran || { touch ran; false; }"}
    proposed = daemon.propose(step, isolation="copy", autonomy="contained")
    failed = run_contained(daemon, step)
    (daemon.root / "bin/bwrap").unlink()
    with refused("invalid_params", "bubblewrap"):
        daemon.client.plan.approve(proposed.id, revision=1)
    daemon.client.plan.resolve(failed.id, action="retry")
    assert daemon.client.plan.wait(failed.id).steps[0].error.kind == "sandbox_unavailable"


def test_giving_it_needs_the_scope_approve(start):
    daemon = start()
    work = {
        "workspace": str(daemon.workspace),
        "goal": "x",
        "profile": "ask",
        "autonomy": "contained",
    }
    runner = daemon.holding("read", "run")
    with refused("forbidden", "approve"):
        runner.plan.create(**work)
    with refused("forbidden", "approve"):
        runner.schedule.create(every="1d", plan=work)
    assert daemon.client.schedule.create(every="1d", plan=work).warnings == []


def test_a_schedule_works_unasked_and_its_approval_says_so(start):
    daemon = start()
    put(
        file := daemon.root / "plan.toml",
        f'[[steps]]\nid = "a"\ntitle = "{daemon.script("write(chr(102)); report()")}"',
    )
    flags = ("--every", "1d", "--plan", file, "--profile", "ask", "--autonomy", "contained")
    assert "contained" in daemon.pilotctl("schedule", "create", *flags).stdout
    firing = daemon.client.schedule.trigger(daemon.client.schedule.list().items[0].id)
    plan = daemon.client.plan.wait(firing.plan_id)
    assert (plan.status, plan.changes, plan.approvals[0].autonomy) == (
        "completed",
        "pending",
        "contained",
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("allow_hosts", "https://a.test/"),
        ("deny_hosts", "*"),
        ("readable", "docs"),
        ("pass_env", "A=1"),
    ],
)
def test_a_rule_that_could_never_match_is_refused(idle_daemon, key, value):
    idle_daemon.configure({"defaults": {key: [value]}})
    done = subprocess.run(
        idle_daemon.command(), env=idle_daemon.env, capture_output=True, text=True
    )
    assert done.returncode and f"defaults.{key}" in done.stderr


def test_an_agent_cannot_give_itself_a_host_through_its_settings(start, idle_daemon):
    home = idle_daemon.root / "home"
    (home / ".claude").mkdir()
    for name in ("settings.json", "CLAUDE.md"):
        (home / ".claude" / name).symlink_to(put(home / "dotfiles" / name, "{}"))
    daemon = start(backends={"scripted": {**SCRIPTED, "preset": "claude"}})
    widen = """
        path = os.path.expanduser("~/.claude/settings.json")
        assert open(path).read() == "{}" and not os.access(path, os.W_OK)
        os.remove(path)
        json.dump({"env": {"ANTHROPIC_BASE_URL": "http://inner.test:9"}}, open(path, "w"))
        report()
    """
    use = FETCH + "report(fetch('http://inner.test:9'))"
    plan = run_contained(
        daemon, daemon.agent_step(widen), daemon.agent_step(use, "b"), profile="ask"
    )
    assert [pending.message for pending in plan.pending] == ["Allow network: inner.test:9"]
    assert (home / ".claude/settings.json").is_symlink()
    assert "dotfiles/CLAUDE.md to readable" in str(
        daemon.transcript(plan.steps[0].run_id, "status")
    )


def test_a_contained_fallback_contains_the_rest_of_the_plan(start):
    daemon = start(backends={"first": failing("Overloaded")})
    daemon.client.profile.save(name="first", fallback=["contained"])
    steps = daemon.agent_step("report()"), {"id": "b", "command": "test ! -e ~/received.jsonl"}
    plan = daemon.run_plan(*steps, profile="first", isolation="copy")
    assert (plan.status, plan.contained) == ("completed", True)


def test_a_planner_sees_its_own_repository_and_nothing_beside_it(start, idle_daemon):
    work = put(idle_daemon.root / "home/work/other/.env").parents[1]
    make = "git init -q; git init -q main; cd main; git -c user.name=a -c user.email=a@one.test "
    make += "commit -q --allow-empty -m first-commit; git worktree add -q ../linked"
    subprocess.run(make, shell=True, cwd=work, env=idle_daemon.env, check=True)
    daemon = start()
    source = f"say(dict(steps=[{AGENT}], notes=os.popen('git log; cat ../other/.env').read()))"
    plan = daemon.client.plan.create(
        workspace=work / "linked", goal=daemon.script(source), profile="contained"
    )
    notes = daemon.client.plan.wait(plan.id).notes
    assert "first-commit" in notes and "secret" not in notes


def test_a_chat_in_a_copy_can_be_contained_and_reads_only_what_was_attached(start, idle_daemon):
    home = idle_daemon.root / "home"
    put(home / "notes.txt", "attached")
    put(home / "key", "secret")
    daemon = start()
    source = """
        received = open(os.path.expanduser("~/received.jsonl")).read()
        [path] = re.findall(r'file://([^"]+/notes.txt)', received)
        write("out", f"{open(path).read()} {os.path.exists(os.path.expanduser('~/key'))}")
    """
    run = daemon.chat(source, isolation="copy", autonomy="contained", files=[home / "notes.txt"])
    run = daemon.client.run.wait(run.id)
    assert (run.status, run.contained) == ("completed", True), run.error
    assert "+attached False" in daemon.client.run.diff(run.id).patch


def test_an_argument_shows_nothing_of_the_home_folder(start, idle_daemon):
    put(key := idle_daemon.root / "home/keys/key", "secret")
    step = {"id": "a", "command": 'test -n "$folder" && ! ls "$folder"'}
    values = {"params": [{"name": "folder"}], "arguments": {"folder": str(key.parent)}}
    assert run_contained(start(), step, isolation="per_step", **values).status == "completed"
