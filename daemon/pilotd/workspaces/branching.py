"""Putting a copy's changes on a new branch. The user's files, index and HEAD are not touched."""

import tempfile
from pathlib import Path

from pilotd.workspaces.git import Git, nul_list
from pilotd.workspaces.ledger import LINK, Change, Ledger, Version
from pilotd_protocol import ErrorKind, RpcError

_EARLIER_WORK = "Uncommitted work that the plan started from"
_FALLBACK_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "pilotd"), ("EMAIL", "pilotd@localhost"))
}


async def apply_as_branch(
    git: Git,
    ledger: Ledger,
    changes: list[Change],
    *,
    prefix: str,
    parent: str | None,
    branch: str,
    message: str,
) -> None:
    """The last commit is exactly the plan's diff. Uncommitted work in its files goes before it."""
    reference = f"refs/heads/{branch}"
    odd = branch.startswith("-") or branch == "HEAD" or "\0" in branch
    if odd or await git.optional("check-ref-format", reference) is None:
        raise RpcError(ErrorKind.INVALID_PARAMS, f'branch: "{branch[:100]}" is not a branch name.')
    checked_out = await git.optional("symbolic-ref", "--quiet", "HEAD")
    if reference == checked_out or await git.optional(
        "rev-parse", "--verify", "--quiet", reference
    ):
        raise RpcError(ErrorKind.CONFLICT, f'The branch "{branch}" exists. Choose another name.')
    if await git.optional("var", "GIT_COMMITTER_IDENT") is None:
        git = git.within(None, **_FALLBACK_IDENTITY)
    with tempfile.TemporaryDirectory(prefix="pilotd-") as folder:
        git = git.within(GIT_INDEX_FILE=Path(folder, "index"))
        await git.run("read-tree", parent or "--empty")
        _refuse_submodules(await git.names("ls-files", "-z", "--stage"), prefix, changes)
        tree = await git.line("write-tree")
        for text, side in ((_EARLIER_WORK, "old"), (message, "new")):
            versions = {prefix + change.path: getattr(change, side) for change in changes}
            before, tree = tree, await _tree_with(git, ledger, versions)
            if tree != before or side == "new":
                parents = ["-p", parent] if parent else []
                commit = ("commit-tree", "--no-gpg-sign", *parents, tree)
                parent = await git.line(*commit, stdin=text.replace("\0", "").encode())
    await git.run("update-ref", reference, str(parent), "")


def _refuse_submodules(entries: list[str], prefix: str, changes: list[Change]) -> None:
    """A file on the branch would take the place of the whole submodule."""
    for module in (entry.partition("\t")[2] for entry in entries if entry.startswith("160000")):
        if any(f"{prefix}{change.path}/".startswith(f"{module}/") for change in changes):
            raise RpcError(
                ErrorKind.INVALID_STATE,
                f"The plan changed the submodule {module!r}, which a branch of this repository "
                "cannot hold. Apply to the folder instead.",
            )


async def _tree_with(git: Git, ledger: Ledger, versions: dict[str, Version | None]) -> str:
    gone = [path for path, version in versions.items() if version is None]
    await git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_list(gone))
    entries, contents = [], await ledger.contents(versions.values())
    for path, version in versions.items():
        if version is not None:
            # With its path, the user's own line-ending rules and filters apply.
            how = "--no-filters" if version.mode == LINK else f"--path={path}"
            content = contents[version.blob]
            blob = await git.line("hash-object", "-w", "--stdin", how, stdin=content)
            entries.append(f"{version.mode} {blob}\t{path}")
    await git.run("update-index", "-z", "--index-info", stdin=nul_list(entries))
    return await git.line("write-tree")
