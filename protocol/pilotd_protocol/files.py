"""The files in a run's workspace."""

from datetime import datetime
from typing import Annotated

from msgspec import Struct

from pilotd_protocol.base import Cursor, PageParams, Params, doc

PieceLength = Annotated[int, doc("Most bytes to return.", ge=4, le=4 << 20)]


class FileEntry(Struct, kw_only=True):
    """One entry of a folder."""

    name: str
    path: str
    kind: Annotated[str, doc("`file`, `folder`, `link` or `other`.")]
    size: int
    modified_at: datetime


class FilePiece(Struct, kw_only=True):
    """Part of a file."""

    path: str
    size: Annotated[int, doc("Of the whole file, in bytes.")]
    offset: int
    next_offset: Annotated[int | None, doc("Null at the end of the file.")]
    encoding: Annotated[str, doc("`utf-8`, or `base64` if this piece is not text.")]
    content: str


class RunLog(Struct, kw_only=True):
    """The end of what an agent wrote besides the protocol: its standard error, and noise."""

    text: str


class RunFiles(PageParams, kw_only=True):
    run_id: str
    path: Annotated[str, doc("A folder in the workspace: absolute, or relative to it.")] = "."


class RunReadFile(Params, kw_only=True):
    run_id: str
    path: Annotated[str, doc("A file in the workspace: absolute, or relative to it.")]
    offset: Cursor = 0
    length: PieceLength = 128 * 1024
