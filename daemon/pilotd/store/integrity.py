"""Looking for damage in the database, without writing to it. Everything here blocks."""

import sqlite3
from contextlib import closing
from pathlib import Path

# Nearly all of a large database is in these.
_BULK = ("events", "items", "run_search_", "plan_search_")
# Every start reads and writes there.
_END_OF_EVENTS = "SELECT 'ok', max(seq) FROM events"


def open_untouched(path: Path, *, in_use: bool = False) -> "closing[sqlite3.Connection]":
    # Closing an ordinary connection would checkpoint the file.
    mode = "mode=ro" if in_use or Path(f"{path}-wal").exists() else "immutable=1"
    return closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True))


def find_damage(path: Path, *, in_use: bool = False, with_bulk: bool = True) -> str | None:
    """What is damaged, if anything."""
    try:
        with open_untouched(path, in_use=in_use) as database:
            whole = _check(database, "PRAGMA integrity_check(1)") if with_bulk else None
            if with_bulk and whole is None:
                return None
            if not with_bulk and _check(database, _END_OF_EVENTS):
                return 'the table "events" is damaged (its end cannot be read)'
            for (table,) in database.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table'"
            ).fetchall():
                quoted = table.replace('"', '""')
                if (with_bulk or not table.startswith(_BULK)) and (
                    fault := _check(database, f'PRAGMA quick_check("{quoted}")')
                ):
                    return f'the table "{table}" is damaged ({fault})'
            return whole and f"it is damaged ({whole})"
    except sqlite3.Error as error:
        if not is_damage(error):
            raise OSError(0, str(error)) from None
        return f"it is damaged ({error})"


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _check(database: sqlite3.Connection, pragma: str) -> str | None:
    try:
        answer: str = database.execute(pragma).fetchone()[0]
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        return str(error)
    return None if answer == "ok" else answer.splitlines()[:2][-1][:200]
