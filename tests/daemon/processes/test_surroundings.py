"""A sandboxed run finds what the user has installed, and never waits for a keyboard."""

import sys

import pytest

from tests.support.daemon import SCRIPTED
from tests.support.projects import printed, repository, sh, warning, with_mounts


def test_a_version_managers_programs_and_certificates_under_run_are_found(idle_daemon):
    daemon, shell = idle_daemon, "/run/user/7/fnm_multishells/12"
    sh(
        daemon,
        f"""mkdir -p ~/node/bin ~/node/lib; ln -s {sys.executable} ~/node/lib/real
        ln -s ../lib/real ~/node/bin/node""",
    )
    bind = "import socket; socket.socket(socket.AF_UNIX).bind('/run/user/7/tools/agent.sock')"
    with_mounts(
        daemon,
        f"""mount -t tmpfs run /run; mkdir -p /run/user/7/fnm_multishells /run/user/7/tools
        mkdir /run/secrets
        ln -s $HOME/node {shell}; echo CA > /run/secrets/ca.pem; touch /run/secrets/other
        touch /run/user/7/xauth; {sys.executable} -c "{bind}" """,
    )
    daemon.env |= {
        "PATH": f"{shell}/bin:{daemon.env['PATH']}",
        "XDG_RUNTIME_DIR": "/run/user/7",
        "NODE_EXTRA_CA_CERTS": "/run/secrets/ca.pem",
        "XAUTHORITY": "/run/user/7/xauth",
        "WITH_A_SOCKET": "/run/user/7/tools",
    }
    agent = {**SCRIPTED, "command": ["node", *SCRIPTED["command"][1:]]}
    daemon.configure({"defaults": {}, "backends": {"scripted": agent}})
    run = daemon.start().finished_chat("say('started')")
    assert (run.output_text, run.sandboxed) == ("started", True)
    command = "cat $NODE_EXTRA_CA_CERTS; ls /run/secrets; ls /run/user/7"
    assert printed(daemon, command, profile=None).split() == ["CA", "ca.pem", "fnm_multishells"]


def test_browsers_and_models_are_found_in_the_cache_and_cannot_be_changed(start_daemon):
    daemon = start_daemon(defaults={})
    kept = ["ms-playwright/chromium-1/chrome", "huggingface/hub/models--a--b/m", "other/deep/model"]
    for name in (*kept, "pip/wheel"):
        (path := daemon.root / "home/.cache" / name).parent.mkdir(parents=True)
        path.write_bytes(bytes(100_000))
    command = f"""cd $XDG_CACHE_HOME; cat {" ".join(kept)} | wc -c; ls
        mkdir -p ms-playwright/firefox-2 huggingface/hub/.locks; touch other/deep/lock
        for name in {" ".join(kept)}; do touch $name 2>/dev/null || echo refused; done"""
    assert printed(daemon, command, profile=None).split() == [
        *("300000", "huggingface", "ms-playwright", "other", "refused", "refused", "refused")
    ]
    sh(daemon, "cd ~/.cache/ms-playwright; test ! -e firefox-2; mv chromium-1 chromium-3")
    listed = printed(daemon, "ls $XDG_CACHE_HOME/ms-playwright", profile=None)
    assert listed.split() == ["chromium-3", "firefox-2"]


def test_a_link_in_the_cache_does_not_lead_the_daemon_out_of_it(start_daemon):
    daemon = start_daemon(defaults={})
    printed(daemon, f"ln -s {daemon.workspace} $XDG_CACHE_HOME/ms-playwright", profile=None)
    sh(daemon, "mkdir -p ~/.cache/ms-playwright/chromium-1; ln -s nowhere dangling-1")
    printed(daemon, "true", profile=None)
    assert [path.name for path in daemon.workspace.iterdir()] == ["dangling-1"]


@pytest.mark.parametrize("defaults", [{}, {"sandbox": "off"}])
def test_no_editor_or_prompt_waits_for_a_keyboard(idle_daemon, defaults):
    daemon, stuck = idle_daemon, "sleep 600; :"
    repository(daemon)
    sh(daemon, f"git config core.editor '{stuck}'")
    daemon.env |= dict.fromkeys(("EDITOR", "VISUAL", "GIT_SEQUENCE_EDITOR", "GIT_ASKPASS"), stuck)
    daemon.configure({"defaults": defaults})
    command = """git commit -q --amend; git rebase -q -i --root; $EDITOR a.txt; read line || true
        printf 'protocol=https\\nhost=a.invalid\\n' | git credential fill 2>&1 || true"""
    assert "terminal prompts disabled" in printed(daemon.start(), command, profile=None)


def test_a_check_in_watch_mode_gets_a_notice_and_a_hint_that_names_the_cause(start_daemon):
    daemon = start_daemon(limits={"idle_timeout": 0.3, "run_timeout": 3})
    step = {"id": "a", "command": "true", "check": "echo 1 passed; sleep 600"}
    [step] = daemon.run_plan(step, on_failure="fail").steps
    assert step.error.kind == "time_limit"
    assert "watch mode" in step.error.hint and "raise" not in step.error.hint
    notices = [item.text for item in daemon.transcript(step.run_id, "status")]
    assert "The check has printed nothing" in notices[-2] and "watch mode" in notices[-2]


def test_a_missing_sandbox_is_logged_warned_of_and_tried_again_after_a_repair(idle_daemon):
    daemon, program = idle_daemon, idle_daemon.root / "bin/bwrap"
    repaired = daemon.root / "repaired"
    real, refusal = program.resolve(), "bwrap: setting up uid map: Permission denied"
    program.unlink()
    program.write_text(
        f'#!/bin/sh\ntest -e {repaired} && exec {real} "$@"\necho {refusal} >&2; exit 1\n'
    )
    program.chmod(0o755)
    daemon.configure({"defaults": {}})
    assert refusal in daemon.start().wait_for_log("sandbox.unavailable")["reason"]
    plan = daemon.propose({"id": "a", "command": "true"}, isolation="copy")
    text = warning(plan, "There is no sandbox")
    assert refusal in text and "/etc/apparmor.d/bwrap" in text
    assert text in daemon.pilotctl("plan", "watch", plan.id).stdout
    repaired.touch()
    plan = daemon.client.plan.approve(plan.id, revision=1)
    assert (plan.warnings, plan.copy.at_project_path) == ([], True)
    assert daemon.client.run.get(daemon.client.plan.wait(plan.id).steps[0].run_id).sandboxed
