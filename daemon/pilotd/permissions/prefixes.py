"""The start of a command that a person may allow for good, such as `npm test`. Pure."""

import re
from posixpath import basename

from pilotd.permissions.commands import RUN_WORDS, SHELLS
from pilotd.permissions.reading import has_reading_form
from pilotd.permissions.shell import Command

_INTERPRETER = re.compile(
    r"(i?python|pypy|node|nodejs|tsx|ts-node|ruby|perl|php|lua|luajit|Rscript|julia|elixir|java"
    rf"|pwsh|t?csh|{'|'.join(SHELLS)})([\d.]+t?)?"
)
# Their name alone says what they do. No other program's does.
_ONE_PURPOSE = {
    *("pytest", "unittest", "mypy", "pyright", "black", "isort", "flake8", "pylint", "tox", "nox"),
    *("sphinx-build", "tsc", "eslint", "prettier", "jest", "vitest", "mocha", "rspec", "rubocop"),
    *("phpunit", "ctest", "gofmt", "rustfmt", "shellcheck", "mkdir", "touch"),
}
# After a program that is not known here, these suggest that a command follows.
_RUNNING_VERBS = {"run", "exec", "x", "eval", "shell", "develop", "repl", "console"}
# What follows these is a command of its own.
_RUNNERS = {
    *("npx", "bunx", "uvx", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx"),
    *("uv run", "poetry run", "pipenv run", "pdm run", "hatch run", "pipx run", "bundle exec"),
}
# Their first operand says what they do, so the name alone would allow too much.
_NEED_SUBCOMMAND = {
    *("git", "gh", "npm", "pnpm", "yarn", "bun", "deno", "cargo", "go", "pip", "pip3", "uv"),
    *("poetry", "pipenv", "pdm", "hatch", "pipx", "bundle", "docker", "podman", "kubectl"),
    *("make", "just", "rake", "mvn", "gradle", "dotnet", "conda", "mise", "systemctl"),
    *("npm run", "pnpm run", "yarn run", "bun run", "deno run", "deno task", "go run", "uv pip"),
    *("docker compose", "coverage", "gh pr", "gh issue", "gh repo", "gh run", "gh release"),
}
# Their arguments are a program, or decide all of their effect.
_RUN_ANYTHING = {
    *("rm", "mv", "cp", "ln", "chmod", "chown", "dd", "kill", "curl", "wget", "gh api"),
    *("source", ".", "alias", "export", "gawk", "mawk", "sqlite3", "psql", "vim", "vi", "ex", "ed"),
    *("gdb", "tar", "rsync", "pdb", "timeit", "cProfile", "trace", "runpy", "code"),
    *("git config", "git rebase", "git bisect", "git submodule", "git filter-branch", "git clone"),
    *("git difftool", "git mergetool", "docker run", "docker exec", "podman run", "podman exec"),
    *("docker compose run", "docker compose exec", "kubectl exec", "kubectl run", "deno eval"),
    *("npm x", "bun x", "bun exec", "pnpm node", "yarn node", "uv tool", "conda run", "mise exec"),
    *("mise x", "coverage run"),
}
# An argument with which an ordinary tool runs a program of the caller's choice.
_NAMES_A_PROGRAM = re.compile(
    r"[A-Z_]+=|--?(\w*exec|eval|config|[\w-]*(command|shell|program|pack|node-options))(=|$)"
    r"|--(upl|rece|exe)"
)
_PLAIN_WORD = re.compile(r"[\w@./][\w@./:+-]*")
_SUBCOMMAND = re.compile(r"[a-z][\w:-]*")
_MAKE_ARGUMENT = re.compile(r"-[jksn]+\d*|\d+")
_MAX_WORDS = 8


def prefix_of(command: Command) -> tuple[str, ...] | None:
    """None if every start of it would also stand for commands with quite another effect."""
    if any(word.wildcard and word.text[0] in "*?[-" for word in command):
        return None
    if any(_NAMES_A_PROGRAM.match(word.text) for word in command):
        return None
    length = _length(command[:_MAX_WORDS])
    rest = [word.text for word in command[length:]]
    if any(_INTERPRETER.fullmatch(basename(text)) for text in rest):
        return None
    # Many of make's options take code, or another makefile.
    if basename(command[0].text) == "make" and not all(map(_MAKE_ARGUMENT.fullmatch, rest)):
        return None
    words = tuple(word.text for word in command[:length])
    plain = all(word == "-m" or _PLAIN_WORD.fullmatch(word) for word in words)
    return words if length and plain else None


def is_covered(command: Command, prefix: str) -> bool:
    """A command that has no prefix of its own is covered by none."""
    words = tuple(prefix.split())
    return (prefix_of(command) or ())[: len(words)] == words


def _length(command: Command) -> int:
    """How many words the prefix has. 0 if there is none."""
    if not command or command[0].text.startswith("-"):
        return 0
    words = [basename(command[0].text), *(word.text for word in command[1:])]
    for count in (1, 2):
        if " ".join(words[:count]) in _RUNNERS:
            return _with_inner(command, count)
    if _INTERPRETER.fullmatch(words[0]):
        if words[0].startswith("py") and words[1:2] == ["-m"]:
            return _with_inner(command, 2)
        # Only a script says what it will do.
        return 2 if words[1:] and re.fullmatch(r"(?!/dev/|/proc/|-).*\.\w+", words[1]) else 0
    count = 1
    while " ".join(words[:count]) in _NEED_SUBCOMMAND:
        if count == len(words):
            return 0
        count += 1
    name = " ".join(words[:count])
    if name in RUN_WORDS or name in _RUN_ANYTHING or has_reading_form(command):
        return 0
    if _INTERPRETER.fullmatch(words[count - 1]):
        return 0
    if count > 1 or name in _ONE_PURPOSE:
        return count
    if words[1:] and _SUBCOMMAND.fullmatch(words[1]):
        return 0 if words[1] in _RUNNING_VERBS else 2
    # A script of the project's own.
    return 1 if re.fullmatch(r"(?![/~]|.*\bbin/).*/.*", command[0].text) else 0


def _with_inner(command: Command, outer: int) -> int:
    inner = _length(command[outer:])
    return inner and outer + inner
