import json

from tests.client.cli.test_in_a_terminal import answer, exit_code
from tests.daemon.runs.test_agent_features import WITH_OPTIONS


def data(done):
    return json.loads(done.stdout)


def test_a_run_is_followed_listed_shown_and_archived(daemon):
    source = """
        say("Looking.\\n[completed] fake"); write("out", "kept")
        os.write(2, b"aside"); say("Done.")
    """
    done = daemon.pilotctl("run", "-", "--profile", "edit", input=daemon.script(source))
    assert done.returncode == 0
    assert (
        "  Looking.\n  [completed] fake\n" in done.stdout and "\n[completed] edit: " in done.stdout
    )
    run_id = data(daemon.pilotctl("runs", "--json", "--limit", "1"))["items"][0]["id"]
    assert "  Done." in daemon.pilotctl("show", run_id).stdout
    assert (
        data(daemon.pilotctl("show", run_id, "--json"))["transcript"][-1]["status"] == "completed"
    )
    assert daemon.pilotctl("files", run_id).stdout.split() == ["file", "4", "out"]
    assert daemon.pilotctl("cat", run_id, "out").stdout == "kept"
    assert daemon.pilotctl("log", run_id).stdout == "aside\n"
    daemon.pilotctl("archive", run_id)
    assert run_id not in daemon.pilotctl("runs").stdout
    assert run_id in daemon.pilotctl("runs", "--archived").stdout


def test_a_chat_is_carried_on_from_a_script(daemon):
    daemon.when_resumed("say(settings['model'] + ' ' + prompt)")
    done = daemon.pilotctl("run", "-i", daemon.script("say('hello')"), "--json")
    run_id = data(done)["id"]
    assert done.returncode == 3
    assert f"pilotctl reply {run_id} TEXT" in daemon.pilotctl("inbox").stdout
    assert "disconnected" in daemon.pilotctl("disconnect", run_id).stdout
    assert "large" in daemon.pilotctl("configure", run_id, "--model", "large").stdout
    assert data(daemon.pilotctl("draft", run_id, "later", "--json"))["draft"] == "later"
    assert daemon.pilotctl("connect", run_id).returncode == 3
    assert "  large again" in daemon.pilotctl("reply", run_id, "again").stdout
    assert daemon.pilotctl("interrupt", run_id).returncode == 7
    assert "completed" in daemon.pilotctl("finish", run_id).stdout


def test_a_chat_with_a_question_is_carried_on_in_a_terminal(daemon, terminal):
    source = """
        colour = dict(type="string", title="Colour", enum=["red", "green"])
        say(elicit("Which one?", ["colour"], colour=colour)["content"]["colour"] * 2)
        say("re: " + end_turn())
    """
    screen = terminal("run", "-i", daemon.script(source))
    answer(screen, "[a]nswer", "a")
    answer(screen, "Colour", "2")
    screen.expect_exact("greengreen")
    answer(screen, "Reply", "thanks")
    screen.expect_exact("re: thanks")
    answer(screen, "Reply", "/finish")
    assert exit_code(screen) == 0


def test_backends_are_tried_and_listed(daemon):
    assert "models:  small, large" in daemon.pilotctl("backends", "connect", "scripted").stdout
    assert "scripted: connected, scripted 1.0" in daemon.pilotctl("backends").stdout
    done = daemon.pilotctl("backends", "connect", "qwen")
    assert done.returncode == 1 and "npm install" in done.stdout


def test_a_mistyped_command_is_not_sent_to_a_model(daemon):
    for word in ("status", "lsit"):
        assert "invalid choice" in daemon.pilotctl("plan", word).stderr


def test_an_agents_own_options_are_set_and_shown(start_daemon):
    daemon = start_daemon(backends={"scripted": WITH_OPTIONS})
    run_id = data(daemon.pilotctl("run", "-i", "Hello", "--set", "web=true", "--json"))["id"]
    assert "speed=fast, web=true" in daemon.pilotctl("configure", run_id, "--set=speed=fast").stdout
    assert "OPTION=VALUE" in daemon.pilotctl("configure", run_id, "--set", "web").stderr


def test_a_limit_and_the_run_that_waits_for_it_are_explained(start_daemon):
    daemon = start_daemon()
    done = daemon.pilotctl("run", daemon.script("fail_turn('Rate limit. Try again in 1 hour.')"))
    assert done.returncode == 1 and "(rate_limited)" in done.stdout
    assert "The limit resets at" in daemon.pilotctl("backends").stdout
    run = daemon.chat("")
    daemon.until(lambda e: e.data.run and e.data.run.waiting_for, run_id=run.id)
    assert "waiting: The provider's limit" in daemon.pilotctl("show", run.id).stdout
    daemon.pilotctl("cancel", run.id)
    assert "[unsent] > @script" in daemon.pilotctl("show", run.id).stdout
