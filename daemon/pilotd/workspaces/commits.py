"""Finding the commits that exist only in a copy, by reading its git folder without git."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pilotd.workspaces.files import SIZE, Listing, scan

_OBJECT_ID = re.compile(rb"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")
_REFERRING = re.compile(r"(.*/)?(HEAD|packed-refs|(refs|logs)/.+)")
_OWN_OBJECT = re.compile(r"(?:.*/)?objects/(?:([0-9a-f]{2})/([0-9a-f]+)|pack/.+\.pack)")
_LARGEST_READ = 64 << 20


def own_commits(tree: Path, repositories: list[str]) -> list[str]:
    """The branches, tags and stashes that hold them, or held them once. Blocks."""
    names = [name for folder in repositories for name in _holders(tree, f"{folder}.git/")]
    return sorted(set(names) - {"HEAD"} or set(names))


def _holders(tree: Path, git_folder: str) -> Iterator[str]:
    if (tree / git_folder).is_symlink():
        return
    scan(tree / git_folder, [""], listing := Listing())
    found = [match for name in listing.files if (match := _OWN_OBJECT.fullmatch(name))]
    own = {(match[1] + match[2]).encode() for match in found if match[1]}
    # A pack and a table of refs are not text, so whatever they hold counts.
    if not all(match[1] for match in found) or (own and "reftable/" in listing.folders):
        yield "HEAD"
    for name, stamp in listing.files.items() if own else ():
        path = tree / git_folder / name
        readable = stamp[SIZE] <= _LARGEST_READ and not path.is_symlink()
        if not _REFERRING.fullmatch(name):
            continue
        if not (readable and os.access(path, os.R_OK)):
            yield "HEAD"
        elif own.intersection(_OBJECT_ID.findall(path.read_bytes())):
            short = re.sub(r"^.*?refs/(heads/|tags/|remotes/)?", "", name)
            yield "HEAD" if name.endswith(("HEAD", "packed-refs")) else short
