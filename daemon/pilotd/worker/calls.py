"""All that the daemon can ask of a worker. A method that is not async runs in a thread."""

import asyncio
import os
import shutil
import socket
import sys
import time
from collections.abc import Collection
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from pilotd.processes import bubblewrap
from pilotd.processes.paths import AS_ON_DISK
from pilotd.removing import remove_tree
from pilotd.safe_open import opened_beneath
from pilotd.worker.link import WINDOW_BYTES, Link
from pilotd.worker.mirror import Mirror
from pilotd.worker.order import Folders, Order
from pilotd.worker.processes import Processes
from pilotd.worker.repository import Repository
from pilotd.worker.selection import Rules, Selection

TOOLS = "tools"
NODE = "PILOTD_NODE"
MAX_MATCHES = 10_000
_UNUSED_SECONDS = 30 * 86_400


class Calls:
    def __init__(self, order: Order, link: Link, tasks: asyncio.TaskGroup) -> None:
        self.processes = processes = Processes(order, link, tasks)
        self.start, self.wait = processes.start, processes.wait
        self.end, self.drain, self.forget = processes.end, processes.drain, processes.forget
        self.now = time.time
        self._order = order
        self._folders = Folders.of(order)
        # The packs that arrive, and those that leave.
        self._pack, self._taken = self._folders.own / "pack", self._folders.own / "taken"
        self._tools = socket.create_server(("127.0.0.1", 0))
        tasks.create_task(processes.accept(self._tools, TOOLS))

    def begin(self, store: str, project: str, needs_sandbox: bool) -> dict[str, Any]:
        """Make the workspace, empty. Returns what the daemon must know of the node."""
        folders = self._folders
        remove_tree(folders.slot)
        (tree := folders.slot / "tree" / project).mkdir(parents=True)
        (folders.slot / "worker").write_text(self._order.id)
        folders.provided.mkdir()
        kept = Repository(folders.stores / store).create()
        self._mirror = Mirror(kept, Selection(kept, tree, Rules()), folders.slot)
        return {
            "node": os.environ.get(NODE),
            "tree": str(tree),
            "code": str(folders.code),
            "provided": str(folders.provided),
            "pack": str(self._pack),
            "taken": str(self._taken),
            "python": sys.executable,
            "home": os.path.expanduser("~"),
            "environment": dict(os.environ),
            "tools_port": self._tools.getsockname()[1],
            "sandbox_problem": bubblewrap.problem() if needs_sandbox else None,
            "snapshots": kept.snapshots(),
        }

    def put(self, path: str, offset: int, data: bytes, mode: int) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | (os.O_APPEND if offset else os.O_TRUNC)
        with open(os.open(path, flags, mode | 0o600), "wb") as file:
            file.write(data)

    def get(self, path: str, offset: int) -> bytes:
        with open(os.open(path, os.O_NONBLOCK), "rb") as file:
            return os.pread(file.fileno(), WINDOW_BYTES, offset)

    def history_present(self, store: str, algorithm: str, ids: list[str]) -> list[str]:
        return Repository(self._folders.stores / store).create(algorithm).present(ids)

    def add_history(self, store: str) -> None:
        Repository(self._folders.stores / store).add_pack(self._pack)

    def check_out(
        self, commit: str, has_pack: bool, rules: Rules, borrowing: dict[str, str], exactly: bool
    ) -> list[str]:
        """With `exactly`, changes that never went home are undone. Returns the stores' paths."""
        mirror = self._mirror
        if has_pack:
            mirror.store.add_pack(self._pack)
        if exactly and mirror.commit:
            mirror.take()
        mirror.selection = Selection(mirror.store, tree := mirror.selection.top, rules)
        mirror.check_out(commit)
        stores = {
            name: str(self._folders.stores / one / "objects") for name, one in borrowing.items()
        }
        for name, objects in stores.items():
            with opened_beneath(tree, name.split("/")[:-1]) as folder:
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
                with open(os.open("alternates", flags, 0o644, dir_fd=folder), "wb") as file:
                    file.write(os.fsencode(f"{objects}\n"))
        return [*stores.values()]

    def take(self, known: str, also: Collection[str]) -> str:
        """If the commit is not `known`, its pack is ready to be fetched."""
        if (commit := self._mirror.take(also)) != known:
            self._mirror.store.write_pack(self._taken, [commit], [known])
        return commit

    def tidy(self) -> None:
        folders = self._folders
        self._mirror.store.tidy()
        for kept in (*folders.stores.glob("*"), *folders.caches.glob("*")):
            if kept.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                remove_tree(kept)

    def which(self, name: str, search_path: str | None) -> str | None:
        found = shutil.which(os.path.expanduser(name), path=search_path)
        return found and os.path.abspath(found)

    def resolve(self, path: str) -> str:
        return AS_ON_DISK.resolve(path)

    def file(self, path: str) -> dict[str, Any] | None:
        return asdict(facts) if (facts := AS_ON_DISK.file(path)) else None

    def glob(self, pattern: str, folder: str) -> list[str]:
        return [*islice(AS_ON_DISK.glob(pattern, folder), MAX_MATCHES)]

    def listed(self, folder: str) -> tuple[list[str], list[str]]:
        """Its folders, less links to those, and its files."""
        _, inner, files = next(os.walk(folder), ("", [], []))
        return [name for name in inner if not os.path.islink(Path(folder, name))], files
