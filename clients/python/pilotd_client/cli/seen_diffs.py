"""Which diff `pilotctl plan diff` last showed, so that a later `plan apply` applies no other."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote


def remember(plan_id: str, snapshot: str) -> None:
    with suppress(OSError):
        _path(plan_id).parent.mkdir(parents=True, exist_ok=True)
        _path(plan_id).write_text(snapshot)


def recall(plan_id: str) -> str | None:
    try:
        return _path(plan_id).read_text()
    except (OSError, ValueError):
        return None


def forget(plan_id: str) -> None:
    with suppress(OSError):
        _path(plan_id).unlink()


def _path(plan_id: str) -> Path:
    import platformdirs

    return platformdirs.user_cache_path("pilotctl") / "seen-diffs" / quote(plan_id, safe="")
