"""Shell commands that only read. Agents explore through the shell, so these count as reading."""

import re
import shlex

# Nothing here is special to a shell, even inside double quotes.
_PLAIN = re.compile(r"""(?:[\w./:=,+@%| -]|'[^'\n]*'|"[^"$`\\!\n]*")+""", re.ASCII)

# Only listed options pass: others can write (`sort -o`), run programs or follow links.
_GIT_VIEW = r"-\d+|-[np]|--(oneline|stat|name-only|name-status|cached|staged|no-color|graph|all)"
_OPTIONS = {
    "pwd": r"",
    "ls": r"-[1aAdFhlrRSt]+",
    "cat": r"-[n]",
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


def operands_if_reading(line: str) -> list[str] | None:
    """The words that may name files, or None unless the whole line is known only to read."""
    if not _PLAIN.fullmatch(line):
        return None
    operands: list[str] = []
    for part in line.split("|"):
        try:
            words = shlex.split(part)
        except ValueError:
            return None
        length = 2 if words[:1] == ["git"] else 1
        options = _OPTIONS.get(" ".join(words[:length]))
        if options is None:
            return None
        for word in words[length:]:
            if not word.startswith("-"):
                operands.append(word)
            elif not re.fullmatch(options, word):
                return None
    return operands
