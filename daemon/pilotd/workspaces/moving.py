"""What copies need when the state folder has another path."""

import os
from pathlib import Path

from pilotd.workspaces.environments import relocate
from pilotd.workspaces.files import real_files
from pilotd.workspaces.leftovers import list_everything
from pilotd.workspaces.repositories import git_folders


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


def point_alternates(tree: Path, repositories: list[str], old: Path, new: Path) -> None:
    """Make a copy's git look for borrowed objects under `new`. Blocks."""
    names = (f"{folder}objects/info/alternates" for folder in git_folders(tree, repositories))
    for file in (tree / name for name in real_files(tree, names)):
        if not file.is_symlink():
            file.write_bytes(
                file.read_bytes().replace(os.fsencode(f"{old}/"), os.fsencode(f"{new}/"))
            )
