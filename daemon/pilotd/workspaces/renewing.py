"""The part of a refresh that no snapshot holds: ignored files, folders and hard links.

Everything here blocks. A step may have left links, and none is followed.
"""

import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from pilotd.workspaces.copying import copyable
from pilotd.workspaces.files import (
    MODE,
    Listing,
    Stamp,
    hard_links,
    is_real_folder,
    is_under,
    real_files,
    remove_empty,
    same_bytes,
    same_file,
    scan,
)
from pilotd.workspaces.inventory import Inventory
from pilotd.workspaces.leftovers import is_cache
from pilotd.workspaces.records import Manifest


@dataclass
class Clashes:
    """The files that both sides changed, and that cannot be merged."""

    # The user's took the place of a step's.
    replaced: list[str] = field(default_factory=list)
    # The user's could not come, since a step put a file in place of a folder, or the reverse.
    blocked: list[str] = field(default_factory=list)


class Renewal:
    """Of the files in `names`, which the user changed. It brings the manifest up to date."""

    def __init__(
        self, tree: Path, root: Path, inventory: Inventory, manifest: Manifest, names: set[str]
    ) -> None:
        self.clashes = Clashes()
        self._tree = tree
        self._root = root
        self._users = inventory.copied
        self._recorded = inventory.recorded
        self._manifest = manifest
        self._names = names

    def make_way(self, merged: Collection[str]) -> Listing:
        """Remove what is outdated, and return what to copy. `merged` files are done already."""
        tree, users, manifest = self._tree, self._users, self._manifest
        present, wanted = real_files(tree, self._names), []
        for name in self._names:
            old, new = manifest.files.pop(name, None), users.files.get(name)
            here = present.get(name)
            untouched = same_file(here, manifest.prepared.pop(name, old))
            manifest.files |= {name: new} if new else {}
            if name in self._recorded or name in merged:
                self._follow_mode(name, old, new, here)
                continue
            if new and not (untouched or is_cache(name) or self._is_as_users(name, here, new)):
                self.clashes.replaced.append(name)
            if here and (new or untouched):
                os.unlink(tree / name)
            wanted += [name] if new else []
        self._remove_folders(manifest.folders.keys() - users.folders.keys())
        return self._missing(wanted)

    def link_again(self, copied: Collection[str]) -> None:
        """Join the user's hard links, which a refresh writes one by one."""
        tree, groups = self._tree, hard_links(self._root, self._users.files)
        for group in (group for group in groups if not self._names.isdisjoint(group)):
            here = {n: s for n, s in real_files(tree, group).items() if stat.S_ISREG(s[MODE])}
            # The first gives the content, so it should be one that holds the steps' edits too.
            names = sorted(here, key=lambda name: (name not in self._recorded, name in copied))
            for name in names[1:]:
                first, path = tree / names[0], tree / name
                if not first.samefile(path) and (name in copied or same_bytes(first, path)):
                    path.unlink()
                    os.link(first, path)
                    self._manifest.prepared[name] = here[names[0]]
                    if name in self.clashes.replaced and names[0] not in copied:
                        self.clashes.replaced.remove(name)

    def _follow_mode(
        self, name: str, old: Stamp | None, new: Stamp | None, here: Stamp | None
    ) -> None:
        """A snapshot knows only the executable bit."""
        if not (old and new and here and old[MODE] == here[MODE]):
            return
        if stat.S_ISREG(here[MODE]) and stat.S_ISREG(new[MODE]):
            os.chmod(self._tree / name, new[MODE] & 0o777)

    def _is_as_users(self, name: str, here: Stamp | None, new: Stamp) -> bool:
        """As when both installed the same package."""
        if here is None or stat.S_IFMT(here[MODE]) != stat.S_IFMT(new[MODE]):
            return False
        if stat.S_ISLNK(here[MODE]):
            return os.readlink(self._tree / name) == os.readlink(self._root / name)
        return same_bytes(self._tree / name, self._root / name)

    def _remove_folders(self, gone: Collection[str]) -> None:
        """Even an empty one would still be a package to Python. A step's files keep theirs."""
        tops = {name[:-1] for name in gone}
        outermost = (n for n in gone if not is_under(os.path.dirname(n[:-1]), tops))
        real = [name for name in outermost if is_real_folder(self._tree / name)]
        scan(self._tree, real, inside := Listing())
        for name in inside.files.keys() - self._recorded:
            if is_cache(name):
                os.unlink(self._tree / name)
                self._manifest.prepared.pop(name, None)
        emptied = (name for name in inside.folders if name in gone or is_cache(name))
        remove_empty(self._tree, [*real, *emptied])
        for name in gone:
            del self._manifest.folders[name]

    def _missing(self, wanted: Collection[str]) -> Listing:
        folders = self._users.folders.keys() - self._manifest.folders.keys()
        missing, self.clashes.blocked = copyable(self._users, self._tree, wanted, folders)
        self.clashes.replaced = [name for name in self.clashes.replaced if name in missing.files]
        return missing
