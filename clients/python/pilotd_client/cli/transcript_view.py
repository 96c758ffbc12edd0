"""A transcript as a stream of text."""

from collections.abc import Callable

from pilotd_client.cli.terminal import indented, one_line
from pilotd_protocol import Item, ItemKind, Role

_UNDER_WAY = ("pending", "in_progress")
_STREAMED = {ItemKind.MESSAGE: None, ItemKind.THOUGHT: "dim", ItemKind.OUTPUT: None}


class TranscriptView:
    """An agent's text is indented, so that it cannot pass for a line of ours."""

    def __init__(self, write: Callable[[str, str | None, str], None]) -> None:
        self._write = write
        self._seen: dict[str, int] = {}
        # A hash of each message, since one may be stored again with the same words.
        self._printed: dict[str, int] = {}
        self._style: str | None = None
        self._mid_line = False

    def show(self, item: Item, *, whole: bool = False) -> None:
        """Calls and requests are printed when they end. `whole` prints them as they stand."""
        if self._seen.get(item.id, -1) >= item.seq:
            return
        self._seen[item.id] = item.seq
        if item.kind in _STREAMED and item.role is not Role.USER:
            words = hash(item.text.strip())
            if self._printed.get(item.id) == words:
                return
            self._printed[item.id] = words
            if item.continues is None:
                self.end_line()
            self._style = _STREAMED[item.kind]
            self._stream(" ".join([item.text, *(item.images or ())]))
        elif whole or item.status not in _UNDER_WAY:
            self.end_line()
            self._write(_line(item), "bold" if item.role is Role.USER else "dim", "\n")

    def append(self, item_id: str, seq: int, text: str) -> None:
        if seq > self._seen.get(item_id, -1):
            self._stream(text)

    def end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            self._write("", None, "\n")

    def _stream(self, text: str) -> None:
        if text:
            body = text.removesuffix("\n").replace("\n", "\n  ")
            ends_line = text.endswith("\n")
            self._write(("" if self._mid_line else "  ") + body, self._style, "\n" * ends_line)
            self._mid_line = not ends_line


def _line(item: Item) -> str:
    if item.kind is ItemKind.MESSAGE:
        mark = "pilotd> " if item.from_daemon else "> "
        mark = f"[{item.status}] {mark}" if item.status else mark
        return indented(mark, "\n".join([item.text, *(item.files or ())]), 0)
    if item.kind is ItemKind.TOOL_CALL:
        what = " ".join([f"{item.name}: {item.input_summary or item.text}", *(item.images or ())])
        return f"[{item.status}] {one_line(what)}"
    if item.kind is ItemKind.REVISION:
        return f"[{item.status} answer] {one_line(' '.join(item.errors or ()))}".rstrip()
    return f"[{item.status or item.kind}] {one_line(' '.join([item.text, *(item.files or ())]))}"
