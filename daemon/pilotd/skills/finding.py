"""Finds the skills in a folder of any layout, such as a repository. It blocks on the disk."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pilotd.skills.folder import FILE, read_skill, skill_file
from pilotd_protocol.decoding import BadInput

MAX_FOLDERS = 100_000
# What tools installed or generated. Skills in there are other projects'.
_NOT_SEARCHED = {
    *(".git", ".hg", ".svn", "__MACOSX", "__pycache__"),
    *("node_modules", "site-packages", ".venv", ".tox"),
}
# In a skill, a SKILL.md under one of these is material that the skill uses.
_RESOURCES = {"assets", "references", "scripts", "templates", "examples", "tests"}


def find_skills(top: Path, avoided: Path, unreadable: Callable[[OSError], None]) -> list[Path]:
    """Their folders. Visible and shallow ones come first, as the likely originals of any copies."""
    found: list[Path] = []
    enclosing: set[Path] = set()
    for count, (place, inner, names) in enumerate(os.walk(top, onerror=unreadable)):
        if count >= MAX_FOLDERS:
            raise BadInput(f"it holds more than {MAX_FOLDERS} folders. Import a part of it.")
        folder = Path(place)
        named = any(name.lower() in ("skill.md", "skill.md.txt") for name in names)
        if named and (folder == top or _is_skill(folder, not enclosing.isdisjoint(folder.parents))):
            found.append(folder)
            enclosing.add(folder)
        passed_over = _NOT_SEARCHED | _RESOURCES if folder in enclosing else _NOT_SEARCHED
        inner[:] = [name for name in inner if name not in passed_over]
        if avoided.name in inner and (folder / avoided.name).resolve() == avoided:
            inner.remove(avoided.name)
        for link in (folder / name for name in inner if (folder / name).is_symlink()):
            found += _linked(link) if enclosing.isdisjoint(link.parents) else []

    def rank(folder: Path) -> tuple[bool, int, Path]:
        parts = folder.relative_to(top).parts
        return any(part.startswith(".") for part in parts), len(parts), folder

    by_place: dict[Path, Path] = {}
    for folder in sorted(found, key=rank):
        by_place.setdefault(folder.resolve(), folder)
    return list(by_place.values())


def _is_skill(folder: Path, inside_another: bool = False) -> bool:
    """A broken skill counts, so that it is reported, unless its file may be something else."""
    path = skill_file(folder)
    if not inside_another and (path is None or path.name == FILE):
        return True
    with suppress(BadInput):
        front = read_skill(folder, "library", named_by_folder=False).document.front
        # A page of a manual can be called skill.md too.
        return "name" in front or "title" not in front
    return False


def _linked(link: Path) -> list[Path]:
    """A linked skill, or a linked folder of them. Searching deeper could cover the whole disk."""
    with suppress(OSError):
        folders = [link] if skill_file(link) else link.iterdir()
        return [folder for folder in folders if skill_file(folder) and _is_skill(folder)]
    return []
