"""What a person should know about a plan or a chat before approving or applying it. Pure."""

import os
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from graphlib import TopologicalSorter

from pilotd.changes.refusals import noun
from pilotd.placement.sandbox_policy import TURNED_OFF
from pilotd.processes import cgroups
from pilotd.processes.bubblewrap import remedy
from pilotd.storable import storable
from pilotd.workspaces.inventory import Inventory
from pilotd.workspaces.leftovers import Leftovers
from pilotd.workspaces.records import Layout
from pilotd_protocol import Plan, Run, StepStatus

_NAMES_SHOWN = 20


class Topic(StrEnum):
    """A plan has one warning at most on each, which begins with these words."""

    SANDBOX = "There is no sandbox"
    LIMITS = "memory_limit and process_limit do not hold"
    POOL = "On the pool"
    STAYING = "Ignored files do not travel to the pool"
    UNWRITABLE = "The daemon cannot write"
    PROPOSAL = "The planner's proposal had keys that it cannot set"
    PATH = "The copy cannot take the project's path"
    READ_ONLY = "Shown read-only"
    LEFT_OUT = "Left out of the copy"
    PARALLEL = "Parallel steps share one"
    PROJECT_FILE = "pilotd.toml"
    DELIVERY = "The delivery will fail"
    REFRESH = "A refresh could not keep both sides"
    OLDER_GIT = "The copy's git was not refreshed"
    NOT_IN_DIFF = "Not in the diff"
    COMMITS = "Commits that steps made"
    NOT_MERGED = "Never merged"
    BRANCH = "You have changed branch"


Warnings = dict[Topic, str | None]
AT_APPLY = (Topic.NOT_IN_DIFF, Topic.COMMITS, Topic.NOT_MERGED)


def update(plan: Plan | Run, warnings: Warnings) -> bool:
    """Each text follows its topic's words, and None withdraws one. Returns whether any changed."""
    before = plan.warnings
    kept = [text for text in before if not text.startswith(tuple(warnings))]
    order = list(Topic)
    plan.warnings = sorted(
        [*kept, *texts(warnings)],
        key=lambda text: next((n for n, t in enumerate(order) if text.startswith(t)), len(order)),
    )
    return plan.warnings != before


def texts(warnings: Warnings) -> list[str]:
    return [storable(topic + text) for topic, text in warnings.items() if text]


def about_sandbox(reason: str | None) -> Warnings:
    if reason is None:
        return {Topic.SANDBOX: None}
    way_out = "" if reason == TURNED_OFF else f" {remedy(reason)}"
    return {Topic.SANDBOX: f": {reason}. Steps can change any file that you can.{way_out}"}


def about_limits(problem: str | None) -> Warnings:
    return {Topic.LIMITS: problem and f": {problem}. {cgroups.REMEDY}"}


def about_pools(shortfalls: Mapping[str, Sequence[str]]) -> Warnings:
    parts = [f' "{pool}": {" ".join(texts)}' for pool, texts in shortfalls.items() if texts]
    return {Topic.POOL: f" {Topic.POOL}".join(parts)}


def about_staying(plan: Plan, inventory: Inventory, prefix: str) -> Warnings:
    """A plan that has a setup, or sends some, has been written with that in mind."""
    names = {*inventory.unrecorded} - {name.removesuffix("/") for name in inventory.left_out}
    text = ""
    if names and not plan.setup:
        text = f": {_listed(names, prefix)}. A setup can make them there, or send can name them"
    if plan.isolation == "per_step":
        text += ". Those that a step makes reach later steps only if send names them"
    return {Topic.STAYING: f"{text}." if text and not plan.send else None}


def about_unwritable(plan: Plan, folder: str | None) -> Warnings:
    effect = "steps cannot change it" if plan.isolation == "none" else "it cannot apply the changes"
    text = (
        f" to {folder}, so {effect}. Under a system unit, name the folder with "
        "`pilotctl service install --system --writable`. Otherwise, check its owner and mode."
    )
    return {Topic.UNWRITABLE: folder and text}


def about_proposal(unused: Collection[str]) -> Warnings:
    return {Topic.PROPOSAL: f", which are not used: {_listed(unused, None)}." if unused else None}


def about_steps(plan: Plan) -> Warnings:
    to_do = {s.id: s.depends_on for s in plan.steps if s.status is not StepStatus.COMPLETED}
    place = "copy" if plan.isolation == "copy" else "folder"
    text = (
        f" {place}, so they can overwrite each other's work. Order those that edit the same files, "
        'or use the isolation "per_step".'
    )
    shared = plan.max_parallel > 1 and plan.isolation != "per_step"
    return {Topic.PARALLEL: text if shared and _can_overlap(to_do) else None}


def about_copy(inventory: Inventory, prefix: str) -> Warnings:
    path = read_only = None
    if not inventory.at_project_path:
        sandboxed = inventory.selection.sandboxed
        why = ", which holds your home folder" if sandboxed else " without the sandbox"
        names = _listed(inventory.environments, prefix)
        path = (
            f"{why}. Entries of the environment that lead into your folder are dropped, and no "
            f"virtual environment comes along{f' ({names})' if names else ''}; a setup can make "
            "one. Any other absolute path to the project still leads to your own files."
        )
    limit = "past limits.max_ignored_bytes or max_copy_files"
    if inventory.read_only:
        read_only = f", being ignored and {limit}: {_listed(inventory.read_only, prefix)}."
    reasons = {limit: inventory.too_large, "by leave_out or deny_paths": inventory.left_out}
    left_out = "; ".join(f"{_listed(n, prefix)} ({why})" for why, n in reasons.items() if n)
    return {
        Topic.PATH: path,
        Topic.READ_ONLY: read_only,
        Topic.LEFT_OUT: f": {left_out}." if left_out else None,
    }


def about_refresh(layout: Layout, prefix: str, *, git_is_older: bool) -> Warnings:
    parts = [
        sentence.replace("NAMES", _listed(names, prefix), 1)
        for sentence, names in (
            ("Your files replaced what steps had made of NAMES.", layout.replaced),
            ("What steps made stands in the way of your NAMES.", layout.blocked),
        )
        if names
    ]
    older = (
        ", since that would undo what the plan did in git. The copy has your newer files, "
        "but not your newer commits, branches or git settings."
    )
    return {
        Topic.REFRESH: f". {' '.join(parts)}" if parts else None,
        Topic.OLDER_GIT: older if git_is_older else None,
    }


def about_leftovers(leftovers: Leftovers, work: Plan | Run, tree: str, prefix: str) -> Warnings:
    until = f"until you discard the {noun(work)}"
    who = "Steps" if isinstance(work, Plan) else "The agent"
    ignored = "ignored files" + (" and files outside the workspace" if prefix else "")
    modes = [f"{name} ({mode:o})" for name, mode in leftovers.modes.items()]
    place = os.path.normpath(f"{tree}/{prefix}")
    parts = [
        sentence.replace("NAMES", _listed(names, prefix), 1)
        for sentence, names in (
            (f"{who} wrote {ignored}: NAMES. They are in {place} {until}.", leftovers.written),
            (f"{who} deleted {ignored}: NAMES.", leftovers.removed),
            (f"{who} changed modes: NAMES.", modes),
            (f"{who} made empty folders: NAMES.", leftovers.empty_folders),
        )
        if names
    ]
    if leftovers.git:
        parts.append(f"{who} changed git's own state: {_listed(leftovers.git, None)}.")
    if leftovers.git_files:
        parts.append(f"Kept in {tree} {until}: {_listed(leftovers.git_files, None)}.")
    fetch = shlex.join(["git", "fetch", tree, f"refs/heads/*:refs/remotes/{work.id}/*"])
    commits = (
        f" are not applied ({_listed(leftovers.commits, None)}). The copy is kept for them "
        f"{until}. To get its branches: {fetch}"
    )
    steps = [f'"{name}" in {folder}' for name, folder in leftovers.steps.items()]
    unmerged = (
        ": the work of steps that did not complete, and what parallel steps did in git where that "
        f"clashed. It stays in their own copies {until}: {_listed(steps, None)}."
    )
    return {
        Topic.NOT_MERGED: unmerged if steps else None,
        Topic.NOT_IN_DIFF: f", so not applied. {' '.join(parts)}" if parts else None,
        Topic.COMMITS: commits if leftovers.commits else None,
    }


def about_branch(work: Plan | Run, then: str | None, now: str | None) -> Warnings:
    text = (
        f": the {noun(work)} began on {then}, and your folder is on {now}. Its changes land there."
    )
    return {Topic.BRANCH: text if then and now and then != now else None}


def _can_overlap(dependencies: dict[str, list[str]]) -> bool:
    order = TopologicalSorter({id_: dependencies.keys() & on for id_, on in dependencies.items()})
    order.prepare()
    while len(ready := order.get_ready()) == 1:
        order.done(*ready)
    return bool(ready)


def _listed(names: Collection[str], prefix: str | None) -> str:
    """Paths are given from the workspace."""
    shown: Iterable[str] = sorted(names)[:_NAMES_SHOWN]
    if prefix:
        shown = (os.path.relpath(f"/{n}", f"/{prefix}") + "/" * n.endswith("/") for n in shown)
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(name[:300] for name in shown) + more
