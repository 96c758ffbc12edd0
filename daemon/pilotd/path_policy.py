"""Which folders and files a client may point the daemon at."""

import os
from dataclasses import dataclass
from pathlib import Path

from pilotd.storable import storable
from pilotd_protocol import ErrorKind, RpcError


@dataclass
class PathPolicy:
    # The daemon's own files. They hold its token and keys, so no client may name them.
    private: tuple[Path, ...]
    # The folders inside `private` where runs work.
    run_folders: tuple[Path, ...]
    roots: tuple[Path, ...] = ()

    def workspace(self, path: str) -> str:
        problem = None
        if "\0" in path or not os.path.isabs(path):
            problem = "is not an absolute path"
        elif not os.path.isdir(path):
            problem = "is not a folder" if os.path.exists(path) else "does not exist"
        elif (resolved := os.path.realpath(path)) != storable(resolved):
            problem = "leads to a path that is not UTF-8"
        if problem:
            raise RpcError(ErrorKind.INVALID_PARAMS, f'workspace: "{path[:500]}" {problem}.')
        return self.check("workspace", path)

    def files(self, paths: list[str]) -> list[str]:
        for path in paths:
            if not (os.path.isabs(path) and os.path.isfile(path)):
                problem = f'files: "{path[:500]}" is not the absolute path of a file.'
                raise RpcError(ErrorKind.INVALID_PARAMS, problem)
            self.check("files", path)
        return paths

    def check(self, key: str, given: str) -> str:
        """Refuse a path that a client may not name. Returns it with its links followed."""
        path = Path(os.path.realpath(given))
        problem = None
        # A run's folder may supply an input file, but may not be another run's workspace.
        if key != "workspace" and any(place in path.parents for place in self.run_folders):
            return str(path)
        if any(map(path.is_relative_to, (*self.private, Path("/proc")))):
            problem = "is the daemon's own"
        elif self.roots and not any(map(path.is_relative_to, self.roots)):
            problem = f"is outside the workspace_roots ({', '.join(map(str, self.roots))})"
        if problem:
            raise RpcError(ErrorKind.FORBIDDEN, f'{key}: "{given[:500]}" {problem}.')
        return str(path)
