"""Putting a copy's changes on a new branch. The user's files, index and HEAD are not touched."""

import shlex
from collections.abc import Mapping
from pathlib import Path

import anyio.to_thread

from pilotd.workspaces.files import is_under
from pilotd.workspaces.git import Git
from pilotd.workspaces.git_config import read_config
from pilotd.workspaces.snapshots import SUBMODULE, Change, Snapshots, Version
from pilotd_protocol import ErrorKind, RpcError

_EARLIER_WORK = "Uncommitted work that the plan started from"
_FALLBACK_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "pilotd"), ("EMAIL", "pilotd@localhost"))
}
_WHOLE_INDEX = dict.fromkeys(("core.splitIndex", "core.sparseCheckout", "index.sparse"), "false")


async def apply_as_branch(
    git: Git,
    snapshots: Snapshots,
    base: str,
    result: str,
    *,
    parent: str | None,
    branch: str,
    message: str,
) -> None:
    """The last commit is exactly the plan's diff. Uncommitted work in its files goes before it."""
    reference = await _new_reference(git, branch)
    if await git.optional("var", "GIT_COMMITTER_IDENT") is None:
        git = git.within(None, **_FALLBACK_IDENTITY)
    own_folder = await git.line("rev-parse", "--absolute-git-dir")
    git = git.configured(_WHOLE_INDEX | await _filters_in_place(git))
    changes = await snapshots.changes(base, result)
    async with snapshots.draft() as draft:
        git = git.within(GIT_INDEX_FILE=draft / "index", GIT_DIR=own_folder)
        await git.run("read-tree", parent or "--empty")
        entries = set(await git.names("ls-files", "-z", "--stage"))
        await anyio.to_thread.run_sync(_refuse_submodules, entries, changes)
        tree = await git.line("write-tree", "--missing-ok")
        earlier = {c.path: c.old for c in changes if not _is_committed(c, entries)}
        for text, snapshot, files in (
            (_EARLIER_WORK, base, earlier),
            (message, result, {change.path: change.new for change in changes}),
        ):
            await _stage(git, snapshots, snapshot, files, draft / snapshot)
            before, tree = tree, await git.line("write-tree", "--missing-ok")
            if tree != before or files is not earlier:
                commit = ("commit-tree", "--no-gpg-sign", *(["-p", parent] if parent else []), tree)
                parent = await git.line(*commit, stdin=text.encode())
    await git.run("update-ref", reference, str(parent), "")


async def _new_reference(git: Git, branch: str) -> str:
    reference = f"refs/heads/{branch}"
    # First, so that a repository which cannot be opened is not taken for a bad name.
    await git.run("rev-parse", "--git-dir")
    odd = branch.startswith("-") or branch == "HEAD" or "\0" in branch
    if odd or await git.optional("check-ref-format", reference) is None:
        raise RpcError(ErrorKind.INVALID_PARAMS, f'branch: "{branch[:100]}" is not a branch name.')
    checked_out = await git.optional("symbolic-ref", "--quiet", "HEAD")
    if reference == checked_out or await git.optional("rev-parse", "--verify", "-q", reference):
        raise RpcError(ErrorKind.CONFLICT, f'The branch "{branch}" exists. Choose another name.')
    return reference


async def _filters_in_place(git: Git) -> dict[str, str]:
    """Settings that run the user's filters in the user's folder, as `git add` there would.

    Among the staged files, a filter's script would be missing, or be one that an agent wrote.
    """
    going_there = f"cd {shlex.quote(str(git.folder)).replace('%', '%%')} || exit"
    return {
        key: f"{going_there}; unset GIT_WORK_TREE GIT_INDEX_FILE; {value}"
        for _, key, value in await read_config(git)
        if value and key.startswith("filter.") and key.endswith((".clean", ".process"))
        # git-lfs reads the size of the file that it is told of, so it must find the staged one.
        if not value.startswith(("git-lfs ", "git lfs "))
    }


async def _stage(
    git: Git, snapshots: Snapshots, snapshot: str, files: Mapping[str, Version | None], folder: Path
) -> None:
    """From real files, so that the user's filters and line-ending rules apply."""
    written = {path: version for path, version in files.items() if version}
    rules = await snapshots.files_named(snapshot, ".gitattributes") if written else {}
    await snapshots.fork(written | rules, folder)
    git = git.within(folder, GIT_WORK_TREE=folder)
    await git.update_index(written, files.keys() - written.keys())


def _is_committed(change: Change, entries: set[str]) -> bool:
    return bool(change.old and f"{change.old.mode} {change.old.blob} 0\t{change.path}" in entries)


def _refuse_submodules(entries: set[str], changes: list[Change]) -> None:
    """A file on the branch would take the place of the whole submodule."""
    modules = {entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)}
    if inside := next((c.path for c in changes if modules and is_under(c.path, modules)), None):
        raise RpcError(
            ErrorKind.INVALID_STATE,
            f"The plan changed {inside!r} in a submodule, which a branch of this repository "
            "cannot hold. Apply to the folder instead.",
        )
