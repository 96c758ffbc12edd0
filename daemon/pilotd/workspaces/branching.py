"""Putting a copy's changes on a new branch. The user's files, index and HEAD are not touched."""

import shlex
from collections.abc import Collection, Mapping, Sequence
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


async def make_commits(
    git: Git, snapshots: Snapshots, base: str, states: Sequence[tuple[str, str]], parent: str | None
) -> str:
    """Commit each snapshot of `states` with its message, and return the last commit.

    Together they are exactly the diff from `base` to the last, and one that adds nothing is left
    out. Uncommitted work in the diff's files goes before them.
    """
    if await git.optional("var", "GIT_COMMITTER_IDENT") is None:
        git = git.within(None, **_FALLBACK_IDENTITY)
    own_folder = await git.line("rev-parse", "--absolute-git-dir")
    git = git.configured(_WHOLE_INDEX | await _filters_in_place(git))
    changes = await snapshots.changes(base, states[-1][1])
    in_diff, first = {change.path for change in changes}, parent
    async with snapshots.draft() as draft:
        git = git.within(GIT_INDEX_FILE=draft / "index", GIT_DIR=own_folder)
        await git.run("read-tree", parent or "--empty")
        entries = set(await git.names("ls-files", "-z", "--stage"))
        await anyio.to_thread.run_sync(_refuse_submodules, entries, changes)
        tree, last = await git.line("write-tree", "--missing-ok"), base
        files = {c.path: c.old for c in changes if not _is_committed(c, entries)}
        for number, (text, snapshot) in enumerate([(_EARLIER_WORK, base), *states]):
            if number:
                some = await snapshots.changes(last, snapshot) if states[1:] else changes
                files, last = {c.path: c.new for c in some if c.path in in_diff}, snapshot
            await _stage(git, snapshots, snapshot, files, draft / str(number))
            before, tree = tree, await git.line("write-tree", "--missing-ok")
            # The user's filters can undo the whole diff, and the branch still needs a commit.
            if tree != before or (number == len(states) and parent == first):
                commit = ("commit-tree", "--no-gpg-sign", *(["-p", parent] if parent else []), tree)
                parent = await git.line(*commit, stdin=text.encode())
    return str(parent)


async def check_branch_name(git: Git, branch: str) -> None:
    odd = branch.startswith("-") or branch == "HEAD" or "\0" in branch
    if odd or await git.optional("check-ref-format", f"refs/heads/{branch}") is None:
        raise RpcError(ErrorKind.INVALID_PARAMS, f'branch: "{branch[:100]}" is not a branch name.')


async def require_free(git: Git, branch: str, ours: Collection[str] = ()) -> str | None:
    """The branch must not exist, or be at one of `ours` and not in use. Returns its commit."""
    reference = f"refs/heads/{branch}"
    # First, so that a repository which cannot be opened is not taken for a bad name.
    work_trees = await git.line("worktree", "list", "--porcelain")
    await check_branch_name(git, branch)
    commit = await git.optional("rev-parse", "--verify", "-q", reference)
    if (commit and commit not in ours) or f"branch {reference}" in work_trees.split("\n"):
        how = (
            "is checked out. Leave it, or choose" if commit and commit in ours else "exists. Choose"
        )
        raise RpcError(ErrorKind.CONFLICT, f'The branch "{branch}" {how} another name.')
    return commit


async def set_branch(git: Git, branch: str, commit: str, ours: Collection[str] = ()) -> None:
    """It can be repeated."""
    reference = f"refs/heads/{branch}"
    if await git.optional("rev-parse", "--verify", "-q", reference) != commit:
        await git.run("update-ref", reference, commit, await require_free(git, branch, ours) or "")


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
