"""The diff between two snapshots, in pieces. A long one is worked out once, and kept while read."""

import codecs
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio.to_thread
import msgspec

from pilotd.removing import remove_tree
from pilotd.storable import storable
from pilotd.workspaces.snapshots import Snapshots, parse_changes
from pilotd.workspaces.together import both
from pilotd_protocol import ChangedFile

PIECE_BYTES = 512 * 1024
MAX_FILES_LISTED = 5000
_KEPT = "patch"


class _Summary(msgspec.Struct):
    files: list[ChangedFile]
    total: int


@dataclass(frozen=True)
class Piece:
    files: list[ChangedFile]
    total_files: int
    text: str
    next_offset: int | None


def being_read(snapshots: Snapshots, before: str) -> str | None:
    """The snapshot of the long diff from `before` that a client is part way through."""
    summary = next((snapshots.folder / _KEPT).glob(f"{before}-*.json"), None)
    return summary.stem.partition("-")[2] if summary else None


async def read_piece(
    snapshots: Snapshots, prefix: str, before: str, after: str, offset: int
) -> Piece:
    kept = snapshots.folder / _KEPT
    summary, patch = kept / f"{before}-{after}.json", kept / "text"
    more = False
    try:
        if not summary.exists():
            await anyio.to_thread.run_sync(remove_tree, kept)
            await anyio.Path(kept).mkdir()
            await _write(snapshots, prefix, (before, after), summary, patch)
        listed = msgspec.json.decode(summary.read_bytes(), type=_Summary)
        with patch.open("rb") as file:
            file.seek(offset)
            piece, more = file.read(PIECE_BYTES), bool(file.read(1))
    finally:
        if not more:
            await anyio.to_thread.run_sync(remove_tree, kept)
    text, used = codecs.utf_8_decode(piece, "replace", not more)
    return Piece(listed.files, listed.total, text, offset + used if more else None)


async def _write(
    snapshots: Snapshots, prefix: str, pair: tuple[str, str], summary: Path, patch: Path
) -> None:
    relative = [f"--relative={prefix}"] if prefix else []
    compare = partial(snapshots.git.names, "diff-tree", "-r", "--no-renames", *relative, *pair)
    entries, _ = await both(
        partial(compare, "-z", "--raw", "--numstat"),
        partial(compare, "--patch", f"--output={patch}"),
    )
    draft = anyio.Path(summary.with_suffix(".new"))
    await draft.write_bytes(await anyio.to_thread.run_sync(_summarise, entries))
    await draft.rename(summary)


def _summarise(entries: list[str]) -> bytes:
    """git gives two entries for each file's change, and then one for each file's lines."""
    total = len(entries) // 3
    changes, files = parse_changes(entries[: 2 * min(total, MAX_FILES_LISTED)]), []
    for change, counts in zip(changes, entries[2 * total :], strict=False):
        added, removed = (None if n == "-" else int(n) for n in counts.split("\t")[:2])
        status = "added" if not change.old else "deleted" if not change.new else "modified"
        path = storable(change.path)
        files.append(ChangedFile(path=path, status=status, additions=added, deletions=removed))
    return msgspec.json.encode(_Summary(files, total))
