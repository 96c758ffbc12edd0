"""A plan's patch as the diffs that an editor draws. Pure."""

import os
import re

from pilotd_protocol import Diff

_HEADER = re.compile(
    r"^--- (?:a/(.+?)|/dev/null)\t?\n\+\+\+ (?:b/(.+?)|/dev/null)\t?$", re.MULTILINE
)
_GAP = "...\n"


def diffs_of(patch: str, workspace: str) -> list[Diff]:
    """Each holds only the lines that the patch shows. A file with no such lines has none."""
    diffs = []
    for section in re.split(r"^diff --git ", patch, flags=re.MULTILINE):
        head, *hunks = re.split(r"^@@ .*\n", section, flags=re.MULTILINE)
        if hunks and (names := _HEADER.search(head)):
            old, new = (_GAP.join(_side(hunk, mark) for hunk in hunks) for mark in "-+")
            path = os.path.join(workspace, names[2] or names[1])
            diffs.append(Diff(path=path, old_text=old if names[1] else None, new_text=new))
    return diffs


def _side(hunk: str, mark: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk.split("\n") if line.startswith((mark, " ")))
