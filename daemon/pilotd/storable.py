"""Values from the system, in forms that can be stored and sent."""

from datetime import UTC, datetime


def storable(text: str) -> str:
    """Paths and variables need not be UTF-8, and JSON must be."""
    return text.encode(errors="replace").decode()


def file_time(seconds: float) -> datetime:
    """A file's time can lie outside the years that a datetime holds."""
    return datetime.fromtimestamp(min(max(seconds, 0), 2**37), UTC)
