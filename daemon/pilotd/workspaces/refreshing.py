"""Bringing the user's newer changes into a plan's copy. No process of the plan may be running."""

import os
from collections.abc import Collection
from dataclasses import dataclass

import anyio.to_thread

from pilotd.removing import remove_tree
from pilotd.workspaces import records
from pilotd.workspaces.applying import Side, apply_to_folder
from pilotd.workspaces.commits import own_commits
from pilotd.workspaces.copying import copy_files
from pilotd.workspaces.files import is_real_folder, real_files, same_file
from pilotd.workspaces.git_state import GitState, git_changes, read_git_files
from pilotd.workspaces.inventory import Inventory
from pilotd.workspaces.leftovers import is_cache
from pilotd.workspaces.making import describe
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.renewing import Renewal
from pilotd.workspaces.repositories import GitFolders
from pilotd.workspaces.snapshots import Change
from pilotd.workspaces.tracking import Tracked
from pilotd.workspaces.work_copy import THE_PLAN, USERS_FOLDER, WorkCopy


@dataclass(frozen=True)
class Refreshed:
    # The snapshot that the plan's diff starts from now.
    base: str
    # Whether the copy's git folders were left as they were.
    git_is_older: bool


def changed_since(copy: WorkCopy, inventory: Inventory) -> list[str]:
    """The files that are newer in the user's folder than in the copy. Blocks."""
    manifest, root = records.load(copy.home, Manifest), copy.source.root
    return [
        name
        for name in sorted(_changed(manifest, inventory) if manifest.complete else ())
        # What cannot be read was never copied.
        if not is_cache(name) and (name in manifest.files or os.access(root / name, os.R_OK))
    ]


async def refresh(copy: WorkCopy, inventory: Inventory, base: str) -> Refreshed:
    """Raises Overlap."""
    run, tree, root = anyio.to_thread.run_sync, copy.tree, copy.source.root
    await copy.take(base)
    manifest = await run(records.load, copy.home, Manifest)
    names = await run(_changed, manifest, inventory)
    repositories = await _replaceable_repositories(copy, inventory)
    before = await run(real_files, tree, names)
    edited = {name for name in names if not same_file(before.get(name), manifest.files.get(name))}
    newer, merged = await _merge(copy, inventory, manifest, base, edited)
    only_prepared = [n for n in merged if same_file(before.get(n), manifest.prepared.get(n))]

    # One that the user has begun to ignore was deleted just now, and comes back as ignored.
    deleted = {c.path for c in await copy.snapshots.changes(base, newer) if not c.new}
    manifest.prepared |= dict.fromkeys(deleted)
    of_steps = (await run(records.load, copy.home, Tracked)).added
    for folder in (repositories or set()) - inventory.repositories.keys():
        await run(remove_tree, tree / folder / ".git")
    renewal = Renewal(tree, root, inventory, manifest, (names | deleted).difference(of_steps))
    missing = await run(renewal.make_way, merged)
    await copy_files(copy.git.launcher, root, tree, missing, relinks=not inventory.at_project_path)
    await run(renewal.link_again, missing.files)
    manifest.prepared |= await run(real_files, tree, only_prepared)

    layout, clashes = copy.layout, renewal.clashes
    layout.replaced = sorted({*layout.replaced, *clashes.replaced})
    layout.blocked = sorted({*layout.blocked} - names | {*clashes.blocked})
    folders = None if repositories is None else await _replace_git_folders(copy, inventory)
    await describe(copy, inventory, folders, manifest)
    return Refreshed(newer, git_is_older=folders is None)


def _changed(manifest: Manifest, inventory: Inventory) -> set[str]:
    then, now = manifest.files, inventory.copied.files
    return {n for n in then.keys() | now.keys() if not same_file(then.get(n), now.get(n))}


async def _merge(
    copy: WorkCopy, inventory: Inventory, manifest: Manifest, base: str, edited: set[str]
) -> tuple[str, set[str]]:
    """Merge the workspace, and the tracked files outside it that the plan has `edited`.

    It is all or nothing. Returns a snapshot of the user's workspace, and those outside files.
    """
    source, snapshots = copy.source, copy.snapshots
    head = await source.head(copy.git) if copy.layout.borrowed else None
    newer = await _take_users(copy, inventory.recorded, head or base)
    outside: list[Change] = []
    if manifest.outside:
        then = manifest.outside
        manifest.outside = await _take_users(copy, inventory.outside, head or then)
        outside = [c for c in await snapshots.changes(then, manifest.outside) if c.path in edited]
    start, end = base, newer
    if outside:
        start = await snapshots.changed(base, {change.path: change.old for change in outside})
        end = await snapshots.changed(newer, {change.path: change.new for change in outside})
    sides = Side(source.root, USERS_FOLDER), Side(copy.tree, THE_PLAN)
    await apply_to_folder(snapshots, start, end, *sides, copy.home / "staging")
    # Those that the user only touched keep the plan's edits too.
    same = edited & inventory.outside if manifest.outside else set()
    return newer, same.union(change.path for change in outside)


async def _take_users(copy: WorkCopy, names: Collection[str], like: str) -> str:
    async with copy.snapshots.draft() as draft:
        ordered = await anyio.to_thread.run_sync(sorted, names)
        return await copy.snapshots.take(copy.source.root, draft / "index", ordered, like=like)


async def _replaceable_repositories(copy: WorkCopy, inventory: Inventory) -> set[str] | None:
    """Those that came from the user. None if the plan has changed any, which must not be undone."""
    run = anyio.to_thread.run_sync
    copied = (await run(records.load, copy.home, GitState)).copied
    known = {name.removesuffix(".git/") for name in copied if f"/{name}".endswith("/.git/")}
    repositories = sorted(known.union(inventory.repositories))
    if await run(own_commits, copy.tree, repositories):
        return None
    # A copy from release 0.1.0 has nothing to compare with.
    if not records.exists(copy.home, GitState):
        return known
    now = await run(read_git_files, copy.tree, repositories)
    return None if await git_changes(copy.snapshots, copied, now) else known


async def _replace_git_folders(copy: WorkCopy, inventory: Inventory) -> GitFolders:
    """So that git there knows the user's new commits."""
    run, tree = anyio.to_thread.run_sync, copy.tree
    repositories = {
        folder: repository
        for folder, repository in inventory.repositories.items()
        if is_real_folder(tree / folder)
    }
    for folder in repositories:
        await run(remove_tree, tree / folder / ".git")
    folders, users = GitFolders(copy.git, tree, copy.borrowed), inventory.copied.files
    await folders.copy(repositories, users, await run(real_files, tree, users))
    return folders
