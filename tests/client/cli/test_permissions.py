import json

from tests.client.cli.test_in_a_terminal import answer, exit_code


def test_a_command_is_explained(daemon):
    done = daemon.pilotctl("permissions", "explain", "env git push", "--profile", "ruled")
    assert done.stdout == "deny (profile ruled; deny_commands: git push *)\n"


def test_an_answer_is_remembered_audited_and_revoked(daemon, terminal):
    source = "ask(command='make'); ask(command='make'); ask(command='git push'); report()"
    plan = daemon.propose(daemon.agent_step(source), profile="ruled")
    screen = terminal("plan", "watch", plan.id, "--yes")
    answer(screen, "Allow?", "w")
    assert exit_code(screen) == 0
    grant = json.loads(daemon.pilotctl("permissions", "grants", "--json").stdout)["items"][-1]["id"]
    trail = daemon.pilotctl("permissions", "audit", plan.id).stdout.splitlines()[1:]
    assert [" ".join(line.split()[2:]) for line in trail] == [
        "approved owner revision 1",
        'allowed owner, for the workspace step "a" on scripted: execute make',
        f'allowed grant: {grant} step "a" on scripted: execute make',
        'denied deny_commands: git push * step "a" on scripted: execute git push',
    ]
    assert daemon.pilotctl("permissions", "revoke", grant).returncode == 0
    assert grant not in daemon.pilotctl("permissions", "grants").stdout


def test_without_a_terminal_changes_wait_for_a_command(daemon):
    plan = daemon.propose({"id": "a", "command": "echo x > f"}, isolation="copy")
    done = daemon.pilotctl("plan", "watch", plan.id, "--yes")
    assert (done.returncode, list(daemon.workspace.iterdir())) == (0, [])
    assert f"pilotctl plan diff|apply|discard {plan.id}" in done.stdout
    assert "added    f" in daemon.pilotctl("plan", "diff", plan.id, "--stat").stdout
    assert (
        "not in a repository" in daemon.pilotctl("plan", "apply", plan.id, "--branch", "b").stderr
    )
    assert "discarded" in daemon.pilotctl("plan", "discard", plan.id).stdout
