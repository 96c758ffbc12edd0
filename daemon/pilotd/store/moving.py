"""What the database needs when its state folder has another path. Everything here blocks."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

# The folders of the state folder that stored objects name.
_FOLDERS = ("copies", "work", "runs", "skills")
_TABLES = ("runs", "plans", "steps", "items", "permissions", "jobs")
_OWN_FOLDER = re.compile(r"(.+)/(?:copies|work)/(?:plan|run)_[0-9a-f]+/.*", re.DOTALL)


def last_folder(path: Path) -> Path | None:
    """Where the state folder was when the database was last used."""
    with closing(sqlite3.connect(path)) as database:
        if row := database.execute("SELECT value FROM meta WHERE key = 'folder'").fetchone():
            return Path(row[0])
    return None


def mark_restored(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        # A backup can be restored twice, and the two would then number their events alike.
        database.execute("UPDATE meta SET value = lower(hex(randomblob(16))) WHERE key = 'log_id'")
        # Release 0.1.0 did not note its folder, but the workspaces of its runs give it away.
        query = "SELECT json_extract(CAST(body AS TEXT), '$.workspace') FROM runs ORDER BY n DESC"
        matches = (_OWN_FOLDER.fullmatch(name) for (name,) in database.execute(query).fetchall())
        if found := next(filter(None, matches), None):
            database.execute("INSERT OR IGNORE INTO meta VALUES ('folder', ?)", [found[1]])


def note_folder(path: Path, old: Path | None) -> None:
    """Point stored paths at the database's present folder. Events stay as they were told."""
    with closing(sqlite3.connect(path)) as database, database:
        for name in _FOLDERS if old else ():
            # From the start of a JSON string, so that a text which only mentions one stays.
            before, after = (
                msgspec.json.encode(f"{top}/{name}/")[:-1] for top in (old, path.parent)
            )
            for table in _TABLES:
                database.execute(
                    f"UPDATE {table} SET body = CAST(replace(body, ?1, ?2) AS BLOB) "
                    "WHERE instr(body, ?1)",
                    [before, after],
                )
        database.execute("REPLACE INTO meta VALUES ('folder', ?)", [str(path.parent)])
