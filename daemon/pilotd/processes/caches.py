"""The cache folder of sandboxed runs: one for each project, with the user's tools linked in.

Runs write there, so nothing here follows a link inside it.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pilotd.safe_open import opened_beneath

MOUNT = "/tmp/.cache"
_PACKAGE_CACHES = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "GOMODCACHE": "go-mod",
}
ENVIRONMENT = {"XDG_CACHE_HOME": MOUNT} | {k: f"{MOUNT}/{v}" for k, v in _PACKAGE_CACHES.items()}
# Each match is one installed thing. It is linked whole, and others can be installed beside it.
_INSTALLED = (
    *("ms-playwright/[!.]*-*", "ms-playwright-go/*", "puppeteer/*/*", "Cypress/*"),
    *("selenium/*/*/*", "electron/*", "prisma/*/*", "node-gyp/*", "node/corepack/v1/*/*"),
    *("huggingface/hub/*--*", "torch/hub/checkpoints/*", "whisper/*"),
    *("pypoetry/virtualenvs/*-py*", "bazelisk/downloads/*/*", "coursier/arc/*"),
)
_KNOWN = {*_PACKAGE_CACHES.values(), *(pattern.partition("/")[0] for pattern in _INSTALLED)}
# Another tool's folder is mirrored if it is this small. A build cache is not, and starts empty.
_MIRRORED_ENTRIES = 500
# Smaller files are copied, since a tool may have to rewrite them.
_LINKED_BYTES = 64 * 1024


def prepare_without_keys(cache: Path, env: Mapping[str, str]) -> list[Path]:
    """Link only what is known to be a program or a model. Returns those. Blocks."""
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.utime(cache)
    linked: list[Path] = []
    for pattern in _INSTALLED if (users := _users_cache(env)).is_dir() else ():
        with suppress(OSError):
            linked += _link_installed(users, cache, pattern)
    return linked


def prepare(cache: Path, env: Mapping[str, str], hidden: Iterable[Path]) -> None:
    """Blocks."""
    prepare_without_keys(cache, env)
    if not (users := _users_cache(env)).is_dir():
        return
    with suppress(OSError):
        _link_installed(users, cache, "huggingface/token")
    with suppress(OSError):
        for name in set(os.listdir(users)) - set(os.listdir(cache)) - _KNOWN:
            source = (users / name).resolve()
            with suppress(OSError):
                if source.is_dir() and not any(
                    path.is_relative_to(source) or source.is_relative_to(path) for path in hidden
                ):
                    _mirror(source, cache / name)


def _users_cache(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_CACHE_HOME") or f"{env.get('HOME') or Path.home()}/.cache")


def _link_installed(users: Path, cache: Path, pattern: str) -> list[Path]:
    linked = cache.glob(f"{os.path.dirname(pattern)}/*")
    for path in [path for path in linked if not os.path.exists(path)]:
        *folders, name = path.relative_to(cache).parts
        with opened_beneath(cache, folders) as folder:
            os.unlink(name, dir_fd=folder)
    for path in (installed := list(users.glob(pattern))):
        *folders, name = path.relative_to(users).parts
        with suppress(FileExistsError), opened_beneath(cache, folders, create=True) as folder:
            os.symlink(path, name, dir_fd=folder)
    return installed


def _mirror(source: Path, target: Path) -> None:
    entries = list(islice(_walk(source), _MIRRORED_ENTRIES + 1))
    with tempfile.TemporaryDirectory(dir=target.parent.parent, prefix=".draft") as scratch:
        (draft := Path(scratch, "mirror")).mkdir()
        for path in entries if len(entries) <= _MIRRORED_ENTRIES else ():
            mirrored = draft / path.relative_to(source)
            if path.is_dir() and not path.is_symlink():
                mirrored.mkdir()
            elif path.is_symlink() or (path.is_file() and path.stat().st_size < _LINKED_BYTES):
                shutil.copy2(path, mirrored, follow_symlinks=False)
            elif path.is_file():
                mirrored.symlink_to(path)
        draft.rename(target)


def _walk(top: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(top):
        yield from (Path(folder, name) for name in (*inner, *files))
