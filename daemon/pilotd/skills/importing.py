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
from pilotd.skills.folder import SkillFolder, problem, read_skill, skill_file
from pilotd_protocol import SkillPage
from pilotd_protocol.decoding import BadInput

MAX_BYTES = 64 << 20
MAX_FILES = 5000
_IGNORED = {".git", "__pycache__", "__MACOSX", ".DS_Store"}
_TOO_LARGE = f"it holds more than {MAX_BYTES} bytes or {MAX_FILES} files."

# Called with the name of a skill before it is replaced. None forbids replacing.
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
        found = source.parent if source.name.lower() == "skill.md" else source
        if found.is_file():
            found = _unpack(source, Path(scratch, "zip", source.stem.strip(".") or "skill"))
        page = SkillPage(items=[], problems=[])
        for number, folder in enumerate(_skill_folders(found)):
            try:
                taken = [skill.name for skill in page.items]
                name = _install(library, folder, Path(scratch, str(number)), taken, replacing)
                page.items.append(library.read(name).skill)
            except (BadInput, OSError) as error:
                inside = folder.is_relative_to(scratch)
                page.problems.append(
                    problem(source / folder.relative_to(found) if inside else folder, error)
                )
        return page


def _skill_folders(folder: Path, depth: int = 0) -> list[Path]:
    """The skills in or under a folder. An archive often wraps them in a folder or two."""
    if skill_file(folder):
        return [folder]
    inner = sorted(p for p in folder.iterdir() if p.is_dir() and p.name not in _IGNORED)
    inner = [path for path in inner if path.name[0] != "."]
    if any(map(skill_file, inner)):
        # A neighbour that holds no skill is kept, to be reported.
        return [
            found
            for path in inner
            for found in (_skill_folders(path, depth + 1) if depth < 2 else []) or [path]
        ]
    deeper = [
        found for path in inner[:50] if depth < 2 for found in _skill_folders(path, depth + 1)
    ]
    if not deeper and depth == 0:
        raise BadInput("it holds no SKILL.md.")
    return deeper


def _install(
    library: SkillFolder, folder: Path, staging: Path, taken: list[str], replacing: Replacing
) -> str:
    name = read_skill(folder, "library", named_by_folder=False).skill.name
    name = folder.name if document.name_problem(name) else name
    if reason := document.name_problem(name):
        raise BadInput(reason)
    if name in taken:
        raise BadInput(f'another skill here is also named "{name}".')
    staged, target = staging / name, library.path / name
    copy_skill(folder, staged)
    package.load(read_skill(staged, "library"))
    if target.exists():
        if digest(target) == digest(staged):
            return name
        if replacing is None:
            raise BadInput(
                f'the library has another "{name}". Import with replace to overwrite it.'
            )
        replacing(name)
        target.rename(staging / ".replaced")
    staged.rename(target)
    return name


def _unpack(archive: Path, target: Path) -> Path:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            # zipfile reads no more than a member's stated size, so these sums can be trusted.
            if len(members) > MAX_FILES or sum(m.file_size for m in members) > MAX_BYTES:
                raise BadInput(_TOO_LARGE)
            target.mkdir(parents=True)
            for member in members:
                path = PurePosixPath(member.filename.replace("\\", "/"))
                mode = member.external_attr >> 16
                if path.is_absolute() or ".." in path.parts or stat.S_ISLNK(mode):
                    raise BadInput(f'"{member.filename[:200]}" is a link, or leaves the archive.')
                if not member.filename.endswith(("/", "\\")):
                    (target / path).parent.mkdir(parents=True, exist_ok=True)
                    with opened.open(member) as packed, (target / path).open("wb") as file:
                        shutil.copyfileobj(packed, file)
                    (target / path).chmod(0o755 if mode & stat.S_IXUSR else 0o644)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadInput(f"it is not a zip that can be read: {error}.") from None
    return target
