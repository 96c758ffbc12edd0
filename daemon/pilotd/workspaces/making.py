"""Filling a plan's copy from the user's folder."""

from functools import partial

import anyio.to_thread

from pilotd.workspaces import records
from pilotd.workspaces.copying import copy_files
from pilotd.workspaces.files import MODE
from pilotd.workspaces.index_file import write_index
from pilotd.workspaces.inventory import Inventory
from pilotd.workspaces.plan_copy import PlanCopy
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.repositories import GitFolders
from pilotd.workspaces.together import both


async def fill(copy: PlanCopy, inventory: Inventory) -> str:
    """Returns the first snapshot."""
    run, source, git = anyio.to_thread.run_sync, copy.source, copy.git
    folders, top = GitFolders(git, copy.tree, copy.borrowed), inventory.repositories.get("")
    algorithm = top.algorithm if top else "sha1"
    copy.tree.mkdir()
    if top:
        folders.lend(top.common)
    snapshots = copy.snapshots
    await snapshots.create(algorithm, await source.excludes(git))
    copied = await copy_files(
        git.launcher,
        source.root,
        copy.tree,
        inventory.copied,
        hashed=inventory.recorded,
        algorithm=algorithm,
        relinks=not inventory.at_project_path,
    )
    index = copy.tracker.index
    head, _ = await both(
        partial(source.head, git),
        partial(run, write_index, index, copied.blob_ids, copied.stamps, algorithm),
    )

    async def first_snapshot() -> str:
        return await snapshots.take(copy.tree, index, like=head or await snapshots.empty())

    async def history() -> None:
        await folders.copy(inventory.repositories, inventory.copied.files, copied.stamps)
        await describe(copy, inventory, folders, Manifest(files=copied.stamps))

    base, _ = await both(first_snapshot, history)
    await run(lambda: copy.tracker.begin(base, {n: copied.stamps[n] for n in copied.blob_ids}))
    return base


async def describe(
    copy: PlanCopy, inventory: Inventory, folders: GitFolders | None, manifest: Manifest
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
        _make_mount_points(copy, layout.read_only)

    await anyio.to_thread.run_sync(save)


def _make_mount_points(copy: PlanCopy, names: list[str]) -> None:
    for name in names:
        path = copy.tree / name
        if path.parent.is_dir() and path.resolve() == path and not path.exists():
            path.mkdir() if name.endswith("/") else path.touch()
