"""Finding the commits that exist only in a copy, by reading its git folder without git."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pilotd.workspaces.files import SIZE, Listing, scan
from pilotd.workspaces.repositories import git_folders

_OBJECT_ID = re.compile(rb"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")
_REFERRING = re.compile(r"(.*/)?(HEAD|packed-refs|(refs|logs)/.+)")
_OWN_OBJECT = re.compile(r"(?:.*/)?objects/(?:([0-9a-f]{2})/([0-9a-f]+)|pack/.+\.pack)")
# The entries of a reflog that bring no new commit.
_NO_COMMIT = re.compile(
    rb"[^\t]*\t(clone: |checkout: |fetch|reset: |branch: Created|.*: [Ff]ast-forward$)"
)
_LARGEST_READ = 64 << 20


def own_commits(tree: Path, repositories: list[str]) -> list[str]:
    """The branches, tags and stashes that hold them, or held them once. Blocks."""
    names = [name for folder in git_folders(tree, repositories) for name in _holders(tree, folder)]
    return sorted(set(names) - {"HEAD"} or set(names))


def _holders(tree: Path, git_folder: str) -> Iterator[str]:
    scan(tree / git_folder, [""], listing := Listing(), lambda name: name != "modules/")
    if _is_only_a_clone(tree / git_folder, listing):
        return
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


def _is_only_a_clone(git_folder: Path, listing: Listing) -> bool:
    """Whether it was cloned in the copy, as a submodule is, and all its commits came that way."""
    logs = {name: stamp for name, stamp in listing.files.items() if "/logs/" in f"/{name}"}
    if "objects/info/alternates" in listing.files or not logs:
        return False
    lines: list[bytes] = []
    for name, stamp in logs.items():
        path = git_folder / name
        if stamp[SIZE] > _LARGEST_READ or path.is_symlink() or not os.access(path, os.R_OK):
            return False
        lines += path.read_bytes().splitlines()
    return any(b"\tclone: " in line for line in lines) and all(map(_NO_COMMIT.match, lines))
