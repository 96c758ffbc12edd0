"""All output and input. Text from agents and users is shown, never obeyed."""

import json
import os
import re
import sys
import termios
from contextlib import suppress
from typing import Any

import anyio
import msgspec

# Controls, and the marks that reorder text or hide in it. Tab and newline pass.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def shown(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return shown(text).replace("\n", "\\n").replace("\t", " ")


def indented(label: str, text: str, margin: int = 4) -> str:
    """Later lines carry a bar, so that a text cannot pass for our own output."""
    return " " * margin + label + f"\n{' ' * (margin + len(label) - 2)}| ".join(text.split("\n"))


async def read_input(size: int) -> bytes:
    # A file, or /dev/null, is always ready and cannot be waited on.
    with suppress(PermissionError):
        await anyio.wait_readable(0)
    return os.read(0, size)


class Terminal:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.live = not as_json and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self.interactive = not as_json and sys.stdout.isatty() and os.isatty(0)
        self._colour = self.live and not os.environ.get("NO_COLOR")
        self._stdout_is_taken = as_json

    def unattended(self, *, data_on_stdout: bool) -> None:
        """Ask nothing and draw nothing, even on a terminal."""
        self.live = self.interactive = False
        self._stdout_is_taken |= data_on_stdout

    def say(self, text: str = "", style: str | None = None, end: str = "\n") -> None:
        """For people. With --json it goes to standard error."""
        text = shown(text)
        if style and self._colour:
            text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
        print(text, end=end, file=sys.stderr if self._stdout_is_taken else sys.stdout, flush=True)

    def note(self, text: str) -> None:
        print(shown(text), file=sys.stderr, flush=True)

    def data(self, value: Any) -> None:
        """ASCII only, so JSON is as safe on a terminal as in a pipe."""
        indent = 2 if sys.stdout.isatty() else None
        print(json.dumps(msgspec.to_builtins(value), indent=indent), flush=True)

    def result(self, value: Any, text: str) -> None:
        if self.as_json:
            self.data(value)
        else:
            self.say(text)

    async def ask(self, prompt: str) -> str:
        """Read a line. Raises EOFError at Ctrl-D."""
        # What was typed before the question was shown is not an answer to it.
        termios.tcflush(0, termios.TCIFLUSH)
        self.say(prompt, "bold", end=" ")
        await anyio.wait_readable(0)
        try:
            line = os.read(0, 65536)
        except OSError:
            line = b""
        if not line:
            raise EOFError
        return line.decode(errors="replace").strip()

    async def choose(self, question: str, choices: dict[str, str]) -> str:
        """`choices` maps a key to its word. There is no default: Enter alone decides nothing."""
        menu = ", ".join(
            re.sub(rf"\b{key}", f"[{key}]", word, count=1)
            if re.search(rf"\b{key}", word)
            else f"[{key}] {word}"
            for key, word in choices.items()
        )
        while True:
            answer = (await self.ask(f"{question} {menu}:")).lower()
            for key, word in choices.items():
                if answer in (key, word.lower()):
                    return key


def table(rows: list[list[str]]) -> str:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
