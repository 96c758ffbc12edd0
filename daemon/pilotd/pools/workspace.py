"""A workspace on a worker. The folder on the daemon's machine stays the truth."""

import errno
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.pools.history import History
from pilotd.pools.worker import Worker
from pilotd.state_folder import cache_name
from pilotd.worker.mirror import Mirror
from pilotd.worker.repository import Repository
from pilotd.worker.selection import Rules, Selection
from pilotd_protocol import FailureKind


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """A folder on the daemon's machine, and what travels of it."""

    tree: Path
    # The user's folder that it stands for.
    project: str
    rules: Rules
    # As for `Selection`.
    stays: Callable[[str], bool] = lambda _: False
    index: Path | None = None
    # The object folders of the user's that its repositories may borrow from.
    lent: Collection[str] = ()
    # False for the user's own folder, which a planner only reads.
    comes_home: bool = True
    # Of a pack that comes home.
    max_bytes: int


def store_name(project: str) -> str:
    return f"files-{cache_name(project)}"


class Transfers:
    """Its methods raise RunFailed. One that was cancelled leaves nothing that the next trips on."""

    def __init__(self, worker: Worker, caches: Path) -> None:
        # The folders on the node that its repositories borrow from.
        self.borrowed: list[str] = []
        self._worker = worker
        self._caches = caches
        self._turn = anyio.Lock(fast_acquire=True)
        self._workspace: Workspace | None = None
        self._mirror: Mirror | None = None
        # The commit that both ends last agreed on, and whether the node may hold others' changes.
        self._agreed: str | None = None
        self._is_stale = False
        # The store on the node for each repository, and the ids that have been sent.
        self._stores: dict[str, str] = {}
        self._sent: set[tuple[str, str]] = set()
        self._refreshed: anyio.Event | None = None

    async def read_ahead(self, workspace: Workspace) -> None:
        """Commit the files while the worker starts. Any fault is left for `send` to meet."""
        with suppress(OSError):
            async with self._turn:
                await anyio.to_thread.run_sync(self._take, workspace)

    def drop_changes(self) -> None:
        """The next transfer undoes what has changed on the node, as it does for a new folder."""
        self._is_stale = True

    async def send(self, workspace: Workspace) -> None:
        async with self._transferring("The workspace could not be sent to its worker"):
            mirror = await anyio.to_thread.run_sync(self._take, workspace)
            await self._send(workspace, mirror)

    async def send_also(self, paths: Collection[str]) -> None:
        """Files in the workspace that a run was given, even if they are ignored."""
        assert self._workspace is not None
        names = [os.path.relpath(path, self._workspace.tree) for path in paths]
        async with self._transferring("A file could not be sent to the worker"):
            assert self._mirror is not None
            await anyio.to_thread.run_sync(self._mirror.take, names)
            await self._send(self._workspace, self._mirror)

    async def refresh(self) -> None:
        """Like `bring_home`, for any number of readers. It goes on if they stop waiting."""
        if self._refreshed is None and self._worker.is_ready:
            self._refreshed = anyio.Event()
            self._worker.tasks.start_soon(self._refresh, self._refreshed)
        if self._refreshed is not None:
            await self._refreshed.wait()

    async def _refresh(self, done: anyio.Event) -> None:
        try:
            with suppress(RunFailed):
                await self.bring_home()
        finally:
            self._refreshed = None
            done.set()

    async def bring_home(self, also: Collection[str] = ()) -> None:
        """The files in `also` come even if they are ignored."""
        async with self._transferring("The changes could not be brought home from their worker"):
            workspace, mirror, worker = self._workspace, self._mirror, self._worker
            assert workspace and mirror
            if not workspace.comes_home:
                return
            await self._send(workspace, mirror)
            commit = await worker.call("take", self._agreed, [*also])
            if not (isinstance(commit, str) and commit.isalnum()):
                raise OSError(None, "the worker named no commit")
            if commit == self._agreed:
                return
            with self._scratch() as scratch:
                with (pack := Path(scratch, "pack")).open("wb") as file:
                    await worker.download(worker.node.taken, file, workspace.max_bytes)
                await anyio.to_thread.run_sync(mirror.store.add_pack, pack)
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(mirror.check_out, commit)
            self._agreed = commit

    async def tidy(self) -> None:
        if self._mirror is not None:
            async with self._transferring("The cache of packs could not be tidied"):
                await anyio.to_thread.run_sync(self._mirror.store.tidy)

    def _take(self, workspace: Workspace) -> Mirror:
        """Blocks."""
        store = Repository(self._caches / store_name(workspace.project)).create()
        tree, earlier = workspace.tree, self._workspace
        selection = Selection(
            store, tree, workspace.rules, workspace.stays, workspace.index, workspace.comes_home
        )
        if self._mirror is None:
            self._mirror = Mirror(store, selection, tree.parent)
        elif earlier and earlier.tree != tree:
            self._mirror.move_to(selection, tree.parent)
            self._is_stale = True
        else:
            self._mirror.selection = selection
        self._workspace = workspace
        self._mirror.take()
        return self._mirror

    async def _send(self, workspace: Workspace, mirror: Mirror) -> None:
        run, worker, commit = anyio.to_thread.run_sync, self._worker, mirror.commit
        assert commit is not None
        if commit == self._agreed and not self._is_stale:
            return
        for name in mirror.selection.borrowing:
            await self._send_history(workspace, name)
        there = [self._agreed] if self._agreed else worker.node.snapshots
        if has_pack := commit not in there:
            known = await run(mirror.store.present, there)
            await self._upload(mirror.store, [commit], known)
        stores = {n: self._stores[n] for n in mirror.selection.borrowing if n in self._stores}
        self.borrowed = await worker.call(
            "check_out", commit, has_pack, workspace.rules, stores, self._is_stale
        )
        self._agreed, self._is_stale = commit, False

    async def _send_history(self, workspace: Workspace, name: str) -> None:
        history = await anyio.to_thread.run_sync(History.of, workspace.tree, name, workspace.lent)
        if history is None:
            return
        # It holds only what the user's repository does. git would not write again what it found
        # there, so a step's commit could come home without it.
        store = self._stores[name] = f"history-{cache_name(f'{workspace.project}/{name}')}"
        if self._sent.issuperset(ids := {(store, one) for one in history.ids}) and ids:
            return
        there = await self._worker.call("history_present", store, history.algorithm, history.ids)
        if missing := {*history.ids} - {*there}:
            await self._upload(history.repository, missing, {*history.ids} - missing)
            await self._worker.call("add_history", store)
        self._sent |= ids

    async def _upload(
        self, repository: Repository, wanted: Collection[str], known: Collection[str]
    ) -> None:
        with self._scratch() as scratch:
            pack = Path(scratch, "pack")
            await anyio.to_thread.run_sync(repository.write_pack, pack, wanted, known)
            await self._worker.upload(pack, self._worker.node.pack)

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self._caches, prefix=".pack")

    @asynccontextmanager
    async def _transferring(self, what: str) -> AsyncIterator[None]:
        try:
            async with self._turn:
                yield
        except OSError as error:
            message = f"{what}: {error.strerror or error}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                hint = "Free some space here or on the node, and run it again."
                raise RunFailed(FailureKind.DISK_FULL, message, hint) from None
            hint = "Mend the cause, and run it again."
            raise RunFailed(FailureKind.CHECKPOINT_FAILED, message, hint) from None
