"""Random shell lines, judged by the rules and then run by bash among harmless stand-ins."""

import os
import shutil
import subprocess
from pathlib import PurePath
from random import Random

import pytest

from pilotd.config import ProfileConfig
from pilotd.permissions.policy import Scope, judge
from pilotd.permissions.resolving import action_of
from pilotd.processes.paths import AS_ON_DISK
from pilotd_protocol import PermissionDetail, ToolKind

# Nothing here can loop, or name a file outside the folder.
PIECES = [
    *["ok ", "ok a", " ", "bad", " bad ", "; ", "\n"] * 4,
    *[
        "'",
        '"',
        "\\",
        "\\\n",
        "\t",
        "#",
        "&",
        "&&",
        "|",
        "||",
        "(",
        ")",
        "{ ",
        "; }",
        "{",
        ",",
        "}",
    ],
    *[
        "$",
        "$(",
        "`",
        "${",
        ":-",
        "$((",
        "))",
        "$'",
        "<(",
        "<<<",
        "<<E\n",
        "<<E ",
        "\nE\n",
        ">f",
        "2>&1",
    ],
    *["x=", "$x", "b", "ad", "*", "?", "[", "]", "[[ ", " ]]", "! ", "if ", "then ", "; fi", "é"],
    *["eval ", "command ", "exec ", "time ", "env ", "sh -c ", "trap ", " EXIT", "\r", "\u00a0"],
]
ONCE_MISREAD = [
    "x=$ bad",
    ">';bad'; eval ok *",
    "x=#] bad",
    ">f}\\é bad",
    "! command 2>&1 bad",
    "<<< a >f bad",
    "env <<E bad\nE",
]
RULES = {
    "ask": ProfileConfig(backend="any", allow_commands=["ok *"]),
    "auto": ProfileConfig(backend="any", deny_commands=["bad"]),
}


def random_line(random):
    pieces = random.choices(PIECES, k=random.randint(1, 7))
    pieces.insert(random.randint(0, len(pieces)), "bad")
    return "ok " * (random.random() < 0.5) + "".join(pieces)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("autonomy", RULES)
def test_a_line_that_the_rules_pass_runs_nothing_that_they_bar(tmp_path, pytestconfig, autonomy):
    programs, folder, trace = tmp_path / "bin", tmp_path / "work", tmp_path / "trace"
    programs.mkdir(), folder.mkdir()
    for name in ("ok", "bad"):
        (programs / name).write_text(f"#!/bin/sh\necho {name} >> {trace}\n")
        (programs / name).chmod(0o755)
    for name in ("bash", "sh", "env"):
        (programs / name).symlink_to(shutil.which(name))
    scope = Scope(RULES[autonomy], autonomy, PurePath(folder), PurePath(folder))
    random, ran = Random(pytestconfig.option.seed), 0
    lines = [random_line(random) for _ in range(100_000 if pytestconfig.option.long else 3000)]
    for line in dict.fromkeys([*ONCE_MISREAD, *lines]):
        action = action_of(
            ToolKind.EXECUTE, PermissionDetail(tool="sh", command=line), str(folder), AS_ON_DISK
        )
        if judge(action, scope).outcome == "allow":
            trace.write_text("")
            options = {"cwd": folder, "env": {"PATH": programs}, "capture_output": True}
            subprocess.run([programs / "bash", "-c", "--", line], input=b"", **options)
            assert "bad" not in trace.read_text(), line
            assert autonomy == "auto" or not os.listdir(folder), line
            ran += "ok" in trace.read_text()
    assert ran > 100
