"""Reading JSON whose shape an agent decides. Pure."""

from typing import Any


def dig(value: Any, *path: str) -> Any:
    """What lies at a path of keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
