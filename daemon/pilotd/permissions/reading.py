"""Commands that only read. Agents explore through the shell, so these count as reading. Pure."""

import re

from pilotd.permissions.shell import Command, Word

# Only listed options pass: others can write (`sort -o`), run programs or follow links.
_GIT_VIEW = (
    r"-\d+|-[np]\d*|--(oneline|stat|name-only|name-status|cached|staged|no-color|graph|all)"
    r"|--(since|author|max-count)=.*"
)
_OPTIONS = {
    "pwd": r"",
    "cd": r"",
    "echo": r"-.*",
    "ls": r"-[1aAdFhlrRSt]+",
    "cat": r"-n",
    "head": r"-\d+|-[nc]\d*",
    "tail": r"-\d+|-[nc]\d*",
    "wc": r"-[clmw]+",
    "grep": r"-[cEFHhiIlLnoqrsvwx]+|-[ABCm]\d*|--(include|exclude|exclude-dir)=.*",
    "rg": r"-[cFilnSvw]+|-[ABCmgt]\d*|--(files|hidden|no-heading|glob|type)",
    "find": r"-(i?name|i?path|type|maxdepth|mindepth|not|o|a|print|prune)",
    "git status": r"-[sb]+|--(short|branch|porcelain)",
    "git ls-files": r"",
    "git log": _GIT_VIEW,
    "git show": _GIT_VIEW,
    "git diff": _GIT_VIEW,
}
# A wildcard can expand to an option. None of these has one that writes or runs anything.
_TAKE_WILDCARDS = {"ls", "cat", "head", "tail", "wc", "grep"}


def operands_if_reading(command: Command) -> list[Word] | None:
    """The words that may name files, or None unless the command is known only to read."""
    length = 2 if command[0].text == "git" else 1
    name = " ".join(word.text for word in command[:length])
    options, arguments = _OPTIONS.get(name), command[length:]
    if options is None or any(" " in word.text for word in command[:length]):
        return None
    if name not in _TAKE_WILDCARDS and any(word.wildcard for word in command):
        return None
    operands = [word for word in arguments if not word.text.startswith("-")]
    given = (word.text for word in arguments if word not in operands)
    if name == "cd" and (len(arguments), len(operands)) != (1, 1):
        return None
    if not all(option == "--" or re.fullmatch(options, option) for option in given):
        return None
    if name in ("grep", "rg") and Word("--files") not in arguments:
        # The first is the pattern. If it is an option's value, the pattern is judged as a path.
        return [word for n, word in enumerate(operands) if n or word.wildcard]
    return [] if name == "echo" else operands
