"""Carrying what no snapshot holds between a step's copy and its plan's.

That is ignored files, files outside the workspace, modes, empty folders and git's own state.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Container

import anyio.to_thread

from pilotd.workspaces import records
from pilotd.workspaces.copying import copyable
from pilotd.workspaces.files import (
    MODE,
    Listing,
    Stamp,
    is_real_folder,
    real_files,
    remove_empty,
    same_bytes,
    same_file,
    scan,
)
from pilotd.workspaces.forking import copy_between, list_with_git
from pilotd.workspaces.index_file import staged
from pilotd.workspaces.leftovers import is_cache
from pilotd.workspaces.records import Manifest
from pilotd.workspaces.snapshots import Change
from pilotd.workspaces.tracking import Tracked
from pilotd.workspaces.work_copy import WorkCopy

_IN_GIT_FOLDER = re.compile(r"((?:.*?/)??\.git/)(.+)", re.DOTALL)
# Even commands that only read write these.
_INCIDENTAL = re.compile(r"(.*/)?(index|objects/.+|ORIG_HEAD|FETCH_HEAD)", re.DOTALL)


async def to_plan(
    step: WorkCopy,
    plan: WorkCopy,
    then: Manifest,
    now: Listing,
    merged: Collection[str],
    *,
    at_project_path: bool,
) -> bool:
    """Carry over what the step changed since `then`, less the `merged` files. Its version wins.

    Returns False if git's state was left out, since another step had changed it too.
    """
    run = anyio.to_thread.run_sync

    def changed() -> set[str]:
        names = {n for n in now.files.keys() | then.files if now.files.get(n) != then.files.get(n)}
        _copy_modes(plan, then, now, names)
        return {name for name in names.difference(merged) if _matters(name, now)}

    names = await run(changed)
    if not names and now.folders.keys() == then.folders.keys():
        return True
    recorded = {*await step.recorded(), *await plan.recorded()}

    def choose() -> tuple[set[str], bool]:
        there = real_files(plan.tree, names)
        newer = {n for n in names if not same_file(there.get(n), then.files.get(n))}
        left_out, is_whole = _git_left_out(step, plan, then, names, newer)
        # What another step has written since is not this step's to delete.
        return names - recorded - left_out - (newer - now.files.keys()), is_whole

    names, is_whole = await run(choose)
    await _carry(step, plan, then, now, names, at_project_path)
    return is_whole


async def to_step(plan: WorkCopy, step: WorkCopy, then: Manifest, *, at_project_path: bool) -> None:
    """Carry over what changed in the plan's copy, but not in the step's. It updates `then`."""
    run = anyio.to_thread.run_sync
    now, recorded = await run(list_with_git, plan), {*await step.recorded(), *await plan.recorded()}

    def choose() -> set[str]:
        names = (now.files.keys() | then.files) - recorded
        newer = {n for n in names if not same_file(now.files.get(n), then.files.get(n))}
        there = real_files(step.tree, newer)
        own = {name for name in newer if there.get(name) != then.files.get(name)}
        return {name for name in newer - own if _matters(name, now)}

    names = await run(choose)
    stamps = await _carry(plan, step, then, now, names, at_project_path)
    then.files = {n: stamp for n, stamp in then.files.items() if n not in names} | stamps


def clear_replaced_folders(plan: WorkCopy, then: Manifest, changes: Collection[Change]) -> None:
    """Delete the ignored files that a step deleted with a folder, to put a file there. Blocks."""
    added = (change.path for change in changes if not change.old)
    if replaced := {name for name in added if is_real_folder(plan.tree / name)}:
        scan(plan.tree, [f"{name}/" for name in replaced], inside := Listing())
        names = inside.files.keys() - {change.path for change in changes}
        # If another step has written there, the merge is refused, and so nothing may go.
        if all(same_file(inside.files[name], then.files.get(name)) for name in names):
            for name in names:
                os.unlink(plan.tree / name)


def _matters(name: str, now: Listing) -> bool:
    """A cache is built again. But one that was deleted would keep its folder alive."""
    return name not in now.files or not is_cache(name)


async def _carry(
    source: WorkCopy,
    target: WorkCopy,
    then: Manifest,
    now: Listing,
    names: set[str],
    at_project_path: bool,
) -> dict[str, Stamp]:
    def make_way() -> Listing:
        tree = target.tree
        for name in real_files(tree, names):
            os.unlink(tree / name)
        gone = then.folders.keys() - now.folders.keys()
        remove_empty(tree, (name for name in gone if is_real_folder(tree / name)))
        new = [name for name in now.folders.keys() - then.folders.keys() if not is_cache(name)]
        return copyable(now, tree, names & now.files.keys(), new)[0]

    missing = await anyio.to_thread.run_sync(make_way)
    return await copy_between(source, target, missing, (), at_project_path=at_project_path)


def _copy_modes(plan: WorkCopy, then: Manifest, now: Listing, names: set[str]) -> None:
    """A snapshot knows only the executable bit."""
    both = names & now.files.keys() & then.files.keys()
    differing = (name for name in both if now.files[name][MODE] != then.files[name][MODE])
    for name, stamp in real_files(plan.tree, differing).items():
        if stat.S_ISREG(stamp[MODE]) and stat.S_ISREG(mode := now.files[name][MODE]):
            os.chmod(plan.tree / name, mode & 0o777)


def _git_left_out(
    step: WorkCopy, plan: WorkCopy, then: Manifest, names: set[str], newer: Container[str]
) -> tuple[set[str], bool]:
    """A git folder's changes go together or not at all. Also returns whether none clash."""
    by_folder: defaultdict[str, set[str]] = defaultdict(set)
    for found in filter(None, map(_IN_GIT_FOLDER.fullmatch, names)):
        by_folder[found[1]].add(found[0])
    left_out, is_whole = set(), True
    for folder, changed in by_folder.items():
        telling = [name for name in changed if not _INCIDENTAL.fullmatch(name[len(folder) :])]
        both = (name for name in telling if name in newer)
        clashes = not all(same_bytes(step.tree / name, plan.tree / name) for name in both)
        index = f"{folder}index"
        stages = index in changed and index not in newer and _stages_more(step, plan, index)
        if clashes or (not (telling or stages) and folder in then.folders):
            left_out |= changed
        is_whole &= not clashes
    return left_out, is_whole


def _stages_more(step: WorkCopy, plan: WorkCopy, index: str) -> bool:
    id_size = len(records.load(step.home, Tracked).base) // 2

    def entries(copy: WorkCopy) -> object:
        stamp = real_files(copy.tree, [index]).get(index)
        return stamp and stat.S_ISREG(stamp[MODE]) and staged(copy.tree / index, id_size)

    return entries(step) != entries(plan)
