"""Putting a backup in a state folder, at any path. Everything here blocks."""

import os
import tempfile
from pathlib import Path

from pilotd.errors import CannotStart
from pilotd.logs import log
from pilotd.removing import remove_tree
from pilotd.state_folder import StateFolder
from pilotd.store import moving
from pilotd.store.database import stored_version
from pilotd.store.integrity import find_damage
from pilotd.upkeep.backups import KEPT, copy_tree, flush
from pilotd.workspaces.moving import move_copies, restamp_step_copies
from pilotd_protocol.base import now


def restore(backup: Path, folder: StateFolder) -> Path | None:
    """Returns the folder that now holds what was there before. Raises CannotStart."""
    source = StateFolder(backup)
    if not source.database.is_file():
        raise CannotStart(f"{backup} is not a backup: it holds no {source.database.name}.")
    if source.path == folder.path or any(source.path.is_relative_to(folder.path / n) for n in KEPT):
        raise CannotStart(f"{backup} is among the files that a restore replaces.")
    try:
        if (fault := find_damage(source.database)) or not stored_version(source.database):
            raise CannotStart(f"cannot restore {source.database}: {fault or 'it is empty'}.")
        with folder.held():
            return _swap_in(_staged(source, folder), folder)
    except OSError as error:
        raise CannotStart(f"cannot restore {backup}: {error}. Nothing was lost.") from None


def follow_move(folder: StateFolder) -> None:
    """Adapt what is stored, if the state folder was last used at another path."""
    if (old := moving.last_folder(folder.database)) == folder.path:
        return
    if old is not None:
        restamp_step_copies(folder.copies)
        move_copies(old / folder.copies.name, folder.copies)
        log.info("store.moved", old=old, state_dir=folder.path)
    moving.note_folder(folder.database, old)


def _staged(source: StateFolder, folder: StateFolder) -> Path:
    remove_tree(draft := folder.path / "restoring")
    draft.mkdir(mode=0o700)
    try:
        for name in (*KEPT, *_database_files(source)[:2]):
            if unread := [*copy_tree(source.path / name, draft / name)]:
                raise CannotStart(f"cannot read {unread[0]}. Nothing was changed.")
        # A backup may have been made read-only.
        for path in draft.glob(f"{source.database.name}*"):
            path.chmod(0o600)
        restamp_step_copies(draft / source.copies.name)
        moving.mark_restored(draft / source.database.name)
        flush(draft)
    except BaseException:
        remove_tree(draft)
        raise
    return draft


def _swap_in(draft: Path, folder: StateFolder) -> Path | None:
    """The database goes first and comes last, so no daemon starts on half of a restore."""
    names = (*_database_files(folder), folder.damage_note.name, *KEPT)
    present, aside = [name for name in names if os.path.lexists(folder.path / name)], None
    if present:
        aside = Path(tempfile.mkdtemp(prefix=f"replaced-{now():%Y%m%d}-", dir=folder.path))
        for name in present:
            (folder.path / name).rename(aside / name)
    for name in (name for name in reversed(names) if os.path.lexists(draft / name)):
        (draft / name).rename(folder.path / name)
    draft.rmdir()
    return aside


def _database_files(folder: StateFolder) -> list[str]:
    return [folder.database.name + suffix for suffix in ("", "-wal", "-shm")]
