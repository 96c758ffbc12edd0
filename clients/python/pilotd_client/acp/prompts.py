"""An editor's prompt: what the user typed, and what the editor sent along."""

import os
import re
from dataclasses import dataclass
from urllib.parse import unquote

from msgspec import Struct

from pilotd_client.acp.updates import fenced


class Resource(Struct):
    uri: str = ""
    text: str | None = None


class Block(Struct):
    type: str
    text: str | None = None
    uri: str | None = None
    resource: Resource | None = None
    data: str | None = None

    @property
    def is_image(self) -> bool:
        return self.type == "image" and bool(self.data)

    @property
    def path(self) -> str | None:
        """The local file that it only links to."""
        resource = self.resource or Resource(self.uri or "")
        if self.is_image or resource.text is not None or not resource.uri.startswith("file:"):
            return None
        return unquote(re.sub(r"^file:(//[^/]*)?|[?#].*", "", resource.uri))

    @property
    def as_text(self) -> str:
        if self.text is not None:
            return self.text
        if self.is_image:
            return "[image]"
        resource = self.resource or Resource(self.uri or "")
        if resource.text is not None:
            return f"\n{resource.uri}:\n{fenced(resource.text, raw=True)}\n"
        return self.path or resource.uri or f"[{self.type} left out]"


@dataclass(frozen=True)
class Prompt:
    words: str
    # Such as the project's rules, or the files that are open.
    context: list[str]
    paths: list[str]
    images: list[str]

    @classmethod
    def of(cls, blocks: list[Block]) -> "Prompt":
        """Editors send the user's words as the last text."""
        passages = _passages([block for block in blocks if block.as_text])
        typed = (p for p in reversed(passages) if any((b.text or "").strip() for b in p))
        words = next(typed, passages[0] if passages else [])
        return cls(
            _text(words),
            [text for passage in passages if passage is not words and (text := _text(passage))],
            [block.path for block in blocks if block.path],
            [block.data for block in blocks if block.is_image and block.data],
        )

    @property
    def files(self) -> list[str]:
        return [path for path in self.paths if os.path.isfile(path)]

    def title(self, words: str) -> str | None:
        """Left to the daemon, it would run on into the context."""
        return " ".join(words.split())[:80] if self.context else None

    def with_context(self, words: str) -> str:
        """The words come first, since a title and a slash command are taken from the start."""
        return "\n\n".join([words, *self.context])


def _passages(blocks: list[Block]) -> list[list[Block]]:
    """A mention within a sentence stays in it. Any other block stands alone."""
    passages: list[list[Block]] = []
    for block in blocks:
        if passages and _goes_on(passages[-1], block):
            passages[-1].append(block)
        else:
            passages.append([block])
    return passages


def _goes_on(passage: list[Block], block: Block) -> bool:
    last = passage[-1]
    if block.text is None:
        return last.text is not None and last.text[-1] in " (\"'`"
    is_in_sentence = len(passage) > 1 or block.text[0] in " ,.:;?!"
    return last.text is None and is_in_sentence and not block.text.startswith("/")


def _text(passage: list[Block]) -> str:
    return "".join(block.as_text for block in passage).strip()
