"""Keeping text within bounds."""

import re
from collections import deque

# ASCII of this length, with its envelope, fits the 1 MiB frame that many clients default to.
TAIL_CHARS = 512 * 1024
_TERMINAL_CODE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\x1b[ -/]+[0-~]|\x1b[78=>]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


class Tail:
    """The end of a stream of text."""

    def __init__(self) -> None:
        self._pieces: deque[str] = deque()
        self._held = 0
        self._total = 0

    def add(self, text: str) -> None:
        self._pieces.append(text)
        self._held += len(text)
        self._total += len(text)
        while self._held - len(self._pieces[0]) >= TAIL_CHARS:
            self._held -= len(self._pieces.popleft())

    @property
    def text(self) -> str:
        return "".join(self._pieces)[-TAIL_CHARS:]

    @property
    def truncated(self) -> bool:
        return self._total > TAIL_CHARS


def headline(text: str, length: int = 80) -> str:
    """The start of a text, on one line."""
    line = " ".join(plain(text[: length * 10]).split())
    return line if len(line) <= length else f"{line[: length - 3]}..."


def plain(text: str) -> str:
    """A text without terminal escape codes, or control characters other than tab and newline."""
    return _TERMINAL_CODE.sub("", re.sub(r"\r+\n?", "\n", text))


def plain_line(text: str) -> str:
    """Like `plain`, on one line."""
    return "".join(filter(str.isprintable, " ".join(plain(text).split())))


def ending(text: str, length: int, *, strip: bool = True) -> str:
    text = text.strip() if strip else text
    return text if len(text) <= length else f"...{text[3 - length :]}"
