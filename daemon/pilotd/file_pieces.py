"""Part of a file, as a client gets it."""

import base64
import codecs

from pilotd.storable import storable
from pilotd_protocol import FilePiece


def file_piece(path: str, size: int, offset: int, data: bytes) -> FilePiece:
    last = offset + len(data) >= size
    try:
        # A piece of text ends before a character that it would cut.
        content, used = codecs.utf_8_decode(data, "strict", last)
        encoding = "utf-8"
    except UnicodeError:
        content, used, encoding = base64.b64encode(data).decode(), len(data), "base64"
    return FilePiece(
        path=storable(path),
        size=size,
        offset=offset,
        next_offset=None if last else offset + used,
        encoding=encoding,
        content=content,
    )
