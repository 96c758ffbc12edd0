"""What the daemon notes about a copy, in files beside it."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from pilotd.workspaces.files import Stamp
from pilotd.workspaces.inventory import Selection
from pilotd_protocol import ErrorKind, RpcError

T = TypeVar("T", bound=Struct)


class Layout(Struct, kw_only=True):
    """How the copy was made. One from release 0.1.0 has the defaults."""

    selection: Selection = field(default_factory=Selection)
    checked_out: str | None = None
    # As in `Inventory`.
    unrecorded: list[str] = []
    read_only: list[str] = []
    masked: list[str] = []
    environments: list[str] = []
    # As in `GitFolders`.
    borrowed: list[str] = []
    alternates: list[str] = []
    # As in `Clashes`, over all refreshes.
    replaced: list[str] = []
    blocked: list[str] = []


class Manifest(Struct, kw_only=True):
    """All that was copied, to tell later what changed on either side."""

    # False for a copy from release 0.1.0, which noted nothing.
    complete: bool = False
    files: dict[str, Stamp] = {}
    # With their modes.
    folders: dict[str, int] = {}
    # What the plan's setup then made of the files. None means removed.
    prepared: dict[str, Stamp | None] = {}
    prepared_folders: dict[str, int] = {}
    # A snapshot of `Inventory.outside`, if there are such files.
    outside: str | None = None


def load(home: Path, type_: type[T]) -> T:
    """A record that was never saved has its defaults. Raises RpcError for a damaged one."""
    path = _path(home, type_)
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return type_()
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(data, type=type_)
    try:
        return msgspec.convert(json.loads(data), type_)
    except (ValueError, msgspec.ValidationError):
        message = f"The record {path} is damaged. Take what you need from the copy, and discard it."
        raise RpcError(ErrorKind.INVALID_STATE, message) from None


def save(home: Path, record: Struct) -> None:
    try:
        data = msgspec.json.encode(record)
    except UnicodeError:
        # A file's name need not be UTF-8, and only the slower library keeps such a name.
        data = json.dumps(msgspec.to_builtins(record)).encode()
    path = _path(home, type(record))
    draft = path.with_suffix(".new")
    try:
        draft.write_bytes(data)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def exists(home: Path, type_: type[Struct]) -> bool:
    return _path(home, type_).exists()


def remove(home: Path, *types: type[Struct]) -> None:
    for type_ in types:
        _path(home, type_).unlink(missing_ok=True)


def _path(home: Path, type_: type) -> Path:
    return home / f"{type_.__name__.lower()}.json"
