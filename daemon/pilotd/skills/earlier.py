"""The folder that a library skill had before it was last replaced or deleted. It blocks."""

import os
from pathlib import Path

from pilotd.removing import remove_tree
from pilotd.skills.folder import SkillFolder, is_folder_name


class EarlierFolders:
    """Each is `.earlier/NAME/NUMBER` in the library, and the highest number counts.

    Folders are only renamed, and never over each other, so a crash between two steps loses none.
    """

    def __init__(self, library: SkillFolder) -> None:
        self._library = library.path
        self._path = library.path / ".earlier"

    def has(self, name: str) -> bool:
        return bool(self._kept(name))

    def keep(self, name: str) -> None:
        """Take a skill out of the library, in place of the folder that was kept before."""
        older = self._kept(name)
        self._move_out(name)
        for folder in older:
            remove_tree(folder)

    def swap(self, name: str) -> None:
        earlier = self._kept(name)[-1]
        if os.path.lexists(self._library / name):
            self._move_out(name)
        earlier.rename(self._library / name)

    def forget(self, name: str) -> None:
        for folder in self._kept(name):
            remove_tree(folder)

    def _move_out(self, name: str) -> None:
        number = max((int(folder.name) for folder in self._kept(name)), default=0) + 1
        (self._path / name).mkdir(parents=True, exist_ok=True)
        (self._library / name).rename(self._path / name / str(number))

    def _kept(self, name: str) -> list[Path]:
        if not (is_folder_name(name) and os.path.isdir(self._path / name)):
            return []
        numbered = (path for path in (self._path / name).iterdir() if path.name.isdecimal())
        return sorted(numbered, key=lambda path: int(path.name))
