"""Reading a shell line with tree-sitter.

The grammar is close to bash but not the same: it takes a backslash between words for a blank,
where bash can see a new command. So a line is `understood` only if all its text is accounted for.

On some long lines tree-sitter takes minutes, and holds the interpreter's lock. So those are read
by this file as a program, with a limit on its time. That is why it imports nothing of pilotd.
"""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_LINE_CHARS = 100_000
MAX_NESTING = 32
LONGEST_READ_HERE = 1000
# Several times what the slowest ordinary line takes.
_CPU_SECONDS, _CPU_SECONDS_A_CHAR = 0.5, 3e-5
_NESTS = re.compile(r"(?!redirected).*(substitution|expansion|statement|subshell)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_BLANKS = re.compile(rb"(?:[ \t]|(?<=[ \t])\\\n)*")
_BETWEEN_STATEMENTS = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n)*")
_NOTHING = re.compile(b"")
# The grammar lets blanks into these: it reads `x=$ rm` as an assignment of `$rm`.
_ONE_WORD = {
    *("concatenation", "command_name", "variable_assignment"),
    *("simple_expansion", "translated_string"),
}
_JOINS = {"program", "list", "pipeline", "redirected_statement", "&&", "||", ";", "|", "|&"}
_WORDS = {"word", "number", "string", "raw_string", "concatenation", "command_name"}
_HARMLESS_REDIRECT = re.compile(r"[12&]?>>? ?/dev/null|< ?/dev/null|[12]?>&[12]")
# One word, in which nothing is expanded but wildcards.
_LITERAL = re.compile(
    r"""(?:[^\s'"\\$`{}~<>()&|;#!]|(?<=.)[~#!]|\\.|'[^']*'|"(?:[^"$`\\]|\\.|\$(?=["|)\\]))*")+"""
)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)\"""")


@dataclass(frozen=True)
class Word:
    # Without its quotes. If it is not `known`, as it was written.
    text: str
    known: bool = True
    wildcard: bool = False


Command = tuple[Word, ...]


@dataclass
class Line:
    # Every simple command, also those in substitutions, loops and functions.
    commands: list[Command] = field(default_factory=list)
    # The targets of redirections, and the text of here-documents.
    files: list[Word] = field(default_factory=list)
    documents: list[Word] = field(default_factory=list)
    understood: bool = True
    # Nothing but literal commands, joined by operators that have no effect of their own.
    plain: bool = True


def parse(text: str) -> Line:
    """Blocks, if the text is longer than `LONGEST_READ_HERE`."""
    if len(text) <= LONGEST_READ_HERE:
        return _parse(text)
    if len(text) <= MAX_LINE_CHARS:
        command = [sys.executable, "-SP", __file__]
        done = subprocess.run(
            command,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
            input=text.encode(),
            capture_output=True,
            start_new_session=True,
        )
        if done.returncode == 0:
            return msgspec.json.decode(done.stdout, type=Line)
    return Line(understood=False, plain=False)


def _parse(text: str) -> Line:
    import tree_sitter

    source = text.encode()
    root = tree_sitter.Parser(_bash()).parse(source).root_node
    edges = source[: root.start_byte] + source[root.end_byte :]
    line = Line(understood=not (root.has_error or edges.strip(b" \t\n") or _CONTROLS.search(text)))
    trailing: set[Node] = set()
    claimed: set[Node] = set()
    for node, holder, nesting in _walk(root):
        line.understood &= nesting <= MAX_NESTING and _accounted_for(node, source)
        trailing.update(_trailing_words(node))
        if node.type == "command":
            claimed.update(parts := _parts(node, holder))
            line.commands.append(tuple(map(_word, parts)))
        elif node.type == "file_redirect":
            line.files += map(_word, node.children_by_field_name("destination")[:1])
        elif node.type == "herestring_redirect":
            line.documents += map(_word, node.named_children[-1:])
        elif node.type == "heredoc_body":
            line.documents.append(Word(_text(node)))
    line.understood &= trailing <= claimed
    literal = all(word.known for command in line.commands for word in command)
    line.plain = line.understood and bool(line.commands) and literal and _is_plain(root)
    return line


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _walk(root: "Node") -> Iterator[tuple["Node", "Node", int]]:
    """Each node, the one whose redirections would apply to it, and its nesting up to the limit."""
    stack = [(root, root, 0)]
    while stack:
        node, holder, nesting = entry = stack.pop()
        yield entry
        if nesting > MAX_NESTING:
            continue
        # `Node.parent` searches from the root, so the holder is handed down instead.
        for child in reversed(node.children):
            is_last = child.end_byte == node.end_byte
            own = child if node.type not in _JOINS else holder if is_last else node
            stack.append((child, own, nesting + bool(_NESTS.fullmatch(child.type))))


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _accounted_for(node: "Node", source: bytes) -> bool:
    if node.type == "comment":
        return node.start_byte == 0 or source[node.start_byte - 1] in b" \t\n"
    if node.type == "word":
        return "\n" not in _text(node)
    if not node.children or node.type in ("string", "heredoc_body", "heredoc_redirect"):
        return True
    # Parts that touch are one word to bash, whatever the grammar makes of them.
    words = node.children if node.type == "command" else node.children_by_field_name("destination")
    if any(a.end_byte == b.start_byte and "redirect" not in b.type for a, b in pairwise(words)):
        return False
    one_line = node.type in ("command", "file_redirect", "redirected_statement")
    blanks = _NOTHING if node.type in _ONE_WORD else _BLANKS if one_line else _BETWEEN_STATEMENTS
    ends = [node.start_byte, *(child.end_byte for child in node.children)]
    starts = [*(child.start_byte for child in node.children), node.end_byte]
    return all(blanks.fullmatch(source, a, b) for a, b in zip(ends, starts, strict=True))


def _word(node: "Node") -> Word:
    written = _text(node)
    if not _LITERAL.fullmatch(written):
        return Word(written, known=False)
    wildcard = bool(re.search(r"[*?[]", _QUOTED.sub("", written)))
    return Word(_QUOTED.sub(_unquoted, written), wildcard=wildcard)


def _unquoted(part: re.Match[str]) -> str:
    """Unlike shlex, bash also drops a backslash before a dollar sign or a backtick."""
    escaped, single, double = part.groups()
    return escaped or single or re.sub(r'\\(["$`\\])', r"\1", double or "")


def _trailing_words(node: "Node") -> list["Node"]:
    """The grammar gives the words that follow a redirection to the redirection."""
    if node.type == "file_redirect":
        return node.children_by_field_name("destination")[1:]
    return node.children_by_field_name("argument") if node.type == "heredoc_redirect" else []


def _parts(node: "Node", holder: "Node") -> list["Node"]:
    name = node.child_by_field_name("name")
    parts = [*([name] if name else []), *node.children_by_field_name("argument")]
    redirects = [
        *node.children,
        *(holder.children if holder.type == "redirected_statement" else ()),
    ]
    return [*parts, *(word for redirect in redirects for word in _trailing_words(redirect))]


def _is_plain(root: "Node") -> bool:
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type == "command":
            stack += (child for child in node.children if child.type not in _WORDS)
        elif node.type == "file_redirect":
            if not _HARMLESS_REDIRECT.fullmatch(_text(node)):
                return False
        elif node.type in _JOINS or node.type == "comment":
            stack += node.children
        else:
            return False
    return True


if __name__ == "__main__":
    given = sys.stdin.buffer.read().decode()
    # The kernel ends the process at the limit, even if the daemon has gone by then.
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS + _CPU_SECONDS_A_CHAR * len(given))
    sys.stdout.buffer.write(msgspec.json.encode(_parse(given)))
