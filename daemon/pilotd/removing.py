"""Removing folders that tools have worked in. It blocks."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def open_to_owner(root: Path) -> None:
    """Tools leave files and folders that even their owner may not use."""
    for folder, inner, files in os.walk(root):
        for names, needed in ((inner, stat.S_IRWXU), (files, stat.S_IRUSR)):
            for path in (os.path.join(folder, name) for name in names):
                with suppress(OSError):
                    mode = os.lstat(path).st_mode
                    if mode & needed != needed and not stat.S_ISLNK(mode):
                        os.chmod(path, stat.S_IMODE(mode) | needed)


def remove_tree(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        with suppress(OSError):
            path.chmod(0o700)
        open_to_owner(path)
        shutil.rmtree(path, ignore_errors=True)
