"""Bringing the user's newer changes into a plan's copy. No process of the plan may be running."""

import os
import stat
from collections.abc import Collection

import anyio.to_thread

from pilotd.workspaces import records
from pilotd.workspaces.applying import Side, apply_to_folder
from pilotd.workspaces.commits import own_commits
from pilotd.workspaces.copying import copy_files
from pilotd.workspaces.files import (
    MODE,
    Listing,
    folders_of,
    is_under,
    real_files,
    remove_tree,
    same_file,
)
from pilotd.workspaces.inventory import Inventory
from pilotd.workspaces.leftovers import is_cache
from pilotd.workspaces.making import describe
from pilotd.workspaces.plan_copy import THE_PLAN, USERS_FOLDER, PlanCopy
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.repositories import GitFolders
from pilotd.workspaces.tracking import Tracked


def changed_since(copy: PlanCopy, inventory: Inventory) -> list[str]:
    """The files that are newer in the user's folder than in the copy. Blocks."""
    manifest, root = records.load(copy.home, Manifest), copy.source.root
    return [
        name
        for name in sorted(_changed(manifest, inventory) if manifest.complete else ())
        # What cannot be read was never copied.
        if not is_cache(name) and (name in manifest.files or os.access(root / name, os.R_OK))
    ]


async def refresh(copy: PlanCopy, inventory: Inventory, base: str) -> str:
    """Returns the snapshot that the plan's diff starts from now. Raises Overlap."""
    run, source, snapshots = anyio.to_thread.run_sync, copy.source, copy.snapshots
    await copy.take(base)
    head = await source.head(copy.git) if copy.layout.borrowed else None
    async with snapshots.draft() as draft:
        names = await run(sorted, inventory.recorded)
        newer = await snapshots.take(source.root, draft / "index", names, like=head or base)
    sides = Side(source.root, USERS_FOLDER), Side(copy.tree, THE_PLAN)
    await apply_to_folder(snapshots, base, newer, *sides, copy.home / "staging")
    # One that the user has begun to ignore was deleted just now, and comes back as ignored.
    deleted = [change.path for change in await snapshots.changes(base, newer) if not change.new]
    manifest = await run(records.load, copy.home, Manifest)
    missing = await run(_make_way, copy, inventory, manifest, deleted)
    relinks = not inventory.at_project_path
    await copy_files(copy.git.launcher, source.root, copy.tree, missing, relinks=relinks)
    await describe(copy, inventory, await _renew_git_folders(copy, inventory), manifest)
    return newer


def _changed(manifest: Manifest, inventory: Inventory) -> set[str]:
    then, now = manifest.files, inventory.copied.files
    return {n for n in then.keys() | now.keys() if not same_file(then.get(n), now.get(n))}


def _make_way(
    copy: PlanCopy, inventory: Inventory, manifest: Manifest, deleted: Collection[str]
) -> Listing:
    """Remove the outdated files that no snapshot holds, and return those to copy in their place.

    Where a step changed such a file too, the user's wins. The manifest is brought up to date.
    """
    tree, users = copy.tree, inventory.copied
    of_steps = records.load(copy.home, Tracked).added
    names = _changed(manifest, inventory).union(deleted).difference(of_steps)
    folders = folders_of(names & users.files.keys()) | (users.folders.keys() - manifest.folders)
    # A link that a step left would lead the write out of the copy.
    blocked = real_files(tree, {name[:-1] for name in folders | folders_of(folders)})
    present, missing = real_files(tree, names), Listing()
    missing.folders = {n: users.folders[n] for n in folders if not is_under(n, blocked)}
    for name in names:
        old, new, here = manifest.files.pop(name, None), users.files.get(name), present.get(name)
        prepared = manifest.prepared.pop(name, old)
        manifest.files |= {name: new} if new else {}
        if name in inventory.recorded:
            # A snapshot knows only the executable bit.
            if old and new and here and stat.S_ISREG(here[MODE]) and old[MODE] == here[MODE]:
                os.chmod(tree / name, new[MODE] & 0o777 if stat.S_ISREG(new[MODE]) else here[MODE])
            continue
        if here and (new or same_file(here, prepared)):
            os.unlink(tree / name)
        if new and not (is_under(name, blocked) or os.path.lexists(tree / name)):
            missing.files[name] = new
    return missing


async def _renew_git_folders(copy: PlanCopy, inventory: Inventory) -> GitFolders | None:
    """So that git there knows the user's new commits. A step's own commits come first."""
    run, tree = anyio.to_thread.run_sync, copy.tree
    repositories = {
        folder: repository
        for folder, repository in inventory.repositories.items()
        if (tree / folder).is_dir() and (tree / folder).resolve() == tree / folder
    }
    if await run(own_commits, tree, list(repositories)):
        return None
    for folder in repositories:
        await run(remove_tree, tree / folder / ".git")
    folders, users = GitFolders(copy.git, tree, copy.borrowed), inventory.copied.files
    await folders.copy(repositories, users, await run(real_files, tree, users))
    return folders
