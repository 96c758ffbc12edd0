"""Reading a shell line with tree-sitter. Pure.

The grammar is close to bash but not the same: it takes a backslash between words for a blank,
where bash can see a new command. So a line is `understood` only if all its text is accounted for.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_LINE_CHARS = 100_000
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
    if len(text) > MAX_LINE_CHARS:
        return Line(understood=False, plain=False)
    source = text.encode()
    root = _parser().parse(source).root_node
    edges = source[: root.start_byte] + source[root.end_byte :]
    line = Line(understood=not (root.has_error or edges.strip(b" \t\n") or _CONTROLS.search(text)))
    trailing: set[Node] = set()
    claimed: set[Node] = set()
    for node in _walk(root):
        line.understood &= _accounted_for(node, source)
        trailing.update(_trailing_words(node))
        if node.type == "command":
            claimed.update(parts := _parts(node))
            line.commands.append(tuple(map(_word, parts)))
        elif node.type == "file_redirect":
            line.files += map(_word, node.children_by_field_name("destination")[:1])
        elif node.type == "herestring_redirect":
            line.documents += map(_word, node.named_children[-1:])
        elif node.type == "heredoc_body":
            line.documents.append(Word(_text(node)))
    line.understood &= trailing <= claimed
    line.plain = line.understood and bool(line.commands) and _is_plain(root)
    return line


@cache
def _parser() -> "Parser":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def _walk(root: "Node") -> Iterator["Node"]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(node.children)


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


def _parts(node: "Node") -> list["Node"]:
    name = node.child_by_field_name("name")
    parts = [*([name] if name else []), *node.children_by_field_name("argument")]
    holder = node
    while holder.parent and holder.parent.type in _JOINS and holder.end_byte == node.end_byte:
        holder = holder.parent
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
            if not all(word.known for word in map(_word, _parts(node))):
                return False
            stack += (child for child in node.children if child.type not in _WORDS)
        elif node.type == "file_redirect":
            if not _HARMLESS_REDIRECT.fullmatch(_text(node)):
                return False
        elif node.type in _JOINS or node.type == "comment":
            stack += node.children
        else:
            return False
    return True
