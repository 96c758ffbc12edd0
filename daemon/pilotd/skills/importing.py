"""Copying skills: into the library, and into the folder of a run. Everything here blocks."""

import hashlib
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from pilotd.skills import document, package
from pilotd.skills.finding import find_skills
from pilotd.skills.folder import SkillFolder, problem, read_skill
from pilotd_protocol import SkillPage
from pilotd_protocol.decoding import BadInput

MAX_BYTES = 64 << 20
MAX_FILES = 5000
_IGNORED = {".git", "__pycache__", "__MACOSX", ".DS_Store"}
_TOO_LARGE = f"it holds more than {MAX_BYTES} bytes or {MAX_FILES} files."

# Takes the skill of this name out of the library, to make room. None forbids replacing.
Replacing = Callable[[str], None] | None


def files_of(folder: Path) -> Iterator[Path]:
    """A skill's files, in order. Raises BadInput for one that cannot be copied whole."""
    size = count = 0
    for parent, inner, names in os.walk(folder):
        inner[:] = sorted(set(inner) - _IGNORED)
        linked = [name for name in inner if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in sorted({*names, *linked} - _IGNORED)):
            if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
                raise BadInput(f"{path.relative_to(folder)} is not a file of the skill's own.")
            size, count = size + path.stat().st_size, count + 1
            if size > MAX_BYTES or count > MAX_FILES:
                raise BadInput(_TOO_LARGE)
            yield path


def digest(folder: Path) -> str:
    total = hashlib.sha256()
    for path in files_of(folder):
        total.update(
            os.fsencode(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest()
        )
    return total.hexdigest()[:16]


def copy_skill(source: Path, target: Path) -> None:
    for path in files_of(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        copy.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)


def import_skills(library: SkillFolder, source: Path, replacing: Replacing) -> SkillPage:
    library.path.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".import-", dir=library.path) as scratch:
        page = SkillPage(items=[], problems=[])
        top, links = source, list[Path]()

        def shown(folder: Path) -> Path:
            return source / folder.relative_to(top) if folder.is_relative_to(scratch) else folder

        def unreadable(error: OSError) -> None:
            reason = BadInput(f"it cannot be searched: {error.strerror}.")
            page.problems.append(problem(shown(Path(error.filename)), reason))

        if source.name.lower() == "skill.md":
            folders = [source.parent]
        else:
            if source.is_file():
                top = Path(scratch, "zip", source.stem.strip(".") or "skill")
                links = _unpack(source, top)
            folders = find_skills(top, library.root, unreadable)
        if not (folders or page.problems):
            raise BadInput("it holds no SKILL.md.")
        origins: dict[str, Path] = {}
        for number, folder in enumerate(folders):
            try:
                if link := next((link for link in links if link.is_relative_to(folder)), None):
                    raise BadInput(f'"{link.relative_to(folder)}" is a link in the archive.')
                name = _name_of(folder)
                if name not in origins:
                    _install(library, folder, Path(scratch, str(number)), name, replacing)
                    page.items.append(library.read(name).skill)
                    origins[name] = folder
                # A repository often holds a copy of a skill for each agent that it supports.
                elif digest(folder) != digest(origins[name]):
                    raise BadInput(
                        f'another skill here is also named "{name}", and was imported: '
                        f"{shown(origins[name])}. To use this one, import it alone with replace."
                    )
            except (BadInput, OSError) as error:
                page.problems.append(problem(shown(folder), error))
        page.items.sort(key=lambda skill: skill.name)
        return page


def _name_of(folder: Path) -> str:
    name = read_skill(folder, "library", named_by_folder=False).skill.name
    name = folder.name if document.name_problem(name) else name
    if reason := document.name_problem(name):
        raise BadInput(reason)
    return name


def _install(
    library: SkillFolder, folder: Path, staging: Path, name: str, replacing: Replacing
) -> None:
    staged, target = staging / name, library.path / name
    copy_skill(folder, staged)
    package.load(read_skill(staged, "library"))
    if target.exists():
        if digest(target) == digest(staged):
            return
        if replacing is None:
            raise BadInput(
                f'the library has another "{name}". Import with replace to overwrite it.'
            )
        replacing(name)
    staged.rename(target)


def _unpack(archive: Path, target: Path) -> list[Path]:
    """Unpack only the folders that hold a SKILL.md. Returns their links, which are not made."""
    links = []
    try:
        with zipfile.ZipFile(archive) as opened:
            members = _members_of_skills(opened)
            # zipfile reads no more than a member's stated size, so these sums can be trusted.
            if len(members) > MAX_FILES or sum(m.file_size for m in members.values()) > MAX_BYTES:
                raise BadInput(f"{_TOO_LARGE} Unpack it, and import the folder.")
            target.mkdir(parents=True)
            for path, member in members.items():
                mode = member.external_attr >> 16
                if stat.S_ISLNK(mode):
                    links.append(target / path)
                    continue
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                with opened.open(member) as packed, (target / path).open("wb") as file:
                    shutil.copyfileobj(packed, file)
                (target / path).chmod(0o755 if mode & stat.S_IXUSR else 0o644)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadInput(f"it is not a zip that can be read: {error}.") from None
    return links


def _members_of_skills(archive: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    members = {}
    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise BadInput(f'"{member.filename[:200]}" leaves the archive.')
        if not member.filename.endswith(("/", "\\")):
            members[path] = member
    skills = {path.parent for path in members if path.name.lower() == "skill.md"}
    return {path: member for path, member in members.items() if not skills.isdisjoint(path.parents)}
