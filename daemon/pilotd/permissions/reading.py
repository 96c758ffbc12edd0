"""Commands that only read. Agents explore through the shell, so these count as reading. Pure.

Only listed options pass: others can write (`sort -o`), run programs or follow links.
"""

import posixpath
import re
from collections.abc import Callable
from dataclasses import replace

from pilotd.permissions.options import Arguments, Options
from pilotd.permissions.shell import Command, Word

# Picks the operands that may name files. It gives None if they would make the command do more.
_Files = Callable[[Arguments], list[Word] | None]

_DIGITS = "0123456789"
# Without a bracket around a slash, every version of sed sees the same end of a pattern.
_PATTERN = r"(?:[^/\\\[\n]|\\[^\nc]|\[\^?(?:\[:\w+:\]|[^]/\\\[\n])+\])*"
_LINES = rf"(?:\d+(?:~\d+)?|\$|/{_PATTERN}/I?)"
_SED_RANGE = rf"(?:{_LINES} *(?:, *(?:{_LINES}|\+\d+) *)?!? *)?"
_SUBSTITUTION = rf"s/{_PATTERN}/(?:[^/\\\n]|\\[^\nc])*/[gpiI\d]*"
_SED_ACTION = "(?:[pdqnN=l]|{})".format(
    "|".join(_SUBSTITUTION.replace("/", mark) for mark in ("/", "#", r"\|"))
)
_SED_INNER = rf"(?>{_SED_RANGE}{_SED_ACTION})"
_SED_COMMAND = rf"{_SED_RANGE}(?:{_SED_ACTION}|\{{ *{_SED_INNER}(?: *; *{_SED_INNER})*[; ]*\}})"
_SED_SCRIPT = re.compile(rf" *(?>{_SED_COMMAND})(?: *; *(?>{_SED_COMMAND}))*[; ]*")
# Programs that pick lines or fields, and hold no call, pipe or redirection.
_AWK_VALUE = r'(?:\$?(?:\d+|NR|NF|FNR)|"[^"\\\n]*")'
_AWK_TEST = rf"(?:/{_PATTERN}/|{_AWK_VALUE} *(?:[<>]=?|[=!]=) *{_AWK_VALUE})"
_AWK_SCRIPT = re.compile(
    rf" *(?:(?>{_AWK_TEST})(?: *(?:&&|\|\||,) *(?>{_AWK_TEST}))*)?"
    rf" *(?:\{{ *print(?>[ ,]*{_AWK_VALUE})*[; ]*\}} *)?"
)
# With these, a filter reads the environment or other files.
_JQ_OUTSIDE = re.compile(r"(?<![.\w])(env|import|include|modulemeta)\b|ENV")
_MAX_SCRIPT_CHARS, _MAX_WORDS = 1000, 500
_FIND_OPTIONS = re.compile(
    r"-(i?name|i?path|i?regex|i?wholename|type|maxdepth|mindepth|not|o|or|a|and|print0?|printf"
    r"|prune|size|empty|mtime|mmin|newer|perm|executable|ls|quit|\d+[bckMG]?)"
)


def _all(arguments: Arguments) -> list[Word]:
    return arguments.operands


def _none(_: Arguments) -> list[Word]:
    return []


def _at_most(count: int) -> _Files:
    """For a program to which a further operand could be a file to write, or code to run."""

    def files(arguments: Arguments) -> list[Word] | None:
        words = arguments.operands
        return None if len(words) > count or any(word.wildcard for word in words) else words

    return files


def _after_pattern(arguments: Arguments) -> list[Word]:
    given = arguments.values("e", "regexp", "files")
    return [word for n, word in enumerate(arguments.operands) if n or given or word.wildcard]


def _after_script(is_harmless: Callable[[str], object], *options: str) -> _Files:
    """The script is the value of one of `options`, or else the first operand."""

    def files(arguments: Arguments) -> list[Word] | None:
        scripts, words = arguments.values(*options), arguments.operands
        if not scripts:
            if not words or words[0].wildcard:
                return None
            scripts, words = [words[0].text], words[1:]
        harmless = all(len(text) <= _MAX_SCRIPT_CHARS and is_harmless(text) for text in scripts)
        return words if harmless else None

    return files


def _listing(arguments: Arguments) -> list[Word] | None:
    """`git branch NAME` would make one."""
    return [] if not arguments.operands or arguments.values("list", "l") else None


_GIT_VIEW = Options(
    f"{_DIGITS}bn:pqrsuwzU::M::S:G:L::i",
    "oneline stat shortstat numstat summary name-only name-status cached staged color no-color "
    "graph all since= until= after= before= author= grep= max-count= skip= format pretty date= "
    "decorate no-decorate abbrev-commit reverse follow merges no-merges first-parent patch "
    "no-patch check quiet exit-code unified word-diff diff-filter= ignore-all-space find-renames "
    "ignore-space-change no-renames no-ext-diff merge-base raw count left-right",
)
_GIT_LISTING = "list contains= merged= no-merged= sort= format= no-color"
_SEARCH = (
    "line-number ignore-case count files-with-matches files-without-match invert-match "
    "word-regexp fixed-strings only-matching quiet color context= after-context= before-context= "
    "max-count="
)
_GREP = f"{_SEARCH} extended-regexp perl-regexp"
_END = Options(f"{_DIGITS}n:c:q", "lines= bytes=", any_wildcard=True)
_NO_OPTIONS = Options()
_COMMANDS: dict[str, tuple[Options, _Files]] = {
    **dict.fromkeys(("true", "false", "whoami", "nproc"), (_NO_OPTIONS, _at_most(0))),
    **dict.fromkeys(("basename", "dirname"), (_NO_OPTIONS, _none)),
    **dict.fromkeys(("tac", "rev", "md5sum", "sha1sum", "sha256sum"), (_NO_OPTIONS, _all)),
    **dict.fromkeys(("which", "type", "command -v"), (Options("a"), _all)),
    **dict.fromkeys(("head", "tail"), (_END, _all)),
    "pwd": (Options("LP"), _at_most(0)),
    "uname": (Options("amrs"), _at_most(0)),
    "test": (Options("defnrswxzL"), _at_most(1)),
    "ls": (Options("1aAdFhilnprRsStU", "color all group-directories-first", True), _all),
    "tree": (
        Options("adfFiL:I:P:", "dirsfirst gitignore noreport prune", attached_values=False),
        _all,
    ),
    "cat": (Options("AbeEnstTv", "number", any_wildcard=True), _all),
    "nl": (Options("b:n:s:v:w:", any_wildcard=True), _all),
    "wc": (Options("clLmw", "lines words bytes chars", any_wildcard=True), _all),
    "stat": (Options("c:t", "format= printf=", any_wildcard=True), _all),
    "du": (Options("abchkmsd:", "max-depth= exclude= apparent-size", any_wildcard=True), _all),
    "file": (Options("bi", "mime mime-type brief"), _all),
    "realpath": (Options("ems"), _all),
    "readlink": (Options("efm"), _all),
    "od": (Options("abcdxA:j:N:t:"), _all),
    "xxd": (Options("l:s:", attached_values=False), _at_most(1)),
    "cmp": (Options("ls"), _all),
    "comm": (Options("123"), _all),
    "diff": (Options("abBiqsuwyU:", "brief unified color"), _all),
    "cut": (Options("b:c:d:f:s", "delimiter= fields= characters= complement", True), _all),
    "tr": (Options("cds"), _none),
    "column": (Options("ts:"), _all),
    "sort": (Options("bdfghMnrsuVk:t:", "unique reverse numeric-sort key= version-sort"), _all),
    "uniq": (Options("cdiu", "count repeated unique"), _at_most(1)),
    "sed": (
        Options("nErsze:", "quiet expression="),
        _after_script(_SED_SCRIPT.fullmatch, "e", "expression"),
    ),
    "awk": (Options("F:"), _after_script(_AWK_SCRIPT.fullmatch)),
    "jq": (
        Options("acejnrsCMRS", "raw-output compact-output slurp sort-keys exit-status tab"),
        _after_script(lambda script: not _JQ_OUTSIDE.search(script)),
    ),
    "grep": (
        Options(
            f"{_DIGITS}abcEFHhiIlLnoPqrsvwxzA:B:C:m:e:",
            f"{_GREP} recursive regexp= include= exclude= exclude-dir=",
            any_wildcard=True,
        ),
        _after_pattern,
    ),
    "rg": (
        Options(
            "cFHIilnNoPqsSuUvwxA:B:C:m:M:g:t:T:e:",
            "files hidden no-heading heading glob= iglob= type= type-not= regexp= smart-case "
            "no-ignore multiline max-depth= max-columns= sort= color= json stats vimgrep "
            f"with-filename no-filename no-messages count-matches {_SEARCH}",
        ),
        _after_pattern,
    ),
    "git status": (Options("bsvzu::", "short branch porcelain untracked-files ignored"), _all),
    "git ls-files": (Options("cdmosz", "cached modified deleted others exclude-standard"), _all),
    **{f"git {name}": (_GIT_VIEW, _all) for name in ("log", "show", "diff", "rev-list")},
    "git stash list": (_GIT_VIEW, _all),
    "git shortlog": (Options("ens", "all no-merges since="), _all),
    "git blame": (Options("elnswL:", "porcelain line-porcelain date="), _all),
    "git grep": (
        Options("cEFhHiIlLnoPqvwA:B:C:e:", f"{_GREP} cached untracked name-only heading break"),
        _after_pattern,
    ),
    "git rev-parse": (
        Options(
            "q",
            "short verify quiet abbrev-ref show-toplevel show-prefix git-dir symbolic-full-name "
            "is-inside-work-tree",
        ),
        _all,
    ),
    "git ls-tree": (Options("dlrtz", "name-only full-tree"), _all),
    "git cat-file": (Options("epst"), _all),
    "git describe": (Options("", "tags always long abbrev"), _all),
    "git merge-base": (Options("", "is-ancestor"), _all),
    "git show-ref": (Options("", "heads tags"), _all),
    "git check-ignore": (Options("qv"), _all),
    "git branch": (Options("alrv", f"all remotes show-current {_GIT_LISTING}"), _listing),
    "git tag": (Options("l", _GIT_LISTING), _listing),
    "git reflog": (_GIT_VIEW, _at_most(0)),
    "git remote": (Options("v"), _at_most(0)),
    "git worktree list": (Options("", "porcelain"), _at_most(0)),
}


def operands_if_reading(command: Command) -> list[Word] | None:
    """The words that may name files, or None unless the command is known only to read."""
    program, words = command[0], command[1:]
    if len(words) > _MAX_WORDS:
        return None
    if program == Word("echo"):
        return None if any(word.wildcard for word in words) else []
    if program == Word("cd"):
        one_folder = len(words) == 1 and not (words[0].wildcard or words[0].text.startswith("-"))
        return list(words) if one_folder else None
    if program == Word("find"):
        return _find_operands(words)
    if program == Word("printf"):
        # An option or another conversion could assign to a variable, or evaluate an argument.
        harmless = words and not re.search(r"^-|%(?![-\d]*s)", words[0].text)
        return [] if harmless and not any(word.wildcard for word in words) else None
    if program in (Word("egrep"), Word("fgrep")):
        return _operands((Word("grep"), *words))
    if program == Word("git") and words[:2] == (Word("remote"), Word("get-url")):
        return [] if len(words) == 3 else None
    if program == Word("git") and words[:1] == (Word("--no-pager"),):
        return operands_if_reading((program, *words[1:]))
    if program == Word("git") and words[:1] == (Word("-C"),) and words[2:]:
        return _in_folder(words[1], operands_if_reading((program, *words[2:])))
    return _operands(command)


def has_reading_form(command: Command) -> bool:
    """Whether the same program counts as reading with other arguments."""
    return command[0].text in ("cd", "echo", "find") or _name_length(command) is not None


def _name_length(command: Command) -> int | None:
    for length in (1, 2, 3):
        words = command[:length]
        if any(word.wildcard or " " in word.text for word in words):
            return None
        if " ".join(word.text for word in words) in _COMMANDS:
            return length
    return None


def _operands(command: Command) -> list[Word] | None:
    if (length := _name_length(command)) is None:
        return None
    options, files = _COMMANDS[" ".join(word.text for word in command[:length])]
    arguments = options.split(command[length:])
    return None if arguments is None else files(arguments)


def _find_operands(words: Command) -> list[Word] | None:
    options = [word for word in words if word.text.startswith("-")]
    if any(w.wildcard for w in words) or not all(_FIND_OPTIONS.fullmatch(w.text) for w in options):
        return None
    return [word for word in words if not word.text.startswith("-")]


def _in_folder(folder: Word, operands: list[Word] | None) -> list[Word] | None:
    if operands is None or any(word.wildcard for word in (folder, *operands)):
        return None
    return [folder, *(replace(w, text=posixpath.join(folder.text, w.text)) for w in operands)]
