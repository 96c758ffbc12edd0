"""What copies need when the state folder has another path."""

import os
from contextlib import suppress
from pathlib import Path

from pilotd.workspaces import records
from pilotd.workspaces.environments import relocate
from pilotd.workspaces.files import real_files, same_file
from pilotd.workspaces.leftovers import list_everything
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.repositories import git_folders
from pilotd_protocol import RpcError


def move_copies(old: Path, new: Path) -> None:
    """Point what names the folder of copies at its new place. Blocks, and can be repeated."""
    for tree in (*new.glob("*/tree"), *new.glob("*/steps/*/tree")):
        listing = list_everything(tree, ())
        point_alternates(tree, listing.repositories, old, new)
        relocate(listing.files, old / tree.relative_to(new), tree)
        for link in (tree / name for name in listing.files if os.path.islink(tree / name)):
            if (target := link.readlink()).is_relative_to(old):
                link.unlink()
                link.symlink_to(new / target.relative_to(old))


def restamp_step_copies(copies: Path) -> None:
    """A file that was only copied to a new place must not count as a step's work. Blocks."""
    for home in copies.glob("*/steps/*"):
        with suppress(RpcError):
            manifest = records.load(home, Manifest)
            now = real_files(home / "tree", manifest.files)
            manifest.files |= {n: s for n, s in now.items() if same_file(s, manifest.files[n])}
            records.save(home, manifest)


def point_alternates(tree: Path, repositories: list[str], old: Path, new: Path) -> None:
    """Make a copy's git look for borrowed objects under `new`. Blocks."""
    names = (f"{folder}objects/info/alternates" for folder in git_folders(tree, repositories))
    for file in (tree / name for name in real_files(tree, names)):
        if not file.is_symlink():
            file.chmod(0o644)
            file.write_bytes(
                file.read_bytes().replace(os.fsencode(f"{old}/"), os.fsencode(f"{new}/"))
            )
