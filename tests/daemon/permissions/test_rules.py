"""Allow and deny rules, in the order of judgement. The profiles are in conftest.py."""

import random
import subprocess

import pytest

from tests.support.daemon import statuses


def outcome(daemon, profile, **request):
    explain = daemon.client.permission.explain
    return explain(workspace=daemon.workspace, profile=profile, **request).outcome


ALLOWED = [
    "git status",
    "git  'status' # why not",
    "uv run pytest",
    "uv run pytest -k 'a or b' tests/*.py 2>&1 | tail -5",
    "cd src && uv run pytest \\\n  -q; git status",
]
ASKED = [
    "git statusx",
    "uv run pytestx",
    "uv run pytest && make",
    "uv run pytest > out",
    "uv run pytest >& out",
    "uv run pytest $(make)",
    'uv run pytest "$X"',
    "uv run pytest <(make)",
    "uv run pytest &",
    "X=1 uv run pytest",
    "uv run pytes?",
    "cd / && uv run pytest",
    "uv run pytest; cat /etc/hosts",
    "uv run pytest\n\\\nmake",
    "uv run pytest \\ #; make",
    "uv run pytest\rmake",
    "uv run pytest '",
    "(uv run pytest)",
    "sh -c 'uv run pytest'",
]
DENIED = [
    "git push",
    "git status && git push origin main",
    "/usr/bin/git -C . --no-pager push",
    "g'i't pu\\sh",
    "git >/dev/null push",
    "X=1 env -i Y=2 git push",
    "env -S 'git push'",
    "sudo -u root nice -n 5 timeout 9 git push",
    "sh -c 'git push'",
    "bash -lc \"cd x; sh -c 'git push'\"",
    "eval git push",
    "echo $(git push) > x",
    'echo "`git push`"',
    "if true; then (git push); fi",
    "f() { git push; }",
    "sh <<E\ngit push\nE",
    "bash <<< 'git push'",
    "find . -exec git push \\;",
    "git push $WHERE",
    "rm -fr build",
    "rm build -r -f",
    "cat .env",
    "cp a/.env b",
    "echo x >> secrets/key",
    "sh -c 'cat secret?/*'",
    "tool --config=.env",
    "git show HEAD:.env",
    "cat .en*",
    "cd secrets && cat key",
]
UNCLEAR = [
    "$GIT push",
    "git $(echo push)",
    "sudo -u root timeout 9 $CMD",
    "find . -exec $CMD \\;",
    "git pus?",
    "echo push | xargs git",
    "echo git push | sh",
    'sh -c "$X"',
    'eval "$X"',
    "rm $FLAGS x",
    "git 'push",
    'cat "$PWD/.env"',
    "cat {.env,a}",
    "true\n\\\ngit push",
]
UNTOUCHED = [
    "git commit -m push",
    "echo git push",
    "rm -r build",
    "make > out",
    "grep -rn secrets .",
    'git commit -m "$(date)"',
    "sh build.sh",
    "timeout 9 make src/*.c",
    "find src -name '*.py'",
]


@pytest.mark.parametrize(
    ("profile", "expected", "commands"),
    [
        ("ruled", "allow", ALLOWED),
        ("ruled", "ask", ASKED),
        ("ruled_auto", "deny", DENIED),
        ("ruled_auto", "ask", UNCLEAR),
        ("ruled_auto", "allow", UNTOUCHED),
        ("ruled_read_only", "deny", ["uv run pytest", "cat .env"]),
        ("auto", "allow", DENIED + UNCLEAR),
    ],
)
def test_commands(daemon, profile, expected, commands):
    (daemon.workspace / "secrets").mkdir()
    (daemon.workspace / "secrets/key").touch()
    (daemon.workspace / ".env").touch()
    outcomes = {command: outcome(daemon, profile, command=command) for command in commands}
    assert outcomes == dict.fromkeys(commands, expected)


@pytest.mark.parametrize(
    ("profile", "request_", "expected"),
    [
        ("ruled", {"edit": "docs/a/b.md"}, "allow"),
        ("ruled", {"read": "/opt/manuals/x"}, "allow"),
        ("ruled", {"edit": "docs/../src/a"}, "ask"),
        ("ruled", {"edit": "docs/out/a"}, "ask"),
        ("ruled", {"edit": "docs/.env"}, "deny"),
        ("ruled_auto", {"read": "innocent"}, "deny"),
        ("ruled_auto", {"read": "a/secrets/b"}, "deny"),
        ("ruled_read_only", {"edit": "docs/a"}, "deny"),
        ("ruled", {"tool": "docs_search"}, "allow"),
        ("ruled", {"tool": "mail_send"}, "ask"),
        ("ruled_auto", {"tool": "docs_Delete_page"}, "deny"),
    ],
)
def test_paths_and_tools(daemon, profile, request_, expected):
    (daemon.workspace / "docs").mkdir()
    (daemon.workspace / "docs/out").symlink_to(daemon.workspace.parent)
    (daemon.workspace / "innocent").symlink_to(".env")
    assert outcome(daemon, profile, **request_) == expected


def test_the_record_names_the_rule(daemon):
    run = daemon.finished_chat("ask(command='uv run pytest'); ask(command='git push')", "ruled")
    requests = daemon.client.permission.list(run_id=run.id).items
    assert [(r.status, r.decided_by, r.rule) for r in requests] == [
        ("allowed", "rule", "allow_commands: uv run pytest *"),
        ("denied", "rule", "deny_commands: git push *"),
    ]


def test_deny_rules_stop_a_plans_own_commands_too(start_daemon):
    daemon = start_daemon(defaults={"deny_commands": ["touch *"], "sandbox": "off"})
    steps = [
        {"id": "command", "command": "env touch a"},
        {"id": "check", "command": "true", "check": "touch b", "profile": "auto"},
        {"id": "approved", "command": "$(echo true)"},
    ]
    plan = daemon.run_plan(*steps, on_failure="fail")
    assert statuses(plan) == {"command": "failed", "check": "failed", "approved": "completed"}
    assert plan.steps[0].error.kind == "denied" and not list(daemon.workspace.iterdir())
    assert len(daemon.client.permission.list(status="denied").items) == 2


PIECES = [
    *["git status", "uv run pytest", "uv run pytest a"] * 4,
    *("touch x", "git push", "ls", "x", "X=1", "cd .", "echo", "-q", "*", "sh -c", "E", "env"),
]
GLUE = [
    *[" ", " && ", "; ", " | ", "\n"] * 3,
    *("", " || ", " & ", "|&", " #", "#", "\\", "\\\n", " \\\n", "\\ ", "\r", "\t", "'", '"', "`"),
    *("$(", ")", "(", "{ ", "; }", ">", ">>", "<", " 2>&1", " >/dev/null", ">&", "<<", "<<<", "<("),
    *("$", "${", "}", "$((", "))", "!", "=", "\x0b", "\u00a0", ";;", "''", '""', "\\'", '\\"', "~"),
]


@pytest.mark.parametrize("seed", range(4))
def test_no_line_that_passes_has_another_effect_when_bash_runs_it(daemon, tmp_path, seed):
    """bash is the judge. Every program that it could find only records how it was called."""
    chance, programs, calls = random.Random(seed), tmp_path / "programs", tmp_path / "calls"
    programs.mkdir()
    for name in ("git", "uv", "touch", "ls", "x", "sh", "env"):
        (programs / name).write_text(
            f'#!/bin/sh\necho "{name} $*" | {daemon.root}/bin/head -1 >> {calls}\n'
        )
        (programs / name).chmod(0o755)
    passed = 0
    for _ in range(800):
        line = chance.choice(PIECES)
        for _ in range(chance.randint(1, 3)):
            line += "".join(chance.choices(GLUE, k=chance.choice([1, 1, 2]))) + chance.choice(
                PIECES
            )
        if outcome(daemon, "ruled", command=line) != "allow":
            continue
        passed += 1
        calls.write_text("")
        done = subprocess.run(
            [daemon.root / "bin/bash", "-c", "--", line],
            cwd=daemon.workspace,
            env={"PATH": str(programs)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        harmless = ("git status", "uv run pytest", "ls")
        for call in calls.read_bytes().decode().split("\n")[:-1]:
            assert any(f"{call} ".startswith(f"{start} ") for start in harmless), (line, call)
        assert not list(daemon.workspace.iterdir()), line
        assert b"not found" not in done.stderr, line
    assert passed > 25
