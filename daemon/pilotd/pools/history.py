"""The objects that a copy's repositories borrow from the user's, and that a node needs too."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pilotd.safe_open import opened_beneath
from pilotd.worker.repository import GitFailed, Repository
from pilotd.worker.selection import BORROWING


@dataclass(frozen=True)
class History:
    """Its methods block."""

    # The user's own. git never runs in the copy, whose settings a step can write.
    repository: Repository
    # The tips, and the files that are staged in the copy.
    ids: list[str]

    @property
    def algorithm(self) -> str:
        return "sha256" if self.ids and len(self.ids[0]) == 64 else "sha1"

    @classmethod
    def of(cls, tree: Path, name: str, lent: Collection[str]) -> "History | None":
        """`name` is the file in which a repository says what it borrows."""
        with suppress(OSError), opened_beneath(tree, name.split("/")) as descriptor:
            with open(descriptor, errors="surrogateescape", closefd=False) as file:
                objects = file.readline(4096).removesuffix("\n")
            if objects in lent:
                return cls._of(Path(objects), tree / name.removesuffix(BORROWING) / "index")
        return None

    @classmethod
    def _of(cls, objects: Path, index: Path) -> "History":
        users = Repository(objects.readlink().parent)
        tips = users.run("rev-list", "--all", "--reflog", "--no-walk", "--ignore-missing", "--")
        ids = (tips + users.run("for-each-ref", "--format=%(objectname)")).decode().split()
        with suppress(GitFailed):
            head = users.run("rev-parse", "-q", "--verify", "HEAD", allowed=1).decode().strip()
            head = head or users.run("hash-object", "-t", "tree", "--stdin").decode().strip()
            comparing = ("diff-index", "--cached", "-z", "--no-renames", head, "--")
            staged = users.names(*comparing, GIT_INDEX_FILE=index)[::2]
            ids += users.present(entry.split()[3] for entry in staged)
        return cls(users, [*dict.fromkeys(ids)])
