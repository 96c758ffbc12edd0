"""A folder of skills. The files are the only copy, and are read afresh each time."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pilotd.safe_open import opened_beneath
from pilotd.skills import document
from pilotd.skills.document import Document
from pilotd.storable import file_time, storable
from pilotd_protocol import Skill, SkillProblem
from pilotd_protocol.decoding import BadInput, decode_text

FILE = "SKILL.md"
MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Entry:
    skill: Skill
    document: Document
    text: str

    @property
    def folder(self) -> Path:
        return Path(self.skill.path).parent


def version_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def is_folder_name(name: str) -> bool:
    """Whether it can only name a visible folder right inside another."""
    return bool(name) and name.isprintable() and name[0] != "." and "/" not in name


def skill_file(folder: Path) -> Path | None:
    """A folder's SKILL.md, in any letter case."""
    with suppress(OSError):
        return next(
            (folder / n for n in sorted(os.listdir(folder)) if n.lower() == FILE.lower()), None
        )
    return None


def read_skill(folder: Path, scope: str, *, named_by_folder: bool = True) -> Entry:
    """Read the skill in a folder. Raises BadInput with the cause."""
    path = skill_file(folder)
    if path is None:
        raise BadInput(f"there is no {FILE} in this folder.")
    # A link would hand an agent whatever the daemon can read.
    if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
        raise BadInput(f"{path.name} is not a file in this folder.")
    try:
        with path.open("rb") as file:
            content, modified = file.read(MAX_FILE_BYTES + 1), os.fstat(file.fileno()).st_mtime
    except OSError as error:
        raise BadInput(f"{error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise BadInput(f"it is over {MAX_FILE_BYTES} bytes.")
    if not folder.name.isprintable():
        raise BadInput("its folder's name is not printable text.")
    text = decode_text(content)
    parsed = document.parse(text, folder.name if named_by_folder else None)
    name = str(parsed.front.get("name") or folder.name)
    skill = Skill(
        id=name,
        name=name,
        description=parsed.description,
        scope=scope,
        path=str(path),
        warnings=[*parsed.warnings, *filter(None, [document.name_problem(name)])],
        verified=parsed.verified,
        run_id=parsed.run_id,
        version=version_of(content),
        modified_at=file_time(modified),
    )
    return Entry(skill, parsed, text)


def problem(path: Path, error: Exception) -> SkillProblem:
    shown = storable(str(skill_file(path) or path))
    return SkillProblem(shown, storable(str(error)))


@dataclass(frozen=True)
class SkillFolder:
    root: Path
    # From `root`. No link on this path is followed for a write.
    relative: str
    scope: str

    @property
    def path(self) -> Path:
        return self.root / self.relative

    def scan(self) -> tuple[list[Entry], list[SkillProblem]]:
        entries, problems = [], []
        try:
            folders = sorted(p for p in self.path.iterdir() if p.is_dir() and p.name[0] != ".")
        except (FileNotFoundError, NotADirectoryError):
            return [], []
        except OSError as error:
            return [], [problem(self.path, error)]
        for folder in folders:
            try:
                entries.append(read_skill(folder, self.scope))
            except BadInput as error:
                problems.append(problem(folder, error))
        return entries, problems

    def has(self, name: str) -> bool:
        return is_folder_name(name) and skill_file(self.path / name) is not None

    def read(self, name: str) -> Entry:
        return read_skill(self.path / name, self.scope)

    def content(self, name: str) -> bytes | None:
        """The file as it is, readable or not."""
        path = skill_file(self.path / name) if self.has(name) else None
        if path is None or path.is_symlink() or not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)

    def write(self, name: str, content: bytes) -> None:
        existing = skill_file(self.path / name)
        with self._opened(name) as folder:
            draft = f".{FILE}.new"
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(draft, flags, 0o666, dir_fd=folder), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(
                draft, existing.name if existing else FILE, src_dir_fd=folder, dst_dir_fd=folder
            )

    def remove(self, name: str) -> None:
        """Delete only SKILL.md: a person may keep files beside it."""
        existing = skill_file(self.path / name)
        with self._opened(name) as folder:
            os.unlink(existing.name if existing else FILE, dir_fd=folder)
        with suppress(OSError):
            os.rmdir(self.path / name)

    @contextmanager
    def _opened(self, name: str) -> Iterator[int]:
        try:
            names = (*Path(self.relative).parts, name)
            with opened_beneath(self.root, names, create=True) as descriptor:
                yield descriptor
        except OSError as error:
            linked = isinstance(error, NotADirectoryError) or error.errno == errno.ELOOP
            cause = "a link or a file is in the way" if linked else error.strerror
            raise BadInput(f"Cannot write in {self.path / name}: {cause}.") from None
