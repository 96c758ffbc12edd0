"""Recognising the folders that hold installed packages."""

import os
from pathlib import Path

_MARKS = ("pyvenv.cfg", "conda-meta/history")


def is_environment(path: Path) -> bool:
    """Whether it is a virtual environment, or a link to one."""
    return any(os.path.lexists(f"{path}/{mark}") for mark in _MARKS)


def holds_packages(folder: Path) -> bool:
    return folder.name == "node_modules" or is_environment(folder)
