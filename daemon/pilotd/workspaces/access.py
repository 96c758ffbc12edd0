"""How a run reaches a plan's copy."""

import os
from dataclasses import dataclass

from pilotd.processes.view import View


@dataclass(frozen=True, kw_only=True)
class CopyAccess:
    tree: str
    # The user's folder that `tree` is a copy of.
    project: str
    at_project_path: bool
    # No entry of the environment may lead here while the copy is at another path.
    avoided: str | None
    # Relative to the top, as in `Inventory`.
    read_only: tuple[str, ...]
    masked: tuple[str, ...]
    environments: tuple[str, ...]
    # Links to the objects that its repositories borrow, and the stores that those borrow from.
    borrowed: tuple[str, ...]
    alternates: tuple[str, ...]
    # The rest decides what travels to a pool. The first two are as in `Source` and `Inventory`.
    prefix: str
    unrecorded: tuple[str, ...]
    send: tuple[str, ...]
    # The ledger's list of the recorded files, and its ignore rules.
    index: str
    excludes: str

    def view(self, *, sandboxed: bool) -> View:
        if not (sandboxed and self.at_project_path):
            return View()
        return View(self.project, self.tree, self.in_project(self.read_only))

    def in_project(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(os.path.normpath(f"{self.project}/{name}") for name in names)
