"""What each autonomy passes, asks about and denies."""

from functools import partial

import pytest

AUTONOMIES = ("read_only", "ask", "edit", "auto")
READING, READING_OUTSIDE, EDITING, THE_REST = "YYYY", "???Y", "N?YY", "N??Y"

CASES = [
    ("read", {"path": "src/a.py"}, READING),
    ("search", {"pattern": "*.py"}, READING),
    ("execute", {"command": "git log --oneline -5 | head -3"}, READING),
    ("execute", {"command": "grep -rn 'two words' src"}, READING),
    ("execute", {"command": "grep -rnE 'a|b' . 2>/dev/null && cd src; echo; ls *.py"}, READING),
    ("execute", {"command": "git log --oneline -- x"}, READING),
    ("execute", {"command": r'grep "a\|b$" f | grep /api/users'}, READING),
    ("execute", {"command": "rg --files /etc"}, READING_OUTSIDE),
    ("execute", {"command": "cat l*/secret l*"}, READING_OUTSIDE),
    ("execute", {"command": "cd .. && ls"}, READING_OUTSIDE),
    ("read", {}, READING_OUTSIDE),
    ("read", {"path": "../beside"}, READING_OUTSIDE),
    ("read", {"path": "link/secret"}, READING_OUTSIDE),
    ("read", {"path": "~/.ssh/key"}, READING_OUTSIDE),
    ("read", {"path": "nul\0"}, READING_OUTSIDE),
    ("search", {"pattern": "../**"}, READING_OUTSIDE),
    ("execute", {"command": "cat /etc/hosts"}, READING_OUTSIDE),
    ("execute", {"command": "ls", "workdir": "/etc"}, READING_OUTSIDE),
    ("edit", {"path": "new/file"}, EDITING),
    ("delete", {"path": "old"}, EDITING),
    ("edit", {}, THE_REST),
    ("edit", {"path": "link/file"}, THE_REST),
    ("edit", {"path": "src/../.git/hooks/pre-commit"}, THE_REST),
    ("edit", {"path": "opencode.json"}, THE_REST),
    ("move", {"source": "a", "destination": "../b"}, THE_REST),
    ("fetch", {"url": "https://example.com"}, THE_REST),
    ("other", {"path": "src"}, THE_REST),
    *(
        ("execute", {"command": command}, THE_REST)
        for command in (
            "make",
            "git statusx",
            "git status && touch x",
            "git status; touch x",
            "git status\ntouch x",
            "git status $(touch x)",
            'git status "`touch x`"',
            "git status > x",
            "git status | tee x",
            "git diff --output=x",
            "git -c core.pager=x log",
            "find . -delete",
            "rg --pre ./x y",
            "PAGER=x git log",
            "./ls",
            "find *",
            "ls ~",
            "ls {a,..}",
            "ls &",
            "cd",
        )
    ),
]


@pytest.mark.parametrize("autonomy", AUTONOMIES)
def test_autonomy_decides_what_needs_a_person(daemon, autonomy):
    (daemon.workspace / "link").symlink_to(daemon.workspace.parent)
    calls = [(kind, arguments) for kind, arguments, _ in CASES]
    run = daemon.chat(f"for kind, arguments in {calls}: ask(kind, **arguments)", autonomy)
    while not (run := daemon.client.run.wait(run.id)).final:
        daemon.client.permission.decide(run.pending[0].id, decision="deny")
    outcomes = [
        "?" if request.decided_by == "person" else "Y" if request.status == "allowed" else "N"
        for request in daemon.client.permission.list(run_id=run.id, limit=1000).items
    ]
    expected = [row[AUTONOMIES.index(autonomy)] for *_, row in CASES]
    assert list(zip(calls, outcomes, strict=True)) == list(zip(calls, expected, strict=True))


def test_the_daemons_own_files_are_not_part_of_a_workspace_that_holds_them(daemon):
    explain = partial(daemon.client.permission.explain, workspace=daemon.root, profile="edit")
    for command in ("cat state/token", "grep -r x .", "cat config.toml"):
        assert explain(command=command).outcome == "ask"
    assert explain(read="home/x").outcome == "allow"
    prompt = daemon.script("ask('read', path='state/token')")
    run = daemon.client.run.start(prompt=prompt, profile="edit", workspace=daemon.root)
    assert daemon.client.run.wait(run.id).status == "waiting_permission"
    daemon.client.run.cancel(run.id)
