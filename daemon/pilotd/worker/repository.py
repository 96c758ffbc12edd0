"""The git repositories that packs are made from and stored in. Everything here blocks."""

import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_SECONDS = 3600
_SNAPSHOTS_KEPT = 16
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=", "core.compression=1", "gc.autoDetach=false"),
    *("core.bigFileThreshold=16m", "fastimport.unpackLimit=0"),
)
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",
}


class GitFailed(OSError):
    pass


class Repository:
    """Several workers can use one at a time. No run can write to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, algorithm: str = "sha1") -> "Repository":
        """Unless it exists. Its time says when it was last used."""
        if not self.folder.exists():
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = Repository(Path(tempfile.mkdtemp(dir=self.folder.parent)))
            draft.run("init", "-q", "--bare", "--template=", f"--object-format={algorithm}")
            try:
                draft.folder.rename(self.folder)
            except OSError:
                shutil.rmtree(draft.folder)
        os.utime(self.folder)
        return self

    def run(self, *words: str, stdin: bytes = b"", allowed: int = 0, **env: str | Path) -> bytes:
        """`allowed` is an exit status that is no failure either."""
        with self.started(*words, allowed=allowed, env=env) as git:
            return git.communicate(stdin, _SECONDS)[0]

    def names(
        self, *words: str, stdin: bytes = b"", allowed: int = 0, **env: str | Path
    ) -> list[str]:
        """The output of a command that ends each entry with NUL."""
        return os.fsdecode(self.run(*words, stdin=stdin, allowed=allowed, **env)).split("\0")[:-1]

    @contextmanager
    def started(
        self,
        *words: str,
        allowed: int = 0,
        env: dict[str, str | Path] | None = None,
        stdin: IO[bytes] | int = subprocess.PIPE,
        stdout: IO[bytes] | int = subprocess.PIPE,
    ) -> Iterator[subprocess.Popen[bytes]]:
        given = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": self.folder, **(env or {})}
        with tempfile.TemporaryFile() as errors:
            with (
                suppress(BrokenPipeError),
                subprocess.Popen(
                    ["git", *(word for one in _SETTINGS for word in ("-c", one)), *words],
                    env={**_ENVIRONMENT, **given},
                    cwd=given.get("GIT_WORK_TREE", "/"),
                    stdin=stdin,
                    stdout=stdout,
                    stderr=errors,
                ) as git,
            ):
                try:
                    yield git
                except subprocess.TimeoutExpired:
                    git.kill()
            if git.returncode not in (0, allowed):
                errors.seek(0)
                cause = errors.read(500).decode(errors="replace").strip()
                raise GitFailed(f"git {words[0]} failed: {cause}")

    @contextmanager
    def importing(self) -> Iterator[subprocess.Popen[bytes]]:
        """One at a time, since two that import the same files want the same name for their pack."""
        with (self.folder / "HEAD").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self.started("fast-import", "--quiet", "--force", "--done") as git:
                yield git

    @contextmanager
    def reading(self, ids: Iterable[str]) -> Iterator[IO[bytes]]:
        """The objects in order, as `cat-file --batch` gives them."""
        with tempfile.TemporaryFile() as asked:
            asked.write(_lines(ids))
            asked.seek(0)
            with self.started("cat-file", "--batch", "--buffer", stdin=asked) as git:
                assert git.stdout
                yield git.stdout

    def present(self, ids: Iterable[str]) -> list[str]:
        answers = self.run("cat-file", "--batch-check=%(objectname)", stdin=_lines(ids))
        return [line for line in answers.decode().splitlines() if " " not in line]

    def write_pack(self, file: Path, wanted: Iterable[str], known: Iterable[str]) -> None:
        """All that `wanted` lead to, less what `known` do, and as differences from that."""
        # With --shallow, git also looks into known commits that are no parent of a wanted one.
        how = ("--revs", "--thin", "--shallow", "--delta-base-offset", "--missing=allow-any")
        with (
            file.open("wb") as output,
            self.started("pack-objects", "-q", "--stdout", *how, stdout=output) as git,
        ):
            git.communicate(_lines([*wanted, *(f"^{one}" for one in known)]), _SECONDS)

    def add_pack(self, file: Path) -> None:
        """It deletes the file."""
        with (
            file.open("rb") as pack,
            self.started("index-pack", "--stdin", "--fix-thin", stdin=pack) as git,
        ):
            git.communicate(timeout=_SECONDS)
        file.unlink()

    def snapshots(self) -> list[str]:
        """The commits that are kept, newest first."""
        listing = ("--sort=-refname", f"--count={_SNAPSHOTS_KEPT}", "--format=%(objectname)")
        return self.run("for-each-ref", *listing).decode().split()

    def tidy(self) -> None:
        """git keeps what no ref leads to for two more weeks, so other workers lose nothing."""
        refs = self.run("for-each-ref", "--sort=-refname", "--format=delete %(refname)")
        self.run("update-ref", "--stdin", stdin=b"".join(refs.splitlines(True)[_SNAPSHOTS_KEPT:]))
        self.run("gc", "--auto", "--quiet")


def new_ref() -> str:
    """They sort by age."""
    return f"refs/snapshots/{time.time_ns()}-{os.urandom(4).hex()}"


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
