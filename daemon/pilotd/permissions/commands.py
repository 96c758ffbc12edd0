"""Matching commands against rules.

An allow rule must match exactly what will run. A deny rule matches whatever might.
"""

import re
import shlex
from collections import deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise
from posixpath import basename

from pilotd.permissions.shell import Command, Line, Word, parse

_MAX_DEPTH = 5
_MAX_WRAPPED_WORDS = 200
# Enough to open a wrapper around a line of the greatest length.
_MAX_EFFORT, _EFFORT_A_CHAR = 300_000, 2
SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish"}
# These take a line of shell as an argument.
_RUN_TEXT = {*SHELLS, "eval", "su", "ssh", "watch", "trap", "script", "flock", "env", "parallel"}
# These run their remaining arguments. Their options differ, so every tail is tried.
RUN_WORDS = {
    *_RUN_TEXT,
    *("sudo", "doas", "command", "builtin", "exec", "time", "timeout", "nice", "ionice", "nohup"),
    *("setsid", "stdbuf", "xargs", "find", "chroot", "unshare", "taskset", "strace", "busybox"),
    *("coproc", "uv", "uvx", "poetry", "pipx", "npx"),
}
_NO_PROGRAM = re.compile(r"-|\d|\w+=|run$")
_ANYTHING = Word("?", known=False)


def allows(rule: str, command: Command) -> bool:
    """A `*` as the rule's last word stands for any further words."""
    patterns = list(_words_of(rule))
    if patterns[-1:] == ["*"]:
        patterns.pop()
        command = command[: len(patterns)]
    return len(command) == len(patterns) and all(
        not word.wildcard and fnmatchcase(word.text, pattern)
        for word, pattern in zip(command, patterns, strict=True)
    )


def denies(rule: str, command: Command) -> bool | None:
    """Whether a command starts as the rule does, options aside. None if that cannot be told."""
    program, *patterns = _words_of(rule)
    while patterns[-1:] == ["*"]:
        patterns.pop()
    if not command[0].known or command[0].wildcard:
        return None
    if not fnmatchcase(basename(command[0].text), basename(program)):
        return False
    options = [pattern for pattern in patterns if pattern.startswith("-")]
    found = [
        _has_operands([pattern for pattern in patterns if pattern not in options], command[1:]),
        *(_has_option(option, command[1:]) for option in options),
    ]
    return False if False in found else None if None in found else True


def everything_run(line: Line) -> list[Command]:
    """All that a line might run, wrappers opened. What cannot be seen is one unknown word."""
    found: dict[Command, None] = {}
    # Each wrapper can lead to many texts, and each text to many wrappers.
    waiting, read, effort = deque([(line, 0)]), set(), 0
    while waiting:
        line, depth = waiting.popleft()
        found |= {} if line.understood else {(_ANYTHING,): None}
        for command in filter(None, dict.fromkeys(line.commands)):
            found[command] = None
            if basename(command[0].text) not in RUN_WORDS:
                continue
            if len(command) > _MAX_WRAPPED_WORDS or effort > _MAX_EFFORT:
                found[_ANYTHING,] = None
                continue
            effort += len(command) ** 2 + len(command) * len(line.documents)
            found |= dict.fromkeys(_tails(command))
            texts = (t for at in range(len(command)) for t in _texts_run(command[at:], line))
            for text in (text for text in dict.fromkeys(texts) if text not in read):
                read.add(text)
                effort += _EFFORT_A_CHAR * len(text.text)
                # A wildcard brings in file names, which are then read as shell.
                if not text.known or text.wildcard:
                    found[text,] = None
                elif depth == _MAX_DEPTH or effort > _MAX_EFFORT:
                    found[_ANYTHING,] = None
                else:
                    waiting.append((parse(text.text), depth + 1))
    return list(found)


@lru_cache(maxsize=4096)
def _words_of(rule: str) -> tuple[str, ...]:
    return tuple(shlex.split(rule))


def _tails(command: Command) -> Iterator[Command]:
    # These add words of their own.
    feeds = any(basename(word.text) in ("xargs", "parallel") for word in command)
    for start in range(1, len(command)):
        if _may_be_program(command[:start], command[start]):
            yield (*command[start:], *([_ANYTHING] if feeds else []))


def _may_be_program(before: Command, word: Word) -> bool:
    """An unknown word raises a doubt only where no program has been named yet."""
    texts = [earlier.text for earlier in before]
    if basename(texts[0]) == "find":
        runs = [n for n, text in enumerate(texts) if re.match("-(exec|ok)", text)]
        if not runs:
            return False
        texts = texts[runs[-1] + 1 :]
    if word.known and not word.wildcard:
        return True
    return all(
        previous.startswith("-") or basename(text) in RUN_WORDS or _NO_PROGRAM.match(text)
        for previous, text in pairwise(["", *texts])
    )


def _texts_run(command: Command, line: Line) -> list[Word]:
    name, arguments = basename(command[0].text), command[1:]
    if name not in _RUN_TEXT:
        return []
    if name == "eval" and all(word.known and not word.wildcard for word in arguments):
        return [Word(" ".join(word.text for word in arguments))]
    if name == "env":
        texts = (re.sub("^(-S|--split-string=)", "", word.text) for word in arguments)
        return [Word(text) for text in texts if " " in text and not re.match(r"\w+=", text)]
    operands = [word for word in arguments if not word.text.startswith("-")]
    # A shell with no operand runs what it reads.
    reads = name in SHELLS and (not operands or any(word.text == "-s" for word in arguments))
    return [*operands, *(line.documents or [_ANYTHING] if reads else [])]


def _has_operands(patterns: Sequence[str], words: Sequence[Word]) -> bool | None:
    """A word that follows an option may be its value, so both readings are tried."""
    matched, after_option = {0}, False
    for word in words:
        if len(patterns) in matched or not matched:
            break
        if not word.known or word.wildcard:
            return None
        if not word.text.startswith("-"):
            further = {n + 1 for n in matched if fnmatchcase(word.text, patterns[n])}
            matched = further | matched if after_option else further
        after_option = word.text.startswith("-")
    return len(patterns) in matched


def _has_option(option: str, words: Sequence[Word]) -> bool | None:
    """`-rf` is also found as `-fr` or `-r -f`."""
    texts = [word.text for word in words]
    letters = "".join(text[1:] for text in texts if re.fullmatch(r"-[A-Za-z]+", text))
    bundled = re.fullmatch(r"-[A-Za-z]+", option) and set(option[1:]) <= set(letters)
    if bundled or any(fnmatchcase(text.partition("=")[0], option) for text in texts):
        return True
    return False if all(word.known for word in words) else None
