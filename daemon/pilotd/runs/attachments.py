"""The daemon's copies of attached files, for work that starts later or cannot see the originals."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from pilotd.state_folder import StateFolder
from pilotd.storable import storable
from pilotd.store.journal import new_id
from pilotd_protocol.decoding import BadInput

MAX_BYTES = 256 << 20


def attachments_of(state: StateFolder, owner_id: str) -> Path:
    """The folder for those of a plan or a run."""
    return state.work / owner_id / "attached"


def attach(folder: Path, files: Sequence[str]) -> list[str]:
    """Returns the paths of the copies. Raises BadInput. Blocks."""
    copies = []
    try:
        if sum(map(os.path.getsize, files)) > MAX_BYTES:
            raise BadInput(f"files: together they may have at most {MAX_BYTES >> 20} MiB.")
        folder.parents[1].mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            (place := folder / new_id("file")).mkdir()
            copies.append(str(shutil.copyfile(file, place / os.path.basename(file))))
    except OSError as error:
        raise BadInput(storable(f"files: {error.strerror} ({error.filename}).")) from None
    return copies
