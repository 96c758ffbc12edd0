"""A copy's git config: the user's, less remotes' addresses, credentials and signing."""

import os
import re

from pilotd.workspaces.git import Git

# Its scope, its key, and its value. A key with no value means true.
Entry = tuple[str, str, str | None]

_DROPPED = re.compile(
    r"""
    (remote|submodule|lfs|svn-remote)\.(.+\.)?(\w*url|proxy|access)
    | (url|credential|http|sendemail|imap)\..+
    | .+\.\w*(token|password|secret)
    | core\.(sshcommand|askpass) | user\.signingkey
    # Their entries are read in. The rest would lead out of the copy.
    | include(if\..+)?\.path | core\.(worktree|bare|fsmonitor) | lfs\.storage
    """,
    re.VERBOSE | re.DOTALL,
)
_REMOTE_OF_BRANCH = re.compile(r"(branch\..+\.(push)?remote|remote\.pushdefault)", re.DOTALL)
# Set, not dropped, since the user's global config may turn them on.
_UNSIGNED = ("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign")


async def read_config(git: Git) -> list[Entry]:
    """In the order that git reads them, with included files in their place."""
    fields = await git.names("config", "--list", "--show-scope", "-z")
    parted = (field.partition("\n") for field in fields[1::2])
    return [
        (scope, key, value if given else None)
        for scope, (key, given, value) in zip(fields[::2], parted, strict=True)
    ]


def last_value(entries: list[Entry], wanted: str) -> str | None:
    return next((value for _, key, value in reversed(entries) if key == wanted), None)


def credential_files(entries: list[Entry]) -> list[str]:
    """The names of the files in which `git credential-store` was told to keep passwords."""
    helpers = (value or "" for _, key, value in entries if key.startswith("credential."))
    paths = (re.search(r"--file[= ]+(\S+)", helper) for helper in helpers)
    return [os.path.basename(path[1].strip("'\"")) for path in paths if path]


def config_for_copy(entries: list[Entry], work_tree: str | None) -> bytes:
    """`work_tree` is the path to it from the git folder, unless that is its `.git`."""
    kept: list[tuple[str, str | None]] = []
    conditional = False
    for scope, key, value in entries:
        # A condition on the folder or a remote, as for a work identity, may not hold in the copy.
        conditional |= key.startswith("includeif.")
        if scope == "command" or not (conditional or scope in ("local", "worktree")):
            continue
        if key.startswith("submodule.") and key.endswith(".url"):
            # Without an address, git would take the submodule for one that is not in use.
            active = f"{key.removesuffix('.url')}.active"
            kept.append((active, last_value(entries, active) or "true"))
        is_address = _REMOTE_OF_BRANCH.fullmatch(key) and re.search(r":|^\.*/", value or "")
        if not (is_address or _DROPPED.fullmatch(key)):
            kept.append((key, value))
    kept += [(key, "false") for key in ("core.bare", *_UNSIGNED)]
    kept += [("core.worktree", work_tree)] if work_tree else []
    return os.fsencode("".join(_as_text(key, value) for key, value in kept))


def _as_text(key: str, value: str | None) -> str:
    section, _, rest = key.partition(".")
    subsection, has_one, name = rest.rpartition(".")
    heading = f"{section} {_quoted(subsection)}" if has_one else section
    return f"[{heading}]\n\t{name}{'' if value is None else f' = {_quoted(value)}'}\n"


def _quoted(text: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n"))
