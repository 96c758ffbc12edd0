"""Answers that are remembered for a prefix, or for all edits."""

import os
import shutil
import subprocess
from pathlib import PurePath
from random import Random

import pytest

from pilotd.config import ProfileConfig
from pilotd.permissions.policy import Scope, judge, wider_subjects
from pilotd.permissions.resolving import action_of
from pilotd.processes.paths import AS_ON_DISK
from pilotd_protocol import Grant, GrantSubject, PermissionDetail, ToolKind
from pilotd_protocol.base import now
from tests.daemon.permissions.test_fuzzed_lines import PIECES
from tests.support.wire import refused

PREFIXES = {
    "pytest -q tests/a.py::test_b": "pytest",
    "cd src && pytest -x 2>&1 | tail -20": "pytest",
    "npm test -- --run": "npm test",
    "npm run lint": "npm run lint",
    "git commit -m /any/words": "git commit",
    "cargo test --all": "cargo test",
    "uv run pytest -q": "uv run pytest",
    ".venv/bin/python -m pytest -q": ".venv/bin/python -m pytest",
    "python3 -m pip install x": "python3 -m pip install",
    "node scripts/build.js --fast": "node scripts/build.js",
    "bash scripts/test.sh": "bash scripts/test.sh",
    "terraform plan -out x": "terraform plan",
    "gh pr view 1": "gh pr view",
    "julia test.jl": "julia test.jl",
    "./scripts/check --all": "./scripts/check",
}
WITHOUT = [
    *("python3.13t -c 1", "R -e 1", "xvfb-run -a pytest", "pixi run test", "terraform -version"),
    *("rm a.txt", "rm build", "make test -E x", "make test deploy", "git fetch --upload-p=x ."),
    *("python", "python3.12 -c 1", "/usr/bin/python3 -", "python -m timeit x", "node -e 1"),
    *("bash -c ls", "sh", "sh /dev/stdin", "env make", "sudo make test", "xargs rm", "timeout 1 x"),
    *("uv run python -c 1", "uv run --with x y", "npx -c x", "npm run", "git -c a=b commit", "git"),
    *("git config a b", "sed -i 1d f", "find . -delete", "go test -exec x", "make test SHELL=x"),
    *("pytest; make test", "pytest > out", "pytest $X", "A=1 pytest", "pytest /etc", "rm .git/x"),
    *("pytest -o/etc/x", "cd .. && pytest"),
]


def judged(line, folder, prefix=None):
    subject = GrantSubject(kind=ToolKind.EXECUTE, command=prefix, match="prefix")
    ids = dict.fromkeys(
        ("id", "permission_id", "principal", "workspace", "profile", "run_id", "plan_id"), "g"
    )
    grant = Grant(**ids, decision="allow", subject=subject, scope="run", created_at=now())
    scope = Scope(ProfileConfig(), "ask", PurePath(folder), PurePath(folder), grants=[grant])
    detail = PermissionDetail(tool="sh", command=line)
    return action_of(ToolKind.EXECUTE, detail, str(folder), AS_ON_DISK), scope


def test_the_prefix_is_never_a_way_to_run_anything(tmp_path):
    def prefix(line):
        subject = wider_subjects(*judged(line, tmp_path)).get("prefix")
        return subject and subject.command

    expected = PREFIXES | dict.fromkeys(WITHOUT)
    assert {line: prefix(line) for line in expected} == expected
    for line, start in PREFIXES.items():
        assert judge(*judged(line, tmp_path, start)).rule == "grant: g", line


@pytest.mark.timeout(1200)
def test_no_prefix_grant_passes_a_line_with_another_effect(tmp_path, pytestconfig):
    """bash runs each random line that passes, among stand-ins that note how they were called."""
    programs, folder, trace = tmp_path / "bin", tmp_path / "work", tmp_path / "trace"
    programs.mkdir(), folder.mkdir()
    for name in ("ok", "okay", "bad"):
        (programs / name).write_text(f'#!/bin/sh\nprintf "%s\\0" "{name} $1" >> {trace}\n')
        (programs / name).chmod(0o755)
    for name in ("bash", "sh", "env"):
        (programs / name).symlink_to(shutil.which(name))
    pieces = [*PIECES, *["ok go", " ", " x", " && ok go", "ok stop", "okay go", "ne"] * 6]
    random, ran = Random(pytestconfig.option.seed), 0
    for _ in range(100_000 if pytestconfig.option.long else 3000):
        line = "ok go" * (random.random() < 0.7) + "".join(
            random.choices(pieces, k=random.randint(1, 5))
        )
        if judge(*judged(line, folder, "ok go")).outcome == "allow":
            trace.write_text("")
            options = {"cwd": folder, "env": {"PATH": programs}, "capture_output": True}
            subprocess.run([programs / "bash", "-c", "--", line], input=b"", **options)
            assert set(trace.read_text().split("\0")) <= {"ok go", ""}, line
            assert not os.listdir(folder), line
            ran += 1
    assert ran > 100


def asked_after_remembering(daemon, source, decision, match):
    """Remember the answer to a chat's first request. Returns it, and how each later one went."""
    client = daemon.client
    run = client.run.wait(daemon.chat(source).id)
    first = client.permission.decide(
        run.pending[0].id, decision=decision, remember="run", match=match
    )
    while not (run := client.run.wait(run.id)).final:
        client.permission.decide(run.pending[0].id, decision="deny")
    later = client.permission.list(run_id=run.id).items[1:]
    return first, [one.status if one.decided_by == "rule" else "asked" for one in later]


def test_a_prefix_covers_other_arguments_and_nothing_else(daemon):
    lines = ["npm test", "npm test -- -u | tail", "npm tester", "npm publish", "npm test; rm x"]
    source = f"for text in {lines}: ask(command=text)"
    first, later = asked_after_remembering(daemon, source, "allow", "prefix")
    assert (first.prefix, first.matches, first.match) == ("npm test", ["exact", "prefix"], "prefix")
    assert later == ["allowed", "asked", "asked", "asked"]


def test_a_denied_prefix_is_as_broad_as_a_deny_rule(daemon):
    lines = ["git push", "sh -c 'git push -f'", "git commit"]
    source = f"for text in {lines}: ask(command=text)"
    assert asked_after_remembering(daemon, source, "deny", "prefix")[1] == ["denied", "asked"]


def test_a_kind_covers_the_edits_that_the_autonomy_edit_would(daemon):
    source = """
        write('a'); write('b'); ask('delete', path='c')
        write('../d'); write('.git/config'); ask(command='touch e')
    """
    later = asked_after_remembering(daemon, source, "allow", "kind")[1]
    assert later == ["allowed", "allowed", "asked", "asked", "asked"]


def test_a_wider_grant_settles_the_requests_that_wait_already(daemon):
    steps = [daemon.agent_step(f"write('{id}'); report()", id=id) for id in "ab"]
    plan = daemon.run_plan(*steps, profile="ask", max_parallel=2)
    daemon.until(lambda e: e.data.plan and len(e.data.plan.pending) == 2, plan_id=plan.id)
    answer = (
        "permissions",
        "allow",
        plan.pending[0].id,
        "--remember",
        "workspace",
        "--match",
        "kind",
    )
    assert daemon.pilotctl(*answer).returncode == 0
    assert daemon.client.plan.wait(plan.id).status == "completed"
    assert "all edits in the workspace" in daemon.pilotctl("permissions", "grants").stdout
    daemon.client.grant.revoke(daemon.client.grant.list(workspace=daemon.workspace).items[0].id)


def test_a_match_that_the_request_does_not_offer_is_refused(daemon):
    run = daemon.client.run.wait(daemon.chat("ask(command='python -c 1')").id)
    for match, remember in (("prefix", "run"), ("kind", "run"), ("prefix", "once")):
        with refused("invalid_params", "match"):
            daemon.client.permission.decide(
                run.pending[0].id, decision="allow", remember=remember, match=match
            )
    assert daemon.client.permission.get(run.pending[0].id).status == "pending"
    daemon.client.run.cancel(run.id)
