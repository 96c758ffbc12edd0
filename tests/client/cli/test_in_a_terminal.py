import re
from pathlib import Path

import pexpect

from tests.support.projects import repository, sh

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b2J\r\u202e[red]x[/red] [/oops] :smile:"


def answer(screen, question, reply):
    screen.expect_exact(question)
    screen.expect_exact(":")
    screen.sendline(reply)


def exit_code(screen):
    screen.expect(pexpect.EOF)
    return screen.wait()


def test_a_goal_is_revised_edited_approved_and_watched(daemon, terminal):
    gate = daemon.gate()
    work = daemon.script(f"ask(command='make all'); write('f'); {gate.python}; report('built it')")
    steps = [
        {
            "id": "build",
            "title": "Build",
            "instruction": work,
            "tool_hint": "make",
            "check": "ls f",
        },
        {"id": "ship", "title": "Ship", "command": "echo DRAFT", "depends_on": ["build"]},
    ]
    goal = daemon.script(f"say(dict(steps={steps} if 'ship it' in prompt else {steps[:1]}))")
    screen = terminal("plan", goal, "--profile", "edit", EDITOR="sed -i s/DRAFT/edited/")
    # The planner of a revision is shown the steps, whose instruction names another script.
    answer(screen, "Run this plan?", "v")
    screen.expect_exact("What should change?")
    screen.sendline(f"ship it {goal}")
    for shown in ("revision 2", "tools:   make", "check:   ls f", "after:   build"):
        screen.expect_exact(shown)
    answer(screen, "Run this plan?", "")
    answer(screen, "Run this plan?", "e")
    screen.expect_exact("echo edited")
    answer(screen, "Run this plan?", "a")
    screen.expect_exact("make all")
    answer(screen, "Allow?", "y")
    screen.expect_exact("\x1b[1;36mrunning   build: Build (iteration 2/10)")
    gate.open()
    for shown in ("completed build", "built it", "completed ship", "edited", "2 of 2 steps"):
        screen.expect_exact(shown)
    screen.expect_exact("added    f (+1 -0)")
    answer(screen, "Now", "d")
    screen.expect_exact("+++ b/f")
    assert not (daemon.workspace / "f").exists()
    answer(screen, "Now", "a")
    assert exit_code(screen) == 0
    assert (daemon.workspace / "f").read_text() == "x"


def test_ctrl_c_detaches_and_watch_comes_back(daemon, terminal):
    gate = daemon.gate()
    plan = daemon.propose({"id": "a", "command": gate.command})
    screen = terminal("plan", "watch", plan.id)
    screen.expect_exact("Run this plan?")
    screen.sendintr()
    assert exit_code(screen) == 130

    screen = terminal("plan", "watch", plan.id, "--yes")
    screen.expect_exact("running   a")
    screen.sendintr()
    screen.expect_exact(f"pilotctl plan watch {plan.id}")
    assert exit_code(screen) == 130

    screen = terminal("plan", "watch", plan.id)
    screen.expect_exact("running   a")
    gate.open()
    assert exit_code(screen) == 0


def test_a_question_settled_elsewhere_is_withdrawn(daemon, terminal):
    plan = daemon.propose({"id": "a", "command": "false"})
    screen = terminal("plan", "watch", plan.id)
    screen.expect_exact("Run this plan?")
    daemon.client.plan.approve(plan.id, revision=1)
    screen.expect_exact("settled elsewhere")
    answer(screen, "a did not complete. Now", "b")
    assert exit_code(screen) == 1


def test_an_edit_that_is_refused_is_not_lost(daemon, terminal):
    plan = daemon.propose({"id": "a", "command": "true"})
    screen = terminal("plan", "watch", plan.id, EDITOR="sed -i s/^command/comand/")
    answer(screen, "Run this plan?", "e")
    screen.expect_exact('Did you mean "command"?')
    answer(screen, "[e]dit again", "k")
    screen.expect(r"Your edits are in (\S+)\.\s")
    assert 'comand = "true"' in Path(screen.match[1]).read_text()
    answer(screen, "Run this plan?", "r")
    assert exit_code(screen) == 4


def test_escape_sequences_and_markup_are_shown_not_obeyed(daemon, terminal):
    gate = daemon.gate()
    source = f"ask(command={HOSTILE!r}); {gate.python}; report({HOSTILE!r})"
    plan = daemon.propose(
        daemon.agent_step(source, title=HOSTILE, tool_hint=HOSTILE), profile="ask"
    )
    screen = terminal("plan", "watch", plan.id, "--yes")
    answer(screen, "Allow?", "n")
    screen.expect_exact("running   a: \\x1b]0;owned")
    gate.open()
    assert exit_code(screen) == 0
    plain = (daemon.pilotctl("plan", "show", plan.id, *flag).stdout for flag in ([], ["--json"]))
    for output in (screen.logfile_read.getvalue(), *plain):
        assert not re.search("\x1b]|\x1b\\[2J|[\x07\x9b\u202e]", output)
        assert "[red]x[/red] [/oops] :smile:" in output


def test_a_retry_can_refresh_and_a_change_of_branch_is_asked_about(daemon, terminal):
    repository(daemon, ignored="out")
    plan = daemon.propose({"id": "a", "command": "cat needed && touch made out"}, isolation="copy")
    screen = terminal("plan", "watch", plan.id)
    screen.expect_exact("warning: There is no sandbox")
    answer(screen, "Run this plan?", "a")
    screen.expect_exact("refresh and retry")
    sh(daemon, "touch needed")
    screen.sendline("f")
    screen.expect_exact("Steps wrote ignored files: out.")
    screen.expect_exact("Now")
    sh(daemon, "git checkout -qb other")
    screen.sendline("a")
    screen.expect_exact("You have changed branch")
    answer(screen, "Apply?", "n")
    answer(screen, "Now", "l")
    assert exit_code(screen) == 0
    assert not (daemon.workspace / "made").exists()
