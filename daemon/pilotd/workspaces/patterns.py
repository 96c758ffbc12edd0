"""Matching a project's files against `leave_out` and `deny_paths`."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from pilotd.workspaces.environments import holds_packages
from pilotd.workspaces.files import parents
from pilotd.workspaces.source import Source

Matcher = Callable[[str], bool]


def matcher(
    source: Source, leave_out: Collection[str], deny_paths: Collection[str]
) -> Matcher | None:
    """Patterns are read from the workspace. Outside it, they are read from the repository's top."""
    if not (leave_out or deny_paths):
        return None
    left_out = _leave_out_matcher(source, leave_out)
    if not deny_paths:
        return left_out
    relative = _spec(rule for rule in deny_paths if not rule.startswith("/"))
    absolute = _spec(rule for rule in deny_paths if rule.startswith("/"))
    return lambda name: (
        left_out(name)
        or relative(name.removeprefix(source.prefix))
        or absolute(f"{source.root}/{name}")
    )


def _leave_out_matcher(source: Source, patterns: Collection[str]) -> Matcher:
    """Among installed packages, only a pattern that names their folder counts.

    `*.pem` is meant for the user's keys, and would also take the certificates that pip needs.
    """
    anywhere = _spec(patterns)

    @cache
    def naming(folder: str) -> Matcher | None:
        if not holds_packages(path := source.root / folder):
            return None
        return _spec(p for p in patterns if path.name in p.removeprefix("!").split("/"))

    def matches(name: str) -> bool:
        if not anywhere(relative := name.removeprefix(source.prefix)):
            return False
        above = (folder for folder in parents(name) if not source.prefix.startswith(folder))
        stricter = [match for match in map(naming, above) if match]
        return not stricter or any(match(relative) for match in stricter)

    return matches


def _spec(patterns: Iterable[str]) -> Matcher:
    from pathspec import GitIgnoreSpec

    lines = (pattern[1:] if pattern.startswith("./") else pattern for pattern in patterns)
    return GitIgnoreSpec.from_lines(lines).match_file
