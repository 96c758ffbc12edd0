"""Values from the system, in forms that can be stored and sent."""

from datetime import UTC, datetime


def storable(text: str) -> str:
    """Text that JSON can hold. Bytes of a path or a variable that are not UTF-8 become `?`."""
    return text.encode(errors="replace").decode()


def file_time(seconds: float) -> datetime:
    """A file's time, clamped to the years that a datetime can hold."""
    return datetime.fromtimestamp(min(max(seconds, 0), 2**37), UTC)
