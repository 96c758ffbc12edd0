"""Filling a plan's copy from the user's folder."""

from functools import partial

import anyio.to_thread

from pilotd.workspaces import records
from pilotd.workspaces.copying import copy_files
from pilotd.workspaces.files import MODE
from pilotd.workspaces.git_state import GitState, read_git_files
from pilotd.workspaces.index_file import write_index
from pilotd.workspaces.inventory import Inventory
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.repositories import GitFolders
from pilotd.workspaces.together import both
from pilotd.workspaces.work_copy import WorkCopy


async def fill(copy: WorkCopy, inventory: Inventory) -> str:
    """Returns the first snapshot."""
    run, source, git = anyio.to_thread.run_sync, copy.source, copy.git
    folders, top = GitFolders(git, copy.tree, copy.borrowed), inventory.repositories.get("")
    algorithm = top.algorithm if top else "sha1"
    await run(copy.tree.mkdir)
    if top:
        await run(folders.lend, top.common)
    snapshots = copy.snapshots
    await snapshots.create(algorithm, await source.excludes(git))
    copied = await copy_files(
        git.launcher,
        source.root,
        copy.tree,
        inventory.copied,
        hashed=inventory.recorded | inventory.outside,
        algorithm=algorithm,
        relinks=not inventory.at_project_path,
    )
    index = copy.index
    outside = {n: copied.blob_ids.pop(n) for n in inventory.outside if n in copied.blob_ids}
    head, _ = await both(
        partial(source.head, git),
        partial(run, write_index, index, copied.blob_ids, copied.stamps, algorithm),
    )

    async def first_snapshot() -> str:
        return await snapshots.take(copy.tree, index, like=head or await snapshots.empty())

    async def history() -> None:
        await folders.copy(inventory.repositories, inventory.copied.files, copied.stamps)
        manifest = Manifest(files=copied.stamps)
        if outside:
            async with snapshots.draft() as draft:
                await run(write_index, draft / "index", outside, copied.stamps, algorithm)
                like = head or await snapshots.empty()
                manifest.outside = await snapshots.take(copy.tree, draft / "index", like=like)
        await describe(copy, inventory, folders, manifest)

    base, _ = await both(first_snapshot, history)
    await run(lambda: copy.tracker.begin(base, {n: copied.stamps[n] for n in copied.blob_ids}))
    return base


async def describe(
    copy: WorkCopy, inventory: Inventory, folders: GitFolders | None, manifest: Manifest
) -> None:
    """Save how the copy stands. `folders` is None if its git folders are as they were."""
    layout = copy.layout
    layout.selection, layout.checked_out = (
        inventory.selection,
        await copy.source.checked_out(copy.git),
    )
    layout.unrecorded, layout.environments = inventory.unrecorded, inventory.environments
    layout.read_only, layout.masked = list(inventory.read_only), inventory.masked
    if folders is not None:
        layout.borrowed, layout.alternates = folders.links, folders.alternates

    def save() -> None:
        manifest.complete = True
        manifest.folders |= {n: stamp[MODE] for n, stamp in inventory.copied.folders.items()}
        records.save(copy.home, manifest)
        records.save(copy.home, layout)
        if folders is not None:
            _note_git_folders(copy, inventory)
        _make_mount_points(copy, layout.read_only)

    await anyio.to_thread.run_sync(save)


def _note_git_folders(copy: WorkCopy, inventory: Inventory) -> None:
    """A refresh leaves alone the repositories that the setup made, so those stay as noted."""
    old, copied = (
        records.load(copy.home, GitState),
        read_git_files(copy.tree, inventory.repositories),
    )
    made = {name: files for name, files in (old.prepared or {}).items() if name not in old.copied}
    records.save(copy.home, GitState(copied=copied, prepared=made | copied if made else None))


def _make_mount_points(copy: WorkCopy, names: list[str]) -> None:
    for name in names:
        path = copy.tree / name
        if path.parent.is_dir() and path.resolve() == path and not path.exists():
            path.mkdir() if name.endswith("/") else path.touch()
