"""Splits a command's arguments into options and operands, by a list of its options. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pilotd.permissions.shell import Word

_WILDCARDS = ("*", "?", "[")


@dataclass(frozen=True)
class Arguments:
    # Each option's name, without dashes, and its value if it has one.
    options: list[tuple[str, str]]
    operands: list[Word]

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


@dataclass(frozen=True)
class Options:
    """The options that may be given. No option that takes a file's name belongs here."""

    # As for getopt: a letter with a colon needs a value, and with two it may have one attached.
    short: str = ""
    # Separated by spaces. One that ends in `=` needs a value, and any other may have one attached.
    long: str = ""
    # Whether a wildcard may expand to any word, since no option of the program could do harm.
    any_wildcard: bool = False
    # False if the program would read a value that is attached to a letter as more options.
    attached_values: bool = True

    def split(self, words: Sequence[Word]) -> Arguments | None:
        """None if there is another option, or a wildcard could turn into one."""
        found, rest = Arguments([], []), iter(words)
        for word in rest:
            if word.text == "--":
                found.operands.extend(rest)
            elif word.text == "-" or not word.text.startswith("-"):
                if word.wildcard and word.text.startswith(_WILDCARDS) and not self.any_wildcard:
                    return None
                found.operands.append(word)
            elif (options := self._options_in(word.text)) is None:
                return None
            else:
                for name, value in options:
                    if value is None:
                        if (following := next(rest, None)) is None or not _is_value(following):
                            return None
                        value = following.text
                    found.options.append((name, value))
        return found

    def _options_in(self, text: str) -> list[tuple[str, str | None]] | None:
        """An option whose value is the next word comes with None."""
        if text.startswith("--"):
            name, attached, value = text[2:].partition("=")
            if f"{name}=" in self.long.split():
                return [(name, value if attached else None)]
            return [(name, value)] if name in self.long.split() else None
        options: list[tuple[str, str | None]] = []
        for at, letter in enumerate(text[1:], 2):
            listed = re.search(f"{letter}(:*)", self.short) if letter.isalnum() else None
            if listed is None or (listed[1] and text[at:] and not self.attached_values):
                return None
            if listed[1]:
                return [*options, (letter, text[at:] or (None if listed[1] == ":" else ""))]
            options.append((letter, ""))
        return options


def _is_value(word: Word) -> bool:
    """A wildcard may expand to several words, and some programs take no option for a value."""
    return not word.wildcard and not re.match(r"-\D", word.text)
