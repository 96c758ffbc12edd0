"""What steps did in a copy that no diff shows, and so no apply brings."""

import re
import stat
from collections.abc import Collection, Container, Iterable
from pathlib import Path

from msgspec import Struct

from pilotd.removing import open_to_owner, remove_tree
from pilotd.workspaces.applying import with_executable_bit
from pilotd.workspaces.commits import own_commits
from pilotd.workspaces.files import (
    CHANGED,
    MODE,
    Listing,
    Stamp,
    folders_of,
    is_under,
    parents,
    remove_empty,
    same_bytes,
    same_file,
    scan,
)
from pilotd.workspaces.git_state import GitChanges
from pilotd.workspaces.records import Layout, Manifest
from pilotd.workspaces.source import Source

# Known by name. A CACHEDIR.TAG proves nothing: cargo's `target` and uv's `.venv` have one too.
_CACHE = re.compile(r"(^|/)(__pycache__/([^/]+\.pyc[.\d]*)?$|\.(pytest|mypy|ruff)_cache/)")


class Leftovers(Struct, kw_only=True):
    """Names are relative to the copy's top. Most stand for a whole folder."""

    # Ignored, or outside the workspace.
    written: list[str] = []
    removed: list[str] = []
    # Each file under `written`, and `git_files`.
    files: list[str] = []
    # The modes that differ in more than the executable bit.
    modes: dict[str, int] = {}
    empty_folders: list[str] = []
    # The refs that hold commits which only the copy has.
    commits: list[str] = []
    # What else changed in git's own state, in words, and the hooks and settings among that.
    git: list[str] = []
    git_files: list[str] = []
    # The steps whose own copies hold work that was never merged, each with its folder.
    steps: dict[str, str] = {}

    @property
    def worth_keeping(self) -> bool:
        return bool(self.files or self.commits or self.steps)


def find_leftovers(
    tree: Path,
    source: Source,
    layout: Layout,
    manifest: Manifest,
    recorded: Collection[str],
    now: Listing,
) -> Leftovers:
    """`recorded` are the files of the first snapshot and of the last. Blocks."""
    before, prefix = {**manifest.files, **manifest.prepared}, source.prefix

    def differs(name: str) -> bool:
        new, old = now.files.get(name), before.get(name)
        if not same_file(new, old):
            return True
        # `mv` and `cp -p` can put another file there that has the same size and time.
        touched = new and old and new[CHANGED] != old[CHANGED] and stat.S_ISREG(new[MODE])
        is_users = name not in manifest.prepared
        return bool(touched and is_users and not same_bytes(tree / name, source.root / name))

    folders = manifest.folders | manifest.prepared_folders
    # Without a manifest, nothing outside the workspace could be written.
    start = "" if manifest.complete else prefix
    differing = [
        name
        for name in (now.files.keys() | before.keys()).difference(recorded, layout.read_only)
        if differs(name) and name.startswith(start) and not is_cache(name)
    ]
    files = sorted(name for name in differing if name in now.files)
    in_diff, unrecorded = folders_of([*recorded, prefix]), set(layout.unrecorded)
    holding = folders_of(now.files).union(*map(parents, now.folders), now.repositories)
    written = _grouped(files, in_diff)
    unrecorded.update(name.removesuffix("/") for name in written)
    return Leftovers(
        written=written,
        removed=_grouped((name for name in differing if name not in now.files), in_diff),
        files=files,
        modes=_changed_modes(manifest.files, folders, now, recorded, in_diff),
        empty_folders=[
            name
            for name in sorted(now.folders.keys() - holding - folders.keys())
            if manifest.complete and not (is_under(name, unrecorded) or is_cache(name))
        ],
        commits=own_commits(tree, now.repositories),
    )


def add_git_changes(
    leftovers: Leftovers, changes: GitChanges, in_diff: Container[str], now: Listing
) -> None:
    """Blocks."""
    leftovers.git, leftovers.git_files = changes.not_in_diff(in_diff, now.files), changes.files
    leftovers.files += changes.files


def remove_all_but(tree: Path, kept: Iterable[str]) -> None:
    """Blocks."""
    files = set(kept)
    folders = folders_of(files)
    listing = Listing()
    others = scan(tree, [""], listing, lambda name: name in files or name in folders)
    for name in (*others, *(f"{folder}.git/" for folder in listing.repositories)):
        if name in folders and not (tree / name).is_symlink():
            remove_all_but(tree / name, (n[len(name) :] for n in files if n.startswith(name)))
        else:
            remove_tree(tree / name)
    remove_empty(tree, listing.folders)


def is_cache(name: str) -> bool:
    return bool(_CACHE.search(name))


def list_everything(tree: Path, skipped: Container[str]) -> Listing:
    """Also what lies in folders that a step has locked. Blocks."""
    scan(tree, [""], first := Listing(), lambda name: name not in skipped)
    if all(stamp[MODE] & 0o500 == 0o500 for stamp in first.folders.values()):
        return first
    open_to_owner(tree)
    scan(tree, [""], second := Listing(), lambda name: name not in skipped)
    second.extend(first)
    return second


def _grouped(names: Iterable[str], in_diff: Container[str]) -> list[str]:
    return sorted({next((p for p in parents(n) if p not in in_diff), n) for n in names})


def _changed_modes(
    files: dict[str, Stamp],
    folders: dict[str, int],
    now: Listing,
    recorded: Iterable[str],
    in_diff: Iterable[str],
) -> dict[str, int]:
    modes: dict[str, int] = {}
    for name in recorded:
        old, new = files.get(name), now.files.get(name)
        if old and new and stat.S_ISREG(old[MODE]) and stat.S_ISREG(new[MODE]):
            applied = with_executable_bit(old[MODE], bool(new[MODE] & stat.S_IXUSR))
            modes |= {name: stat.S_IMODE(new[MODE])} if applied != new[MODE] else {}
    for name in folders.keys() & now.folders.keys() & set(in_diff):
        if (mode := now.folders[name][MODE] & 0o777) != folders[name] & 0o777 | 0o700:
            modes[name] = mode
    return dict(sorted(modes.items()))
